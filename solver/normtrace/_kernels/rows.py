"""Small problems, each solved from start to end while its samples are in the cache."""

import math
from collections.abc import Sequence

import numpy as np

from normtrace._arrays import Floats, Ints
from normtrace._kernels.blocks import Block
from normtrace._kernels.constants import MAX_RESIDUAL
from normtrace._kernels.elementary import bits_of, exp_pair, from_bits, from_ordered, log1p, ordered
from normtrace._kernels.jit import formula, kernel, routine, summation
from normtrace._kernels.row_search import LOSS, P, Q, find_densities, solve_row
from normtrace._kernels.state import FAILED, INVALID, PENDING, SOLVED, Point
from normtrace._kernels.targets import Target

_RUN = 4096
_LAST_KEY = (1 << 63) - 1


@routine
def _extremes(values: Floats, weights: Floats, sign: float) -> tuple[float, float, float]:
    """The least and greatest finite loss that has weight, and the greatest weight.

    The least is not finite if the row is invalid.
    """
    least, greatest = ordered(np.inf), ordered(-np.inf)
    heaviest = faults = 0
    for i in range(len(values)):
        x, weight = sign * values[i], weights[i] if len(weights) else 1.0
        faults += ((x != x) & (weight > 0)) | (not 0 <= weight < np.inf)
        key = ordered(x)
        least = min(least, key if weight > 0 else _LAST_KEY)
        greatest = max(greatest, key if (weight > 0) & (x < np.inf) else -_LAST_KEY)
        heaviest = max(heaviest, bits_of(weight))
    low, high = from_ordered(least), from_ordered(greatest)
    return np.nan if faults or high - low == np.inf else low, high, from_bits(heaviest)


@summation
def _weigh(point: Point, values: Floats, weights: Floats, sign: float, cutoff: float) -> float:
    """Splits the weight by ℓ = 0, 0 < ℓ < cutoff and the rest. Returns the total."""
    least, at_least, other, masked, square = point.samples.least, 0.0, 0.0, 0.0, 0.0
    for start in range(0, len(values), _RUN):  # in runs, or equal weights all round the same way
        run, run_weights = values[start : start + _RUN], weights[start:]
        first = second = third = 0.0
        for i in range(len(run)):
            loss, weight = _shifted(run[i], sign, least), run_weights[i] if len(weights) else 1.0
            first += weight if loss == 0 else 0.0
            second += weight if (loss > 0) & (loss < cutoff) else 0.0
            third += weight if loss >= cutoff else 0.0
            square += weight * weight if loss >= cutoff else 0.0
        at_least, other, masked = at_least + first, other + second, masked + third
    total = at_least + other + masked
    samples = point.samples
    samples.least_weight, samples.other_weight = at_least / total, other / total
    samples.masked_weight, samples.masked_square = masked / total, square / total / total
    return total


@formula
def _shifted(value: float, sign: float, least: float) -> float:
    return sign * value - least


@summation
def _set_moments(point: Point, losses: Floats, q: Floats) -> None:
    first = second = 0.0
    inverse_spread = 1 / max(point.samples.spread, 1e-300)
    for i in range(len(losses)):
        first += q[i] * losses[i]
        second += q[i] * _shifted(losses[i], inverse_spread, 0.0) ** 2
    finite = point.samples.least_weight + point.samples.other_weight
    point.samples.mean = first / finite
    variance = second / finite - (point.samples.mean * inverse_spread) ** 2
    point.samples.deviation = point.samples.spread * math.sqrt(max(variance, 0.0))


