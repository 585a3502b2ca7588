"""The posterior of given losses at λ = 1, with or without bounds on its density.

This is all that reweighting asks of the rest of the solver.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from normtrace._arrays import Floats, frozen
from normtrace._data.batch import EQUAL, Batch
from normtrace._generators.generator import Generator
from normtrace._kernels.constants import EPS
from normtrace._kernels.integrals import COST, DENSITY, RATE
from normtrace._solve.dispatch import make_problem
from normtrace._tail.measures import quantile_measures
from normtrace.errors import PrecisionError

UNBOUNDED = (0.0, math.inf)
_ONE = np.ones(1)
_TOWARDS_POLE = 0.9
_MOST_STEPS = 200
_NEARLY_ONE = 1e-6  # a mass this close is made 1 by a linear step, which leaves its square


def dot(first: Floats, second: Floats) -> float:
    """Not by BLAS, whose threads would spin beside ours."""
    return float(np.einsum("i,i", first, second))


@dataclass(frozen=True)
class Posterior:
    probabilities: Floats
    objective: float  # the mean loss plus the distance
    distance: float
    normalization: float
    sensitivities: Callable[[], Floats]  # q/f″(p): how fast P falls with its own loss, at fixed N


class Posteriors:
    """Under one generator and one Q, for losses whose least is 0."""

    def __init__(self, generator: Generator, q: Floats) -> None:
        self.generator, self.q = generator, q
        self.weights = None if q.min() == q.max() else q
        self.sensitivity = 1 / self._derivatives(1.0)[1]  # 1/f″(1)
        self._harmless_slack = 0.0

    def _derivatives(self, density: float) -> tuple[float, float]:
        """f′ − f′(1) and f″."""
        point, scale = self.generator.at_one(), self.generator.scale
        point.search.y = math.log(density)
        self.generator.describe_pivots(point)
        return scale * float(point.pivot.slope[0]), scale * float(
            point.pivot.curvature[0]
        ) / density

    def reference(self) -> Posterior:
        """That of equal losses."""
        return Posterior(self.q, 0.0, 0.0, -self.generator.shift, lambda: self.sensitivity * self.q)

    def of(self, losses: Floats) -> Posterior:
        generator = self.generator
        problem = make_problem(losses, generator, self.weights, None, "min", copy=False)
        point = problem.points(_ONE, with_statistics=False)
        problem.solve(point)
        problem.require_solved(point)
        probabilities, result = problem.probabilities(point)[0], point.one(0).result

        @cache
        def sensitivities() -> Floats:
            rates = generator.terms(point, losses[None], 1.0, RATE)[0]
            rates *= self.q
            return rates / (generator.scale * point.pivot.curvature[0])  # type: ignore[no-any-return]

        fields = float(result.objective), float(result.distance), float(result.normalization)
        return Posterior(probabilities, *fields, sensitivities)

    def least_mean(self, losses: Floats) -> float:
        """Over every P that is allowed."""
        return 0.0

    def room_to_pole(self, posterior: Posterior, losses: Floats, change: Floats) -> float:
        """The multiple of `change` that takes some loss most of the way to the pole of g.

        Past it, N would jump to keep the pole below that one sample, which drops all the others.
        """
        pole = self.generator.pole
        if pole == math.inf or not (total := (weights := posterior.sensitivities()).sum()):
            return math.inf
        falls = dot(weights, change) / total - change
        slack = losses + max(posterior.normalization + pole, 4 * EPS * abs(pole), 1e-300)
        slack[slack <= self._harmless_slack] = np.inf
        with np.errstate(over="ignore"):
            fastest = float((falls / slack).max())
        return _TOWARDS_POLE / fastest if fastest > 0 else math.inf


class GibbsPosteriors(Posteriors):
    """Under KL the root has a closed form, which costs a third as much as a search."""

    def of(self, losses: Floats) -> Posterior:
        weights = np.negative(losses)
        np.exp(weights, out=weights)
        weights *= self.q
        return self.of_weights(losses, weights, float(weights.sum()), 0.0)

    def of_weights(self, losses: Floats, weights: Floats, total: float, shift: float) -> Posterior:
        """From q·exp(−loss − shift), which it overwrites, and the sum of that."""
        weights *= 1 / total
        objective = -math.log(total) - shift
        distance = max(objective - dot(weights, losses), 0.0)
        normalization = -objective - self.generator.shift
        return Posterior(weights, objective, distance, normalization, lambda: weights)


class BoundedPosteriors(Posteriors):
    """The density is clipped to [low, high], which gives the mass a root of its own."""

    def __init__(self, generator: Generator, q: Floats, low: float, high: float) -> None:
        super().__init__(generator, q)
        self.low, self.high, self._at_one = low, high, generator.at_one()
        self._at_one.lam = 1.0
        # With the loss clipped in the density's place, the generator's own formulas give f too.
        self._lowest = -self._derivatives(high)[0] if high < math.inf else -math.inf
        self._highest = -self._derivatives(low)[0] if low else math.inf
        if high < math.inf:  # within a step of its bound, a sample cannot reach the pole
            at_bound = generator.pole - generator.shift + self._lowest
            self._harmless_slack = at_bound / (1 - _TOWARDS_POLE)

    def _terms(self, losses: Floats, term: int) -> Floats:
        """Times q, where the density is 1 at the loss 0."""
        terms: Floats = self.generator.terms(self._at_one, losses[None], 1.0, term)[0]
        return np.multiply(terms, self.q, out=terms)

    @np.errstate(all="ignore")
    def of(self, losses: Floats) -> Posterior:
        """Newton's method on the loss whose density is 1, kept inside a bracket."""
        below, above, centre, last = 0.0, float(losses.max()), dot(self.q, losses), math.inf
        power = self.generator.power
        for _ in range(_MOST_STEPS):
            shifted = losses - centre
            clipped = shifted.clip(self._lowest, self._highest)
            probabilities, rates = self._terms(clipped, DENSITY), self._terms(clipped, RATE)
            rates *= (clipped == shifted) * self.sensitivity
            excess, rate = probabilities.sum() - 1, rates.sum()
            below, above = (centre, above) if excess < 0 else (below, centre)
            miss = np.log1p(excess)  # mass^power is linear in the centre, or nearly so
            proposal = centre + (1 + excess) / rate * (
                np.expm1(-power * miss) / power if power else -miss
            )
            settled = abs(excess) < (_NEARLY_ONE if proposal == centre else 16 * EPS)
            if settled or above - below <= EPS * above:
                break
            if not below < proposal < above or abs(miss) > 0.7 * last:
                proposal = np.sqrt(below * above) if 0 < 8 * below < above else (below + above) / 2
            centre, last = float(proposal), abs(miss)
        if not abs(excess) < (_NEARLY_ONE if rate else 1e-13):
            raise PrecisionError("float64 cannot hold the bounded posterior")
        distance = self.generator.scale * float(self._terms(clipped, COST).sum())
        objective = centre + dot(probabilities, shifted) + distance
        if rate:
            probabilities -= excess / rate * rates
        normalization = -centre - self.generator.shift
        return Posterior(probabilities, objective, distance, normalization, lambda: rates)

    def least_mean(self, losses: Floats) -> float:
        """Every density is `low`, and the rest of the mass fills the least losses up to `high`."""
        tail, filled = (1 - self.low) / (self.high - self.low), 0.0
        if tail:
            weights = EQUAL if self.weights is None else frozen(self.weights[None])
            gains = Batch(frozen(-losses[None]), weights)
            filled = -quantile_measures(gains, np.zeros(1, np.int64), tail)[1].item()
        return self.low * dot(self.q, losses) + (1 - self.low) * filled


def make_posteriors(generator: Generator, q: Floats, bounds: tuple[float, float]) -> Posteriors:
    if bounds != UNBOUNDED:
        return BoundedPosteriors(generator, q, *bounds)
    return (GibbsPosteriors if generator.is_kl else Posteriors)(generator, q)
