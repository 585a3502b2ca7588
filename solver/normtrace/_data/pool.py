"""The samples of several `Losses` as one, each left where it is until a pass needs it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from normtrace._arrays import Floats
from normtrace._data.shard import Shard
from normtrace._runtime import threads

if TYPE_CHECKING:
    from normtrace._data.losses import Losses

T = TypeVar("T")


class PooledStorage:
    def __init__(self, parts: Sequence[Losses]) -> None:
        self.parts = list(parts)
        ends = accumulate(map(len, parts), initial=0)
        self._slices = [slice(*pair) for pair in pairwise(ends)]
        self._weighted = any(part.statistics.weighted for part in parts)

    @property
    def held(self) -> bool:
        return all(part.in_memory for part in self.parts)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in {id(part): part for part in self.parts}.values())

    @property
    def values(self) -> Any:
        return np.concatenate([part.values for part in self.parts])

    @property
    def weights(self) -> Any:
        if not self._weighted:
            return None
        own = [(part.storage.weights, len(part)) for part in self.parts]
        return np.concatenate([np.ones(size) if given is None else given for given, size in own])

    def fold(self, task: Callable[..., T], merge: Callable[[list[T]], T], *aligned: Any) -> T:
        def run(index: int) -> T:
            rows = (array[self._slices[index]] for array in aligned)
            return self.parts[index].storage.fold(task, merge, *rows)

        return merge(threads.spread(run, range(len(self.parts))))

    def tabulate(self, task: Callable[[Shard, Floats], None], rows: int) -> Any:
        return np.concatenate([part.storage.tabulate(task, rows) for part in self.parts], axis=1)

    def pieces(self, array: Any) -> Iterator[Floats]:
        return (np.asarray(array[part]) for part in self._slices)
