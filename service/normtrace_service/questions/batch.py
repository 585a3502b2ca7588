"""/v1/posterior/batch: ragged rows, gathered into the rectangles that the solver takes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

import normtrace as nt
from normtrace._arrays import Floats, Ints
from normtrace._runtime import checkpoints
from normtrace_service.bodies import Body
from normtrace_service.core.context import Context, Samples
from normtrace_service.questions.batch_rows import BatchRow, Group, Rows, blaming
from normtrace_service.questions.question import Question
from normtrace_service.questions.solving import distribution, shown, solve
from normtrace_service.schemas.common import Sense
from normtrace_service.schemas.replies import Distribution, GeneratorReply, Point
from normtrace_service.schemas.requests import Generator, TopK, example
from normtrace_service.settings import Settings
from normtrace_service.wire.document import Document
from normtrace_service.wire.encoding import Records
from normtrace_service.wire.parsing import resolve
from normtrace_service.wire.validation import validate

_RECTANGLE_SAMPLES = 1 << 18
_PADDING = {"losses": 0.0, "weights": 0.0}  # A weight of 0 removes a sample.


class BatchRequest(Generator):
    """Many problems under one divergence. Rows may differ in length."""

    model_config = example(
        divergence="kl",
        rows=[{"losses": [0, 1, 3], "lam": 1}, {"losses": [0, 1, 2, 50], "ess_fraction": 0.5}],
    )

    rows: list[BatchRow] = Field(min_length=1, fail_fast=True, description="The problems.")
    top_k: TopK = None


class BatchRowReply(Distribution, Point):
    """The solution of one row."""


class BatchReply(GeneratorReply):
    """The solutions of a batch."""

    sense: Sense
    rows: list[BatchRowReply]
    """In the order of the request."""


class Batch(NamedTuple):
    request: BatchRequest
    """For all but its rows."""
    rows: Rows


def parse(content: bytearray, settings: Settings) -> Batch:
    document = Document(content, settings, rows=True)
    fields = document.outline
    rows = fields.get("rows") if isinstance(fields, dict) else None
    if not (isinstance(rows, list) and rows):
        validate(BatchRequest, resolve(BatchRequest, fields, document))
    assert isinstance(rows, list)
    settings.enforce("max_batch_rows", len(rows))
    heading = resolve(BatchRequest, fields | {"rows": None}, document)
    request = validate(BatchRequest, heading | {"rows": [{"losses": [0], "lam": 1}]})
    return Batch(request, Rows(rows, document, request.sense))


def get_posterior_batch(batch: Batch, context: Context) -> Body:
    """Many problems at once, each with its own λ or target. An error names its `row`."""
    request, rows = batch
    divergence = nt.divergence(request.divergence, request.alpha)
    lengths = np.zeros(rows.count, np.int64)
    for group in rows.groups:
        lengths[group.rows] = np.minimum(group.lengths, request.top_k or group.lengths)
    context.settings.enforce("max_json_probabilities", int(lengths.sum()))

    solved = []
    listed = int(lengths.sum())
    for index, row in rows.stored.items():
        checkpoints.pause()
        with blaming(index):
            samples = context.samples(row, request.sense)
            lengths[index] = shown(samples.losses, request.top_k)
            listed += int(lengths[index])
            context.settings.enforce("max_json_probabilities", listed)
            solution = solve(samples, request, *row.choice)
            lists = distribution(solution, samples, request.top_k)
            solved.append((np.array([index]), _scalars(solution), lists))
            context.reweigh()

    records = Records({}, {}, np.concatenate([[0], np.cumsum(lengths)]))
    for results in solved:
        _fill(records, *results)
    for group in rows.groups:
        for members in _rectangles(group.lengths):
            checkpoints.pause()
            _fill(records, group.rows[members], *_solve(group, members, batch))
    heading = {"divergence": divergence.name, "alpha": divergence.alpha, "sense": request.sense}
    return heading | {"rows": records}


def _rectangles(lengths: Ints) -> Iterator[Ints]:
    """Rows within a factor of two in length share one, so that padding at most doubles them."""
    _, octaves = np.frexp(lengths)
    for octave in np.unique(octaves):
        members = np.flatnonzero(octaves == octave)
        height = max(_RECTANGLE_SAMPLES // lengths[members].max(), 1)
        yield from (members[start : start + height] for start in range(0, len(members), height))


def _solve(group: Group, members: Ints, batch: Batch) -> tuple[Body, Body]:
    """The rows' scalars, and their lists end to end."""
    lengths, top_k = group.lengths[members], batch.request.top_k
    used = np.arange(lengths.max()) < lengths[:, None]
    arrays = {
        name: _padded(batch.rows.numbers[_cells(starts[members], lengths)], used, _PADDING[name])
        for name, starts in group.starts.items()
    }
    losses = arrays.pop("losses")
    if not (arrays or used.all()):
        arrays["weights"] = used.astype(np.float64)
    with blaming(group.rows[members]):
        samples = Samples(losses, arrays)
        solution = solve(samples, batch.request, group.choice, group.values[members], axis=-1)
        probabilities = solution.probabilities()
    lists: Body = {"probabilities": probabilities}
    if top_k is not None:  # Stable, so that ties go to the lower index and padding comes last.
        indices = np.argsort(-probabilities, axis=1, kind="stable")[:, :top_k]
        probabilities, losses = (np.take_along_axis(a, indices, 1) for a in (probabilities, losses))
        lists = {"probabilities": probabilities, "indices": indices, "losses": losses}
        used = used[:, :top_k]
    flat = {name: each.ravel() if used.all() else each[used] for name, each in lists.items()}
    return _scalars(solution), flat


def _padded(flat: Floats, used: NDArray[np.bool_], padding: float) -> Floats:
    if len(flat) == used.size:
        return flat.reshape(used.shape)
    rectangle = np.full(used.shape, padding)
    rectangle[used] = flat
    return rectangle


def _cells(starts: Ints, lengths: Ints) -> slice | Ints:
    """The indices of these runs, end to end."""
    ends = np.cumsum(lengths)
    shifts = starts - (ends - lengths)
    if (shifts == shifts[0]).all():
        return slice(shifts[0], shifts[0] + ends[-1])
    cells: Ints = np.repeat(shifts, lengths) + np.arange(ends[-1])
    return cells


def _scalars(solution: nt.Solution) -> Body:
    return {name: np.asarray(getattr(solution, name)) for name in Point.model_fields}


def _fill(records: Records, rows: Ints, scalars: Body, lists: Body) -> None:
    offsets = records.offsets
    cells = _cells(offsets[rows], offsets[rows + 1] - offsets[rows])
    places: tuple[Any, ...] = (
        (records.scalars, scalars, rows, len(offsets) - 1),
        (records.lists, lists, cells, offsets[-1]),
    )
    for columns, results, where, size in places:
        for name, result in results.items():
            if name not in columns:
                columns[name] = np.empty(size, result.dtype)
            columns[name][where] = result


BATCH = Question("/posterior/batch", BatchRequest, BatchReply, get_posterior_batch, parse)
