"""The options of each command. This module imports no library, so that --help is immediate."""

import argparse
import math
import re
from typing import Any, NoReturn

TARGETS = {
    "distance": "the divergence of P from the reference",
    "ess_fraction": "the effective share of the samples, in (0, 1]",
    "risk": "the mean loss under P",
    "normalization": "N, where it is monotone in λ",
}
TABLE_POINTS = 16
DATA_POINTS = 256
MAX_POINTS = 1_000_000

_DIVERGENCES = (
    "kl, reverse_kl, jeffreys, hellinger, jensen_shannon, chi_squared, neyman, le_cam or alpha=A"
)
_EXAMPLES = """\
examples:
  normtrace trace losses.csv -d kl -d chi_squared --plot curves.png
  normtrace calibrate losses.csv --ess-fraction 0.5 --probabilities weights.csv
  normtrace bounds returns.csv --column AAPL --negate --tail 0.05"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, **options)
        # Before Python 3.13, argparse takes -1e-3 for an option.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"normtrace: error: {message} (see {self.prog} --help)\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="normtrace",
        description="Reweight samples by their losses, under an f-divergence penalty λ.",
        epilog=_EXAMPLES,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    _trace(command("trace", "N, risk, distance and effective sample size over a range of λ"))
    _calibrate(command("calibrate", "the λ that meets a target"))
    _bounds(command("bounds", "the least and greatest mean loss over a divergence ball"))
    serve = command("serve", "start the HTTP service and its web page")
    serve.add_argument("--host", help="default: NORMTRACE_HOST, or 127.0.0.1")
    serve.add_argument("--port", type=int, help="default: NORMTRACE_PORT, or 8000")
    return parser


def _trace(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("which λ (default: the range over which P changes)")
    choice = group.add_mutually_exclusive_group()
    choice.add_argument(
        "--range", nargs=2, type=_positive, metavar=("START", "STOP"), help="evenly in log λ"
    )
    choice.add_argument("--lambdas", "--lam", nargs="+", type=_positive, metavar="λ", help="these")
    group.add_argument(
        "--num",
        type=_count,
        metavar="K",
        help=f"how many (default: {TABLE_POINTS} in a table, otherwise {DATA_POINTS})",
    )
    _problem(parser, default="kl", sense=True)
    _input(parser)
    _output(parser)


def _calibrate(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_argument_group("target (give one)").add_mutually_exclusive_group(
        required=True
    )
    for name, meaning in TARGETS.items():
        choice.add_argument("--" + name.replace("_", "-"), type=float, metavar="X", help=meaning)
    _problem(parser, default="kl", sense=True)
    _input(parser)
    _output(parser)


def _bounds(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_argument_group("ball (give one)").add_mutually_exclusive_group(
        required=True
    )
    choice.add_argument("--radius", type=float, metavar="X", help="the largest divergence")
    choice.add_argument(
        "--tail", type=float, metavar="X", help="entropic value at risk of this tail, such as 0.05"
    )
    choice.add_argument(
        "--confidence",
        type=float,
        metavar="X",
        help="empirical-likelihood interval for the mean at this level, such as 0.95",
    )
    _problem(parser, default="kl, or reverse_kl with --confidence", sense=False)
    _input(parser)
    _output(parser)


def _problem(parser: argparse.ArgumentParser, *, default: str, sense: bool) -> None:
    group = parser.add_argument_group("problem")
    group.add_argument(
        "-d",
        "--divergence",
        action="extend",
        type=lambda names: names.split(","),
        metavar="NAME",
        help=f"{_DIVERGENCES}; repeat to compare (default: {default})",
    )
    group.add_argument("--alpha", type=float, metavar="A", help="the order of the divergence alpha")
    if sense:
        group.add_argument(
            "--sense",
            choices=("min", "max"),
            default="min",
            help="favour low (default) or high losses",
        )


def _input(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("input")
    group.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="CSV, TSV, text, JSON, .npy, Parquet or Arrow; a folder or glob of Parquet files; "
        "or - for standard input (the default)",
    )
    group.add_argument(
        "-c", "--column", metavar="C", help="the losses: a name, or a position from 1"
    )
    group.add_argument("-w", "--weight-column", metavar="C", help="the reference weights")
    group.add_argument("--negate", action="store_true", help="the numbers are returns or rewards")
    group.add_argument(
        "--drop-missing", action="store_true", help="leave out rows with a blank or a word"
    )
    group.add_argument("--decimal", choices=("point", "comma"), help="settles how to read 1,234")
    group.add_argument(
        "--input-format", metavar="F", help="f64 or f32 for raw floats; others are recognised"
    )
    group.add_argument(
        "--scheduler", metavar="ADDRESS", help="read and solve Parquet files on this Dask cluster"
    )


def _output(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    group.add_argument(
        "-f",
        "--format",
        choices=("table", "csv", "json"),
        default="table",
        help="csv and json have every field and digit (default: table)",
    )
    group.add_argument("--plot", metavar="OUT.png", help="also draw the curves (png, svg or pdf)")
    group.add_argument(
        "--probabilities", metavar="OUT.csv", help="also write each sample's probability"
    )


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print("normtrace", version("normtrace"))
        parser.exit()


def _positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"λ is a positive number, not {text!r}")


def _count(text: str) -> int:
    if text.isdecimal() and 1 <= int(text) <= MAX_POINTS:
        return int(text)
    raise argparse.ArgumentTypeError(f"give a whole number from 1 to {MAX_POINTS}, not {text!r}")
