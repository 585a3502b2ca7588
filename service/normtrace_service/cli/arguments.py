"""The options of each command. This module imports no library, so that --help is immediate."""

import argparse
import math
import re
from dataclasses import fields
from typing import Any, NoReturn

from normtrace import DIVERGENCES
from normtrace.readers.options import ReadOptions
from normtrace_service.cli import table_arguments

TARGETS = {
    "distance": "the divergence of P from the reference",
    "ess_fraction": "the effective share of the samples, in (0, 1]",
    "effective_samples": "the effective number of samples, 1 / Σ P²",
    "risk": "the mean loss under P",
    "normalization": "N, where it is monotone in λ",
}
READING_FLAGS = {
    option.name: "--" + option.name.replace("_", "-") for option in fields(ReadOptions)
}
READING_FLAGS["format"] = "--input-format"
TABLE_POINTS = 16
DATA_POINTS = 256
MAX_POINTS = 1_000_000

_DIVERGENCES = ", ".join(name for name in DIVERGENCES if name != "alpha") + " or alpha=A"
_CURVES = "also draw the curves (png, svg or pdf)"
_PROBABILITIES = "also write each sample's probability"
_EXAMPLES = """\
examples:
  normtrace trace losses.csv -d kl -d chi_squared --plot curves.png
  normtrace calibrate losses.csv --ess-fraction 0.5 --probabilities weights.csv
  normtrace bounds returns.csv --column AAPL --negate --tail 0.05
  normtrace tail-risk returns.csv --all-columns --negate --tail 0.05,0.01
  normtrace reweight survey.csv --mean age=45 --share sex:f=0.51 --probabilities weighted.csv"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, **options)
        self.register("action", None, _StoreOnce)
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
    _tail_risk(command("tail-risk", "VaR, CVaR and EVaR of each column, tail and rolling window"))
    _reweight(command("reweight", "the weights nearest to the present ones that meet some targets"))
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
    choice.add_argument(
        "--lambdas", "--lam", action="extend", nargs="+", type=_positive, metavar="λ", help="these"
    )
    group.add_argument(
        "--num",
        type=_count,
        metavar="K",
        help=f"how many (default: {TABLE_POINTS} in a table, otherwise {DATA_POINTS})",
    )
    _problem(parser, default="kl", sense=True)
    _input(parser)
    _output(parser, _CURVES, _PROBABILITIES)
    group = parser.add_argument_group("the whole function, to evaluate without the samples")
    group.add_argument("--export", metavar="OUT.json", help="also write it, for nt.load_curve")
    group.add_argument(
        "--tolerance",
        type=float,
        metavar="X",
        help="its relative error (default: the solver's own, or 1e-4 if the generator clips)",
    )


def _calibrate(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_argument_group("target (give one)").add_mutually_exclusive_group(
        required=True
    )
    for name, meaning in TARGETS.items():
        choice.add_argument("--" + name.replace("_", "-"), type=float, metavar="X", help=meaning)
    parser.add_argument(
        "--unreachable",
        choices=("raise", "nearest"),
        default="raise",
        help="if no λ meets the target, fail (default) or give the nearest solution",
    )
    _problem(parser, default="kl", sense=True)
    _input(parser)
    _output(parser, _CURVES, _PROBABILITIES)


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
    parser.add_argument(
        "--sample-size",
        type=float,
        metavar="N",
        help="with --confidence: the weights are counts of this many draws in all",
    )
    _problem(parser, default="kl, or reverse_kl with --confidence", sense=False)
    _input(parser)
    _output(parser, _CURVES, _PROBABILITIES)


def _tail_risk(parser: argparse.ArgumentParser) -> None:
    table_arguments.add_tail_risk(parser)
    _input(parser, parts=False)
    _output(parser, plot="with --window, also draw the measures (png, svg or pdf)")


def _reweight(parser: argparse.ArgumentParser) -> None:
    table_arguments.add_reweight(parser)
    _problem(parser, default="kl", sense=False, several=False)
    _input(parser, parts=False, losses=False)
    _output(parser, probabilities="write the rows with their new weights, as CSV or .parquet")


def _problem(
    parser: argparse.ArgumentParser, *, default: str, sense: bool, several: bool = True
) -> None:
    group = parser.add_argument_group("problem")
    group.add_argument(
        "-d",
        "--divergence",
        action="extend",
        type=lambda names: names.split(","),
        metavar="NAME",
        help=f"{_DIVERGENCES}{'; repeat to compare' * several} (default: {default})",
    )
    group.add_argument("--alpha", type=float, metavar="A", help="the order of the divergence alpha")
    if sense:
        group.add_argument(
            "--sense",
            choices=("min", "max"),
            default="min",
            help="favour low (default) or high losses",
        )


def _input(parser: argparse.ArgumentParser, *, parts: bool = True, losses: bool = True) -> None:
    """`parts`: whether it takes many Parquet files. `losses`: whether the columns hold losses."""
    many = "a folder or glob of Parquet files; " * parts
    group = parser.add_argument_group("input")
    group.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="CSV, text, JSON, .xlsx, .npy, .npz, Parquet or Arrow, perhaps gzipped; "
        f"{many}or - for standard input (the default)",
    )
    for option in fields(ReadOptions):
        flag, meaning = READING_FLAGS[option.name], option.metadata["help"]
        meaning = meaning[0].lower() + meaning[1:-1]
        if option.name in ("column", "negate") and not losses:
            parser.set_defaults(**{option.name: option.default}, all_columns=False)
        elif option.name == "column":
            columns = group.add_mutually_exclusive_group()
            meaning += "; repeat it for several"
            columns.add_argument("-c", flag, action="append", metavar="C", help=meaning)
            columns.add_argument(
                "--all-columns", action="store_true", help="every column of numbers"
            )
        elif option.type is bool:
            group.add_argument(flag, action="store_true", help=meaning)
        else:
            choices = ("true", "false") if option.name == "header" else option.metadata["choices"]
            flags = ("-w", flag) if option.name == "weight_column" else (flag,)
            metavar = None if choices else option.name.split("_")[-1].upper()
            group.add_argument(*flags, choices=choices or None, metavar=metavar, help=meaning)
    if parts:
        meaning = "read and solve Parquet files on this Dask cluster"
        group.add_argument("--scheduler", metavar="ADDRESS", help=meaning)


def _output(parser: argparse.ArgumentParser, plot: str = "", probabilities: str = "") -> None:
    """The last two are the help of the options that the command has."""
    group = parser.add_argument_group("output")
    group.add_argument(
        "-f",
        "--format",
        choices=("table", "csv", "json"),
        default="table",
        help="csv and json have every field and digit (default: table)",
    )
    if plot:
        group.add_argument("--plot", metavar="OUT.png", help=plot)
    if probabilities:
        group.add_argument("--probabilities", metavar="OUT.csv", help=probabilities)


class _StoreOnce(argparse.Action):
    """By default, argparse lets the last of a repeated option win without a word."""

    def __call__(
        self, parser: argparse.ArgumentParser, given: Any, value: Any, flag: str | None = None
    ) -> None:
        if vars(given).setdefault(f"_first_{self.dest}", value) != value:
            parser.error(f"{flag} is given twice, with different values")
        setattr(given, self.dest, value)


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
