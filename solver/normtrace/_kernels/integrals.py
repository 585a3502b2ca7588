"""The sums that a point needs, over weighted nodes, a block at a time."""

from collections.abc import Sequence

import numpy as np

from normtrace._arrays import Floats
from normtrace._kernels.blocks import Block, Terms
from normtrace._kernels.chebyshev import ANALYSIS
from normtrace._kernels.constants import EPS, FAR, LIFT, PANEL, WIDTH
from normtrace._kernels.elementary import bits_of, from_bits
from normtrace._kernels.formulas import describe_pivot, fill_terms
from normtrace._kernels.jit import formula, kernel, routine, summation
from normtrace._kernels.state import PENDING, Point

# Terms that can be asked for sample by sample.
DENSITY, RATE, LOG_DENSITY, COST = range(4)  # the last two need a detailed pass

LANES = 8  # blocks are padded to a multiple of this, so that no loop ends in slow scalar steps
# A kink beside a panel's end moves the last two coefficients by a sixteenth of its height.
_SAFETY = 8.0


@formula
def distance_of(gap: float, inverse_mu: float) -> float:
    """d for ℓ − pivot = gap. At λ = 0, every sample but the pivot is infinitely far."""
    d = gap * inverse_mu
    return 0.0 if gap == 0 else FAR if d > FAR else d


@formula
def clear_sums(point: Point) -> None:
    sums, errors = point.sums, point.errors
    sums.edge = sums.excess = sums.excess_carry = sums.variation = sums.mass = 0.0
    sums.rate = sums.rate_d = sums.formula_error = 0.0
    sums.rate_loss = sums.loss = sums.cost = sums.square = 0.0
    sums.rate_d2 = sums.rate_p = sums.rate_pd = 0.0
    sums.q2 = sums.q2_p2 = sums.q2_excess2 = sums.q2_rate2 = 0.0
    errors.excess = errors.rate = errors.rate_d = 0.0
    errors.loss = errors.cost = errors.square = errors.q2_p2 = 0.0


@formula
def _pad(block: Block, count: int) -> int:
    padded = (count + LANES - 1) & -LANES
    for i in range(count, padded):
        block.loss[i] = block.d[i] = block.q[i] = block.q2[i] = 0.0
    return padded


@summation
def _add_sums(point: Point, block: Block, count: int) -> float:
    """Adds the block to every sum but the excess, whose share it returns."""
    sums = point.sums
    excess = variation = mass = rate = rate_d = 0.0
    for i in range(count):
        q = block.q[i]
        excess += q * block.excess[i]
        variation += q * abs(block.excess[i])
        mass += q * block.p[i]
        rate += q * block.rate[i]
        rate_d += q * block.rate[i] * block.d[i]
    sums.variation += variation
    sums.mass += mass
    sums.rate += rate
    sums.rate_d += rate_d
    if point.search.detailed:
        rate_loss = loss = cost = square = rate_d2 = rate_p = rate_pd = 0.0
        q2_total = q2_p2 = q2_excess2 = q2_rate2 = 0.0
        for i in range(count):
            q, q2, p, d, own_rate = block.q[i], block.q2[i], block.p[i], block.d[i], block.rate[i]
            rate_loss += _product(q, own_rate, block.loss[i])
            loss += _product(q, p, block.loss[i])
            cost += q * block.cost[i] if q else 0.0
            square += _product(q, p, p)
            rate_d2 += _product(q * own_rate, d, d)
            rate_p += _product(q, own_rate, p)
            rate_pd += _product(q * own_rate, d, p)
            q2_total += q2
            q2_p2 += _product(q2, p, p)
            q2_excess2 += _product(q2, block.excess[i], block.excess[i])
            q2_rate2 += _product(q2, own_rate, own_rate)
        sums.rate_loss += rate_loss
        sums.loss += loss
        sums.cost += cost
        sums.square += square
        sums.rate_d2 += rate_d2
        sums.rate_p += rate_p
        sums.rate_pd += rate_pd
        sums.q2 += q2_total
        sums.q2_p2 += q2_p2
        sums.q2_excess2 += q2_excess2
        sums.q2_rate2 += q2_rate2
    return excess


@formula
def _product(weight: float, density: float, factor: float) -> float:
    """Left to right, even in a summation: a density of 1e200 must meet its tiny weight first."""
    return (weight * density) * factor


@routine
def _reduce(point: Point, block: Block, count: int) -> None:
    sums = point.sums
    share = _add_sums(point, block, count) + sums.excess_carry
    total = sums.excess + share
    sums.excess_carry = share - (total - sums.excess)
    sums.excess = total
    if point.generator.slope_at_zero > -np.inf:
        edge, pivot = bits_of(sums.edge), point.search.pivot  # as integers, the maximum vectorises
        for i in range(count):
            active = (block.p[i] + block.rate[i] > 0) & (block.q[i] != 0) & (block.loss[i] != pivot)
            edge = max(edge, bits_of(block.loss[i]) if active else 0)
        sums.edge = from_bits(edge)


