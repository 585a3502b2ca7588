"""Runs the benchmarks that are named, or all, and prints a Markdown table for each."""

import argparse
import importlib

import normtrace as nt
from benchmarks.timing import Comparison, Reading, duration

NAMES = (
    "curves",
    "traced",
    "posteriors",
    "layers",
    "questions",
    "priors",
    "tail_risk",
    "reweighting",
    "rademacher",
    "scaling",
    "cluster",
    "files",
    "command_line",
    "service",
    "sharing",
    "soak",
)


def line(result: Comparison | Reading) -> str:
    if isinstance(result, Reading):
        return f"| {result.work} | | {result.value} | | | |"
    goals = " / ".join(f"{goal:g}×" for goal in (result.floor, result.aim) if goal)
    short = " **below the floor**" if result.ratio < (result.floor or 0) else ""
    times = f"{duration(result.ours)} | {duration(result.theirs)}"
    ratio = f"{result.ratio:,.0f}" if result.ratio >= 100 else f"{result.ratio:.3g}"
    return f"| {result.work} | {result.peer} | {times} | {ratio}×{short} | {goals} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"no benchmark is named {', '.join(unknown)}")
    nt.warm_up()
    for name in names:
        print(f"\n## {name}\n\n| Work | Peer | normtrace | Peer's time | Ratio | Floor / aim |")
        print("| --- " * 6 + "|")
        for result in importlib.import_module(f"benchmarks.{name}").comparisons():
            print(line(result), flush=True)


if __name__ == "__main__":
    main()
