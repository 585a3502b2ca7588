"""/v1/posterior/batch: ragged rows, gathered into the rectangles that the solver takes."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

import normtrace as nt
from normtrace._data import checks
from normtrace.errors import NormtraceError
from normtrace_service import bodies
from normtrace_service.bodies import Floats
from normtrace_service.core.datasets import Datasets
from normtrace_service.core.handlers import shown, solve
from normtrace_service.core.samples import Samples, inline_arrays, samples_of
from normtrace_service.schemas.requests import BatchRequest
from normtrace_service.settings import Settings


class _Row(NamedTuple):
    number: int
    losses: Floats
    weights: Floats | None
    value: float


def answer(request: BatchRequest, datasets: Datasets, settings: Settings) -> bodies.Body:
    divergence = nt.divergence(request.divergence, request.alpha)
    replies: dict[int, bodies.Body] = {}
    # Rows within a factor of two in length share a rectangle, so padding at most doubles them.
    groups: defaultdict[tuple[str, int], list[_Row]] = defaultdict(list)
    listed = 0
    for index, row in enumerate(request.rows):
        choice, value = row.choice
        try:
            if choice == "lam":
                checks.as_lambdas(value)  # In a rectangle, it would name an index and not the row.
            if row.dataset is None:
                losses, weights = inline_arrays(row, request.sense)
                listed += shown(losses, request.top_k)
                groups[choice, len(losses).bit_length()].append(_Row(index, losses, weights, value))
                continue
            with samples_of(row, request.sense, datasets) as samples:
                listed += shown(samples.losses, request.top_k)
                settings.enforce("max_json_probabilities", listed)
                solution = solve(samples, request, choice, value)
                replies[index] = solution.to_dict() | bodies.distribution(
                    solution.probabilities(), samples.values, request.top_k
                )
        except NormtraceError as error:
            error.row = index
            raise
    settings.enforce("max_json_probabilities", listed)

    for (choice, _), rows in groups.items():
        replies.update(_solve_together(rows, choice, request))
    return {
        "divergence": divergence.name,
        "alpha": divergence.alpha,
        "sense": request.sense,
        "rows": [replies[index] for index in range(len(request.rows))],
    }


def _solve_together(
    rows: list[_Row], choice: str, request: BatchRequest
) -> Iterator[tuple[int, bodies.Body]]:
    with _renumbering(rows):
        values = np.array([row.value for row in rows])
        solution = solve(_padded(rows), request, choice, values, axis=-1)
        probabilities = solution.probabilities()
    columns = solution.to_dict()
    for row, padded, *fields in zip(rows, probabilities, *columns.values(), strict=True):
        distribution = bodies.distribution(padded[: len(row.losses)], row.losses, request.top_k)
        yield row.number, dict(zip(columns, fields, strict=True)) | distribution


def _padded(rows: list[_Row]) -> Samples:
    """A weight of 0 removes a sample, so it pads a short row."""
    lengths = np.array([len(row.losses) for row in rows])
    used = np.arange(lengths.max()) < lengths[:, None]
    losses = np.zeros(used.shape)
    losses[used] = np.concatenate([row.losses for row in rows])
    if used.all() and all(row.weights is None for row in rows):
        return Samples(losses)
    weights = used.astype(np.float64)
    for padded, row in zip(weights, rows, strict=True):
        if row.weights is not None:
            padded[: len(row.weights)] = row.weights
    return Samples(losses, weights)


@contextmanager
def _renumbering(rows: list[_Row]) -> Iterator[None]:
    """Have an error name its row in the request, not in the rectangle."""
    try:
        yield
    except NormtraceError as error:
        if isinstance(error.row, int):
            error.row = rows[error.row].number
        raise
