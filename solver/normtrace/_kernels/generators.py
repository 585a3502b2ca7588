"""The formulas of the built-in generators: the only place where they are written.

Each family gives f′ at the pivot, log p at a distance d from it, the rate dp/dy, and the cost f(p).
They are arranged so that nothing cancels near p = 1, near a pole or near p = 0.
"""

import math

import numpy as np

from normtrace._kernels.elementary import exp_pair, log_pair, quintic, whole_power_pair
from normtrace._kernels.jit import formula, routine
from normtrace._kernels.records import ALPHA, EPS, FAR, JEFFREYS, JENSEN_SHANNON, Record

_KINK = 4 * EPS  # a sample this close to the threshold is on it
_STEEP = 1e30  # stands for the infinite rate of a sample that is just entering, at α > 2
_ENTROPY_SERIES = (1.0, 1 / 6, 1 / 15, 1 / 28, 1 / 45, 1 / 66)


@routine
def describe_pivot(point: Record) -> None:
    y, a = point.y, point.power
    peak, excess = exp_pair(y)
    point.peak = peak
    if point.family == ALPHA:  # f′ = (p^a − 1)/a
        point.gain, rise = exp_pair(a * y)
        point.level = rise / a if a else y
        point.reach = point.gain / a if a > 0 else np.inf
        return
    if point.family == JEFFREYS:  # f′ = log p + 1 − 1/p
        point.level = y + excess / peak
        point.gain = 1 + 1 / peak
    elif point.family == JENSEN_SHANNON:  # f′ = log(2p/(p + 1))
        point.level = log_pair(2 / (1 + 1 / peak), excess / (peak + 1))
        point.gain = 1 / (peak + 1)
    else:  # Le Cam: f′ = 1 − r², with r = 2/(p + 1)
        r = 2 / (peak + 1)
        point.level = excess / (peak + 1) * (1 + r)
        point.gain = r * r * (r * peak)
    point.reach = point.level - point.floor


@routine
def fill_terms(point: Record, block: Record, count: int, detailed: bool) -> None:
    """From block.d, fill in p, p − 1 and the rate; if `detailed`, also log p and the cost."""
    if point.family == ALPHA:
        _alpha(point, block, count, detailed)
    elif point.family == JEFFREYS:
        _jeffreys(point, block, count)
    elif point.family == JENSEN_SHANNON:
        _jensen_shannon(point, block, count, detailed)
    else:
        _le_cam(point, block, count)


@formula
def _pinned(value: float, d: float, at_pivot: float, far_away: float) -> float:
    """At the pivot y is exact, even where the formulas have underflowed."""
    return at_pivot if d == 0 else far_away if d >= FAR else value


@routine
def _exponentiate(y: float, block: Record, count: int) -> None:
    for i in range(count):
        block.log_p[i] = z = _pinned(block.log_p[i], block.d[i], y, -np.inf)
        block.p[i], block.excess[i] = exp_pair(z)


@formula
def _raise_to_whole_power(point: Record, block: Record, count: int) -> None:
    """Where 1/a is ±1 or ±2, p = (p^a)^(1/a) needs no logarithm, at half the cost."""
    a, level, gain, y = point.power, point.level, point.gain, point.y
    peak, peak_excess = exp_pair(y)
    kink, beyond = _KINK * max(a, 0.0), 0.0 if a > 0 else np.inf
    for i in range(count):
        d = block.d[i]
        raised = gain - a * d
        p, excess = whole_power_pair(raised, a * (level - d), 1 / a)
        p, excess = (p, excess) if raised > kink * d else (beyond, beyond - 1)
        block.log_p[i] = _pinned(block.log_p[i], d, y, -np.inf)
        block.p[i] = _pinned(p, d, peak, 0.0)
        block.excess[i] = _pinned(excess, d, peak_excess, -1.0)


