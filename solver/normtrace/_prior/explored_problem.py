"""Problems on an exploration, which answer only where its models cover P."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from normtrace._arrays import Floats, Ints
from normtrace._data.batch import Batch
from normtrace._data.inputs import Inputs
from normtrace._data.losses import Losses
from normtrace._data.stand_in import StandIn
from normtrace._generators.generator import Generator
from normtrace._kernels.integrals import COST, LOG_DENSITY
from normtrace._kernels.state import SOLVED, Points
from normtrace._prior import pole
from normtrace._prior.annealing import Findings
from normtrace._prior.of_q import OfQ
from normtrace._prior.population import ISLANDS
from normtrace._runtime.lazy import lazy
from normtrace._solve.gibbs import Gibbs
from normtrace._solve.sketched import Sketched
from normtrace.errors import NotExploredError

_DEEPEST = 20  # so many of the least losses are too few to speak for the range below them,
_DEEP_SHARE = 0.05  # so they may carry only this much of P
_ROUNDING = 1 - 1e-12


class Sample(NamedTuple):
    """The exploration, as one kind of generator needs it weighted."""

    losses: Losses
    deepest: Ints  # without the best model

    @classmethod
    def of(cls, findings: Findings, log_weights: Floats) -> "Sample":
        signed = np.where(log_weights > -np.inf, findings.sign * findings.losses, np.inf)[:-1]
        sense: Any = "min" if findings.sign > 0 else "max"
        losses = Losses(findings.losses, log_weights=log_weights, copy=False, sense=sense)
        return cls(losses, signed.argpartition(_DEEPEST)[:_DEEPEST])


class Explored(OfQ):
    def _attach(self, source: StandIn, findings: Findings, sample: Sample) -> None:
        self.source, self._findings, self._deepest = source, findings, sample.deepest
        self._logs: Floats = sample.losses.log_weights

    def points(self, lams: Floats, with_statistics: bool = True) -> Points:
        if self.sign != self._findings.sign:
            sense, side = ("min", "small") if self.sign > 0 else ("max", "large")
            raise NotExploredError(
                f'the exploration did not look for {side} losses: explore with sense="{sense}", or '
                "ask in the sense that it was made for"
            )
        if self.generator.pole < np.inf and self._findings.best_error == np.inf:
            raise NotExploredError(
                f"the {self.generator.label} posterior rests on the best model, but the loss was "
                "still improving where the search for it ended. If the loss has steps or the "
                "prior is discrete, explore with a smaller lam. If the loss is unbounded, there is "
                "no such posterior: bound it, or use a divergence without a pole, such as kl"
            )
        return super().points(lams, with_statistics)  # type: ignore[safe-super]

    def require_solved(self, points: Points) -> None:
        lam = self._findings.lam
        if (points.lam == 0).any():
            raise NotExploredError(
                f"no λ down to {lam:g}, where the exploration stopped, takes P so far: choose a "
                "target or a radius that is nearer to Q, or explore with a smaller lam"
            )
        if (beyond := points.lam < _ROUNDING * lam).any():
            raise NotExploredError(
                f"the answer is at λ = {points.lam[beyond][0]:.6g}, but the exploration stopped at "
                f"{lam:g}: explore with a smaller lam"
            )
        super().require_solved(points)
        if (thin := ~(self._deep_shares(points) <= _DEEP_SHARE)).any():
            raise NotExploredError(
                f"at λ = {points.lam[thin][0]:.6g}, the {self.generator.label} posterior rests on "
                "the few best models that were found: use a larger λ, or explore with a smaller lam"
            )
        if self._has_atom:
            points.result.admissible &= points.lam >= self._critical_lam

    def _deep_shares(self, points: Points) -> Floats:
        losses = self._findings.losses[None, self._deepest]
        logs = self.generator.terms(points, losses, self.sign, LOG_DENSITY)
        return np.exp(logs + self._logs[self._deepest]).sum(1)  # type: ignore[no-any-return]

    def natural_span(self) -> tuple[float, float]:
        start = self._findings.lam
        stop = max(super().natural_span()[1], 10 * start)
        lams = np.geomspace(start, stop, 33)
        points = self.points(lams)
        self.solve(points)
        answered = (points.status == SOLVED) & (self._deep_shares(points) <= 0.8 * _DEEP_SHARE)
        self.require_solved(points[-1:])
        return float(lams[min(np.flatnonzero(~answered).max(initial=-1) + 1, 32)]), stop

    @property
    def _has_atom(self) -> bool:
        return bool(self._logs[-1] > -np.inf)

    def _logs_at_pole(self, lam: float) -> Floats:
        """log P of every model but the best."""
        heights = self.sign * (self._findings.losses[:-1] - self._findings.losses[-1])
        return self._logs[:-1] + pole.log_densities_at_pole(self.generator, lam, heights)

    @lazy
    def _critical_lam(self) -> float:
        if not self._has_atom:
            return 0.0

        def log_mass(lam: float) -> float:
            with np.errstate(over="ignore", divide="ignore"):
                return float(np.log(np.exp(self._logs_at_pole(lam)).sum()))

        return pole.critical_lam(log_mass, self._findings.lam)

    def lambda_star(self) -> float:
        """NaN where it turns on models that were not drawn: the worst, or the very best."""
        if self.generator.clipped:
            return math.inf if np.isinf(self._findings.losses).any() else math.nan
        if not (lam := self._critical_lam):
            return 0.0
        return lam if np.exp(self._logs_at_pole(lam)[self._deepest]).sum() < 0.01 else math.nan

    def atoms(self, points: Points) -> Floats:
        if not self._has_atom:
            return np.zeros(len(points))
        logs = self.generator.log_peaks(points) + self._logs[-1]
        return np.where(points.lam < self._critical_lam, np.exp(logs), 0.0)

    def errors(self, points: Points) -> Floats:
        """By the delta method, from the scatter of the islands' sums."""
        findings, generator, result = self._findings, self.generator, points.result
        kept = np.flatnonzero(self._logs[:-1] > -np.inf)
        losses, logs = self.sign * findings.losses[kept], self._logs[kept]
        islands, q, finite = findings.islands[kept], np.exp(logs), np.isfinite(losses)
        shares = np.bincount(islands, q, ISLANDS)

        def error(terms: Floats) -> float:
            sums = np.bincount(islands, terms, ISLANDS)
            return math.hypot(*(sums - shares * sums.sum())) * math.sqrt(ISLANDS / (ISLANDS - 1))

        errors = np.empty((3, len(points)))
        for index in range(len(points)):
            point = points[index : index + 1]
            log_p = generator.terms(point, losses[None], 1.0, LOG_DENSITY)[0]
            masses = np.exp(logs + log_p)
            if generator.is_kl:  # where p may overflow
                costs = masses * (np.maximum(log_p, -1e300) - 1) + q
            else:
                costs = q * generator.terms(point, losses[None], 1.0, COST)[0]
            errors[:, index] = (
                error(masses),
                error(masses * np.where(finite, losses - result.tilted_risk[index], 0.0)),
                error(generator.scale * costs + (result.slope[index] + generator.shift) * masses),
            )
        of_mass = errors[0].copy()
        errors[0] *= generator.scale * points.lam * points.pivot.curvature / points.sums.rate
        if generator.pole < np.inf:
            atoms, doubt = self.atoms(points), findings.best_error
            # A small atom may not be there, and then N is off the pole.
            errors[0] += (atoms > 0) * np.maximum(of_mass - atoms / 3, 0.0) * points.sums.loss
            gaps = result.normalization + points.samples.least + points.lam * generator.pole
            doubts = np.maximum(doubt - gaps / 3, 0.0)
            errors = np.hypot(errors, [doubts, doubts, doubts / points.lam])
        return errors

    def function_means(self, points: Points, function: Callable[[Floats], Floats]) -> Floats:
        """A model that P all but leaves out is spared the call."""
        models, sums = self._findings.models, []
        probabilities = self.probabilities(points)
        used = np.flatnonzero((probabilities > 1e-18).any(0))
        for part in np.array_split(used, len(used) // 4096 + 1):
            sums.append(np.tensordot(probabilities[:, part], function(models[part]), 1))
        return np.sum(sums, axis=0)  # type: ignore[no-any-return]

    def sample(self, points: Points, count: int, rng: np.random.Generator) -> Floats:
        models = self._findings.models
        draws = np.empty((len(points), count, models.shape[1]))
        for index, own in enumerate(draws):
            reached = self.probabilities(points[index : index + 1])[0].cumsum()
            # Evenly spaced picks repeat a model no more often than its probability demands.
            picks = (np.arange(count) + rng.random()) * (reached[-1] / count)
            own[:] = models[rng.permutation(reached[:-1].searchsorted(picks, "right"))]
        return draws


class ExploredSketch(Explored, Sketched):
    def __init__(
        self, source: StandIn, findings: Findings, sample: Sample, generator: Generator, sign: float
    ) -> None:
        self._attach(source, findings, sample)
        Sketched.__init__(self, sample.losses, generator, sign)

    def check(self) -> None:
        if self.sign == self._findings.sign:
            super().check()


class ExploredGibbs(Explored, Gibbs):
    def __init__(
        self, source: StandIn, findings: Findings, sample: Sample, generator: Generator, sign: float
    ) -> None:
        self._attach(source, findings, sample)
        inputs = Inputs(findings.losses, self._logs, True, ())
        Gibbs.__init__(self, Batch.of(inputs, None, copy=False), generator, sign)
