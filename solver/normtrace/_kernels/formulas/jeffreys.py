"""Jeffreys: f(p) = (p − 1) log p, and f′(p) = log p + 1 − 1/p."""

import numpy as np

from normtrace._arrays import Floats
from normtrace._kernels.blocks import Block
from normtrace._kernels.elementary import exp_pair, log_pair
from normtrace._kernels.formulas._shared import exponentiate
from normtrace._kernels.jit import formula
from normtrace._kernels.state import Point


@formula
def describe_pivot(point: Point) -> None:
    pivot, y = point.pivot, point.search.y
    pivot.slope = y + exp_pair(y)[1] / pivot.density
    pivot.curvature = 1 + 1 / pivot.density


@formula
def fill_terms(point: Point, block: Block, count: int, detailed: bool) -> None:
    """Solves z + 1 − exp(−z) = t for z = log p; exp(−z) is Lambert's W at exp(1 − t)."""
    slope, curvature = point.pivot.slope, point.pivot.curvature
    for i in range(count):
        t = slope - block.d[i]
        x = exp_pair(1 - t)[0]
        soft = log_pair(1 + x, x) if t > -40 else 1 - t
        w = soft * (1 - log_pair(1 + soft, soft) / (2 + soft))  # Winitzki's estimate, within 2%
        z = t - 1 + w if t > 0 else -log_pair(w, w - 1)
        block.log_p[i] = t * (0.5 + t / 16) if abs(t) < 0.5 else z
    for _ in range(2):  # Halley's method cubes the error
        for i in range(count):
            z = block.log_p[i]
            w, less_one = exp_pair(-z)
            inverse = 1 / (1 + w)
            step = (z - less_one - (slope - block.d[i])) * inverse
            block.log_p[i] = z - step / (1 + 0.5 * step * (w * inverse))
    exponentiate(point.search.y, block, count)
    for i in range(count):
        p = block.p[i]
        block.rate[i] = curvature * p * (p / (p + 1))
        block.cost[i] = block.excess[i] * block.log_p[i]


def conjugate(power: float, log_p: Floats) -> Floats:
    return np.expm1(log_p) + log_p
