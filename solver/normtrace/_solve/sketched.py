"""One large problem: solved on its sketch, and on the samples only where that is not enough."""

from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from normtrace._arrays import Floats, Ints, frozen
from normtrace._data.batch import Batch
from normtrace._data.losses import Losses
from normtrace._data.shard import POINTS_WORTH_A_SORT
from normtrace._generators.generator import Generator
from normtrace._kernels import results, root, targets
from normtrace._kernels.blocks import NONE, Nodes
from normtrace._kernels.state import PENDING, SOLVED, UNVERIFIED, Points, SumsArray
from normtrace._kernels.targets import Targets
from normtrace._runtime import threads
from normtrace._runtime.lazy import lazy
from normtrace._sketch.sketch import LEAST_SQUARABLE, Sketch
from normtrace._solve import passes
from normtrace._solve.corrector import correct
from normtrace._solve.problem import Problem
from normtrace._solve.rows import Rows
from normtrace._solve.terms import draws_from

_MAX_JOINT_STEPS = 6
_SHARP_KINK = -10.0  # an f′(0) above this; near α = 1, p falls to 0 too gently to matter
_RESOLVED_VARIANCE = 1e-6  # of the squared mean of ℓ: a smaller one is lost in a panel's rounding


class Sketched(Problem):
    def __init__(self, losses: Losses, generator: Generator, sign: float) -> None:
        self.losses, self.generator, self.sign = losses, generator, sign
        self.size, self.labels, self.statistics = len(losses), losses.labels, losses.statistics
        self.weighted, self.underflows = self.statistics.weighted, self.statistics.underflows
        self._expected_points = 0
        self.check()

    def expect_many_solves(self) -> None:
        self._expected_points = POINTS_WORTH_A_SORT if self.losses.in_memory else 0

    def check(self) -> None:
        self.require_solvable(self.statistics)

    def mirrored(self) -> "Sketched":
        return Sketched(self.losses, self.generator, -self.sign)

    @property
    def sketch(self) -> Sketch:
        return self.losses.sketch(self.sign)

    @lazy
    def unit(self) -> float:
        """What makes weights into q."""
        sketch = self.sketch
        return 1 / float(sketch.at_least[0] + sketch.other_weight + self.statistics.masked_weight)

    @lazy
    def _template(self) -> Points:
        sketch, statistics, unit = self.sketch, self.statistics, self.unit
        points = self.generator.points(np.ones(1))
        own = points.samples
        own.least, own.spread = sketch.least, statistics.spread
        own.nearest = sketch.coarse.values[0]
        own.mean, own.deviation = sketch.mean, sketch.deviation
        own.least_weight, own.other_weight = unit * sketch.at_least[0], unit * sketch.other_weight
        own.masked_weight = unit * statistics.masked_weight
        own.masked_square = unit * statistics.masked_square * unit
        return points

    def points(self, lams: Floats, with_statistics: bool = True) -> Points:
        points = self._template.repeat(lams.size)
        points.lam = lams.ravel()
        return points

    def predictor_nodes(self) -> Nodes:
        nodes = self.sketch.positive if self.generator.clipped else self.sketch.coarse
        return nodes._replace(panel_weights=NONE, unit=self.unit)

    def quantile_nodes(self, rows: Ints) -> tuple[Floats, Floats]:
        nodes = self.sketch.positive
        return nodes.values[None], self.unit * nodes.weights[None]

    def solve(self, points: Points) -> int:
        self._solve_on_sketch(points)
        if unverified := root.begin_all(points.data, UNVERIFIED):
            correct(points, self._integrate_in_detail, root.EXACT)
        return unverified

    def _solve_on_sketch(self, points: Points) -> None:
        """On the coarse nodes, then on the fine ones. What neither settles is left UNVERIFIED."""
        pending, generator = root.begin_all(points.data, PENDING), self.generator
        skips_fine = False
        if generator.clipped:
            hopeless = points.search.needs_samples.copy()
            is_worth_a_sort = max(pending, self._expected_points) >= POINTS_WORTH_A_SORT
            has_tree = is_worth_a_sort and self.losses.in_memory
            if has_tree and generator.slope_at_zero > _SHARP_KINK:
                # With a kink among the samples the sketch would fail, and the tree is as quick.
                threshold = -generator.slope_at_zero * generator.scale * points.lam
                hopeless |= threshold < self.statistics.spread
            # On a curve, a point's digits must not depend on the points beside it.
            skips_fine = bool(self._expected_points or hopeless.any())
            points.status[hopeless & (points.status == PENDING)] = UNVERIFIED
        self._solve_on(self.sketch.coarse, points)
        if not skips_fine and root.begin_all(points.data, UNVERIFIED):
            self._solve_on(self.sketch.fine, points)
        if self.statistics.lightest < LEAST_SQUARABLE:
            self._distrust_lost_squares(points)
        points.search.needs_samples = points.status == UNVERIFIED

    def _distrust_lost_squares(self, points: Points) -> None:
        """The effective samples are wrong where a weight whose square underflowed carries P."""
        negligible = np.log(1e-6 / (self.unit * LEAST_SQUARABLE * self.size))
        unchecked = (points.status == SOLVED) & ~points.search.needs_samples
        points.status[unchecked & (points.search.y > negligible)] = UNVERIFIED

    def _solve_on(self, nodes: Nodes, points: Points) -> None:
        integrate = partial(self.generator.integrate, nodes=nodes._replace(unit=self.unit))
        parts = threads.shares(len(points), len(nodes.values))
        threads.spread(lambda part: correct(points[part], integrate, root.SKETCHED), parts)

    def meet_targets(self, points: Points, goals: Targets) -> None:
        if self.generator.clipped:  # each round may read the samples, so start close
            found = self._warm_start(points, goals)
            trial = points.take(found)
            self._solve_on_sketch(trial)
            self._step_jointly(points, goals, found[trial.status == UNVERIFIED])
        super().meet_targets(points, goals)

    def _warm_start(self, points: Points, goals: Targets) -> Ints:
        """Takes λ and y from the same search on the predictor's nodes. Returns where that ended."""
        nodes = self.predictor_nodes()
        values = np.append(np.minimum(nodes.values, self.statistics.spread), np.inf)
        weights = np.append(nodes.weights, self.statistics.masked_weight)
        miniature = Rows(Batch(frozen(values[None]), frozen(weights[None])), self.generator, 1.0)
        rough, rough_goals = miniature.points(points.lam), goals.copy()
        miniature.meet_targets(rough, rough_goals)
        found = np.flatnonzero(rough_goals.status == targets.REACHED)
        points.lam[found] = rough.lam[found]
        points.search.y[found] = self.generator.log_peaks(rough)[found]
        return found

    def _step_jointly(self, points: Points, goals: Targets, going: Ints) -> None:
        points.search.needs_samples[going] = True
        for _ in range(_MAX_JOINT_STEPS):
            if not len(going):
                return
            own, own_goals = points.take(going), goals.take(going)
            self._integrate_in_detail(own)
            results.report_all(own.data)
            targets.step_jointly(own.data, own_goals.data)
            points.lam[going], points.search.y[going] = own.lam, own.search.y
            goals.put(going, own_goals)
            going = going[own.status == PENDING]

    def _integrate_in_detail(self, points: Points) -> None:
        points.search.detailed = True  # it costs less than another pass
        self.integrate(points)

    def integrate(self, points: Points) -> None:
        pending = np.flatnonzero(points.status == PENDING)
        own, expected = points.take(pending), self._expected_points
        task = methodcaller("sums", self.generator, own, self.sign, self.unit, expected)
        self.generator.describe_pivots(points)
        SumsArray(points.sums.data).put(pending, self.losses.storage.fold(task, SumsArray.merge))

    def probabilities(self, points: Points) -> Any:
        if self.underflows:
            return np.exp(self.log_probabilities(points))
        task = partial(passes.probabilities, self.generator, points, self.sign, self.unit)
        return self.losses.storage.tabulate(task, len(points))

    def log_probabilities(self, points: Points) -> Any:
        task = partial(passes.log_densities, self.generator, points, self.sign)
        table = self.losses.storage.tabulate(task, len(points)) + np.log(self.unit)
        if not self.weighted:
            return table
        logs = self.losses.true_logs()
        return table + (logs - logs.max() if self.statistics.rescaled else logs)

    def expect(self, points: Points, values: Any) -> Floats:
        columns = values if values.ndim > 1 else values[:, None]
        sums = passes.means(self.losses, self.generator, points, self.sign, self.unit, columns)
        return sums if values.ndim > 1 else sums[:, 0]

    def mean_conjugate(self, lams: Floats, betas: Floats) -> Floats:
        task = partial(passes.total_conjugates, self.generator, lams, betas, self.sign)
        return self.unit * self.losses.storage.fold(task, passes.add)

    def equivalent_draws(self) -> Any:
        if not self.weighted:
            return self.size
        sketch, unit = self.sketch, self.unit
        nodes, scale = sketch.fine, self.statistics.spread or 1.0
        deviations = ((nodes.values - sketch.mean) / scale) ** 2
        variance = unit * nodes.weights @ deviations
        error = unit * (unit * nodes.squares) @ deviations
        squares = unit * nodes.squares.sum() * unit
        if min(variance, error / squares) < _RESOLVED_VARIANCE * (sketch.mean / scale) ** 2:
            mean = self.sign * (sketch.least + sketch.mean)
            task = partial(passes.squared_deviations, mean, scale, unit)
            variance, error = self.losses.storage.fold(task, passes.add)
        return draws_from(variance, error, squares)
