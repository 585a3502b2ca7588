"""Posteriors that need no search: softmax, 1.5-entmax and sparsemax, on equal weights.

These are α = 1, 1.5 and 2, where the mass equation is linear or quadratic. They are what most
batches ask for, and on short rows the general search would cost several times the arithmetic.
"""

import math

import numpy as np

from normtrace.kernels.elementary import exp_pair, from_ordered, ordered
from normtrace.kernels.jit import formula, kernel, routine, summation
from normtrace.kernels.records import Floats, Ints

POWERS = (0.0, 0.5, 1.0)
_RUN = 1024


@formula
def _least(values: Floats, sign: float) -> float:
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
    values: Floats,
    sign: float,
    least: float,
    inverse_reach: float,
    squared: bool,
    gaps: Floats,
    places: Ints,
    out: Floats,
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
    total = 0.0
    for k in range(count):
        height = threshold - gaps[k]
        out[places[k]] = height * height if squared else height
        total += out[places[k]]
    return abs(total - 1) <= 4e-15 * math.sqrt(count)


@kernel
def closed_posterior(
    values: Floats, sign: float, power: float, mus: Floats, gaps: Floats, places: Ints, out: Floats
) -> bool:
    """Fills in `out`, which holds zeros. False: a row is invalid, or needs the general search."""
    size = values.shape[1]
    reach = size**power / power if power else 1.0
    for row in range(len(values)):
        own, least = values[row], _least(values[row], sign)
        inverse = 1 / (reach * mus[row if len(mus) > 1 else 0])
        if not (abs(least) < 1e290 and 1e-290 < inverse < np.inf):  # so that no gap overflows
            return False
        if not power:
            _softmax(own, sign, least, inverse, out[row])
        elif not _sparse(own, sign, least, inverse, power == 0.5, gaps, places, out[row]):
            return False
    return True
