"""KL under weights that span more than float64 can hold, from its closed form in logs.

P is q·exp(−L/λ) over its sum, so no root is searched for, and neither q nor p is ever formed where
it would underflow or overflow. Each λ costs a pass over the samples.
"""

import math

import numpy as np

from normtrace._arrays import Floats, Ints
from normtrace._data.batch import normalized_logs
from normtrace._kernels import results
from normtrace._kernels.constants import FAR, LIFT, MAX_LAM, MIN_LAM
from normtrace._kernels.integrals import COST
from normtrace._kernels.state import PENDING, SOLVED, Points
from normtrace._kernels.targets import DISTANCE, ESS_FRACTION, Targets
from normtrace._runtime import checkpoints
from normtrace._solve.problem import Problem
from normtrace._solve.rows import Rows
from normtrace._solve.span import MARGIN


class Gibbs(Rows):
    @property
    def max_y(self) -> float:
        return np.inf

    def points(self, lams: Floats, with_statistics: bool = True) -> Points:
        return super().points(lams)

    def solve(self, points: Points) -> int:
        pending = np.flatnonzero(points.status == PENDING)
        own = points.take(pending)
        self.integrate(own)
        own.status = SOLVED
        results.report_all(own.data)
        points.put(pending, own)
        return 0

    def meet_targets(self, points: Points, goals: Targets) -> None:
        Problem.meet_targets(self, points, goals)

    def integrate(self, points: Points) -> None:
        """Also sets y, which is known."""
        for part in self._pieces(len(points)):
            checkpoints.pause()
            with np.errstate(all="ignore"):
                self._integrate(points[part])

    def _integrate(self, points: Points) -> None:
        losses, d, log_q = self._samples(points)
        q, logs = np.exp(log_q), log_q - d
        weights = np.exp(normalized_logs(logs))
        top = logs.max(-1)
        deficit = (q * np.expm1(-d)).sum(-1)  # at a large λ, it has all the digits of y
        total = np.exp(logs - top[:, None]).sum(-1)
        y = np.where(deficit > -0.5, -np.log1p(deficit), -(top + np.log(total)))
        points.search.y = y
        self.generator.describe_pivots(points)

        log_p = y[:, None] - d
        small = self.generator.terms(points, losses + points.samples.least[:, None], 1.0, COST)
        costs = np.where(log_p < 1, q * small, weights * (log_p - 1) + q)
        squares = np.exp(log_q + 2 * log_p)
        sums = points.sums
        sums.mass = sums.rate = weights.sum(-1)
        sums.excess = sums.mass - 1 + points.samples.masked_weight
        sums.rate_d, sums.rate_d2 = (weights * d).sum(-1), (weights * d * d).sum(-1)
        sums.loss = sums.rate_loss = (weights * np.where(d < FAR, losses, 0.0)).sum(-1)
        sums.cost = costs.sum(-1, where=losses < np.inf)
        sums.square = sums.rate_p = squares.sum(-1)
        sums.rate_pd = (squares * d).sum(-1)
        sums.q2 = ((LIFT * q) ** 2).sum(-1)
        sums.q2_p2 = sums.q2_rate2 = ((LIFT * weights) ** 2).sum(-1)
        sums.q2_excess2 = ((LIFT * (weights - q)) ** 2).sum(-1, where=losses < np.inf)

    def _samples(self, points: Points) -> tuple[Floats, Floats, Floats]:
        """ℓ, d and log q, as [point, sample]. A sample of no weight is taken for a mask."""
        rows = points.samples.row
        log_q = self._log_reference(rows)
        losses = self.sign * self.values[rows] - points.samples.least[:, None]
        losses = np.where(log_q > -np.inf, losses, np.inf)
        with np.errstate(all="ignore"):
            d = np.where(losses == 0, 0.0, np.minimum(losses / points.lam[:, None], FAR))
        return losses, d, log_q

    def _log_reference(self, rows: Ints) -> Floats:
        return np.broadcast_to(self.batch.log_reference(rows), (len(rows), self.size))

    def log_probabilities(self, points: Points) -> Floats:
        _, d, log_q = self._samples(points)
        return normalized_logs(np.where(d < FAR, log_q - d, -np.inf))

    def _mean_conjugate(self, rows: Ints, lams: Floats, betas: Floats) -> Floats:
        log_q, shift = self._log_reference(rows), self.generator.shift
        with np.errstate(all="ignore"):
            terms = np.exp(log_q - (betas + self.sign * self.values[rows]) / lams - shift)
        return np.asarray(terms.sum(-1, where=log_q > -np.inf) - 1 + shift)

    def _highest_y(self, points: Points) -> Floats:
        """That of the point mass: −log Q of the least loss."""
        losses, _, log_q = self._samples(points)
        return np.asarray(-np.logaddexp.reduce(np.where(losses == 0, log_q, -np.inf), axis=-1))

    def set_limits(self, points: Points, goals: Targets, field: int) -> None:
        super().set_limits(points, goals, field)
        if field in (DISTANCE, ESS_FRACTION):
            highest = self._highest_y(points)
            goals.at_zero = highest if field == DISTANCE else np.exp(-highest)

    def natural_span(self) -> tuple[float, float]:
        """That of the raised weights, carried on down to where P is the point mass."""
        start, stop = super().natural_span()
        points = self.points(np.ones(1))
        highest = float(self._highest_y(points)[0])
        left, right = math.log(MIN_LAM), math.log(min(start, MAX_LAM))
        while right - left > 1e-2 and points.samples.spread[0]:
            points.lam = math.exp(middle := (left + right) / 2)
            self.integrate(points)
            is_sharp = points.search.y[0] > highest - MARGIN
            left, right = (middle, right) if is_sharp else (left, middle)
        return math.exp(left), stop
