"""The passes over a table's numeric columns.

BLAS has the same sums, but its threads wait by spinning: on a busy machine it is twenty times
slower. Each pass takes the table as it lies in memory, which is [column, sample] if `by_column`
and otherwise [sample, column], and covers the samples from `start` to `stop`.
"""

import numpy as np

from normtrace._arrays import Floats
from normtrace._kernels.elementary import exp_pair
from normtrace._kernels.jit import formula, kernel, routine, summation

RUN = 256  # samples that stay in the cache together
TILE = 4  # columns that are multiplied with as many others at once, in registers


@summation
def _dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@formula
def _add_multiple(factor: float, values: Floats, out: Floats) -> None:
    for i in range(len(values)):
        out[i] += factor * values[i]


@summation
def _four_dots(rows: Floats, factors: Floats) -> tuple[float, float, float, float]:
    """A row is short, so four at a time hide the wait for each one's sum."""
    a = b = c = d = 0.0
    for j in range(len(factors)):
        x = factors[j]
        a, b, c, d = a + x * rows[0, j], b + x * rows[1, j], c + x * rows[2, j], d + x * rows[3, j]
    return a, b, c, d


@routine
def _add_rows(rows: Floats, weights: Floats, out: Floats) -> None:
    whole = len(rows) & -4
    for i in range(0, whole, 4):
        four, a, b, c, d = rows[i:], weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        for j in range(len(out)):
            out[j] += (a * four[0, j] + b * four[1, j]) + (c * four[2, j] + d * four[3, j])
    for i in range(whole, len(rows)):
        _add_multiple(weights[i], rows[i], out)


@kernel
def combine(
    table: Floats, by_column: bool, start: int, stop: int, factors: Floats, out: Floats
) -> None:
    """Sets `out` to each sample's Σ factor·value."""
    if not by_column:
        for i in range(start, stop - 3, 4):
            out[i], out[i + 1], out[i + 2], out[i + 3] = _four_dots(table[i:], factors)
        for i in range(stop - (stop - start) % 4, stop):
            out[i] = _dot(table[i], factors)
        return
    for first in range(start, stop, 4 * RUN):
        run = out[first : min(first + 4 * RUN, stop)]
        for i in range(len(run)):
            run[i] = 0.0
        for j in range(len(factors)):
            _add_multiple(factors[j], table[j, first : first + len(run)], run)


@kernel
def add_totals(
    table: Floats, by_column: bool, start: int, stop: int, weights: Floats, sums: Floats
) -> None:
    """Adds each column's Σ weight·value to row 0 of `sums`. Row 1 holds one run's share of it."""
    totals, shares = sums[0], sums[1]
    for first in range(start, stop, 16 * RUN):
        last = min(first + 16 * RUN, stop)
        for j in range(len(shares)):
            shares[j] = _dot(table[j, first:last], weights[first:last]) if by_column else 0.0
        if not by_column:
            _add_rows(table[first:last], weights[first:last], shares)
        _add_multiple(1.0, shares, totals)


@kernel
def tilt(
    table: Floats,
    by_column: bool,
    start: int,
    stop: int,
    factors: Floats,
    offset: float,
    before: Floats,
    q: Floats,
    losses: Floats,
    weights: Floats,
    sums: Floats,
) -> None:
    """`combine` and `add_totals` in one pass, for the weights q·exp(−loss).

    Each loss is the one `before`, plus the combination, less the offset.
    """
    for first in range(start, stop, 2 * RUN):
        last = min(first + 2 * RUN, stop)
        combine(table, by_column, first, last, factors, losses)
        old, own_q, new, out = before[first:], q[first:], losses[first:last], weights[first:]
        for i in range(len(new)):
            new[i] = old[i] + (new[i] - offset)
        for i in range(len(new)):
            out[i] = own_q[i] * exp_pair(-new[i])[0]
        add_totals(table, by_column, first, last, weights, sums)


@routine
def _centre(
    table: Floats, by_column: bool, first: int, weights: Floats, means: Floats, block: Floats
) -> None:
    """Fills `block` with √weight·(value − mean), as [column, sample]. Its last row has √weight."""
    roots = block[-1]
    for i in range(len(weights)):
        roots[i] = np.sqrt(weights[i])
    for j in range(len(means)):
        out, mean = block[j], means[j]
        if by_column:
            column = table[j, first:]
            for i in range(len(weights)):
                out[i] = (column[i] - mean) * roots[i]
        else:
            rows = table[first:]
            for i in range(len(weights)):
                out[i] = (rows[i, j] - mean) * roots[i]


@formula
def _add_four(out: Floats, a: float, b: float, c: float, d: float) -> None:
    out[0], out[1], out[2], out[3] = out[0] + a, out[1] + b, out[2] + c, out[3] + d


@summation
def _add_tile(block: Floats, count: int, j: int, k: int, out: Floats) -> None:
    aw = ax = ay = az = bw = bx = by = bz = cw = cx = cy = cz = dw = dx = dy = dz = 0.0
    left, right = block[j:], block[k:]
    for i in range(count):
        a, b, c, d = left[0, i], left[1, i], left[2, i], left[3, i]
        w, x, y, z = right[0, i], right[1, i], right[2, i], right[3, i]
        aw, ax, ay, az = aw + a * w, ax + a * x, ay + a * y, az + a * z
        bw, bx, by, bz = bw + b * w, bx + b * x, by + b * y, bz + b * z
        cw, cx, cy, cz = cw + c * w, cx + c * x, cy + c * y, cz + c * z
        dw, dx, dy, dz = dw + d * w, dx + d * x, dy + d * y, dz + d * z
    _add_four(out[j, k:], aw, ax, ay, az)
    _add_four(out[j + 1, k:], bw, bx, by, bz)
    _add_four(out[j + 2, k:], cw, cx, cy, cz)
    _add_four(out[j + 3, k:], dw, dx, dy, dz)


@kernel
def add_scatter(
    table: Floats,
    by_column: bool,
    start: int,
    stop: int,
    weights: Floats,
    means: Floats,
    block: Floats,
    out: Floats,
) -> None:
    """Adds Σ weight·(value − mean)(value − mean)ᵀ to the upper triangle of `out`.

    `out` is padded to whole tiles. `block` starts as zeros, and has one row more than `out`.
    """
    for first in range(start, stop, RUN):
        run = weights[first : min(first + RUN, stop)]
        _centre(table, by_column, first, run, means, block)
        for j in range(0, len(out), TILE):
            for k in range(j, len(out), TILE):
                _add_tile(block, len(run), j, k, out)
