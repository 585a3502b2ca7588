"""One piece of the samples, and everything that is computed by reading it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from normtrace._arrays import Floats, frozen
from normtrace._data.statistics import Statistics, statistics_of, usable
from normtrace._kernels import ordering, tree
from normtrace._kernels.blocks import NONE, Nodes, scratch
from normtrace._kernels.constants import WIDTH
from normtrace._kernels.scans import checksum
from normtrace._kernels.state import Points, SumsArray
from normtrace._runtime import threads
from normtrace._runtime.lazy import lazy
from normtrace._sketch.sketch import LEAST_SQUARABLE, Sketch, sketch
from normtrace.errors import InvalidLossesError

if TYPE_CHECKING:
    from normtrace._generators.generator import Generator

POINTS_WORTH_A_SORT = 8


class _Tree(NamedTuple):
    losses: Floats
    weights: Floats
    runs: Floats
    square_runs: Floats


def _grow_tree(values: Floats, weights: Floats, sign: float, least: float) -> _Tree:
    source = np.empty((2 if len(weights) else 1, len(values)))
    np.abs(np.subtract(values, sign * least, out=source[0]), out=source[0])
    source[1:] = weights if len(weights) else 0.0
    ordered, ends = np.empty_like(source), np.empty(ordering.MAX_BUCKETS + 3, np.int64)
    ordering.order_roughly(source, ordered, ends, np.empty((len(values) // WIDTH + 1, 2), np.int64))
    losses, weights = frozen(ordered[0]), frozen(ordered[1:].reshape(-1))
    leaves = math.ceil(len(losses) / tree.LEAF)
    runs = np.empty((len(source), 2 << (leaves - 1).bit_length(), tree.COLUMNS))
    for squared, out in enumerate(runs):
        tree.grow(losses, weights, bool(squared), scratch.blocks, out)
    return _Tree(losses, weights, frozen(runs[0]), frozen(runs[-1]))


class Shard:
    def __init__(self, values: Floats, weights: Floats | None) -> None:
        self.values = frozen(values)
        self.weights = None if weights is None else frozen(weights)
        self._trees: dict[float, tuple[float, _Tree]] = {}  # by sign, with the origin of its ℓ

    @lazy
    def statistics(self) -> Statistics:
        return statistics_of(self.values, self.weights)

    def checksum(self) -> int:
        return checksum(self.values) + 3 * checksum(NONE if self.weights is None else self.weights)

    def require_unchanged(self, expected: int | None) -> None:
        if expected is not None and self.checksum() != expected:
            raise changed_error()

    @property
    def nbytes(self) -> int:
        """Of what was derived from the samples."""
        held = [array for _, grown in list(self._trees.values()) for array in grown]
        filtered = () if self.statistics.clean else self.finite
        return sum(array.nbytes for array in (*held, *filtered))

    @lazy
    def finite(self) -> tuple[Floats, Floats]:
        """The values and weights of the samples that can get any probability."""
        kept = slice(None) if self.statistics.clean else usable(self.values, self.weights)
        return frozen(self.values[kept]), NONE if self.weights is None else frozen(
            self.weights[kept]
        )

    def sketch(self, sign: float, least: float | None = None) -> Sketch:
        """About the given least loss, or about its own."""
        if self.statistics.faulty:
            return sketch(NONE, NONE, sign, math.inf)
        return sketch(*self.finite, sign, self.statistics.least(sign) if least is None else least)

    def sums(
        self, generator: Generator, points: Points, sign: float, unit: float, expected: int = 0
    ) -> SumsArray:
        """This shard's part of the sums of each point, exactly. `expected` points may follow."""
        points = points.copy()
        least = float(points.samples.least[0])
        if grown := self._tree(generator, sign, least, max(len(points), expected)):
            tree.integrate_tree(points.data, scratch.blocks, *grown, unit)
        else:
            nodes = Nodes(*self.finite, sign=sign, origin=least, unit=unit)
            parts = threads.shares(len(points), len(nodes.values))
            threads.spread(lambda part: generator.integrate(points[part], nodes), parts)
        return SumsArray(points.sums.data).copy()

    def _tree(self, generator: Generator, sign: float, least: float, count: int) -> _Tree | None:
        """If there is one for this least loss, or one is worth growing for `count` points."""
        if not (generator.clipped and generator.compiled and len(self.finite[0])):
            return None
        origin, grown = self._trees.get(sign, (math.nan, None))
        if origin == least:  # it differs once the shard is part of a pool
            return grown
        if count < POINTS_WORTH_A_SORT or self.statistics.lightest < LEAST_SQUARABLE:
            return None
        grown = _grow_tree(*self.finite, sign, least)
        self._trees[sign] = least, grown
        return grown


def changed_error() -> InvalidLossesError:
    return InvalidLossesError(
        "the samples have changed since they were first read: read them again, or copy them to "
        "memory first. A Dask array must give the same numbers each time that it is computed"
    )
