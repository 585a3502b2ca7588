"""Answers as a table for people, or as CSV or JSON for programs."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from normtrace.figure import FIGURE
from normtrace_service import bodies
from normtrace_service.cli.inputs import Input, printable
from normtrace_service.cli.questions import Answer, Results

_HEADINGS = {
    "bound": "",
    "lam": "λ",
    "normalization": "N",
    "risk": "risk",
    "distance": "distance",
    "ess_fraction": "ESS fraction",
}


def as_table(results: Results) -> str:
    return "\n\n".join(_table(data, answers) for data, answers in results)


def _table(data: Input, answers: list[Answer]) -> str:
    summary = data.losses.summary
    lines = [
        f"{data.name}: {summary.size:,} {'weighted ' * summary.weighted}losses "
        f"from {summary.minimum:.7g} to {summary.maximum:.7g}, mean {summary.mean:.7g}"
        + (f", {summary.masked:,} masked" if summary.masked else "")
    ]
    for answer in answers:
        rows = list(_rows(answer))
        shown = [name for name in _HEADINGS if name in rows[0]]
        columns = [
            [_HEADINGS[name], *_readable(name, [row[name] for row in rows])] for name in shown
        ]
        widths = [max(map(len, column)) + 2 for column in columns]
        lines += ["", answer.title]
        counts = [n for s in answer.solutions.values() for n in np.ravel(s.effective_samples)]
        notes = [_note(row, n, summary.size) for row, n in zip(rows, counts, strict=True)]
        for cells, note in zip(zip(*columns, strict=True), ["", *notes], strict=True):
            lines.append("".join(map(str.rjust, cells, widths)) + note)
    return "\n".join(lines)


def aligned(rows: list[list[str]], left: int = 1) -> str:
    """The first `left` columns to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = [str.ljust] * left + [str.rjust] * (len(widths) - left)
    return "\n".join(
        "  ".join(side(cell, width) for side, cell, width in zip(sides, row, widths, strict=True))
        for row in rows
    )


def as_csv(results: Results) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for data, answers in results:
        named = {"column": as_cell(str(data.column))} if len(results) > 1 else {}
        for row in (row for answer in answers for row in _rows(answer)):
            if not text.tell():
                writer.writerow([*named, *row])
            writer.writerow([*named.values(), *map(_exact, row.values())])
    return text.getvalue().removesuffix("\n")


def as_json(results: Results) -> str:
    """One line for each column and divergence."""
    lines = []
    for data, answers in results:
        named = {"column": data.column} if len(results) > 1 else {}
        lines += [bodies.encode(named | answer.body(data.losses.id)) for answer in answers]
    return b"\n".join(lines).decode()


def as_cell(name: str) -> str:
    """A name from a file, such that no spreadsheet takes any of it for a formula."""
    return re.sub(r"(^|[;\t])(?=\s*[=+@-])", r"\1'", printable(name))


FORMATS = {"table": as_table, "csv": as_csv, "json": as_json}


def _rows(answer: Answer) -> Iterator[dict[str, Any]]:
    for bound, solution in answer.solutions.items():
        generator = solution.divergence
        labels = {"divergence": generator.name, "alpha": generator.alpha}
        labels |= {"bound": bound} if bound else {}
        fields = solution.to_dict()
        if answer.may_fall_short:
            fields["reached"] = bool(solution.reached)
        for values in zip(*fields.values(), strict=True) if solution.shape else [fields.values()]:
            yield labels | dict(zip(fields, values, strict=True))


def _readable(name: str, values: list[Any]) -> list[str]:
    """Seven digits, or more where the numbers differ only far behind a common offset."""
    if name == "bound":
        return values
    spread, size = max(values) - min(values), max(map(abs, values))
    shared = math.log10(size / spread) if 0 < spread < size else 0
    digits = 7 if shared < 4 or name not in ("normalization", "risk") else min(17, int(shared) + 4)
    return [f"{value:.{digits}g}" for value in values]


def _note(row: dict[str, Any], effective_samples: float, size: int) -> str:
    note = "  saturated" if row["saturated"] else "" if row["admissible"] else "  sparse"
    if FIGURE.too_few(effective_samples, size) and not row["saturated"]:
        count = f"{effective_samples:.2g}"
        note += f"  only {count} sample{'' if count == '1' else 's'}"
    return note if row.get("reached", True) else note + "  not reached"


def _exact(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return str(value).lower()
