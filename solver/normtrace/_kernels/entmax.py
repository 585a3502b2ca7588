"""Posteriors from softmax to sparsemax, on equal weights, without the general search.

At α = 1, 1.5 and 2 the mass equation is linear or quadratic, and between them it is convex. They
are what most batches ask for, and on short rows the search would cost several times the arithmetic.
"""

import math

import numpy as np

from normtrace._arrays import Floats, Ints, Reals
from normtrace._kernels.constants import EPS
from normtrace._kernels.elementary import exp_pair, from_ordered, log_pair, ordered
from normtrace._kernels.integrals import LANES
from normtrace._kernels.jit import formula, kernel, routine, summation

_RUN = 1024
_SHORT_ROW = 64  # longer ones gain more from the general search, which drops clipped samples
_LEAST_POWER = 0.04  # rounding grows by its inverse


def covers(power: float, size: int) -> bool:
    return power in (0.0, 0.5, 1.0) or (_LEAST_POWER <= power < 1 and size <= _SHORT_ROW)


@formula
def _least(values: Reals, sign: float) -> float:
    """NaN if any is."""
    least, faults = ordered(np.inf), 0
    for i in range(len(values)):
        least = min(least, ordered(sign * values[i]))
        faults += values[i] != values[i]
    return np.nan if faults else from_ordered(least)


@summation
def _total(values: Floats) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@routine
def _softmax(values: Floats, sign: float, least: float, inverse_mu: float, out: Floats) -> None:
    total = carry = 0.0
    for start in range(0, len(values), _RUN):
        own, terms = values[start : start + _RUN], out[start : start + _RUN]
        for i in range(len(own)):
            terms[i] = exp_pair((least - sign * own[i]) * inverse_mu)[0]
        share = _total(terms) + carry
        carry = share - ((total + share) - total)
        total += share
    for i in range(len(out)):
        out[i] *= 1 / total


@formula
def _sparse(
    values: Reals,
    sign: float,
    least: float,
    inverse_reach: float,
    squared: bool,
    gaps: Floats,
    places: Ints,
    out: Reals,
) -> bool:
    """P = (threshold − gap)₊, or its square. Returns whether rounding has left it sound."""
    count = 0
    for i in range(len(values)):  # the threshold is at most 1
        gap = (sign * values[i] - least) * inverse_reach
        if gap < 1:
            gaps[count], places[count] = gap, i
            count += 1
    ceiling = 1.0
    while True:  # solve as if all were active; if some are not, lower the ceiling and drop them
        first = second = largest = 0.0
        for k in range(count):
            first += gaps[k]
            second += gaps[k] * gaps[k]
            largest = max(largest, gaps[k])
        share = 1 / count
        room = (
            math.sqrt(max((1 - second + first * first * share) * share, 0.0)) if squared else share
        )
        threshold = first * share + room
        if threshold > largest:
            break
        if squared:  # the quadratic counts those above it too, so take Newton's step on its root
            mass = (count * ceiling - 2 * first) * ceiling + second
            threshold = ceiling - (mass - math.sqrt(mass)) / (count * ceiling - first)
        ceiling = threshold if threshold < largest else largest
        before, count = count, 0
        for k in range(before):
            gap = gaps[k]
            gaps[count], places[count] = gap, places[k]
            count += gap < ceiling
        if not count:
            return False
    for i in range(len(out)):
        out[i] = 0.0
    total = 0.0
    for k in range(count):
        height = threshold - gaps[k]
        out[places[k]] = mass = height * height if squared else height
        total += mass
    return abs(total - 1) <= 4e-15 * math.sqrt(count)


@formula
def _power(x: float, exponent: float) -> float:
    return exp_pair(exponent * log_pair(x, x - 1))[0]


@summation
def _masses(gaps: Floats, threshold: float, power: float, out: Floats) -> tuple[float, float]:
    """out = (threshold − gap)₊^(1/power). Returns its sum, and that of out/(threshold − gap)."""
    mass = rate = 0.0
    exponent = 1 / power - 1
    for i in range(len(gaps)):
        height = threshold - gaps[i]
        own_rate = _power(height, exponent) if height > 0 else 0.0
        out[i] = own_rate * height if height > 0 else 0.0
        mass, rate = mass + out[i], rate + own_rate
    return mass, rate


@formula
def _convex(
    values: Reals,
    sign: float,
    least: float,
    inverse_reach: float,
    power: float,
    work: Floats,
    out: Reals,
) -> bool:
    """mass^power is a norm, so Newton's method falls to its root with no safeguard."""
    size = len(values)
    gaps, masses = work[0, : (size + LANES - 1) & -LANES], work[1]
    for i in range(len(gaps)):
        gaps[i] = (sign * values[i] - least) * inverse_reach if i < size else 1.0
    threshold = 1.0
    for _ in range(30):
        mass, rate = _masses(gaps, threshold, power, masses)
        excess = mass - 1
        near = excess < 1e-3
        fall = (
            power * excess * (1 + (1 - power) / 2 * excess)
            if near
            else mass - _power(mass, 1 - power)
        )
        if abs(fall) <= 4 * EPS * threshold * rate:
            for i in range(size):
                out[i] = masses[i] * (1 / mass)
            return True
        threshold -= fall / rate
    return False


@kernel
def entmax_rows(
    values: Reals, sign: float, power: float, mus: Floats, work: Floats, places: Ints, out: Reals
) -> bool:
    """Fills in `out`. False: a row is invalid, or needs the general search."""
    size = values.shape[1]
    reach = size**power / power if power else 1.0
    for row in range(len(values)):
        own, least = values[row], _least(values[row], sign)
        inverse = 1 / (reach * mus[row if len(mus) > 1 else 0])
        if not (abs(least) < 1e290 and 1e-290 < inverse < np.inf):  # so that no gap overflows
            return False
        if not power:
            _softmax(own, sign, least, inverse, out[row])
        elif power == 0.5 or power == 1:
            if not _sparse(own, sign, least, inverse, power == 0.5, work[0], places, out[row]):
                return False
        elif not _convex(own, sign, least, inverse, power, work, out[row]):
            return False
    return True
