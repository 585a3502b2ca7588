"""The range of a field over all λ, and the start of a search for a target within it."""

import math
from collections.abc import Sequence

import numpy as np

from normtrace._arrays import Floats
from normtrace._kernels.constants import EPS, MAX_LAM, MIN_LAM
from normtrace._kernels.jit import formula, kernel
from normtrace._kernels.state import Point
from normtrace._kernels.targets import (
    AT_LIMIT,
    DISTANCE,
    ESS_FRACTION,
    NORMALIZATION,
    RISK,
    UNREACHABLE,
    Target,
    open_search,
)

FLAT = 2.0**60  # at this many times the spread of the losses, λ leaves P = Q to the last digit
_SHARP = 1e-250  # and at this many, P is as near to the point mass as float64 can take it


@kernel
def set_limits(
    points: Sequence[Point], targets: Sequence[Target], costs: Floats, field: int, trend: int
) -> None:
    """The field as λ → 0, where P is the point mass, and as λ → ∞, where it is flat.

    For a distance, `costs` has f at the density of each of the two, as [point, 2].
    """
    for index, point in enumerate(points):
        target, samples = targets[index], point.samples
        least, other, masked = samples.least_weight, samples.other_weight, samples.masked_weight
        target.field = field
        if field == RISK:
            target.origin, target.at_zero, target.at_infinity = samples.least, 0.0, samples.mean
        elif field == ESS_FRACTION:
            target.at_zero, target.at_infinity = least, least + other if masked else 1.0
        elif field == NORMALIZATION:
            target.origin, target.at_zero = -samples.least, 0.0
            endless = masked or point.generator.shift
            target.at_infinity = trend * np.inf if endless else -samples.mean
        else:
            target.at_zero = _conditioned_distance(point, least, other + masked, costs[index, 0])
            target.at_infinity = _conditioned_distance(
                point, least + other, masked, costs[index, 1]
            )


@formula
def _conditioned_distance(point: Point, kept: float, dropped: float, cost: float) -> float:
    """The divergence from Q of Q conditioned on a set of weight `kept`; cost is f(1/kept)."""
    generator = point.generator
    distance = generator.scale * (kept * cost + dropped * generator.cost_at_zero)
    return 0.0 if not dropped else np.inf if math.isnan(distance) else distance


@kernel
def start_all(
    points: Sequence[Point],
    targets: Sequence[Target],
    values: Floats,
    saturate: bool,
    nearest: bool,
) -> int:
    """Starts each point towards its value. Returns the first that cannot get there, or −1.

    With `saturate`, a distance beyond that of the point mass is met by the point mass. With
    `nearest`, a point that cannot get there goes to the nearer limit, and is marked.
    """
    for index, point in enumerate(points):
        target, spread = targets[index], point.samples.spread
        target.value, target.saturate = values[index] - target.origin, saturate
        open_search(target)
        zero, infinity, value = target.at_zero, target.at_infinity, target.value
        at_zero = _is_at(zero, infinity, target) or (saturate and value > zero)
        at_limit = at_zero or _is_at(infinity, zero, target)
        if not at_limit and min(zero, infinity) < value < max(zero, infinity):
            _set_mu(point, _first_guess(point, target))
            continue

        at_zero |= not at_limit and abs(value - zero) <= abs(value - infinity)
        no_point_mass = spread > 0 and point.generator.cost_at_zero == np.inf
        met = at_limit and target.field != NORMALIZATION and not (at_zero and no_point_mass)
        target.status = AT_LIMIT if at_limit or nearest else UNREACHABLE
        if not (met or nearest):
            return index
        point.result.off_target = not met
        point.result.saturated = (at_zero and not no_point_mass) or spread == 0
        if point.result.saturated:
            point.lam = 0.0
        else:
            _set_mu(point, (_SHARP if at_zero else FLAT) * spread)
    return -1


@formula
def _set_mu(point: Point, mu: float) -> None:
    point.lam = min(max(mu / point.generator.scale, MIN_LAM), MAX_LAM)


@formula
def _is_at(limit: float, other: float, target: Target) -> bool:
    """Whether the target is this limit, but for rounding. There is more room on the outer side."""
    outside = (target.value > limit) == (limit > other)
    room = (1e-12 if outside else 4 * EPS) * abs(limit) + EPS / 2 * abs(target.origin)
    return math.isfinite(limit) and abs(target.value - limit) <= room


@formula
def _first_guess(point: Point, target: Target) -> float:
    """Of μ, from how each field leaves its limit at λ = ∞."""
    change, deviation = abs(target.value - target.at_infinity), point.samples.deviation
    if target.field == DISTANCE:
        guess = deviation / math.sqrt(2 * change / point.generator.scale)
    elif target.field == ESS_FRACTION:
        guess = deviation / math.sqrt(change / target.value)
    else:
        guess = deviation * (deviation / change)
    return guess if 0 < guess < np.inf else point.samples.spread