@formula
def _alpha(point: Record, block: Record, count: int, detailed: bool) -> None:
    a, level, gain = point.power, point.level, point.gain
    whole = abs(a) == 1 or abs(a) == 0.5
    if a == 0:
        for i in range(count):
            block.log_p[i] = level - block.d[i]
    elif detailed or not whole:
        beyond = -np.inf if a > 0 else np.inf  # clipped, or past the pole
        kink, inverse = _KINK * max(a, 0.0), 1 / a
        for i in range(count):
            d = block.d[i]
            raised = gain - a * d  # p^a
            z = log_pair(raised, a * (level - d)) * inverse
            block.log_p[i] = z if raised > kink * d else beyond
    if whole:
        _raise_to_whole_power(point, block, count)
    else:
        _exponentiate(point.y, block, count)

    # The slope is taken from the right, where a sample on the threshold is entering.
    entering = 0.0 if a < 1 else gain if a == 1 else _STEEP
    if a == 0:
        for i in range(count):
            block.rate[i] = block.p[i]
    else:
        for i in range(count):
            d = block.d[i]
            raised = gain - a * d
            rate = block.p[i] * (gain / raised)
            rate = entering if abs(raised) <= _KINK * a * d else rate
            block.rate[i] = block.p[i] if d == 0 else rate
    if detailed:
        _alpha_cost(point, block, count)


@formula
def _alpha_cost(point: Record, block: Record, count: int) -> None:
    a, level = point.power, point.level
    alpha = a + 1
    if alpha >= 0.5:
        for i in range(count):
            block.cost[i] = (block.p[i] * (level - block.d[i]) - block.excess[i]) * (1 / alpha)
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


@formula
def _jeffreys(point: Record, block: Record, count: int) -> None:
    """Solves z + 1 − exp(−z) = t for z = log p; exp(−z) is Lambert's W at exp(1 − t)."""
    level, gain = point.level, point.gain
    for i in range(count):
        t = level - block.d[i]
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
            step = (z - less_one - (level - block.d[i])) * inverse
            block.log_p[i] = z - step / (1 + 0.5 * step * (w * inverse))
    _exponentiate(point.y, block, count)
    for i in range(count):
        p = block.p[i]
        block.rate[i] = gain * p * (p / (p + 1))
        block.cost[i] = block.excess[i] * block.log_p[i]


@formula
def _jensen_shannon(point: Record, block: Record, count: int, detailed: bool) -> None:
    level, gain, inverse_peak = point.level, point.gain, 1 / point.peak
    shortfall = -exp_pair(-point.y)[1]  # 1 − 1/peak
    for i in range(count):
        d = block.d[i]
        lost = -exp_pair(-d)[1]
        below = inverse_peak + lost  # p = exp(−d) / below
        z = -d - log_pair(below, lost - shortfall)
        block.log_p[i] = z if below > 0 else np.inf
    _exponentiate(point.y, block, count)
    for i in range(count):
        block.rate[i] = block.p[i] * ((block.p[i] + 1) * gain)
    if detailed:
        for i in range(count):
            p, middle = block.p[i], (block.p[i] + 1) / 2
            s = block.excess[i] / (p + 1)
            series = middle * s * s * quintic(s * s, _ENTROPY_SERIES)
            direct = p * (level - block.d[i]) - log_pair(middle, block.excess[i] / 2)
            block.cost[i] = series if abs(s) < 0.04 else direct


@formula
def _le_cam(point: Record, block: Record, count: int) -> None:
    level, peak, reach = point.level, point.peak, point.reach
    pivot_r = 2 / (peak + 1)
    for i in range(count):
        d = block.d[i]
        r_squared = pivot_r * pivot_r + d
        r = math.sqrt(r_squared)
        z = log_pair((reach - d) / (r * (2 + r)), 2 * (level - d) / (r * (1 + r)))
        z = z if reach - d > _KINK * d else -np.inf
        block.log_p[i] = z if r_squared > 0 else np.inf
    _exponentiate(point.y, block, count)
    for i in range(count):
        p, d = block.p[i], block.d[i]
        ratio = (p + 1) / (peak + 1)
        block.rate[i] = peak * ratio * ratio * ratio if reach - d >= -_KINK * d else 0.0
        block.cost[i] = block.excess[i] * (block.excess[i] / (p + 1))
