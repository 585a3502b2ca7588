"""A whole exploration: which stages to take, when to stop, and when to start again."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from normtrace._arrays import Floats, Ints
from normtrace._prior.descent import Minima, descend
from normtrace._prior.mixture import Mixture, half_square, log_sum
from normtrace._prior.moves import PhaseTransition, Stuck
from normtrace._prior.objective import Objective
from normtrace._prior.population import ISLANDS, Population
from normtrace._prior.wells import Well, survey_wells
from normtrace.errors import NoSolutionError, NotExploredError

_WANTED_ERROR, _LARGEST_ERROR = 0.17, 0.35  # of log Z
_LEFT = 0.01  # of P, in the last level set
_MOST_ATTEMPTS, _MORE_STARTS = 5, 12
_UNMISTAKABLE = 100.0  # in a log density, for each dimension
_ACCELERATION = 1.5  # of the steps in coldness
_CROWD = 0.05  # of the last particles
_MOST_PARTICLES = 1 << 15


@dataclass(frozen=True)
class Findings:
    """Weighted models. The last is the best that was found, and has no weight."""

    models: Floats
    losses: Floats  # in the caller's sign
    log_weights: Floats
    islands: Ints
    lam: float
    sign: float
    best_error: float
    evaluations: int


@dataclass
class Annealing:
    objective: Objective
    lam: float
    rng: np.random.Generator
    report: Callable[[float], object]  # is told each λ that is reached
    # What failed attempts have taught:
    levelled: bool = False
    wells: list[Well] = field(default_factory=list)

    def run(self, particles: int | None) -> Findings:
        """Without a number of particles, takes as many as log Z needs."""
        objective = self.objective
        # More particles give better proposals, which in many dimensions saves more than they cost.
        dimension = objective.transform.dimension
        size = particles or max(2048, min(160 * dimension, 4800), 48 * dimension)
        while True:
            before = objective.evaluations
            population, minima = self._attempt(-(-size // ISLANDS) * ISLANDS)
            error, cost = _largest_error(population), objective.evaluations - before
            affordable = (objective.budget - objective.evaluations) / (1.5 * cost)
            growth = min(2 * (error / _WANTED_ERROR) ** 2, affordable, _MOST_PARTICLES / size)
            if particles or growth < 2:
                break
            size = int(size * growth)
        if error > _LARGEST_ERROR:
            raise NotExploredError(
                f"independent groups of the {size:,} particles disagree too much for an honest "
                "error: give more particles and a larger budget, or a larger lam"
            )
        return self._findings(population, minima)

    def _attempt(self, size: int) -> tuple[Population, Minima]:
        """Starts again until the particles have passed every transition and found every well."""
        missed: list[Well] = []
        for _ in range(_MOST_ATTEMPTS):
            population, is_stuck = Population(self.objective, size, self.rng), False
            try:
                (self._lower if self.levelled else self._cool)(population)
            except PhaseTransition:
                self.levelled = True
                continue
            except Stuck:  # perhaps in a well that no proposal covers
                is_stuck = True
            minima = self._descend(population)
            wells, missed = survey_wells(self.objective, population, minima, self.lam, self.rng)
            if not (is_stuck or missed):
                return population, minima
            new = [own for own in wells if not any(w.holds(own.z, self.lam) for w in self.wells)]
            self.wells += new
            if not new and (is_stuck or self.levelled):
                break
            self.levelled |= not new
        near = self.objective.sign * (missed[0].loss if missed else population.last.losses.min())
        raise NotExploredError(
            f"the models do not mix: they cannot pass freely into and out of the region where the "
            f"loss is near {near:.6g}. Use a larger lam, more particles or a narrower prior"
        )

    def _cool(self, population: Population) -> None:
        """Through Gibbs posteriors."""
        stride = np.inf
        while (last := population.last).stage.coldness < 1 / self.lam:
            # Particles that happen to miss a rare, low loss would otherwise leap ahead.
            coldest = min(last.stage.coldness + _ACCELERATION * stride, 1 / self.lam)
            stage = last.stage.colder(last.losses, coldest)
            stride = stage.coldness - last.stage.coldness
            anchors = [well.gaussian(1 / stage.coldness) for well in self.wells]
            population.advance(stage, anchors)
            self.report(1 / stage.coldness)

    def _lower(self, population: Population) -> None:
        """Through level sets, until what is left of the prior holds little of P."""
        log_total, freedom = -np.inf, self.objective.transform.dimension / 2 + 1
        while np.ptp((last := population.last).losses):
            stage = last.stage.lower(last.losses)
            tilts = last.stage.log_tilt(last.losses)
            logs = log_sum(last.log_masses) - last.losses / self.lam - tilts
            passed = tilts > stage.log_tilt(last.losses)
            log_total = float(log_sum(np.append(logs[passed], log_total)))
            wells = [well for well in self.wells if well.loss < stage.level]
            bottom = min((well.loss for well in wells), default=np.inf) + freedom * self.lam
            if log_sum(logs) < log_total + math.log(_LEFT) and last.losses.min() < bottom:
                return
            anchors = [well.gaussian((stage.level - well.loss) / freedom) for well in wells]
            population.advance(stage, anchors)
            self.report(max(self.lam, float(np.std(population.last.losses))))

    def _descend(self, population: Population) -> Minima:
        """From the best of the last particles, and from draws from the prior, in other basins."""
        first, last = population.generations[0], population.last
        dimension = self.objective.transform.dimension
        best, count = last.losses.argsort()[:2], min(max(400 // dimension, 4), 40)
        root = Mixture.fit(last.z, np.ones((1, len(last.z)))).roots[0]
        for draws in (count, _MORE_STARTS * count):
            starts = np.concatenate([last.z[best], first.z[:draws]])
            losses = np.concatenate([last.losses[best], first.losses[:draws]])
            minima = descend(self.objective, starts, losses, root, self.lam)
            # Where there are two minima, there may be more, with smaller basins.
            if minima.losses[-1] <= minima.losses[0] + 0.1 * self.lam:
                break
        with np.errstate(over="ignore", invalid="ignore"):
            radii = half_square(minima.z)
            far = (-minima.losses / self.lam - radii)[radii > half_square(last.z).max()]
        peak = (-last.losses / self.lam - half_square(last.z)).max()  # of the log posterior
        if minima.error == np.inf and (far > peak + _UNMISTAKABLE * (dimension + 5)).any():
            raise NoSolutionError(
                f"the loss reaches {self.objective.sign * minima.losses[0]:.6g} in a tail of the "
                "prior, and seems unbounded there. It outruns the prior's density, so P would "
                "escape into that tail: bound the loss, or use a prior with lighter tails"
            )
        return minima

    def _may_hide_steps(self, population: Population, minima: Minima) -> bool:
        """A descent cannot see past a step in the loss: only a crowd shows the lowest to be so."""
        last, best = population.last, minima.losses[0]
        if minima.is_flat:
            return bool((last.losses == best).mean() < _CROWD)
        if not (discrete := self.objective.transform.discrete).any():
            return False
        # The best model, with the discrete parameters of each particle in turn.
        gains = best - self.objective.probe(np.where(discrete, last.z, minima.z[0]))
        tie = 1e-6 * self.lam
        return bool((gains > tie).any() or (gains >= -tie).mean() < _CROWD)

    def _findings(self, population: Population, minima: Minima) -> Findings:
        generations, objective = population.generations, self.objective
        best_error = np.inf if self._may_hide_steps(population, minima) else minima.error
        z, losses = [own.z for own in generations], [own.losses for own in generations]
        islands = [np.arange(ISLANDS).repeat(len(z[0]) // ISLANDS)] * len(z)
        parts = [population.log_weights]
        if population.ruled_out is not None:  # one row for each island stands for them all
            z.append(np.tile(population.ruled_out, (ISLANDS, 1)))
            losses.append(np.full(ISLANDS, np.inf))
            islands.append(np.arange(ISLANDS))
            with np.errstate(divide="ignore"):
                parts.append(np.log(-np.expm1(generations[0].log_masses) / ISLANDS))
        weights = np.concatenate([*parts, [-np.inf]])
        models = np.concatenate([*z, minima.z[:1]])
        for part in np.array_split(models, len(generations)):
            part[:] = objective.transform(part)
        return Findings(
            models,
            objective.sign * np.concatenate([*losses, minima.losses[:1]]),
            weights - log_sum(weights),
            np.concatenate([*islands, [0]]),
            self.lam,
            objective.sign,
            best_error,
            objective.evaluations,
        )


def _largest_error(population: Population) -> float:
    """The standard error of log Z, at the stage where it is largest."""
    logs = np.array([own.log_masses for own in population.generations])
    masses = np.exp(logs - logs.max(1, keepdims=True))
    return float((masses.std(1, ddof=1) / masses.mean(1)).max() / math.sqrt(ISLANDS))
