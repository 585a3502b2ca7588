"""The sums that a point needs, over weighted nodes, a block at a time."""

import numpy as np

from normtrace._arrays import Floats
from normtrace._kernels.chebyshev import ANALYSIS
from normtrace._kernels.elementary import bits_of, from_bits
from normtrace._kernels.generators import describe_pivot, fill_terms
from normtrace._kernels.jit import formula, kernel, routine, summation
from normtrace._kernels.records import (
    DENSITY,
    EPS,
    FAR,
    LOG_DENSITY,
    PANEL,
    PENDING,
    WIDTH,
    Points,
    Record,
)

LANES = 8  # blocks are padded to a multiple of this, so that no loop ends in slow scalar steps
# A kink beside a panel's end moves the last two coefficients by a sixteenth of its height.
_SAFETY = 8.0


@formula
def distance_of(gap: float, inverse_mu: float) -> float:
    """d for ℓ − pivot = gap. At λ = 0, every sample but the pivot is infinitely far."""
    d = gap * inverse_mu
    return 0.0 if gap == 0 else FAR if d > FAR else d


@formula
def clear_sums(point: Record) -> None:
    point.edge = point.excess = point.excess_carry = point.variation = point.mass = 0.0
    point.rate = point.rate_d = point.rate_loss = point.loss = point.cost = point.square = 0.0
    point.rate_d2 = point.rate_p = point.rate_pd = 0.0
    point.scatter = point.base_crowding = point.crowding = point.rate_crowding = point.fuzz = 0.0
    point.excess_doubt = point.rate_doubt = 0.0
    point.rate_d_doubt = point.loss_doubt = point.cost_doubt = point.square_doubt = 0.0


@formula
def _pad(block: Record, count: int) -> int:
    padded = (count + LANES - 1) & -LANES
    for i in range(count, padded):
        block.loss[i] = block.d[i] = block.q[i] = block.q2[i] = 0.0
    return padded


@summation
def _add_sums(point: Record, block: Record, count: int) -> float:
    """Adds the block to every sum but the excess, whose share it returns."""
    excess = variation = mass = rate = rate_d = 0.0
    for i in range(count):
        q = block.q[i]
        excess += q * block.excess[i]
        variation += q * abs(block.excess[i])
        mass += q * block.p[i]
        rate += q * block.rate[i]
        rate_d += q * block.rate[i] * block.d[i]
    point.variation += variation
    point.mass += mass
    point.rate += rate
    point.rate_d += rate_d
    if point.detailed:
        rate_loss = loss = cost = square = rate_d2 = rate_p = rate_pd = 0.0
        scatter = base_crowding = crowding = rate_crowding = 0.0
        for i in range(count):
            q, q2, p, d, own_rate = block.q[i], block.q2[i], block.p[i], block.d[i], block.rate[i]
            rate_loss += _product(q, own_rate, block.loss[i])
            loss += _product(q, p, block.loss[i])
            cost += q * block.cost[i] if q else 0.0
            square += _product(q, p, p)
            rate_d2 += _product(q * own_rate, d, d)
            rate_p += _product(q, own_rate, p)
            rate_pd += _product(q * own_rate, d, p)
            scatter += _product(q2, block.excess[i], block.excess[i])
            base_crowding += q2
            crowding += _product(q2, p, p)
            rate_crowding += _product(q2, own_rate, own_rate)
        point.rate_loss += rate_loss
        point.loss += loss
        point.cost += cost
        point.square += square
        point.rate_d2 += rate_d2
        point.rate_p += rate_p
        point.rate_pd += rate_pd
        point.scatter += scatter
        point.base_crowding += base_crowding
        point.crowding += crowding
        point.rate_crowding += rate_crowding
    return excess


@formula
def _product(weight: float, density: float, factor: float) -> float:
    """Left to right, even in a summation: a density of 1e200 must meet its tiny weight first."""
    return (weight * density) * factor


@routine
def _reduce(point: Record, block: Record, count: int) -> None:
    share = _add_sums(point, block, count) + point.excess_carry
    total = point.excess + share
    point.excess_carry = share - (total - point.excess)
    point.excess = total
    if point.floor > -np.inf:
        edge, pivot = bits_of(point.edge), point.pivot  # as integers, the maximum vectorises
        for i in range(count):
            active = (block.p[i] + block.rate[i] > 0) & (block.q[i] != 0) & (block.loss[i] != pivot)
            edge = max(edge, bits_of(block.loss[i]) if active else 0)
        point.edge = from_bits(edge)


