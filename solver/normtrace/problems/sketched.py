"""One large problem: solved on its sketch, and on the samples only where that is not enough."""

from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from normtrace import checkpoints, threads
from normtrace.divergences import Generator
from normtrace.kernels import records, root, targets
from normtrace.kernels.records import PENDING, UNSURE, Floats, Nodes, Points, frozen
from normtrace.losses import Losses
from normtrace.problems.base import PIECE, Problem, search, weighted_sums
from normtrace.problems.rows import Rows
from normtrace.shard import POINTS_WORTH_A_SORT, Shard, merge_sums


class Sketched(Problem):
    def __init__(self, losses: Losses, generator: Generator, sign: float) -> None:
        losses.survey.require(sign, generator)
        self.losses, self.generator, self.sign, self.size = losses, generator, sign, len(losses)
        self.sketch = sketch = losses.sketch(sign)
        survey = losses.survey
        self.unit = unit = 1 / float(
            sketch.at_least[0] + sketch.other_weight + survey.masked_weight
        )
        self._statement = {
            "least": sketch.least,
            "spread": survey.spread,
            "mean": sketch.mean,
            "least_weight": unit * sketch.at_least[0],
            "other_weight": unit * sketch.other_weight,
            "masked_weight": unit * survey.masked_weight,
            "masked_square": unit * survey.masked_square * unit,
        }

    def points(self, lams: Floats, stated: bool = True) -> Points:
        return self.generator.points(lams.reshape(-1), **self._statement)

    def guide(self) -> Nodes:
        nodes = self.sketch.positive if self.generator.clipped else self.sketch.coarse
        return nodes._replace(bulk=records.NONE, unit=self.unit)

    def solve(self, points: Points) -> int:
        pending = root.begin_all(points, PENDING)
        if self.generator.floor > -10 and pending >= POINTS_WORTH_A_SORT and self.losses.in_memory:
            # With a sharp kink among the samples the sketch would fail, and sorting is as cheap.
            kinked = -points["floor"] * points["scale"] * points["lam"] < points["spread"]
            points["status"][kinked & (points["status"] == PENDING)] = UNSURE
            self._solve_on(self.sketch.coarse, points)
        else:
            self._solve_on(self.sketch.coarse, points)
            if root.begin_all(points, UNSURE):
                self._solve_on(self.sketch.fine, points)
        if unsure := root.begin_all(points, UNSURE):
            search(points, self._integrate_in_detail, root.EXACT)
        return unsure

    def aim(self, points: Points, goals: Points, field: int) -> None:
        if self.generator.clipped:  # each round will read the samples, so start close
            guide = self.guide()
            values = np.append(np.minimum(guide.values, self.losses.survey.spread), np.inf)
            weights = np.append(guide.weights, self.losses.survey.masked_weight)
            miniature = Rows.single(values, weights, self.generator, 1.0, copy=False)
            rough, rough_goals = miniature.points(points["lam"]), goals.copy()
            miniature.aim(rough, rough_goals, field)
            found = (goals["status"] == targets.SEARCHING) & (
                rough_goals["status"] == targets.REACHED
            )
            points["lam"][found], goals["slope"][found] = (
                rough["lam"][found],
                rough_goals["slope"][found],
            )
        super().aim(points, goals, field)

    def _solve_on(self, nodes: Nodes, points: Points) -> None:
        integrate = partial(self.generator.integrate, nodes=nodes._replace(unit=self.unit))
        parts = threads.shares(len(points), len(nodes.values))
        threads.spread(lambda part: search(points[part], integrate, root.SKETCHED), parts)

    def _integrate_in_detail(self, points: Points) -> None:
        points["detailed"] = 1  # it costs less than another pass
        self.integrate(points)

    def integrate(self, points: Points) -> None:
        pending = np.flatnonzero(points["status"] == PENDING)
        asked = records.take(points, pending)
        task = methodcaller("sums", self.generator, asked, self.sign, self.unit)
        self.generator.describe(points)
        records.sums_of(points)[pending] = self.losses.storage.fold(task, merge_sums)

    def probabilities(self, points: Points, shape: tuple[int, ...]) -> Any:
        task = partial(_probabilities, self.generator, points, self.sign, self.unit)
        return self.losses.storage.tabulate(task, len(points)).reshape(*shape, self.size)

    def expect(self, points: Points, values: Any) -> Floats:
        task = partial(_expect, self.generator, points, self.sign, self.unit)
        columns = values if values.ndim > 1 else values[:, None]
        sums = self.losses.storage.fold(task, _add, columns)
        return sums if values.ndim > 1 else sums[:, 0]

    def average(self, function: Callable[..., Floats], *parameters: Floats) -> Floats:
        sets = list(zip(*(parameter.flat for parameter in parameters), strict=True))
        return self.unit * self.losses.storage.fold(
            partial(_totals, function, sets, self.sign), _add
        )

    def effective_size(self) -> Any:
        squares = self.sketch.coarse.squares.sum() + self.losses.survey.masked_square
        return 1 / (self.unit * squares * self.unit) if self.losses.survey.weighted else self.size

    def mirrored(self) -> "Sketched":
        return Sketched(self.losses, self.generator, -self.sign)


def _add(parts: list[Floats]) -> Floats:
    return np.sum(parts, axis=0)  # type: ignore[no-any-return]


def _pieces(shard: Shard) -> list[tuple[slice, Shard]]:
    parts = threads.split(len(shard.values), len(shard.values) // PIECE + 1)
    weights = shard.weights
    return [
        (part, Shard(shard.values[part], None if weights is None else weights[part]))
        for part in parts
    ]


def _probabilities(
    generator: Generator, points: Points, sign: float, unit: float, shard: Shard, out: Floats
) -> None:
    points = records.take(points, np.arange(len(points)))
    for part, piece in _pieces(shard):
        reference = unit if piece.weights is None else unit * piece.weights
        weightless = np.flatnonzero(np.equal(reference, 0))  # they can lie past the pole
        for index, row in enumerate(out[:, part]):
            checkpoints.pause()
            generator.terms(
                points[index : index + 1], piece.values[None], sign, records.DENSITY, row[None]
            )
            row[weightless] = 0
            row *= reference


def _expect(
    generator: Generator, points: Points, sign: float, unit: float, shard: Shard, values: Floats
) -> Floats:
    sums = np.zeros((len(points), values.shape[1]))
    for part, piece in _pieces(shard):
        columns, row = frozen(values[part].T), np.empty((1, len(piece.values)))
        for index in range(len(points)):
            _probabilities(generator, points[index : index + 1], sign, unit, piece, row)
            sums[index] += weighted_sums(row, columns)
    return sums


def _totals(function: Callable[..., Floats], sets: list[Any], sign: float, shard: Shard) -> Floats:
    totals = np.zeros(len(sets))
    for _, piece in _pieces(shard):
        weights = np.ones(len(piece.values)) if piece.weights is None else piece.weights
        totals += [weighted_sums(weights, function(sign * piece.values, *own)) for own in sets]
    return totals
