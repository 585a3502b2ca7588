"""/v1/posterior/batch: ragged rows, gathered into the rectangles that the solver takes."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

import normtrace as nt
from normtrace._arrays import Floats, Ints
from normtrace._runtime import checkpoints
from normtrace_service.bodies import Body, reasons
from normtrace_service.core.context import Context, Samples
from normtrace_service.questions.batch_rows import BatchRow, Group, Rows, blaming
from normtrace_service.questions.question import Question
from normtrace_service.questions.solving import distribution, solve
from normtrace_service.schemas.common import Sense
from normtrace_service.schemas.replies import Distribution, GeneratorReply, Point, Reasons
from normtrace_service.schemas.requests import Listing, Solver, example
from normtrace_service.settings import Settings
from normtrace_service.wire.document import Document
from normtrace_service.wire.encoding import Records
from normtrace_service.wire.parsing import resolve
from normtrace_service.wire.validation import validate

_RECTANGLE_SAMPLES = 1 << 18
_PADDING = {
    "losses": 0.0,
    "weights": 0.0,
    "log_weights": -np.inf,
}  # A weight of 0 removes a sample.


class BatchRequest(Listing, Solver):
    """Many problems under one divergence. Rows may differ in length."""

    model_config = example(
        divergence="kl",
        rows=[{"losses": [0, 1, 3], "lam": 1}, {"losses": [0, 1, 2, 50], "ess_fraction": 0.5}],
    )

    rows: list[BatchRow] = Field(min_length=1, fail_fast=True, description="The problems.")


class BatchRowReply(Distribution, Point):
    """The solution of one row."""


class BatchReply(Reasons, GeneratorReply):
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
    sizes = np.zeros(rows.count, np.int64)
    for group in rows.groups:
        sizes[group.rows] = group.lengths
    listed = request.count(sizes).sum()
    context.settings.enforce("max_json_probabilities", listed)

    def alone(index: int, samples: Samples, choice: str, value: float) -> tuple[Ints, Body, Body]:
        solution = solve(samples, request, choice, value)
        return np.array([index]), _scalars(solution), distribution(solution, samples, request)

    solved = []
    for index, row in rows.stored.items():
        checkpoints.pause()
        with blaming(index):
            samples = context.samples(row, request.sense)
            sizes[index] = len(samples.losses)
            listed += request.count(sizes[index])
            context.settings.enforce("max_json_probabilities", listed)
            solved.append(alone(index, samples, *row.choice))
            context.reweigh()

    def inline() -> Iterator[tuple[Ints, Body, Body]]:
        for group in rows.groups:
            for members in _rectangles(group.lengths):
                checkpoints.pause()
                if group.lengths[at := members[0]] <= _RECTANGLE_SAMPLES:
                    yield group.rows[members], *_solve(group, members, batch)
                    continue
                arrays = _arrays(rows, group, members)  # Of one long row, which is better sketched.
                with blaming(index := int(group.rows[at])):
                    losses = nt.Losses(
                        arrays.pop("losses"), **arrays, copy=False, sense=request.sense
                    )
                    yield alone(index, Samples(losses), group.choice, group.values[at])

    lengths = np.minimum(sizes, request.top_k or sizes)
    records = Records({}, {}, np.concatenate([[0], np.cumsum(lengths)]))
    for results in chain(solved, inline()):
        _fill(records, *results)
    return {
        "divergence": divergence.name,
        "alpha": divergence.alpha,
        "sense": request.sense,
        "why_withheld": reasons(records.scalars.pop("why_withheld")),
        "rows": records,
    }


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
        name: _padded(flat, used, _PADDING[name])
        for name, flat in _arrays(batch.rows, group, members).items()
    }
    losses = arrays.pop("losses")
    if not (arrays or used.all()):
        arrays["weights"] = used.astype(np.float64)
    with blaming(group.rows[members]):
        samples = Samples(losses, arrays)
        solution = solve(samples, batch.request, group.choice, group.values[members], axis=-1)
        lists: Body = {"probabilities": solution.probabilities()}
        if batch.request.log_probabilities:
            lists["log_probabilities"] = solution.log_probabilities()
    if top_k is not None:
        *_, ranked = lists.values()
        # Stable, so that ties go to the lower index and padding comes last.
        top = np.argsort(-ranked, axis=1, kind="stable")[:, :top_k]
        lists["losses"] = losses
        lists = {name: np.take_along_axis(each, top, 1) for name, each in lists.items()}
        lists["indices"] = top
        used = used[:, :top_k]
    flat = {name: each.ravel() if used.all() else each[used] for name, each in lists.items()}
    return _scalars(solution), flat


def _arrays(rows: Rows, group: Group, members: Ints) -> Body:
    """The losses of these rows, end to end, and likewise any weights."""
    lengths = group.lengths[members]
    return {name: rows.numbers[_cells(at[members], lengths)] for name, at in group.starts.items()}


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
    numbers = {name: np.asarray(getattr(solution, name)) for name in Point.model_fields}
    return numbers | {"why_withheld": np.asarray(solution.why_withheld, object)}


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
