"""One large problem: solved on its sketch, and on the samples only where that is not enough."""

from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from normtrace._arrays import Floats, Ints
from normtrace._data.losses import Losses
from normtrace._data.shard import POINTS_WORTH_A_SORT, merge_sums
from normtrace._generators.divergences import Generator
from normtrace._kernels import records, root, targets
from normtrace._kernels.records import PENDING, UNSURE, Nodes, Points
from normtrace._runtime import threads
from normtrace._runtime.lazy import lazy
from normtrace._sketch.sketch import Sketch
from normtrace._solve import passes
from normtrace._solve.base import Problem, search
from normtrace._solve.rows import Rows

_MOST_APPROACHES = 6


class Sketched(Problem):
    def __init__(self, losses: Losses, generator: Generator, sign: float) -> None:
        self.losses, self.generator, self.sign, self.size = losses, generator, sign, len(losses)
        self.check()

    def check(self) -> None:
        self.losses.survey.require(self.sign, self.generator)

    @property
    def sketch(self) -> Sketch:
        return self.losses.sketch(self.sign)

    @lazy
    def unit(self) -> float:
        """What makes weights into q."""
        sketch, survey = self.sketch, self.losses.survey
        return 1 / float(sketch.at_least[0] + sketch.other_weight + survey.masked_weight)

    @lazy
    def _statement(self) -> Points:
        sketch, survey, unit = self.sketch, self.losses.survey, self.unit
        return self.generator.points(
            np.ones(1),
            least=sketch.least,
            spread=survey.spread,
            nearest=sketch.coarse.values[0],
            mean=sketch.mean,
            deviation=sketch.deviation,
            least_weight=unit * sketch.at_least[0],
            other_weight=unit * sketch.other_weight,
            masked_weight=unit * survey.masked_weight,
            masked_square=unit * survey.masked_square * unit,
        )

    def points(self, lams: Floats, stated: bool = True) -> Points:
        points = records.take(self._statement, np.zeros(lams.size, np.int64))
        points["lam"] = lams.reshape(-1)
        return points

    def guide(self) -> Nodes:
        nodes = self.sketch.positive if self.generator.clipped else self.sketch.coarse
        return nodes._replace(bulk=records.NONE, unit=self.unit)

    def outline(self, numbers: Ints) -> tuple[Floats, Floats]:
        nodes = self.sketch.positive
        return nodes.values[None], self.unit * nodes.weights[None]

    def solve(self, points: Points) -> int:
        self._solve_on_sketch(points)
        if unsure := root.begin_all(points, UNSURE):
            search(points, self._integrate_in_detail, root.EXACT)
        return unsure

    def _solve_on_sketch(self, points: Points) -> None:
        pending = root.begin_all(points, PENDING)
        hopeless = np.logical_and(points["raw"], self.generator.clipped)
        if self.generator.floor > -10 and pending >= POINTS_WORTH_A_SORT and self.losses.in_memory:
            # With a sharp kink among the samples the sketch would fail, and the tree is as quick.
            hopeless |= -points["floor"] * points["scale"] * points["lam"] < points["spread"]
        skipped = np.count_nonzero(hopeless)
        if skipped:
            points["status"][hopeless & (points["status"] == PENDING)] = UNSURE
        self._solve_on(self.sketch.coarse, points)
        if not skipped and root.begin_all(points, UNSURE):
            self._solve_on(self.sketch.fine, points)
        points["raw"] = points["status"] == UNSURE

    def aim(self, points: Points, goals: Points) -> None:
        if self.generator.clipped:  # each round may read the samples, so start close
            found = self._aim_roughly(points, goals)
            trial = records.take(points, found)
            self._solve_on_sketch(trial)
            self._approach(points, goals, found[trial["status"] == UNSURE])
        super().aim(points, goals)

    def _aim_roughly(self, points: Points, goals: Points) -> Ints:
        """Takes λ and y from the same search on the guide. Returns the points where it ended."""
        guide = self.guide()
        values = np.append(np.minimum(guide.values, self.losses.survey.spread), np.inf)
        weights = np.append(guide.weights, self.losses.survey.masked_weight)
        miniature = Rows.single(values, weights, self.generator, 1.0, copy=False)
        rough, rough_goals = miniature.points(points["lam"]), goals.copy()
        miniature.aim(rough, rough_goals)
        found = np.flatnonzero(rough_goals["status"] == targets.REACHED)
        points["lam"][found] = rough["lam"][found]
        points["y"][found] = self.generator.log_peaks(rough)[found]
        return found

    def _approach(self, points: Points, goals: Points, going: Ints) -> None:
        points["raw"][going] = True
        for _ in range(_MOST_APPROACHES):
            if not len(going):
                return
            own, own_goals = records.take(points, going), goals[going]
            self._integrate_in_detail(own)
            root.finish_all(own)
            targets.approach_all(own, own_goals)
            points["lam"][going], points["y"][going] = own["lam"], own["y"]
            goals[going] = own_goals
            going = going[own["status"] == PENDING]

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
        task = partial(passes.probabilities, self.generator, points, self.sign, self.unit)
        return self.losses.storage.tabulate(task, len(points)).reshape(*shape, self.size)

    def expect(self, points: Points, values: Any) -> Floats:
        columns = values if values.ndim > 1 else values[:, None]
        sums = passes.means(self.losses, self.generator, points, self.sign, self.unit, columns)
        return sums if values.ndim > 1 else sums[:, 0]

    def average(self, function: Callable[..., Floats], *parameters: Floats) -> Floats:
        sets = list(zip(*(parameter.flat for parameter in parameters), strict=True))
        return self.unit * self.losses.storage.fold(
            partial(passes.totals, function, sets, self.sign), passes.add
        )

    def effective_size(self) -> Any:
        squares = self.sketch.coarse.squares.sum() + self.losses.survey.masked_square
        return 1 / (self.unit * squares * self.unit) if self.losses.survey.weighted else self.size

    def mirrored(self) -> "Sketched":
        return Sketched(self.losses, self.generator, -self.sign)
