"""Jensen–Shannon: f(p) = p log p − (p + 1) log((p + 1)/2), and f′(p) = log(2p/(p + 1))."""

import numpy as np

from normtrace._arrays import Floats
from normtrace._kernels.blocks import Block
from normtrace._kernels.elementary import exp_pair, log_pair, quintic
from normtrace._kernels.formulas._shared import exponentiate
from normtrace._kernels.jit import formula
from normtrace._kernels.state import Point

_ENTROPY_SERIES = (1.0, 1 / 6, 1 / 15, 1 / 28, 1 / 45, 1 / 66)


@formula
def describe_pivot(point: Point) -> None:
    peak, excess = exp_pair(point.search.y)
    point.pivot.slope = log_pair(2 / (1 + 1 / peak), excess / (peak + 1))
    point.pivot.curvature = 1 / (peak + 1)


@formula
def fill_terms(point: Point, block: Block, count: int, detailed: bool) -> None:
    slope, curvature = point.pivot.slope, point.pivot.curvature
    inverse_peak = 1 / point.pivot.density
    shortfall = -exp_pair(-point.search.y)[1]  # 1 − 1/peak
    for i in range(count):
        d = block.d[i]
        lost = -exp_pair(-d)[1]
        below = inverse_peak + lost  # p = exp(−d) / below
        z = -d - log_pair(below, lost - shortfall)
        block.log_p[i] = z if below > 0 else np.inf
    exponentiate(point.search.y, block, count)
    for i in range(count):
        block.rate[i] = block.p[i] * ((block.p[i] + 1) * curvature)
    if detailed:
        for i in range(count):
            p, middle = block.p[i], (block.p[i] + 1) / 2
            s = block.excess[i] / (p + 1)
            series = middle * s * s * quintic(s * s, _ENTROPY_SERIES)
            direct = p * (slope - block.d[i]) - log_pair(middle, block.excess[i] / 2)
            block.cost[i] = series if abs(s) < 0.04 else direct


def conjugate(power: float, log_p: Floats) -> Floats:
    return np.log1p(np.expm1(log_p) / 2)
