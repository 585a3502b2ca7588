"""Sequential Monte Carlo on islands of particles that never share an ancestor.

Each island gives its own estimate of every integral over Q, so their scatter is the error of their
mean. That holds however the stages and the particles of one island depend on each other.
"""

import math
from dataclasses import dataclass

import numpy as np

from normtrace._arrays import Floats, Ints
from normtrace._prior.mixture import Mixture, log_sum
from normtrace._prior.moves import Mover
from normtrace._prior.objective import Objective
from normtrace._prior.stages import Stage
from normtrace._runtime.lazy import lazy
from normtrace.errors import InvalidLossesError, NotExploredError

ISLANDS = 16
_MOST_STAGES = 2000


@dataclass(frozen=True)
class Generation:
    """The particles of one stage, island after island."""

    stage: Stage
    z: Floats
    losses: Floats
    log_masses: Floats  # each island's estimate of the mean of the stage's tilt under Q


class Population:
    def __init__(self, objective: Objective, size: int, rng: np.random.Generator) -> None:
        self._rng, self._movers = rng, (Mover(objective, rng), Mover(objective, rng))
        first, self.ruled_out = _draw_from_prior(objective, size, rng)
        self.generations = [first]

    @property
    def last(self) -> Generation:
        return self.generations[-1]

    def advance(self, stage: Stage, anchors: list[Mixture]) -> None:
        """Resamples and moves.

        `anchors` are Gaussians to propose from as well, in wells that the particles might miss.
        """
        if len(self.generations) > _MOST_STAGES:
            raise NotExploredError(
                f"the losses are still falling after {_MOST_STAGES:,} stages, so the posterior may "
                "not exist: bound the loss, or use a larger lam"
            )
        last = self.last
        log_weights = stage.log_tilt(last.losses) - last.stage.log_tilt(last.losses)
        table = np.maximum(log_weights, -1e300).reshape(ISLANDS, -1)
        totals = log_sum(table.T)
        weights = np.exp(table - totals[:, None])
        parents = _resample(weights, self._rng)
        z, losses = last.z[parents], last.losses[parents]
        halves = slice(len(z) // 2), slice(len(z) // 2, None)
        for mover, own, other in zip(self._movers, halves, halves[::-1], strict=True):
            mixture = mover.learn(last.z[other], weights.reshape(-1)[other])
            mover.mix(z[own], losses[own], stage, mixture.joined(anchors))
        log_masses = last.log_masses + totals - math.log(table.shape[1])
        self.generations.append(Generation(stage, z, losses, log_masses))

    @lazy
    def log_weights(self) -> Floats:
        """The share of Q that each particle of each generation stands for, once all are in.

        Every stage that could have drawn a loss shares in it: Veach's balance heuristic.
        """
        losses = np.concatenate([generation.losses for generation in self.generations])
        order = losses.argsort()
        rising, densities = losses[order], np.zeros(len(losses))
        means = [log_sum(own.log_masses) - math.log(ISLANDS) for own in self.generations]
        pairs = list(zip(self.generations, means, strict=True))
        own_stage = np.concatenate([own.stage.log_tilt(own.losses) - mean for own, mean in pairs])
        offsets = own_stage[order]
        for generation, mean in pairs:
            # A stage adds next to nothing far outside the range of its own particles.
            low, high = generation.losses.min(), generation.losses.max()
            with np.errstate(over="ignore"):
                margin = (high - low) / 2
                near = slice(
                    *rising.searchsorted([low - margin, np.nextafter(high + margin, np.inf)])
                )
                log_densities = generation.stage.log_tilt(rising[near]) - mean
                densities[near] += np.exp(log_densities - offsets[near])
        size = len(self.last.losses)
        islands = np.concatenate([own.log_masses - mean for own, mean in pairs])
        log_weights = islands.repeat(size // ISLANDS) - own_stage - math.log(size)
        log_weights[order] -= np.log(densities)
        return log_weights


def _resample(weights: Floats, rng: np.random.Generator) -> Ints:
    """Systematic resampling within each row."""
    rows, size = weights.shape
    ends = weights.cumsum(1)
    reached = np.floor(size * (ends / ends[:, -1:]) + 0.999999 * rng.random((rows, 1)))
    copies = np.diff(reached.astype(np.int64), axis=1, prepend=0)
    return np.arange(weights.size).repeat(copies.reshape(-1))


def _draw_from_prior(
    objective: Objective, size: int, rng: np.random.Generator
) -> tuple[Generation, Floats | None]:
    """Draws until `size` models have a finite loss. Also returns one that has not, if any."""
    parts, ruled_out, drawn, found = [], None, 0, 0
    while found < size:
        if drawn >= 100 * size and size * drawn > (found + 3) * objective.budget:
            raise NotExploredError(
                f"only {found:,} of {drawn:,} draws from the prior have a finite loss: choose a "
                "prior that keeps to the models that are allowed, or give a larger budget"
            )
        z = rng.standard_normal((size, objective.transform.dimension))
        losses = objective(z)
        finite = np.flatnonzero(losses < np.inf)
        if len(finite) < size:
            ruled_out = z[losses.argmax()]
        parts.append((z[finite], losses[finite], drawn + finite))
        drawn, found = drawn + size, found + len(finite)
    z, losses, places = (np.concatenate(column)[:size] for column in zip(*parts, strict=True))
    if not np.ptp(losses):
        raise InvalidLossesError(
            f"all {size:,} draws from the prior have the loss {objective.sign * losses[0]:g}, so "
            "nothing leads to better models: use a loss that varies, or more particles"
        )
    each = size // ISLANDS
    trials = np.diff(places[each - 1 :: each], prepend=-1)
    # This is the unbiased estimate of a chance, from the trials that so many successes took.
    return Generation(Stage(), z, losses, np.log((each - 1) / (trials - 1))), ruled_out
