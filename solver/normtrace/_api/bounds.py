"""The best and the worst mean over a divergence ball."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normtrace._api.calibration import TYPICAL_SOLVES, reach
from normtrace._api.solution import Solution
from normtrace._arrays import Floats
from normtrace._data import checks
from normtrace._generators import divergences
from normtrace._generators.divergences import DivergenceLike, Generator
from normtrace._runtime.lazy import lazy
from normtrace._solve import LossesLike, Problem, pose
from normtrace.errors import InvalidParameterError


class RiskBounds:
    """Each bound is the `risk` of the distribution that attains it, and is found on first use."""

    def __init__(self, best: Problem, worst: Problem, radii: Floats) -> None:
        self._best, self._worst, self._radii = best, worst, radii

    @property
    def radius(self) -> Any:
        return self._radii.copy() if self._radii.ndim else float(self._radii)

    @lazy
    def lower(self) -> Solution:
        return reach(self._best, "distance", self._radii, saturate=True)

    @lazy
    def upper(self) -> Solution:
        return reach(self._worst, "distance", self._radii, saturate=True)

    def __repr__(self) -> str:
        return f"RiskBounds(lower={self.lower.risk}, upper={self.upper.risk}, radius={self.radius})"


def risk_bounds(
    losses: LossesLike,
    divergence: DivergenceLike | None = None,
    radius: ArrayLike | None = None,
    *,
    tail: ArrayLike | None = None,
    confidence: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    axis: int | None = None,
) -> RiskBounds:
    """The range of the mean loss over every P within a divergence of Q. Give one of:

    radius: the divergence itself.
    tail: a probability, for which the upper bound is the entropic value at risk (KL).
    confidence: a level, for which the bounds are an asymptotic confidence interval for the mean.
        With reverse KL, the default, it is that of empirical likelihood.
    """
    name, value = checks.only_one(radius=radius, tail=tail, confidence=confidence)
    if divergence is None and name == "radius":
        raise InvalidParameterError("a radius needs a divergence to measure it, such as 'kl'")
    default = "kl" if name == "tail" else "reverse_kl"
    generator = divergences.divergence(default if divergence is None else divergence)
    if name == "radius":
        checks.require(value, (value >= 0) & (value < np.inf), name, "finite and at least 0")
    elif name == "tail":
        checks.require(value, (value > 0) & (value <= 1), name, "above 0 and at most 1, as in 0.05")
        if generator.name != "kl" and generator.alpha != 1:
            raise InvalidParameterError(
                f"tail defines a radius only for kl, not {generator.label}: give a radius instead"
            )
        value = 0.0 - np.log(value)
    else:
        checks.require(value, (value > 0) & (value < 1), name, "between 0 and 1, as in 0.95")

    best = pose(losses, generator, weights, "min", axis, TYPICAL_SOLVES * value.size)
    worst, radii = best.mirrored(), np.array(best.broadcast(value, name))
    best.check()
    worst.check()
    if name == "confidence":
        radii = _confidence_radius(best, generator, radii)
    return RiskBounds(best, worst, radii)


def _confidence_radius(problem: Problem, generator: Generator, level: Floats) -> Floats:
    """f″(1)·χ²₁(level) / 2n, with Kish's effective n where the samples are weighted."""
    from scipy.special import erfinv

    at_one = generator.points(np.ones(1), y=0.0)
    generator.describe(at_one)
    curvature = generator.scale * at_one["gain"][0]
    return np.asarray(curvature * erfinv(level) ** 2 / problem.effective_size())
