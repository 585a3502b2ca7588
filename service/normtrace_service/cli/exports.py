"""The files that a command can write besides its answer."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import normtrace as nt
from normtrace._arrays import Ints
from normtrace_service import bodies
from normtrace_service.cli.inputs import Input, Origin
from normtrace_service.cli.printing import as_cell
from normtrace_service.cli.questions import Answer, Results, common_span

_BLOCK_CELLS = 2**22


def draw(data: Input, answers: list[Answer], path: Path) -> None:
    """The curves that were traced, or else those on which the answers lie, with each marked."""
    from normtrace.plotting import plot

    if curves := [answer.curve for answer in answers if answer.curve]:
        plot(*curves, title=data.name, path=path)
        return
    named = [item for answer in answers for item in answer.solutions.items()]
    marks = [None if point.saturated else point.lam for _, point in named]
    problems = [(point.divergence, point.sense) for _, point in named]
    ends = [*common_span(data.losses, problems), *filter(None, marks)]
    span = min(ends), max(ends)
    plot(
        *(nt.trace(data.losses, generator, span, sense=sense) for generator, sense in problems),
        labels=[f"{point.divergence.label} {bound}".strip() for bound, point in named],
        marks=marks,
        title=data.name,
        path=path,
    )


def write_curve(answer: Answer, tolerance: float | None, path: Path) -> None:
    assert answer.curve is not None
    path.write_bytes(bodies.encode(answer.curve.export(tolerance)) + b"\n")


def write_probabilities(results: Results, path: Path) -> None:
    """A row for each sample: its loss, its probability under each solution, and its line."""
    import pyarrow as pa
    from pyarrow import csv

    names, columns = [], []
    for data, answers in results:
        prefix = f"{as_cell(str(data.column))} " if len(results) > 1 else ""
        for name, column in _columns(data.losses, answers):
            names.append(prefix + name)
            columns.append(column)
    origins = results[0][0].origins
    place = [(origins[0].unit, pa.int64())] + [("file", pa.string())] * bool(origins[0].file)
    schema = pa.schema([(name, pa.float64()) for name in names] + place)

    start = 0
    with path.open("wb") as file, csv.CSVWriter(file, schema) as writer:
        for source, lines in _blocks(origins, max(1, _BLOCK_CELLS // len(names))):
            # Stacked first, so that a block on a cluster is computed once for all its columns.
            block = np.stack([column[start : start + len(lines)] for column in columns])
            files = [pa.repeat(as_cell(source), len(lines))] if source else []
            writer.write(pa.record_batch([*np.asarray(block, float), lines, *files], schema=schema))
            start += len(lines)


def _columns(losses: nt.Losses, answers: list[Answer]) -> Iterator[tuple[str, Any]]:
    yield "loss", losses.values
    for answer in answers:
        for bound, solution in answer.solutions.items():
            label = solution.divergence.label.replace(" ", "")
            if solution.shape:
                names = [f"{label} lam={lam!r}" for lam in solution.lam.tolist()]
                yield from zip(names, solution.probabilities(), strict=True)
            else:
                yield f"{label} {bound}".strip(), solution.probabilities()


def _blocks(origins: list[Origin], size: int) -> Iterator[tuple[str | None, Ints]]:
    """The samples' lines, a bounded number at a time, each block with its file."""
    for file, _, lines, dropped in origins:
        for start in range(0, len(lines), size):
            part = lines[start : start + size]
            block = np.arange(part.start, part.stop) if isinstance(part, range) else part
            yield file, block[~np.isin(block, dropped)]
