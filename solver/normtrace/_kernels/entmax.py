"""Posteriors from softmax to sparsemax, on equal weights, without the general search.

At α = 1, 1.5 and 2 the mass equation is linear or quadratic, and between them it is convex. They
are what most batches ask for, and on short rows the search would cost several times the arithmetic.
"""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from normtrace._arrays import Floats, Ints, Reals
from normtrace._kernels.constants import EPS
from normtrace._kernels.elementary import exp_pair, from_ordered, log_pair, ordered
from normtrace._kernels.integrals import LANES
from normtrace._kernels.jit import formula, kernel, routine, summation

_RUN = 1024
# The general search has a warm start, which pays on a longer row that is dense, or on very many.
_SHORT_ROW, _MOST_CANDIDATES = 64, 2048
_LEAST_POWER = 0.04  # rounding grows by its inverse


def covers(power: float) -> bool:
    return power == 0 or _LEAST_POWER <= power <= 1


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


@routine
def _find_candidates(
    values: Reals, sign: float, least: float, inverse_reach: float, gaps: Floats, places: Ints
) -> int:
    """Packs the samples whose gap is below 1, which no threshold exceeds. Returns how many."""
    count, bound = np.uint64(0), least + 1 / inverse_reach
    for start in range(0, len(values), 64):
        run, flags = values[start : start + 64], np.uint64(0)
        for i in range(len(run)):  # a bit for each, which vectorises and leaves no branch to miss
            flags |= np.uint64(sign * run[i] <= bound) << np.uint64(i)
        while flags:
            place = trailing_zeros(flags)
            gaps[count] = gap = (sign * run[place] - least) * inverse_reach
            places[count] = start + np.int64(place)
            count += np.uint64(gap < 1)
            flags &= flags - np.uint64(1)
    return int(np.int64(count))


@formula
def _keep_below(ceiling: float, gaps: Floats, places: Ints, count: int) -> int:
    kept = 0
    for k in range(count):
        gap = gaps[k]
        gaps[kept], places[kept] = gap, places[k]
        kept += gap < ceiling
    return kept


@formula
def _sparse(squared: bool, gaps: Floats, places: Ints, count: int, out: Reals) -> bool:
    """P = (threshold − gap)₊, or its square. Returns whether rounding has left it sound."""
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
        count = _keep_below(ceiling, gaps, places, count)
        if not count:
            return False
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
def _convex(power: float, work: Floats, places: Ints, count: int, out: Reals) -> bool:
    """mass^power is a norm, so Newton's method falls to its root with no safeguard."""
    gaps, masses, threshold = work[0], work[1], 1.0
    for _ in range(30):
        padded = (count + LANES - 1) & -LANES
        for k in range(count, padded):
            gaps[k] = 1.0
        mass, rate = _masses(gaps[:padded], threshold, power, masses)
        excess = mass - 1
        near = excess < 1e-3
        fall = (
            power * excess * (1 + (1 - power) / 2 * excess)
            if near
            else mass - _power(mass, 1 - power)
        )
        if abs(fall) <= 4 * EPS * threshold * rate:
            for k in range(count):
                out[places[k]] = masses[k] * (1 / mass)
            return True
        threshold -= fall / rate
        if count > _SHORT_ROW and not near:
            count = _keep_below(threshold, gaps, places, count)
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
            continue
        count, probabilities = (
            _find_candidates(own, sign, least, inverse, work[0], places),
            out[row],
        )
        for i in range(size):
            probabilities[i] = 0.0
        if power == 0.5 or power == 1:
            if not _sparse(power == 0.5, work[0], places, count, probabilities):
                return False
        elif (
            count > _MOST_CANDIDATES
            or count == size > _SHORT_ROW
            or not _convex(power, work, places, count, probabilities)
        ):
            return False
    return True
