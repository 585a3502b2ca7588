"""Where the raw samples live, and how a task is run on all of their shards."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from normtrace._arrays import Floats
from normtrace._data.inputs import is_mapped
from normtrace._data.shard import Shard, changed_error
from normtrace._data.statistics import Statistics
from normtrace._runtime import threads

T = TypeVar("T")

_SMALLEST_SPLIT = 1 << 17
_LARGEST_SHARD = 1 << 21


class Storage(Protocol):
    @property
    def held(self) -> bool:
        """Whether shards stay in memory, with what they have derived."""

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
        self._files = [
            (a.filename, Path(a.filename).stat()) for a in (values, weights) if _on_disk(a)
        ]
        self._checksums: list[int | None] = [None] * parts
        self._shards = [self._cut(index) for index in range(parts)] if held else []

    def remember(self, statistics: Statistics, checksums: list[int]) -> None:
        """What the first pass saw, which each later one must see again."""
        self._checksums = list(checksums)

    def _cut(self, index: int) -> Shard:
        for name, before in self._files:  # reading a map past its file's end kills the process
            with suppress(FileNotFoundError):  # a deleted or replaced file lives on in its map
                now = Path(name).stat()
                if os.path.samestat(now, before) and now.st_size < before.st_size:
                    raise changed_error()
        part = self._slices[index]
        shard = Shard(self.values[part], None if self.weights is None else self.weights[part])
        shard.require_unchanged(self._checksums[index])
        return shard

    def _shard(self, index: int) -> Shard:
        return self._shards[index] if self.held else self._cut(index)

    def _each(self, task: Callable[[Shard, slice], T]) -> list[T]:
        indices = range(len(self._slices))
        return threads.spread(lambda index: task(self._shard(index), self._slices[index]), indices)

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
        for shard in map(self._shard, range(len(self._slices))):
            yield shard.values if array is self.values or shard.weights is None else shard.weights


def _on_disk(array: Any) -> bool:
    return is_mapped(array) and Path(array.filename).exists()