@routine
def add_block(point: Point, block: Block, count: int) -> None:
    """Adds the first `count` nodes of a block whose loss, d, q and q2 are set."""
    padded = _pad(block, count)
    fill_terms(point, block, padded, point.search.detailed)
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


@summation
def _panel_total(values: Floats, start: int) -> float:
    total = 0.0
    for node in range(PANEL):
        total += values[np.uint64(start + node)]
    return abs(total)


@routine
def _add_errors(
    point: Point, block: Block, panel_weights: Floats, unit: float, first_node: int
) -> None:
    errors, first = point.errors, first_node // PANEL
    for panel in range(min(WIDTH // PANEL, len(panel_weights) - first)):
        weight, start = unit * panel_weights[first + panel], panel * PANEL
        errors.excess += weight * _tail(block.excess, block.p, start, False)
        errors.rate += weight * _tail(block.rate, block.p, start, False)
        errors.rate_d += weight * _tail(block.rate, block.d, start, True)
        errors.loss += weight * _tail(block.p, block.loss, start, True)
        errors.cost += weight * _tail(block.cost, block.p, start, False)
        in_square = _tail(block.p, block.p, start, True)
        errors.square += weight * in_square
        errors.q2_p2 += _panel_total(block.q2, start) * in_square


@formula
def load_losses(point: Point, block: Block, values: Floats, sign: float, origin: float) -> None:
    pivot, inverse_mu = point.search.pivot, 1 / (point.generator.scale * point.lam)
    for i in range(len(values)):
        loss = sign * values[i] - origin
        block.loss[i] = loss
        block.d[i] = distance_of(loss - pivot, inverse_mu)


@formula
def lifted_square(unit: float, square: float) -> float:
    """`Block.q2`, from the square of a weight."""
    return (LIFT * unit) * (LIFT * unit * square)


@formula
def load_weights(
    block: Block, weights: Floats, squares: Floats, unit: float, start: int, count: int
) -> None:
    own_weights, own_squares = weights[start:], squares[start:]
    for i in range(count):
        q = unit * own_weights[i] if len(weights) else unit
        block.q[i] = q
        block.q2[i] = lifted_square(unit, own_squares[i]) if len(squares) else (LIFT * q) ** 2


@kernel
def integrate(
    points: Sequence[Point],
    blocks: Sequence[Block],
    values: Floats,
    weights: Floats,
    squares: Floats,
    panel_weights: Floats,
    sign: float,
    origin: float,
    unit: float,
) -> None:
    """Fills in the sums of every pending point. The last arguments are those of `Nodes`."""
    block = blocks[0]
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
            if point.search.detailed:
                _add_errors(point, block, panel_weights, unit, start)


@kernel
def add_terms(
    points: Sequence[Point],
    blocks: Sequence[Block],
    terms: Terms,
    panel_weights: Floats,
    clear: bool,
) -> None:
    """Adds terms that were found elsewhere to the sums, which are first set to 0 if `clear`."""
    block, size = blocks[0], terms.loss.shape[1]
    for index, point in enumerate(points):
        if clear:
            clear_sums(point)
        for start in range(0, size, WIDTH):
            count = min(WIDTH, size - start)
            for i in range(count):
                at = index, start + i
                block.loss[i], block.d[i] = terms.loss[at], terms.d[at]
                block.q[i], block.q2[i] = terms.q[at], terms.q2[at]
                block.p[i], block.excess[i] = terms.p[at], terms.excess[at]
                block.rate[i], block.cost[i] = terms.rate[at], terms.cost[at]
            _reduce(point, block, count)
            _add_errors(point, block, panel_weights, 1.0, start)


@kernel
def sample_terms(
    points: Sequence[Point],
    blocks: Sequence[Block],
    values: Floats,
    sign: float,
    term: int,
    out: Floats,
) -> None:
    """One term at each loss, for each point: out[point, i]. `values` has one row, or a row each."""
    block = blocks[0]
    for index, point in enumerate(points):
        describe_pivot(point)
        row = values[index if len(values) > 1 else 0]
        for start in range(0, len(row), WIDTH):
            count = min(WIDTH, len(row) - start)
            load_losses(point, block, row[start : start + count], sign, point.samples.least)
            fill_terms(point, block, _pad(block, count), term >= LOG_DENSITY)
            if term < LOG_DENSITY:
                result = block.p if term == DENSITY else block.rate
            else:
                result = block.log_p if term == LOG_DENSITY else block.cost
            target = out[index, start:]
            for i in range(count):
                target[i] = result[i]
