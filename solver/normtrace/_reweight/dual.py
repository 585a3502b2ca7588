"""The search for the multipliers θ, by Newton's method on the concave dual.

The dual at θ is the objective of the posterior for the loss θ·(G − t) at λ = 1. Its gradient is how
far that posterior misses each target. Everything is in units of the columns' deviations.
"""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from normtrace._arrays import Floats
from normtrace._kernels.constants import EPS
from normtrace._reweight.constraints import Constraints
from normtrace._reweight.features import Features
from normtrace._reweight.posteriors import GibbsPosteriors, Posterior, Posteriors, dot
from normtrace._reweight.step import newton_step, room_to_move
from normtrace._runtime import checkpoints
from normtrace.errors import PrecisionError

_AIM = 0.1  # of the tolerance; the rest is for searches that rounding stops short
_NEAR = 1e3  # tolerances, within which a search that stops gaining has met rounding
_MOST_STEPS, _MOST_TRIALS, _MOST_IDLE_STEPS = 1000, 60, 6
_WORTH_AN_UPDATE = 100_000  # values in the table, above which a Hessian is reused
_FARTHEST = 1e200
_FAST = 0.1  # a step that leaves less than this of the miss needs no new Hessian


@dataclass(frozen=True)
class Iterate:
    multipliers: Floats
    losses: Floats  # θ·(G − t) less its least value,
    least: float  # which is this
    posterior: Posterior
    means: Floats | None = None  # of the features, if they came with it

    @property
    def dual(self) -> float:
        return self.least + self.posterior.objective


class Verdict(Enum):
    MET = auto()
    IMPOSSIBLE = auto()  # proved: every P gives θ·(G − t) a positive mean
    UNDECIDED = auto()


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    iterate: Iterate
    means: Floats  # of each feature, if the targets are met
    margin: float  # the least mean of θ·(G − t) that any P gives


class _Progress:
    """Whether a search is still getting anywhere."""

    def __init__(self, error: float) -> None:
        self.error = self._best = error  # the largest miss, in tolerances
        self._steps = self._idle_steps = 0
        self._farthest = 0.0

    def is_worth_a_step(self) -> bool:
        self._steps += 1
        is_stuck = self._idle_steps >= _MOST_IDLE_STEPS or self._steps > _MOST_STEPS
        return self.error > _AIM and not is_stuck

    def record(self, error: float, old_dual: float, dual: float) -> None:
        self.error = error
        if error < self._best / 2:
            self._best, self._idle_steps = error, 0
        elif self._best < _NEAR or dual - old_dual <= 1e-13 * abs(dual):
            self._idle_steps += 1
        else:
            self._idle_steps = 0

    def has_come_back(self, iterate: Iterate) -> bool:
        """Whether the multipliers are far smaller than they have been since this last said so."""
        size = float(np.abs(iterate.multipliers).sum())
        is_back = size < self._farthest / 1000
        self._farthest = size if is_back else max(self._farthest, size)
        return is_back