@routine
def _gather(
    point: Point,
    values: Floats,
    weights: Floats,
    sign: float,
    prune: bool,
    work: Floats,
    origins: Ints,
) -> int:
    """States the row's problem in `point` and packs its samples into `work`. Returns how many.

    With `prune`, samples that are clipped whatever the others are count as masked.
    """
    least, greatest, heaviest = _extremes(values, weights, sign)
    if not math.isfinite(least):
        point.status = INVALID
        return 0
    point.samples.least, point.samples.spread = least + 0.0, greatest - least
    scaled = work[P, : len(weights)]
    for i in range(len(weights)):
        scaled[i] = weights[i] / heaviest  # so that no sum overflows

    cutoff = np.inf
    if prune and point.generator.is_power and point.generator.power > 0:
        most = float(len(values))
        if len(weights):
            _weigh(point, values, scaled, sign, cutoff)
            most = 1 / point.samples.least_weight
        reach = exp_pair(point.generator.power * log1p(most - 1))[0] / point.generator.power
        cutoff = point.generator.scale * point.lam * reach * (1 + 1e-9)
    unit = 1 / _weigh(point, values, scaled, sign, cutoff)
    if point.samples.masked_weight and point.generator.cost_at_zero == np.inf:
        point.status = INVALID
        return 0

    losses, q, count = work[LOSS], work[Q], np.uint64(0)
    if not len(weights) and not point.samples.masked_weight:
        for i in range(len(values)):
            losses[i], q[i], origins[i] = _shifted(values[i], sign, least), unit, i
        count = np.uint64(len(values))
    else:
        for i in range(len(values)):
            origins[count] = i
            kept = _shifted(values[i], sign, least) < cutoff
            count += np.uint64(kept & (scaled[i] > 0) if len(weights) else kept)
        for k in range(count):
            i = origins[k]
            losses[k] = _shifted(values[i], sign, least)
            q[k] = unit * scaled[i] if len(weights) else unit
    _set_moments(point, losses[:count], q)
    point.status = PENDING
    return int(np.int64(count))


@formula
def row_at(values: Floats, weights: Floats, start: int, size: int) -> tuple[Floats, Floats]:
    """`weights` is empty if all are equal, and else has those of one row or of all the values."""
    first = start if len(weights) > size else 0
    return values[start : start + size], weights[first : first + size]


@kernel
def solve_rows(
    points: Sequence[Point],
    blocks: Sequence[Block],
    values: Floats,
    weights: Floats,
    size: int,
    stride: int,
    sign: float,
    solve: bool,
    targets: Sequence[Target],
    work: Floats,
    origins: Ints,
) -> int:
    """States each pending point's problem from its row, solves it if asked, and meets any target.

    A row is `size` values, and starts `stride` after the one before. Returns the first point whose
    row is invalid, or −1.
    """
    for index, point in enumerate(points):
        if point.status != PENDING:
            continue
        row, row_weights = row_at(values, weights, point.samples.row * stride, size)
        count = _gather(point, row, row_weights, sign, False, work, origins)
        if point.status == INVALID:
            return index
        if solve:
            solve_row(point, blocks[0], work, count, targets[index : index + 1])
    return -1


@kernel
def posterior_rows(
    points: Sequence[Point],
    blocks: Sequence[Block],
    values: Floats,
    weights: Floats,
    sign: float,
    lams: Floats,
    work: Floats,
    origins: Ints,
    out: Floats,
) -> int:
    """The probabilities of each row, into `out`, which holds zeros. One point serves all rows.

    Returns the first row that is invalid or failed, or −1.
    """
    point = points[0]
    for row in range(len(out)):
        point.lam = lams[row if len(lams) > 1 else 0]
        row_values = values[row if len(values) > 1 else 0]
        row_weights = weights[row if len(weights) > 1 else 0]
        count = _gather(point, row_values, row_weights, sign, True, work, origins)
        if not count:
            return row
        find_densities(point, blocks[0], work, count)
        if point.status != SOLVED or not abs(point.sums.excess) <= MAX_RESIDUAL:
            point.status = FAILED
            return row
        for k in range(count):
            out[row, np.uint64(origins[k])] = work[Q, k] * work[P, k]
    return -1
