"""One piece of the samples, and everything that is computed by reading it."""

import math
from typing import NamedTuple

import numpy as np

from normtrace._arrays import Floats, frozen
from normtrace._data import checks
from normtrace._data.survey import Survey, survey, usable
from normtrace._generators.divergences import Generator
from normtrace._kernels import ordering, records, tree
from normtrace._kernels.records import NONE, WIDTH, Nodes, Points, scratch
from normtrace._runtime import threads
from normtrace._runtime.lazy import lazy
from normtrace._sketch.sketch import Sketch, sketch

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
        tree.grow(losses, weights, bool(squared), scratch.block, out)
    return _Tree(losses, weights, frozen(runs[0]), frozen(runs[-1]))


class Shard:
    def __init__(self, values: Floats, weights: Floats | None) -> None:
        self.values = frozen(checks.as_losses(values))
        self.weights = None if weights is None else frozen(checks.as_weights(weights))
        checks.require_vectors(self.values.shape, getattr(self.weights, "shape", None))
        self._trees: dict[float, _Tree] = {}

    @lazy
    def survey(self) -> Survey:
        return survey(self.values, self.weights)

    @property
    def nbytes(self) -> int:
        """Of what was derived from the samples."""
        held = [array for grown in list(self._trees.values()) for array in grown]
        return sum(array.nbytes for array in (*held, *(() if self.survey.clean else self.finite)))

    @lazy
    def finite(self) -> tuple[Floats, Floats]:
        """The values and weights of the samples that can get any probability."""
        kept = slice(None) if self.survey.clean else usable(self.values, self.weights)
        return frozen(self.values[kept]), NONE if self.weights is None else frozen(
            self.weights[kept]
        )

    def sketch(self, sign: float, least: float | None = None) -> Sketch:
        """About the given least loss, or about its own."""
        if self.survey.faulty:
            return sketch(NONE, NONE, sign, math.inf)
        return sketch(*self.finite, sign, self.survey.least(sign) if least is None else least)

    def sums(self, generator: Generator, points: Points, sign: float, unit: float) -> Floats:
        """This shard's part of the sums of each point, exactly."""
        points = records.copy(points)
        least = float(points["least"][0])
        sortable = generator.clipped and generator.family != records.CUSTOM and len(self.finite[0])
        if sortable and sign not in self._trees and len(points) >= POINTS_WORTH_A_SORT:
            self._trees[sign] = _grow_tree(*self.finite, sign, least)
        if sortable and sign in self._trees:
            tree.integrate_tree(points, scratch.block, *self._trees[sign], unit)
        else:
            nodes = Nodes(*self.finite, sign=sign, origin=least, unit=unit)
            parts = threads.shares(len(points), len(nodes.values))
            threads.spread(lambda part: generator.integrate(points[part], nodes), parts)
        return records.sums_of(points).copy()


def merge_sums(parts: list[Floats]) -> Floats:
    stacked = np.stack(parts, axis=-1)
    merged: Floats = stacked.sum(-1)
    merged[:, 0] = stacked[:, 0].max(-1)
    return merged
