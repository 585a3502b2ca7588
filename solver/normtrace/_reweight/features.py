"""The columns that have targets, and the three sums that the search takes over them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, combinations, pairwise
from typing import TypeVar

import numpy as np

from normtrace._arrays import Floats, Ints, frozen
from normtrace._reweight import loops
from normtrace._runtime import threads

T = TypeVar("T")

_RUN = 1 << 14  # samples summed at a time, or equal weights would all round the same way


@dataclass(frozen=True)
class Categories:
    """A categorical column. It stands for one indicator of each category, none of them stored."""

    codes: Ints
    count: int

    def totals(self, weights: Floats) -> Floats:
        runs = (slice(start, start + _RUN) for start in range(0, len(weights), _RUN))
        return np.asarray(sum(np.bincount(self.codes[r], weights[r], self.count) for r in runs))


class Features:
    """Numbered with the numeric columns first, and then the categories of each other column."""

    def __init__(self, numeric: Floats, categorical: list[Categories]) -> None:
        """`numeric` is [sample, column]."""
        self.numeric, self.categorical = numeric, categorical
        self.size, self.width = numeric.shape
        ends = list(accumulate((column.count for column in categorical), initial=self.width))
        self.spans = [slice(*pair) for pair in pairwise(ends)]
        self.count = ends[-1]
        by_column = numeric.flags.f_contiguous
        self._memory = frozen(numeric.T if by_column else numeric), by_column

    def combine(self, multipliers: Floats) -> Floats:
        """θ·G of each sample."""
        total, factors = (
            (np.empty if self.width else np.zeros)(self.size),
            multipliers[: self.width],
        )
        self._spread(lambda start, stop: loops.combine(*self._memory, start, stop, factors, total))
        for column, span in zip(self.categorical, self.spans, strict=True):
            total += multipliers[span].take(column.codes)
        return total

    def totals(self, weights: Floats) -> Floats:
        """Σ w G of each feature."""
        by_category = (column.totals(weights) for column in self.categorical)
        parts = self._spread(partial(self._numeric_totals, weights))
        return np.concatenate([sum(parts, np.zeros(self.width)), *by_category])

    def tilt(
        self, losses: Floats, multipliers: Floats, offset: float, q: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The losses plus θ·G − offset, the weights q·exp(−those), and their `totals`.

        It takes one pass in place of two, but only over a table with no categories.
        """
        moved, weights = np.empty(self.size), np.empty(self.size)
        samples = frozen(losses), frozen(q), moved, weights

        def run(start: int, stop: int) -> Floats:
            sums = np.zeros((2, self.width))
            loops.tilt(*self._memory, start, stop, multipliers, offset, *samples, sums)
            return np.asarray(sums[0])

        return moved, weights, sum(self._spread(run), np.zeros(self.width))

    def scatter(self, weights: Floats, totals: Floats) -> Floats:
        """Σ w (G − mean)(G − mean)ᵀ, given `totals(weights)`."""
        whole = weights.sum()
        if not whole:
            return np.zeros((self.count, self.count))
        means, table = totals / whole, np.zeros((self.count, self.count))
        task = partial(self._numeric_scatter, frozen(weights), means[: self.width])
        table[: self.width, : self.width] = sum(self._spread(task))
        for j in range(self.width if self.categorical else 0):
            centred = weights * (self.numeric[:, j] - means[j])
            table[j, self.width :] = np.concatenate([c.totals(centred) for c in self.categorical])
        for span in self.spans:
            own = totals[span]
            table[span, span] = -np.outer(own, means[span])
            np.fill_diagonal(table[span, span], means[span] * (own.sum() - own))
        for (a, rows), (b, columns) in combinations(
            zip(self.categorical, self.spans, strict=True), 2
        ):
            pairs = Categories(a.codes * b.count + b.codes, a.count * b.count)
            joint = pairs.totals(weights).reshape(a.count, b.count)
            table[rows, columns] = joint - np.outer(totals[rows], means[columns])
        return np.triu(table) + np.triu(table, 1).T

    def _spread(self, task: Callable[[int, int], T]) -> list[T]:
        """`task` from a first sample to a last, over all of them."""
        parts = threads.shares(self.size, self.width // 4 + 1) if self.width else []
        return threads.spread(lambda part: task(part.start, part.stop), parts)

    def _numeric_totals(self, weights: Floats, start: int, stop: int) -> Floats:
        sums = np.zeros((2, self.width))
        loops.add_totals(*self._memory, start, stop, weights, sums)
        return np.asarray(sums[0])

    def _numeric_scatter(self, weights: Floats, means: Floats, start: int, stop: int) -> Floats:
        padded = -(-self.width // loops.TILE) * loops.TILE
        # Rows that are a power of 2 apart would compete for the same lines of the cache.
        block, out = _aligned_zeros(padded + 1, loops.RUN + 8), np.zeros((padded, padded))
        loops.add_scatter(*self._memory, start, stop, weights, means, block, out)
        return out[: self.width, : self.width]


def _aligned_zeros(rows: int, columns: int) -> Floats:
    """So that no vector straddles two cache lines."""
    memory = np.zeros(rows * columns + 8)
    return memory[-memory.ctypes.data % 64 // 8 :][: rows * columns].reshape(rows, columns)
