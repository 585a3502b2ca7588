"""The distributions through which the particles pass, from the prior down to small losses."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from normtrace._arrays import Floats
from normtrace._prior.objective import TOO_FAR
from normtrace.errors import NotExploredError

_SHARPNESS = 10.0  # the width of a level set's edge is the depth of its losses over this
_OVERLAP = 0.7  # the effective share of one stage's particles that the next stage keeps


@dataclass(frozen=True)
class Stage:
    """Q, tilted by exp(−coldness·max(L, level)).

    With no level, that is the Gibbs posterior at λ = 1/coldness, which takes few stages and suits
    Gaussian proposals. With one, it is Q on a level set with a soft edge. That takes more stages,
    but cannot jump over a range of losses, as the Gibbs posterior does at a phase transition.
    """

    coldness: float = 0.0
    level: float = -math.inf
    origin: float = 0.0  # a loss near the particles', which keeps the digits of the tilt

    def log_tilt(self, losses: Floats) -> Floats:
        if not self.coldness:
            return np.zeros(len(losses))
        with np.errstate(over="ignore"):
            return self.coldness * (self.origin - np.maximum(losses, self.level))

    def colder(self, losses: Floats, coldest: float) -> "Stage":
        """The coldest Gibbs posterior that these particles of the present stage overlap."""
        least = float(losses.min())
        if self._surplus(losses, last := Stage(coldest, origin=least)) >= 0:
            return last
        if coldest <= self.coldness:
            raise NotExploredError(TOO_FAR)
        return self._furthest(
            losses,
            lambda log_gain: Stage(self.coldness + math.exp(log_gain), origin=least),
            math.log(1e-9) - math.log(np.ptp(losses)),
            math.log(coldest - self.coldness),
        )

    def lower(self, losses: Floats) -> "Stage":
        """The lowest level set that these particles of the present stage overlap.

        The soft edge lets it take a part of a plateau, so ties need no breaking.
        """
        least = float(losses.min())
        depth = float(np.median(losses[losses > least])) - least
        coldness = max(self.coldness, _SHARPNESS / depth)
        top = min(float(losses.max()), self.level if self.coldness else math.inf)
        if self._surplus(losses, Stage(coldness, top, top)) <= 0:
            coldness = self.coldness

        def path(log_height: float) -> Stage:
            level = least + depth * math.expm1(log_height)
            return Stage(coldness, level, level)

        if top <= least or self._surplus(losses, path(0.0)) >= 0:
            return path(0.0)
        return self._furthest(losses, path, 0.0, math.log1p((top - least) / depth))

    def _surplus(self, losses: Floats, stage: "Stage") -> float:
        log_weights = stage.log_tilt(losses) - self.log_tilt(losses)
        weights = np.exp(log_weights - log_weights.max())
        return float(weights.sum() ** 2 / (weights @ weights) / len(losses) - _OVERLAP)

    def _furthest(
        self, losses: Floats, path: Callable[[float], "Stage"], low: float, high: float
    ) -> "Stage":
        # Losses that run away leave no step that is short enough, or none that float64 can take.
        if not self._surplus(losses, path(low)) * self._surplus(losses, path(high)) <= 0:
            raise NotExploredError(TOO_FAR)
        return path(brentq(lambda t: self._surplus(losses, path(t)), low, high, xtol=1e-4))
