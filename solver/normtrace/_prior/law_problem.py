"""Problems on a quadrature rule, which answer only where the rule holds all of P."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from normtrace._arrays import Flags, Floats
from normtrace._data.batch import Batch, normalized_logs
from normtrace._data.inputs import Inputs
from normtrace._data.stand_in import StandIn
from normtrace._generators.generator import Generator
from normtrace._kernels.integrals import COST, LOG_DENSITY
from normtrace._kernels.state import SOLVED, Points
from normtrace._prior import pole
from normtrace._prior.law_means import function_means
from normtrace._prior.of_q import OfQ
from normtrace._prior.rule import SHALLOW, Rule
from normtrace._prior.tails import least_lam
from normtrace._runtime.lazy import lazy
from normtrace._solve.gibbs import Gibbs
from normtrace._solve.rows import Rows
from normtrace.errors import InvalidParameterError, NoSolutionError, PrecisionError

_NEGLIGIBLE = 1e-11  # of a sum
_FEWEST_FLOATS = 1e5  # between the least loss and the risk
_IDLE = -50.0  # the log of a weight that counts for nothing among the large losses


class PlainLaw(OfQ, Rows):
    def __init__(self, source: StandIn, rule: Rule, generator: Generator) -> None:
        self.source, self._whole, self.rule = source, rule, _needed_part(rule, generator)
        losses, logs = self.rule.flat()
        if not generator.is_kl:
            logs[[0, -1]] = np.where(logs[[0, -1]] > -np.inf, logs[[0, -1]].clip(-SHALLOW), -np.inf)
        if generator.pole < np.inf and logs[0] > -np.inf:
            logs[0] = max(logs[0], pole.atom_log_weight(generator))
        self._losses, self._logs = losses, normalized_logs(logs)
        inputs = Inputs(rule.sign * losses, self._fixed_logs(), True, ())
        Rows.__init__(self, Batch.of(inputs, None, copy=False), generator, rule.sign)

    def _fixed_logs(self) -> Floats:
        return self._logs

    @lazy
    def _least_lam(self) -> float:
        return least_lam(self._whole, self.generator)

    def points(self, lams: Floats, with_statistics: bool = True) -> Points:
        if self._least_lam == np.inf:
            raise self._no_solution("at any λ")
        return super().points(lams)

    def check(self) -> None:
        """One sense may have a posterior where the other has none, so that waits for a question."""

    def require_target(self, name: str) -> None:
        if name == "effective_samples":
            raise InvalidParameterError(
                "a distribution has no samples to count: calibrate by ess_fraction instead"
            )

    def solve(self, points: Points) -> int:
        raw_points = super().solve(points)
        points.result.effective_samples = np.inf
        return raw_points

    def require_solved(self, points: Points) -> None:
        if self._least_lam and (points.lam <= self._least_lam).any():
            raise self._no_solution(f"at λ = {self._least_lam:.12g} or below")
        super().require_solved(points)
        if (blurred := self._is_blurred(points)).any():
            raise PrecisionError(
                f"at λ = {points.lam[blurred][0]:g}, P is nearer to the best loss than float64 can "
                "resolve there: use a larger λ, or shift the distribution so that this loss is 0"
            )
        if not (held := self._holds(points)).all():
            raise self.failure(float(points.lam[held.argmin()]), None)
        points.result.effective_samples = np.inf
        if self.generator.pole < np.inf:
            points.result.admissible &= points.lam >= self._critical_lam
        if self.generator.clipped and self.rule.ends[1] == np.inf:
            points.result.admissible = False

    def failure(self, lam: float, row: Any) -> PrecisionError:
        if not lam:
            return PrecisionError(
                f"no λ within the reach of float64 takes the {self.generator.label} posterior so "
                f"far towards the distribution's best loss, {self.sign * self.rule.ends[0]:g}: "
                "choose a target or a radius that is nearer to Q"
            )
        return PrecisionError(
            f"at λ = {lam:g}, the {self.generator.label} solution rests on a tail of the "
            "distribution that is too far out for float64, or it does not exist: use a larger λ, "
            "or truncate the distribution"
        )

    def _no_solution(self, where: str) -> NoSolutionError:
        side = "below" if self.sign > 0 else "above"
        return NoSolutionError(
            f"no {self.generator.label} posterior exists {where}, because the loss is unbounded "
            f"{side} and P would escape into that tail: truncate the distribution"
            + (", or use a larger λ" if self._least_lam < np.inf else "")
        )

    def _holds(self, points: Points) -> Flags:
        """Whether what lies beyond the nodes, at either end, counts for nothing."""
        rule, held = self.rule, np.ones(len(points), np.bool_)
        below = int((rule.nodes[:, 0] < rule.median).sum())
        low, high = np.maximum(rule.nodes.shape[1], [below // 20, (len(rule.nodes) - below) // 20])
        for side, outer in enumerate((slice(1, 1 + low), slice(-1 - high, -1))):
            if np.isinf(rule.ends[side]):
                held &= self._largest_shares(points, outer) <= _NEGLIGIBLE
        if np.isinf(rule.ends[0]):
            return held & (points.lam > 0)
        if rule.log_rests[0] == -np.inf:
            return held
        # The node on a finite end stands for all losses up to the next node.
        with np.errstate(all="ignore"):
            logs = self.generator.terms(points, self._losses[None, :2], 1.0, LOG_DENSITY)
            moved = np.exp(logs[:, 0] + self._logs[0]) * -np.expm1(logs[:, 1] - logs[:, 0])
            gaps = points.result.normalization + rule.ends[0] + points.lam * self.generator.pole
        blur = _NEGLIGIBLE * points.lam + 4 * np.spacing(abs(rule.ends[0]))
        on_pole = np.abs(gaps) <= blur
        if on_pole.any():
            on_pole &= (points.lam < self._critical_lam) | (self._losses[1] - rule.ends[0] <= blur)
        # Only where the point mass is finitely far is a ball that holds it saturated.
        saturated = (points.lam == 0) & (self.generator.pole < np.inf)
        return held & (saturated | on_pole | (points.lam > 0) & ~(moved > _NEGLIGIBLE))  # type: ignore[no-any-return]

    def _is_blurred(self, points: Points) -> Flags:
        """Whether P is so near to the least loss that the floats there are too far apart for it."""
        end = self.rule.ends[0]
        heights = points.result.risk - end
        is_near = (points.lam > 0) & (heights < _FEWEST_FLOATS * np.spacing(abs(end)))
        return is_near & (self.rule.edges is not None)  # type: ignore[no-any-return]

    def _largest_shares(self, points: Points, part: slice) -> Floats:
        """Of these nodes: in the mass, in the risk or in the distance, whichever is largest."""
        losses, logs = self._losses[None, part], self._logs[part]
        with np.errstate(all="ignore"):
            masses = np.exp(self.generator.terms(points, losses, 1.0, LOG_DENSITY) + logs)
            sizes = self.rule.scale + np.abs(points.result.risk - self.rule.median)
            shares = masses.sum(1) + masses @ np.abs(losses[0] - self.rule.median) / sizes
            if not self.generator.is_kl:
                costs = self.generator.terms(points, losses, 1.0, COST) @ np.exp(logs)
                shares = np.maximum(shares, costs / (points.sums.cost + 1e-3))
        return shares  # type: ignore[no-any-return]

    def natural_span(self) -> tuple[float, float]:
        """Two decades each way from the law's own scale, or as far as solutions exist."""
        lams = self.rule.scale / self.generator.scale * np.geomspace(1e-2, 1e2, 17)
        lams = (
            lams[lams > 1.1 * self._least_lam]
            if self._least_lam < lams[8]
            else self._least_lam * np.array([1.1, 100])
        )
        points = self.points(lams)
        self.solve(points)
        answered = (points.status == SOLVED) & self._holds(points) & ~self._is_blurred(points)
        self.require_solved(points[-1:])
        return float(lams[np.flatnonzero(~answered).max(initial=-1) + 1]), float(lams[-1])

    def lambda_star(self) -> float:
        if not self.generator.clipped:
            return self._critical_lam
        if self.rule.ends[1] == np.inf:
            return math.inf
        return max(self._clipping_lam(), self._critical_lam)

    def _clipping_lam(self) -> float:
        return super().lambda_star()

    @lazy
    def _critical_lam(self) -> float:
        rule = self.rule
        if self.generator.pole == np.inf or rule.edges is None or np.isinf(rule.ends[0]):
            return 0.0
        return pole.critical_lam(partial(pole.log_mass_at_pole, rule, self.generator), rule.scale)

    def atoms(self, points: Points) -> Floats:
        atoms = np.where(points.lam < self._critical_lam, 1.0, 0.0)
        for index in np.flatnonzero(atoms * points.lam):
            log_mass = pole.log_mass_at_pole(self.rule, self.generator, points.lam[index])
            atoms[index] = max(-math.expm1(log_mass), 0.0)
        return atoms

    def errors(self, points: Points) -> Floats:
        return np.zeros((3, len(points)))

    def probabilities(self, points: Points) -> Floats:
        raise self._no_samples()

    def log_probabilities(self, points: Points) -> Floats:
        raise self._no_samples()

    def _no_samples(self) -> InvalidParameterError:
        return InvalidParameterError(
            "a distribution has no samples to weigh: use the solution's density, or give expect a "
            "function of the loss"
        )

    def function_means(self, points: Points, function: Callable[[Floats], Floats]) -> Floats:
        return function_means(self.rule, self._losses, self._logs, self.generator, points, function)


class GibbsLaw(PlainLaw, Gibbs):
    pass


def _needed_part(rule: Rule, generator: Generator) -> Rule:
    distances = (rule.nodes - rule.median) / rule.scale
    logs = rule.log_weights
    kept = (logs + np.log1p(np.abs(distances))).max(1) > _IDLE
    small = distances[:, 0] <= 0
    if not generator.is_kl:
        small &= np.where(logs > -np.inf, logs, 0.0).min(1) > -SHALLOW
    return rule.trimmed(kept | small)
