"""The α family: f′(p) = (p^a − 1)/a, where a = α − 1 is the generator's power.

KL, reverse KL, Hellinger, χ² and Neyman's χ² are members, scaled and shifted.
"""

import numpy as np

from normtrace._arrays import Floats
from normtrace._kernels.blocks import Block
from normtrace._kernels.elementary import exp_pair, log_pair, whole_power_pair
from normtrace._kernels.formulas._shared import KINK, exponentiate, pinned
from normtrace._kernels.jit import formula
from normtrace._kernels.state import Point

_STEEP = 1e30  # stands for the infinite rate of a sample that is just entering, at α > 2


@formula
def describe_pivot(point: Point) -> None:
    pivot, y, a = point.pivot, point.search.y, point.generator.power
    pivot.curvature, rise = exp_pair(a * y)
    pivot.slope = rise / a if a else y
    if a > 0:
        pivot.threshold = pivot.curvature / a


@formula
def fill_terms(point: Point, block: Block, count: int, detailed: bool) -> None:
    a, slope, curvature = point.generator.power, point.pivot.slope, point.pivot.curvature
    whole = abs(a) == 1 or abs(a) == 0.5
    if a == 0:
        for i in range(count):
            block.log_p[i] = slope - block.d[i]
    elif detailed or not whole:
        beyond = -np.inf if a > 0 else np.inf  # clipped, or past the pole
        kink, inverse = KINK * max(a, 0.0), 1 / a
        for i in range(count):
            d = block.d[i]
            raised = curvature - a * d  # p^a
            z = log_pair(raised, a * (slope - d)) * inverse
            block.log_p[i] = z if raised > kink * d else beyond
    if whole:
        _raise_to_whole_power(point, block, count)
    else:
        exponentiate(point.search.y, block, count)

    # The slope is taken from the right, where a sample on the threshold is entering.
    entering = 0.0 if a < 1 else curvature if a == 1 else _STEEP
    if a == 0:
        for i in range(count):
            block.rate[i] = block.p[i]
    else:
        for i in range(count):
            d = block.d[i]
            raised = curvature - a * d
            rate = block.p[i] * (curvature / raised)
            rate = entering if abs(raised) <= KINK * a * d else rate
            block.rate[i] = block.p[i] if d == 0 else rate
    if detailed:
        _fill_costs(point, block, count)


@formula
def _raise_to_whole_power(point: Point, block: Block, count: int) -> None:
    """Where 1/a is ±1 or ±2, p = (p^a)^(1/a) needs no logarithm, at half the cost."""
    a, y = point.generator.power, point.search.y
    slope, curvature = point.pivot.slope, point.pivot.curvature
    peak, peak_excess = exp_pair(y)
    kink, beyond = KINK * max(a, 0.0), 0.0 if a > 0 else np.inf
    for i in range(count):
        d = block.d[i]
        raised = curvature - a * d
        p, excess = whole_power_pair(raised, a * (slope - d), 1 / a)
        p, excess = (p, excess) if raised > kink * d else (beyond, beyond - 1)
        block.log_p[i] = pinned(block.log_p[i], d, y, -np.inf)
        block.p[i] = pinned(p, d, peak, 0.0)
        block.excess[i] = pinned(excess, d, peak_excess, -1.0)


@formula
def _fill_costs(point: Point, block: Block, count: int) -> None:
    a, slope = point.generator.power, point.pivot.slope
    alpha = a + 1
    if alpha >= 0.5:
        for i in range(count):
            block.cost[i] = (block.p[i] * (slope - block.d[i]) - block.excess[i]) * (1 / alpha)
    else:
        for i in range(count):
            z = block.log_p[i]
            box_cox = exp_pair(alpha * z)[1] * (1 / alpha) if alpha else z
            block.cost[i] = (box_cox - block.excess[i]) * (1 / a)

    # Near p = 1 those forms cancel. There f = Σ (1 + α + … + α^(k−2)) (log p)^k / k!, from k = 2.
    c2 = 1 / 2
    c3 = (alpha * c2 + 1 / 2) / 3
    c4 = (alpha * c3 + 1 / 6) / 4
    c5 = (alpha * c4 + 1 / 24) / 5
    c6 = (alpha * c5 + 1 / 120) / 6
    c7 = (alpha * c6 + 1 / 720) / 7
    c8 = (alpha * c7 + 1 / 5040) / 8
    c9 = (alpha * c8 + 1 / 40320) / 9
    near = 0.03 / max(1.0, abs(alpha))
    for i in range(count):
        z = block.log_p[i]
        series = c2 + z * (c3 + z * (c4 + z * (c5 + z * (c6 + z * (c7 + z * (c8 + z * c9))))))
        block.cost[i] = z * z * series if abs(z) < near else block.cost[i]


def conjugate(power: float, log_p: Floats) -> Floats:
    alpha = power + 1
    return np.expm1(alpha * log_p) / alpha if alpha else log_p
