"""Answers as a table for people, or as CSV or JSON for programs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from normtrace_service import bodies
from normtrace_service.cli.inputs import Input
from normtrace_service.cli.questions import Answer

_HEADINGS = {
    "bound": "",
    "lam": "λ",
    "normalization": "N",
    "risk": "risk",
    "distance": "distance",
    "ess_fraction": "ESS fraction",
}


def as_table(data: Input, answers: list[Answer]) -> str:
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
        for cells, note in zip(zip(*columns, strict=True), ["", *map(_note, rows)], strict=True):
            lines.append("".join(map(str.rjust, cells, widths)) + note)
    return "\n".join(lines)


def as_csv(data: Input, answers: list[Answer]) -> str:
    rows = [row for answer in answers for row in _rows(answer)]
    return "\n".join([",".join(rows[0]), *(",".join(map(_exact, row.values())) for row in rows)])


def as_json(data: Input, answers: list[Answer]) -> str:
    """One line for each divergence."""
    return "\n".join(bodies.encode(answer.body(data.losses.id)).decode() for answer in answers)


FORMATS = {"table": as_table, "csv": as_csv, "json": as_json}


def _rows(answer: Answer) -> Iterator[dict[str, Any]]:
    for bound, solution in answer.solutions.items():
        generator = solution.divergence
        labels = {"divergence": generator.name, "alpha": generator.alpha}
        labels |= {"bound": bound} if bound else {}
        fields = solution.to_dict()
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


def _note(row: dict[str, Any]) -> str:
    return "  saturated" if row["saturated"] else "" if row["admissible"] else "  sparse"


def _exact(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return str(value).lower()
