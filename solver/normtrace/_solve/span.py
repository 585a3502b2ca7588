"""The landmarks of a curve: the range over which P changes, and λ*."""

from __future__ import annotations

import math
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from normtrace._kernels import results, root
from normtrace._kernels.constants import MAX_LAM, MIN_LAM
from normtrace._kernels.state import PENDING
from normtrace.errors import PrecisionError

if TYPE_CHECKING:
    from normtrace._solve.problem import Problem

MARGIN = 0.01  # in y
TYPICAL_POINTS = 256


def natural_span(problem: Problem) -> tuple[float, float]:
    """From where P is within 1% of the point mass to where it is within 1% of Q.

    Both are read from the largest density, so the span scales with the losses and ignores a shift.
    """
    points, nodes = problem.points(np.ones(1)), problem.predictor_nodes()
    root.begin_all(points.data, PENDING)
    point, power = points.one(0), problem.generator.power
    spread = float(point.samples.spread)
    low, high = float(point.search.low), float(point.search.high)
    if low == high:  # P never changes
        return 0.1, 10.0
    margin = MARGIN * min(1.0, high - low)
    # Stay where f(p) and ℓ/λ are finite.
    steepest = min(high - margin, 600 / max(1.0, power + 1, -power), problem.max_y - 1)
    farthest = spread if problem.generator.cost_at_zero == math.inf else 0.0
    least_lam = min(max(MIN_LAM, farthest * 1e-280), MAX_LAM)
    ends = math.log(least_lam), min(math.log(MAX_LAM), math.log(spread) + 700)

    def lam_at(y: float) -> float:
        point.search.y = y
        left, right = ends
        while right - left > 1e-3:  # at a fixed y, the mass rises with λ
            middle = (left + right) / 2
            point.lam = math.exp(middle)
            problem.generator.integrate(points, nodes)
            heavy = point.sums.excess > point.samples.masked_weight
            left, right = (left, middle) if heavy else (middle, right)
        return min(max(math.exp(right), MIN_LAM), MAX_LAM)

    start, stop = sorted((lam_at(steepest), lam_at(low + margin)))
    if farthest and stop < 1.01 * least_lam:
        raise PrecisionError(
            f"P changes only at λ too small for float64 beside losses that span {spread:g}: "
            "rescale them, remove the extreme losses, or give a span"
        )
    return start, stop


def lambda_star(problem: Problem) -> float:
    """The λ at which the largest loss gets a density of exactly 0."""
    generator = problem.generator
    if not generator.clipped:
        return 0.0
    points = problem.points(np.ones(1))
    root.begin_all(points.data, PENDING)
    point = points.one(0)
    if point.samples.masked_weight or not point.samples.spread:
        return math.inf if point.samples.masked_weight else 0.0

    def lam_with_least_at(y: float) -> float:
        point.search.y = y
        generator.describe_pivots(points)
        return float(point.samples.spread / generator.scale / point.pivot.threshold)

    @cache
    def mass(lam: float) -> float:
        point.lam, point.search.pivot = lam, point.samples.spread
        point.search.y = results.empty_y(generator.power)
        problem.integrate(points)
        return float(point.sums.mass)

    highest = float(point.search.high)
    low, high = lam_with_least_at(highest), lam_with_least_at(0.0)
    if generator.is_power:  # the mass is a power of λ
        return float(high * mass(high) ** generator.power)

    from scipy.optimize import brentq

    def shortfall(peak: float) -> float:
        """Against the density at the least loss, in which the mass is nearly linear."""
        lam = lam_with_least_at(math.log(peak))
        total = mass(lam) if lam > low else math.inf  # at `low`, at least 1; beside a pole, NaN
        return 1 / total - 1 if total < math.inf else -1.0

    if shortfall(1.0) <= 0:
        return high
    peak = brentq(shortfall, 1.0, 2 * math.exp(highest), xtol=5e-324, maxiter=2200)
    return lam_with_least_at(math.log(peak))