@routine
def add_block(point: Record, block: Record, count: int) -> None:
    """Adds the first `count` nodes of a block whose loss, d, q and q2 are set."""
    padded = _pad(block, count)
    fill_terms(point, block, padded, point.detailed != 0)
    _reduce(point, block, padded)


@summation
def _tail(values: Floats, factors: Floats, start: int, multiply: bool) -> float:
    """How far a panel's polynomial may be from the integrand, rounding included."""
    last = before = size = 0.0
    for node in range(PANEL):
        at = np.uint64(start + node)
        value = values[at] * factors[at] if multiply else values[at]
        last += ANALYSIS[PANEL - 1, node] * value
        before += ANALYSIS[PANEL - 2, node] * value
        size += abs(value)
    return _SAFETY * (abs(last) + abs(before)) + (2 * EPS / PANEL) * size


@routine
def _add_doubts(point: Record, block: Record, bulk: Floats, unit: float, first_node: int) -> None:
    first = first_node // PANEL
    for panel in range(min(WIDTH // PANEL, len(bulk) - first)):
        weight, start = unit * bulk[first + panel], panel * PANEL
        point.excess_doubt += weight * _tail(block.excess, block.p, start, False)
        point.rate_doubt += weight * _tail(block.rate, block.p, start, False)
        point.rate_d_doubt += weight * _tail(block.rate, block.d, start, True)
        point.loss_doubt += weight * _tail(block.p, block.loss, start, True)
        point.cost_doubt += weight * _tail(block.cost, block.p, start, False)
        point.square_doubt += weight * _tail(block.p, block.p, start, True)


@formula
def load_losses(point: Record, block: Record, values: Floats, sign: float, origin: float) -> None:
    pivot, inverse_mu = point.pivot, 1 / (point.scale * point.lam)
    for i in range(len(values)):
        loss = sign * values[i] - origin
        block.loss[i] = loss
        block.d[i] = distance_of(loss - pivot, inverse_mu)


@formula
def load_weights(
    block: Record, weights: Floats, squares: Floats, unit: float, start: int, count: int
) -> None:
    own_weights, own_squares = weights[start:], squares[start:]
    for i in range(count):
        q = unit * own_weights[i] if len(weights) else unit
        block.q[i] = q
        block.q2[i] = unit * unit * own_squares[i] if len(squares) else q * q


@kernel
def integrate(
    points: Points,
    blocks: Points,
    values: Floats,
    weights: Floats,
    squares: Floats,
    bulk: Floats,
    sign: float,
    origin: float,
    unit: float,
) -> None:
    """Fills in the sums of every pending point. The last arguments are those of `Nodes`."""
    block: Record = blocks[0]
    for point in points:
        if point.status != PENDING:
            continue
        describe_pivot(point)
        clear_sums(point)
        for start in range(0, len(values), WIDTH):
            count = min(WIDTH, len(values) - start)
            load_losses(point, block, values[start : start + count], sign, origin)
            load_weights(block, weights, squares, unit, start, count)
            add_block(point, block, count)
            if point.detailed:
                _add_doubts(point, block, bulk, unit, start)


@kernel
def add_terms(points: Points, blocks: Points, table: Floats, bulk: Floats) -> None:
    """Adds to the sums from terms found elsewhere: table[point, field of BLOCK, node]."""
    block: Record = blocks[0]
    for index, point in enumerate(points):
        for start in range(0, table.shape[2], WIDTH):
            count = min(WIDTH, table.shape[2] - start)
            for i in range(count):
                node = table[index, :, start + i]
                block.loss[i], block.d[i], block.q[i], block.q2[i] = (
                    node[0],
                    node[1],
                    node[2],
                    node[3],
                )
                block.p[i], block.excess[i] = node[5], node[6]
                block.rate[i], block.cost[i] = node[7], node[8]
            _reduce(point, block, count)
            _add_doubts(point, block, bulk, 1.0, start)


@kernel
def sample_terms(
    points: Points, blocks: Points, values: Floats, sign: float, term: int, out: Floats
) -> None:
    """One term at each loss, for each point: out[point, i]. `values` has one row, or a row each."""
    block: Record = blocks[0]
    for index, point in enumerate(points):
        describe_pivot(point)
        row = values[index if len(values) > 1 else 0]
        for start in range(0, len(row), WIDTH):
            count = min(WIDTH, len(row) - start)
            load_losses(point, block, row[start : start + count], sign, point.least)
            fill_terms(point, block, _pad(block, count), term != DENSITY)
            result = (
                block.p if term == DENSITY else block.log_p if term == LOG_DENSITY else block.cost
            )
            target = out[index, start:]
            for i in range(count):
                target[i] = result[i]