@dataclass(frozen=True)
class Dual:
    """What every search on one table shares."""

    features: Features
    posteriors: Posteriors
    means: Floats  # under Q,
    scatter: Floats  # and the covariance

    @np.errstate(over="ignore", invalid="ignore")  # a step too long for float64 is turned down
    def maximise(self, constraints: Constraints) -> Outcome:
        start = np.zeros(len(constraints.values))
        here = Iterate(start, np.zeros(self.features.size), 0.0, self.posteriors.reference())
        means, misses = self.means, constraints.misses(self.means)
        hessian = at_reference = constraints.hessian(self.scatter) * self.posteriors.sensitivity
        progress, damping = _Progress(_error(constraints, here, misses)), 0.0
        while progress.is_worth_a_step():
            model, noise = hessian + damping * at_reference, constraints.tolerances / 2
            step = newton_step(model, misses, here.multipliers, constraints.signed, noise)
            line = constraints, here, step, float(misses @ step)
            there, taken = self._take_whole_step(*line) or self._search_line(*line)
            if there is here:
                if progress.error <= 1 or damping == 1:
                    break
                damping = min(max(1e4 * damping, 1e-8), 1.0)
                continue
            if self._proves_impossible(constraints, there):
                return Outcome(Verdict.IMPOSSIBLE, there, means, self._margin(there))
            if progress.has_come_back(there):  # the losses still carry the rounding from out there
                losses = self._losses(constraints, there.multipliers)
                there = self._evaluate(there.multipliers, losses, 0.0)

            means, before = self._means(there), misses
            misses, last_error = constraints.misses(means), progress.error
            progress.record(_error(constraints, there, misses), here.dual, there.dual)
            here, move = there, there.multipliers - here.multipliers
            damping = _damping(damping, taken, step, model, at_reference)
            is_large = self.features.size * self.features.count > _WORTH_AN_UPDATE
            if is_large and progress.error < _FAST * last_error:
                hessian = _update(hessian, move, before - misses)
            elif progress.error > _AIM:
                hessian = constraints.hessian(self._curvature(here.posterior, means))
        verdict = Verdict.MET if progress.error <= 1 else Verdict.UNDECIDED
        return Outcome(verdict, here, means, self._margin(here))

    def _means(self, iterate: Iterate) -> Floats:
        if iterate.means is not None:
            return iterate.means
        return self.features.totals(iterate.posterior.probabilities)

    def _curvature(self, posterior: Posterior, means: Floats) -> Floats:
        weights = posterior.sensitivities()
        is_kl = weights is posterior.probabilities
        return self.features.scatter(weights, means if is_kl else self.features.totals(weights))

    def _losses(self, constraints: Constraints, multipliers: Floats) -> Floats:
        losses = self.features.combine(constraints.per_feature(multipliers, self.features.count))
        losses -= (multipliers * constraints.units) @ constraints.values
        return losses

    def _evaluate(self, multipliers: Floats, losses: Floats, offset: float) -> Iterate:
        checkpoints.pause()
        least = float(losses.min())
        losses -= least
        if not losses.max() < _FARTHEST:
            raise PrecisionError("the losses are too far apart")
        return Iterate(multipliers, losses, offset + least, self.posteriors.of(losses))

    def _margin(self, iterate: Iterate) -> float:
        return iterate.least + self.posteriors.least_mean(iterate.losses)

    def _proves_impossible(self, constraints: Constraints, iterate: Iterate) -> bool:
        allowed = float(np.abs(iterate.multipliers) @ constraints.tolerances)
        return self._margin(iterate) > allowed

    def _take_whole_step(
        self, constraints: Constraints, here: Iterate, step: Floats, slope: float
    ) -> tuple[Iterate, float] | None:
        """`_search_line`'s first try, in one pass over the table: KL gives P before N."""
        features, gibbs = self.features, self.posteriors
        if not (isinstance(gibbs, GibbsPosteriors) and slope > 0) or features.categorical:
            return None
        checkpoints.pause()
        factors = constraints.per_feature(step, features.count)
        offset = float((step * constraints.units) @ constraints.values)
        with np.errstate(all="ignore"):
            losses, weights, totals = features.tilt(here.losses, factors, offset, gibbs.q)
            least, total = float(losses.min()), float(weights.sum())
        if not 1e-100 < total < 1e100:
            return None
        losses -= least
        posterior, means = gibbs.of_weights(losses, weights, total, least), totals / total
        trial = Iterate(here.multipliers + step, losses, here.least + least, posterior, means)
        left = float(constraints.misses(means) @ step) / slope
        return (trial, 1.0) if _is_good_enough(here, trial, left) else None

    def _search_line(
        self, constraints: Constraints, here: Iterate, step: Floats, slope: float
    ) -> tuple[Iterate, float]:
        """Goes along the step until the dual's slope has halved.

        Returns where it got to, which is `here` if the dual cannot rise, and how far that is as a
        multiple of its first try.

        The losses are moved, not recomputed. Near a pole of g, the few that carry P are then still
        known to their own last digit, and not only to that of θ·G.
        """
        if not 0 < slope < np.inf:
            return here, 0.0
        change = self._losses(constraints, step)
        room = room_to_move(here.multipliers, step, constraints.signed)
        limit = min(room.min(), self.posteriors.room_to_pole(here.posterior, here.losses, change))
        found, short, long, length = (here, 0.0), 0.0, np.inf, (first := min(limit, 1.0))
        short_slope, long_slope = 1.0, -np.inf
        for _ in range(_MOST_TRIALS):
            multipliers = np.where(room <= length, 0.0, here.multipliers + length * step)
            try:
                moved = here.losses + (change if length == 1 else length * change)
                trial = self._evaluate(multipliers, moved, here.least)
            except PrecisionError:
                long, long_slope = length, -np.inf
            else:
                left = dot(trial.posterior.probabilities, change) / slope
                if _is_good_enough(here, trial, left):
                    return trial, length / first
                if left <= 0:
                    long, long_slope = length, left
                elif length == limit or self._proves_impossible(constraints, trial):
                    return trial, length / first
                else:
                    found, short, short_slope = (trial, length / first), length, left
            if long - short <= 8 * EPS * short:
                break
            length = min(_next_length(short, long, short_slope, long_slope), limit)
        return found


def _is_good_enough(here: Iterate, trial: Iterate, left: float) -> bool:
    """`left` is the dual's slope along the step, as a share of what it was."""
    rounding = 1e-11 * (abs(here.least) + abs(here.posterior.objective)) + 16 * EPS
    return abs(left) <= 0.5 and trial.dual >= here.dual - rounding


def _next_length(short: float, long: float, short_slope: float, long_slope: float) -> float:
    """A length between one that is too short and one that is too long."""
    if long == np.inf:
        return 4 * short
    if not short:
        return long * min(max(1 / (1 - long_slope), 1e-3), 0.5) * (1.0 if long > 0.01 else 0.1)
    if long > 4 * short:
        return float(np.sqrt(short * long))
    return short + (long - short) * min(max(short_slope / (short_slope - long_slope), 0.3), 0.7)


def _error(constraints: Constraints, iterate: Iterate, misses: Floats) -> float:
    """The largest miss, in tolerances. An inequality with no multiplier may have room to spare."""
    slack = constraints.signed & (iterate.multipliers == 0)
    return float((np.where(slack, misses, np.abs(misses)) / constraints.tolerances).max())


def _damping(damping: float, length: float, step: Floats, model: Floats, unit: Floats) -> float:
    """Levenberg's: the multiple of Q's Hessian that would have given the last step its length.

    A clipped sample adds no curvature, so the Hessian cannot see those that are about to enter.
    """
    along = float(step @ unit @ step)
    if length > 0.1 or not along > 0:
        return damping / 10 if damping > 1e-30 else 0.0
    return min(damping + float(step @ model @ step) / along / length / 10, 1.0)


def _update(hessian: Floats, move: Floats, gain: Floats) -> Floats:
    """The BFGS update, by which this move gives this change in the misses."""
    predicted = hessian @ move
    if not (move @ gain > 0 and move @ predicted > 0):
        return hessian
    learnt = np.outer(gain, gain) / (move @ gain)
    return hessian + learnt - np.outer(predicted, predicted) / (move @ predicted)
