"""The options that only tail-risk and reweight have. Like `arguments`, this imports no library."""

import argparse
from functools import partial

Assignment = tuple[str, str | None, float]
"""A column, perhaps one of its categories, and a number."""


def add_tail_risk(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("measures")
    group.add_argument(
        "--tail",
        action="extend",
        type=_numbers,
        metavar="X",
        help="the probability of the tail; repeat it, or use commas, for several (default: 0.05)",
    )
    group.add_argument("--window", type=int, metavar="N", help="in each rolling window of N rows")
    group.add_argument(
        "--step", type=int, default=1, metavar="K", help="rows between windows (default: 1)"
    )
    group.add_argument(
        "--label-column",
        metavar="C",
        help="what names a window's rows (default: the first column of dates or words)",
    )
    choice = group.add_mutually_exclusive_group()
    choice.add_argument(
        "--min-samples",
        type=int,
        metavar="N",
        help="skip blank cells, and answer only for columns and windows that still have N",
    )
    choice.add_argument(
        "--contributions", action="store_true", help="each column's part of the risk of their sum"
    )
    choice.add_argument(
        "--holding",
        action="append",
        type=partial(_assignment, "COLUMN=X"),
        metavar="COLUMN=X",
        help="contributions to a portfolio with this much of this column; repeat it for each",
    )


def add_reweight(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("targets (repeat and combine them)")
    for flag, name, form, meaning in (
        ("--mean", "means", "COLUMN=X", "the mean that a column is to have"),
        ("--share", "shares", "COLUMN:CATEGORY=X", "a category's share, from 0 to 1"),
        ("--at-least", "at_least", "COLUMN[:CATEGORY]=X", "a lower limit on a mean or a share"),
        ("--at-most", "at_most", "COLUMN[:CATEGORY]=X", "an upper limit on a mean or a share"),
    ):
        kind = partial(_assignment, form)
        group.add_argument(flag, dest=name, action="append", type=kind, metavar=form, help=meaning)
    group.add_argument(
        "--targets",
        metavar="FILE.json",
        help='more of them, as in {"means": {"age": 45}, "shares": {"sex": {"f": 0.51}}}',
    )
    group.add_argument(
        "--bounds",
        nargs=2,
        type=float,
        metavar=("LOW", "HIGH"),
        help="the least and greatest factor by which a row's weight may change; HIGH can be inf",
    )


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"give numbers such as 0.05,0.01, not {text!r}") from None


def _assignment(form: str, text: str) -> Assignment:
    subject, _, value = text.rpartition("=")
    column, colon, category = subject.partition(":") if ":" in form else (subject, "", "")
    try:
        if column and (colon or not form.startswith("COLUMN:")) and float(value) == float(value):
            return column, category if colon else None, float(value)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"write {form} with a number for X, not {text!r}")
