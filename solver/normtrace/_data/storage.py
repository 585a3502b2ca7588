"""Where the raw samples live, and how a task is run on all of their shards."""

import math
from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar

import numpy as np

from normtrace._arrays import Floats
from normtrace._data.shard import Shard
from normtrace._runtime import threads

T = TypeVar("T")

_SMALLEST_SPLIT = 1 << 17
_LARGEST_SHARD = 1 << 21


class Storage(Protocol):
    held: bool  # whether shards stay in memory, with what they have derived

    @property
    def values(self) -> Any: ...

    @property
    def weights(self) -> Any: ...

    @property
    def nbytes(self) -> int: ...

    def fold(self, task: Callable[..., T], merge: Callable[[list[T]], T], *aligned: Any) -> T:
        """Merges task(shard, *rows of the aligned arrays) over the shards, in order."""

    def tabulate(self, task: Callable[[Shard, Floats], None], rows: int) -> Any:
        """An array [rows, sample], of which task(shard, out) fills in the shard's columns."""

    def pieces(self, array: Any) -> Iterator[Floats]:
        """`values` or `weights`, a bounded piece at a time."""


class LocalStorage:
    """Arrays in this process. Unless `held`, they are memory maps, read a shard at a time."""

    def __init__(self, values: Any, weights: Any, held: bool) -> None:
        self.values, self.weights, self.held = values, weights, held
        # The cut does not depend on the number of cores, so neither does the last digit.
        parts = (
            1 if len(values) < _SMALLEST_SPLIT else 2 * math.ceil(len(values) / _LARGEST_SHARD / 2)
        )
        self._slices = threads.split(len(values), parts)
        self._shards = [self._cut(part) for part in self._slices] if held else []

    def _cut(self, part: slice) -> Shard:
        return Shard(self.values[part], None if self.weights is None else self.weights[part])

    def _each(self, task: Callable[[Shard, slice], T]) -> list[T]:
        def run(index: int) -> T:
            part = self._slices[index]
            return task(self._shards[index] if self.held else self._cut(part), part)

        return threads.spread(run, range(len(self._slices)))

    @property
    def nbytes(self) -> int:
        arrays = [array for array in (self.values, self.weights) if array is not None]
        return sum(int(item.nbytes) for item in (*arrays, *self._shards)) if self.held else 0

    def fold(self, task: Callable[..., T], merge: Callable[[list[T]], T], *aligned: Any) -> T:
        return merge(self._each(lambda shard, part: task(shard, *(a[part] for a in aligned))))

    def tabulate(self, task: Callable[[Shard, Floats], None], rows: int) -> Floats:
        out = np.empty((rows, len(self.values)))
        self._each(lambda shard, part: task(shard, out[:, part]))
        return out

    def pieces(self, array: Any) -> Iterator[Floats]:
        return (array[part] for part in self._slices)
