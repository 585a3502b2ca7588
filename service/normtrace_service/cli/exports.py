"""The files that a command can write besides its answer."""

from __future__ import annotations

from pathlib import Path

import numpy as np

import normtrace as nt
from normtrace_service.cli.inputs import Input
from normtrace_service.cli.questions import Answer, common_span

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


def write_probabilities(losses: nt.Losses, answers: list[Answer], path: Path) -> None:
    """A row for each sample: its loss, then its probability under each solution."""
    import pyarrow as pa
    from pyarrow import csv

    names, columns = ["loss"], [losses.values]
    for answer in answers:
        for bound, solution in answer.solutions.items():
            label = solution.divergence.label.replace(" ", "")
            lambdas = solution.lam.tolist() if solution.shape else None
            names += (
                [f"{label} lam={lam!r}" for lam in lambdas]
                if lambdas
                else [f"{label} {bound}".strip()]
            )
            probabilities = solution.probabilities()
            columns += list(probabilities) if lambdas else [probabilities]

    schema = pa.schema([(name, pa.float64()) for name in names])
    step = max(1, _BLOCK_CELLS // len(names))
    with path.open("wb") as file, csv.CSVWriter(file, schema) as writer:
        for start in range(0, len(losses), step):
            # Stacked first, so that a block on a cluster is computed once for all its columns.
            block = np.asarray(np.stack([c[start : start + step] for c in columns]), np.float64)
            writer.write(pa.record_batch(list(block), schema=schema))
