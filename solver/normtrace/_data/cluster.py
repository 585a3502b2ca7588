"""Samples on a Dask cluster. Tasks go to the chunks, and only their small results come back."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np

from normtrace._arrays import Floats
from normtrace._data import checks
from normtrace._data.inputs import accept
from normtrace._data.shard import Shard
from normtrace._data.statistics import Statistics
from normtrace._runtime.lazy import lazy
from normtrace.errors import InvalidLossesError, InvalidWeightsError

T = TypeVar("T")
Part = tuple[Floats, Floats | None]

_FAN_IN = 256


def with_known_length(array: Any) -> Any:
    """As a Dask array. After a filter, or from a data frame, finding its length takes a pass."""
    array = da.asarray(array)
    return array.copy().compute_chunk_sizes() if np.isnan(array.size) else array


def _on_part(task: Callable[..., T], part: Part, checksum: int | None, *aligned: Floats) -> T:
    if not isinstance(part, tuple | list) or len(part) != 2:
        raise InvalidLossesError("each part must be a pair: values, and weights or None")
    values, weights, *_ = accept(*part, None)
    checks.require_vectors(values.shape, None if weights is None else weights.shape)
    shard = Shard(values, weights)
    shard.require_unchanged(checksum)
    return task(shard, *aligned)


def _columns(task: Callable[[Shard, Floats], None], rows: int, shard: Shard) -> Floats:
    out = np.empty((rows, len(shard.values)))
    task(shard, out)
    return out


def _values(shard: Shard, out: Floats) -> None:
    out[:] = shard.values


def _weights(shard: Shard, out: Floats) -> None:
    out[:] = 1.0 if shard.weights is None else shard.weights


class ClusterStorage:
    """Each part is, or computes, a pair of values and weights or None."""

    held = False
    nbytes = 0

    def __init__(self, parts: Sequence[Any]) -> None:
        self._parts = list(parts) or [(np.empty(0), None)]
        self.sizes: list[int] = []  # these are known after the first pass
        self.weighted = False
        self._checksums: list[int | None] = [None] * len(self._parts)

    def remember(self, statistics: Statistics, checksums: list[int]) -> None:
        """What the first pass saw, which each later one must see again."""
        self.sizes, self.weighted = statistics.sizes, statistics.weighted
        self._checksums = list(checksums)

    @classmethod
    def from_arrays(cls, values: Any, weights: Any) -> "ClusterStorage":
        values = da.asarray(values)
        if weights is None:
            checks.require_vectors(values.shape, None)
            return cls([(chunk, None) for chunk in values.to_delayed()])
        weights = da.asarray(weights)
        if np.isnan(values.size + weights.size):  # as after a filter; each shard compares its own
            checks.require_vectors(values.numblocks, None)
            if values.numblocks != weights.numblocks:
                raise InvalidWeightsError(
                    "losses and weights of unknown length must be chunked alike: "
                    "call compute_chunk_sizes() on them first"
                )
        else:
            checks.require_vectors(values.shape, weights.shape)
            weights = weights.rechunk(values.chunks)
        return cls(list(zip(values.to_delayed(), weights.to_delayed(), strict=True)))

    @lazy
    def values(self) -> Any:
        return self.tabulate(_values, 1)[0]

    @lazy
    def weights(self) -> Any:
        return self.tabulate(_weights, 1)[0] if self.weighted else None

    def _each(self, task: Callable[..., T], *aligned: Any) -> list[Any]:
        run = dask.delayed(partial(_on_part, task), name="normtrace", pure=False)
        chunks = [da.asarray(a).rechunk({0: tuple(self.sizes), 1: -1}) for a in aligned]
        columns = [array.to_delayed().ravel() for array in chunks]
        return [run(*own) for own in zip(self._parts, self._checksums, *columns, strict=True)]

    def fold(self, task: Callable[..., T], merge: Callable[[list[T]], T], *aligned: Any) -> T:
        results = self._each(task, *aligned)
        while len(results) > _FAN_IN:
            starts = range(0, len(results), _FAN_IN)
            results = [dask.delayed(merge)(results[start : start + _FAN_IN]) for start in starts]
        return merge(list(dask.compute(*results)))

    def tabulate(self, task: Callable[[Shard, Floats], None], rows: int) -> Any:
        blocks = zip(self._each(partial(_columns, task, rows)), self.sizes, strict=True)
        arrays = [da.from_delayed(block, (rows, size), np.float64) for block, size in blocks]
        return da.concatenate(arrays, axis=1)

    def pieces(self, array: Any) -> Iterator[Floats]:
        return (chunk.compute() for chunk in array.to_delayed())
