"""Le Cam: f(p) = (p − 1)²/(p + 1), and f′(p) = 1 − r², where r = 2/(p + 1)."""

import math

import numpy as np

from normtrace._arrays import Floats
from normtrace._kernels.blocks import Block
from normtrace._kernels.elementary import exp_pair, log_pair
from normtrace._kernels.formulas._shared import KINK, exponentiate
from normtrace._kernels.jit import formula
from normtrace._kernels.state import Point


@formula
def describe_pivot(point: Point) -> None:
    pivot, (peak, excess) = point.pivot, exp_pair(point.search.y)
    r = 2 / (peak + 1)
    pivot.slope = excess / (peak + 1) * (1 + r)
    pivot.curvature = r * r * (r * peak)
    pivot.threshold = pivot.slope - point.generator.slope_at_zero


@formula
def fill_terms(point: Point, block: Block, count: int, detailed: bool) -> None:
    slope, peak, threshold = point.pivot.slope, point.pivot.density, point.pivot.threshold
    pivot_r = 2 / (peak + 1)
    for i in range(count):
        d = block.d[i]
        r_squared = pivot_r * pivot_r + d
        r = math.sqrt(r_squared)
        z = log_pair((threshold - d) / (r * (2 + r)), 2 * (slope - d) / (r * (1 + r)))
        z = z if threshold - d > KINK * d else -np.inf
        block.log_p[i] = z if r_squared > 0 else np.inf
    exponentiate(point.search.y, block, count)
    for i in range(count):
        p, d = block.p[i], block.d[i]
        ratio = (p + 1) / (peak + 1)
        block.rate[i] = peak * ratio * ratio * ratio if threshold - d >= -KINK * d else 0.0
        block.cost[i] = block.excess[i] * (block.excess[i] / (p + 1))


def conjugate(power: float, log_p: Floats) -> Floats:
    half = np.tanh(log_p / 2)
    return np.asarray(half * (2 + half))
