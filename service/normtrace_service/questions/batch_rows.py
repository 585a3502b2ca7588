"""The rows of a batch as columns. A model for each row would take longer than solving it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter
from types import NoneType
from typing import Any

import numpy as np

from normtrace._arrays import Floats, Ints
from normtrace._data import checks
from normtrace._kernels.constants import MAX_LAM, MIN_LAM
from normtrace._runtime import checkpoints
from normtrace.errors import NormtraceError
from normtrace_service.core.context import masked
from normtrace_service.schemas.common import Sense
from normtrace_service.schemas.requests import WEIGHTINGS, Data, Factor
from normtrace_service.wire.document import Document, is_placeholder
from normtrace_service.wire.parsing import resolve
from normtrace_service.wire.validation import validate


class BatchRow(Factor, Data):
    """One problem of a batch, and its λ or a target."""


@dataclass(frozen=True)
class Group:
    """Inline rows that have the same fields."""

    rows: Ints
    lengths: Ints
    starts: dict[str, Ints]
    """Where in `Rows.numbers` each row's losses start, and likewise any weights."""
    choice: str
    values: Floats


class Rows:
    """One row of each shape is checked by the model, and the others column by column. Any that
    look wrong go to the model too, which says why.
    """

    def __init__(self, outlines: list[Any], document: Document, sense: Sense) -> None:
        self._document, self._sense = document, sense
        self.count = len(outlines)
        self.groups: list[Group] = []
        self.stored: dict[int, BatchRow] = {}
        """The rows that name a dataset or a pool."""
        self.numbers, self._starts = document.read_all()
        self._suspect = np.isnan(np.minimum.reduceat(self.numbers, self._starts))
        for indices in _by_shape(outlines):
            self._add(indices, [outlines[index] for index in indices])
        del self._document  # With the body.

    def _add(self, indices: list[int], outlines: list[Any]) -> None:
        first = self._checked(indices[0], outlines[0])
        if first.losses is None:
            self.stored.update(zip(indices, map(self._checked, indices, outlines), strict=True))
            return
        choice = first.choice[0]
        names = first.given("losses", *WEIGHTINGS)
        arrays = {name: _array_numbers(list(map(itemgetter(name), outlines))) for name in names}
        values = _floats(list(map(itemgetter(choice), outlines)))
        lengths = self._document.lengths[arrays["losses"]]
        doubtful = np.isnan(values)
        if choice == "lam":
            doubtful |= (values < MIN_LAM) | (values > MAX_LAM)
        for each in arrays.values():
            doubtful |= (each < 0) | self._suspect[each] | (self._document.lengths[each] != lengths)
        starts = {name: self._starts[each] for name, each in arrays.items()}
        for at in np.flatnonzero(doubtful) if first.masked is None else range(len(indices)):
            row = self._checked(indices[at], outlines[at])
            with blaming(indices[at]):
                assert row.losses is not None
                losses = masked(row.losses, row.masked, self._sense)
                for weights in row.weighting.values():  # Here, because padding would hide it.
                    checks.require_vectors(losses.shape, weights.shape)
                if choice == "lam":  # In a rectangle, the error would name an index, not the row.
                    checks.as_lambdas(values[at])
        self.groups.append(Group(np.array(indices), lengths, starts, choice, values))

    def _checked(self, index: int, outline: Any) -> BatchRow:
        checkpoints.pause()
        with blaming(index):
            return validate(BatchRow, resolve(BatchRow, outline, self._document))


@contextmanager
def blaming(rows: int | Ints) -> Iterator[None]:
    """Have an error name its row in the request: this one, or one of these in a rectangle."""
    try:
        yield
    except NormtraceError as error:
        if isinstance(rows, int):
            error.row = rows
        elif isinstance(error.row, int):
            error.row = int(rows[error.row])
        raise


def _by_shape(outlines: list[Any]) -> list[list[int]]:
    """The indices of the rows that have the same fields, and null in the same ones."""
    if (
        _all_are(dict, outlines)
        and len(set(map(tuple, outlines))) == 1
        and NoneType not in set(map(type, chain.from_iterable(map(dict.values, outlines))))
    ):
        return [list(range(len(outlines)))]
    shapes: dict[object, list[int]] = defaultdict(list)
    for index, row in enumerate(outlines):
        shape = type(row) is dict and (*row, *(value is None for value in row.values()))
        shapes[shape].append(index)
    return list(shapes.values())


def _array_numbers(column: list[Any]) -> Ints:
    """The k of each `[k]`, and -1 for anything else."""
    singles = _all_are(list, column) and set(map(len, column)) == {1}
    if singles and _all_are(int, numbers := list(chain.from_iterable(column))):
        return np.array(numbers)
    return np.array([each[0] if is_placeholder(each) else -1 for each in column])


def _floats(column: list[Any]) -> Floats:
    """NaN for anything that is no number."""
    if not set(map(type, column)) <= {int, float}:
        column = [each if type(each) in (int, float) else np.nan for each in column]
    return np.array(column, np.float64)


def _all_are(kind: type, items: list[Any]) -> bool:
    return set(map(type, items)) == {kind}
