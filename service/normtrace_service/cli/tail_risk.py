"""The command tail-risk."""

from __future__ import annotations

import io
import re
from argparse import Namespace
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import normtrace as nt
from normtrace._arrays import Floats, Ints
from normtrace.errors import InvalidParameterError
from normtrace.readers import Columns, ReadError
from normtrace_service import bodies
from normtrace_service.cli import inputs, printing
from normtrace_service.cli.commands import check_outputs
from normtrace_service.cli.progress import Progress
from normtrace_service.table_bodies import MEASURES, measures_of, tail_risk_body

TITLES = ("VaR", "CVaR", "EVaR")
_PORTFOLIO = "(portfolio)"
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True)
class Report:
    heading: str
    names: list[str]  # with contributions, the last is the portfolio
    tails: list[float]
    measures: Floats  # [measure, tail, window, column]
    starts: list[str]  # the label of each window's first row,
    ends: list[str]  # and of its last


def run(arguments: Namespace) -> None:
    outputs = [Path(arguments.plot)] if arguments.plot else []
    check_outputs(outputs, arguments)
    if arguments.plot and arguments.window is None:
        raise InvalidParameterError("--plot draws the measures window by window: give --window")
    if arguments.holding and (arguments.column or arguments.all_columns):
        raise InvalidParameterError(
            "--holding names the columns: leave out the other options that do"
        )

    held = [name for name, _, _ in arguments.holding or ()]
    if len(set(held)) < len(held):
        raise InvalidParameterError("--holding names a column twice: give its total once")

    with Progress(2 + len(outputs)) as progress:
        progress.begin("Reading")
        plotting = import_module("normtrace_service.cli.tail_plot") if arguments.plot else None
        table = _read(arguments)
        progress.begin("Solving")
        risk = _measure(table, arguments)
        report = _report(risk, table, arguments)
        if plotting:
            progress.begin("Drawing")
            plotting.draw(report, outputs[0])

    inputs.report_dropped([inputs.origin_of(table)])
    if arguments.format == "json":
        print(bodies.encode(tail_risk_body(risk, table.names)).decode())
    else:
        print(_as_csv(report) if arguments.format == "csv" else _as_table(report, arguments.window))


def _read(arguments: Namespace) -> Columns:
    if arguments.holding:
        return inputs.read_table(arguments, columns=[name for name, _, _ in arguments.holding])
    try:
        return inputs.read_table(arguments, keep_gaps=arguments.min_samples is not None)
    except ReadError as error:
        is_gap = error.choices == [("drop_missing", "true")]
        if is_gap and arguments.min_samples is None and not arguments.contributions:
            error.cause += ", or skip just the blank cells with --min-samples"
        raise


def _measure(table: Columns, arguments: Namespace) -> nt.TailRisk | nt.TailContributions:
    tails = arguments.tail or [0.05]
    options: dict[str, Any] = {"window": arguments.window, "step": arguments.step}
    options |= {"weights": table.weights, "log_weights": table.log_weights}
    if arguments.contributions or arguments.holding:
        holdings = [amount for _, _, amount in arguments.holding] if arguments.holding else None
        return nt.tail_contributions(table.values, tails, holdings=holdings, **options)
    try:
        return nt.tail_risk(
            table.values, tails, axis=0, min_samples=arguments.min_samples, **options
        )
    except nt.InvalidLossesError:
        inputs.require_finite(table)  # which can name the line
        raise


def _report(
    risk: nt.TailRisk | nt.TailContributions, table: Columns, arguments: Namespace
) -> Report:
    names, measures = table.names, measures_of(risk, len(table.names))
    size, subject = len(table.lines), "losses"
    if isinstance(risk, nt.TailContributions):
        names, subject = [*names, _PORTFOLIO], "contributions"
        measures = np.concatenate([measures, measures_of(risk.portfolio, 1)], axis=-1)
    ends: Ints = np.array([size - 1]) if risk.window_ends is None else risk.window_ends
    labels = table.text(arguments.label_column) if arguments.label_column else table.labels()
    if arguments.window and labels:
        _require_oldest_first(labels[0], labels[-1])
    first, last = (
        [labels[row] if labels else str(table.lines[row]) for row in rows.tolist()]
        for rows in (ends + 1 - (arguments.window or size), ends)
    )
    heading = f"{inputs.heading_of(table, arguments)}: {subject} in {size:,} rows"
    return Report(heading, names, risk.tail.tolist(), measures, first, last)


def _require_oldest_first(first: str, last: str) -> None:
    """Or the "last" window would be the oldest."""
    if _ISO_DATE.match(first) and _ISO_DATE.match(last) and first > last:
        span = inputs.printable(f"{first:.40} back to {last:.40}")
        raise InvalidParameterError(
            f"the rows run from {span}: for --window, sort them from the oldest to the newest"
        )


def _as_table(report: Report, window: int | None) -> str:
    """With windows: the last one, and the one with the greatest CVaR."""
    heading, count = report.heading, len(report.ends)
    rows = [["column", "tail", *TITLES] + ["peak CVaR", "window end"] * bool(window)]
    if window:
        span = inputs.printable(f"{report.starts[-1]} to {report.ends[-1]}")
        heading += f"\nthe last of {count:,} windows of {window:,} rows, {span} (-f csv lists all)"
    for column, name in enumerate(report.names):
        for number, tail in enumerate(report.tails):
            own = report.measures[:, number, :, column]
            rows.append([inputs.printable(name), f"{tail:g}", *map(_readable, own[:, -1])])
            if window:
                peak = _first_peak(own[1])
                when = "" if np.isnan(own[1, peak]) else inputs.printable(report.ends[peak])
                rows[-1] += [_readable(own[1, peak]), when]
    return f"{heading}\n\n{printing.aligned(rows)}"


def _first_peak(values: Floats) -> int:
    """Windows with the same tail can differ in their last digit."""
    known = np.where(np.isnan(values), -np.inf, values)
    return int(np.isclose(known, known.max(), rtol=1e-12, atol=0).argmax())


def _readable(value: float) -> str:
    return "too few" if np.isnan(value) else f"{value:.7g}"


def _as_csv(report: Report) -> str:
    """A row for each column, tail and window. A measure that has too few samples is blank."""
    import pyarrow as pa
    from pyarrow import csv

    by_row = report.measures.transpose(0, 3, 1, 2)
    column, tail, window = np.indices(by_row.shape[1:]).reshape(3, -1)

    def texts(names: list[str], places: Ints) -> Any:
        return pa.array(map(printing.as_cell, names), pa.string()).take(places)

    cells = {"column": texts(report.names, column), "tail": np.take(report.tails, tail)}
    cells |= {
        "window_start": texts(report.starts, window),
        "window_end": texts(report.ends, window),
    }
    for name, values in zip(MEASURES, by_row, strict=True):
        cells[name] = pa.array(values.ravel(), from_pandas=True)
    text = io.BytesIO()
    csv.write_csv(pa.table(cells), text)
    return text.getvalue().decode().removesuffix("\n")
