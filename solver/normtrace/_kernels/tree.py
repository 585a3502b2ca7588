"""Sums for clipped generators in O(log n): a binary tree of panels over roughly sorted losses.

A run of samples is taken as one panel when it is no wider than its distance from both ℓ = 0 and
the threshold. The integrands' singularities lie there or beyond, so the error is below 5.8^−PANEL
of the run's share. Only the leaves beside those two places are summed sample by sample.
"""

from collections.abc import Sequence

import numpy as np

from normtrace._arrays import Floats
from normtrace._kernels.blocks import Block
from normtrace._kernels.chebyshev import POSITIONS
from normtrace._kernels.constants import EPS, PANEL, WIDTH
from normtrace._kernels.elementary import bits_of, from_bits
from normtrace._kernels.formulas import describe_pivot
from normtrace._kernels.integrals import (
    add_block,
    clear_sums,
    distance_of,
    lifted_square,
    load_losses,
    load_weights,
)
from normtrace._kernels.jit import formula, kernel, routine
from normtrace._kernels.panel import add_moments, clear_moments, write_weights
from normtrace._kernels.state import Point

LEAF = WIDTH
# A run's row holds its node weights, then their exact sum, and its least and greatest loss.
TOTAL, LEFT, RIGHT, COLUMNS = range(PANEL, PANEL + 4)


@formula
def _run(leaf: int, level: int) -> int:
    """The row of the 2^level leaves from `leaf` on."""
    return 2 * leaf + (1 << level) - 1


@routine
def _condense(block: Block, count: int, out: Floats) -> float:
    clear_moments(block)
    add_moments(block, count)
    return write_weights(block, out)


@formula
def _place(offset: float, width: float) -> float:
    return 2 * (offset / width) - 1 if width else -1.0


@kernel
def grow(
    losses: Floats, weights: Floats, squared: bool, blocks: Sequence[Block], runs: Floats
) -> None:
    """Fills in `runs`, from the leaves up."""
    block = blocks[0]
    leaves = (len(losses) + LEAF - 1) // LEAF
    for leaf in range(leaves):
        own, own_weights = losses[leaf * LEAF : (leaf + 1) * LEAF], weights[leaf * LEAF :]
        lowest, highest = bits_of(np.inf), 0
        for i in range(len(own)):
            lowest, highest = min(lowest, bits_of(own[i])), max(highest, bits_of(own[i]))
        left, width = from_bits(lowest), from_bits(highest) - from_bits(lowest)
        runs[2 * leaf, LEFT], runs[2 * leaf, RIGHT] = left, from_bits(highest)
        for i in range(len(own)):
            weight = own_weights[i] if len(weights) else 1.0
            block.d[i] = _place(own[i] - left, width)
            block.q[i] = weight * weight if squared else weight
        runs[2 * leaf, TOTAL] = _condense(block, len(own), runs[2 * leaf])
    level = 0
    while 1 << level < leaves:
        for leaf in range(0, leaves, 2 << level):
            parent, count = runs[_run(leaf, level + 1)], 0
            children = range(leaf, min(leaf + (2 << level), leaves), 1 << level)
            left, right, total = np.inf, 0.0, 0.0
            for child in children:
                row = runs[_run(child, level)]
                left, right, total = (
                    min(left, row[LEFT]),
                    max(right, row[RIGHT]),
                    total + row[TOTAL],
                )
            for child in children:
                row = runs[_run(child, level)]
                start, span = row[LEFT] - left, row[RIGHT] - row[LEFT]
                for node in range(PANEL):
                    block.d[count + node] = _place(start + span * POSITIONS[node], right - left)
                    block.q[count + node] = row[node]
                count += PANEL
            _condense(block, count, parent)
            parent[TOTAL], parent[LEFT], parent[RIGHT] = total, left, right
        level += 1


@routine
def _integrate_point(
    point: Point,
    block: Block,
    losses: Floats,
    weights: Floats,
    runs: Floats,
    square_runs: Floats,
    unit: float,
) -> None:
    mu, pivot = point.generator.scale * point.lam, point.search.pivot
    threshold = mu * point.pivot.threshold  # measured from the pivot
    # Near α = 1 the density falls like an exponential, and a panel must be narrower still.
    steepness = max(1.0, 0.5 / abs(point.generator.power))
    leaves = (len(losses) + LEAF - 1) // LEAF
    top = 0
    while 1 << top < leaves:
        top += 1
    leaf = count = 0
    while leaf < leaves:
        level = 0
        while level < top and not leaf >> level & 1:
            level += 1
        while level >= 0:
            left, right = runs[_run(leaf, level), LEFT], runs[_run(leaf, level), RIGHT]
            single = right == left or left - pivot > threshold * (1 + 16 * EPS)  # tied or clipped
            room = threshold - (right - pivot)
            if single or (right - left <= left and (right - left) * steepness <= room):
                break
            level -= 1

        if count and (level < 0 or count + PANEL > WIDTH):
            add_block(point, block, count)
            count = 0
        if level < 0:
            own = losses[leaf * LEAF : (leaf + 1) * LEAF]
            load_losses(point, block, own, 1.0, 0.0)
            load_weights(block, weights, weights[:0], unit, leaf * LEAF, len(own))
            add_block(point, block, len(own))
            leaf += 1
            continue
        run = _run(leaf, level)
        size, first = (1, TOTAL) if single else (PANEL, 0)
        losses_out, d, q, q2 = (
            block.loss[count:],
            block.d[count:],
            block.q[count:],
            block.q2[count:],
        )
        own_weights, own_squares = runs[run, first:], square_runs[run, first:]
        for node in range(size):
            offset = (right - left) * POSITIONS[node]
            losses_out[node] = left + offset
            # Offsets from the pivot keep their digits in a tight cluster far from 0.
            d[node] = distance_of((left - pivot) + offset, 1 / mu)
            q[node] = unit * own_weights[node]
            q2[node] = lifted_square(unit, own_squares[node])
        if not single:
            losses_out[PANEL - 1] = right  # it may become the pivot, so it must be a sample
        count += size
        leaf += 1 << level
    add_block(point, block, count)


@kernel
def integrate_tree(
    points: Sequence[Point],
    blocks: Sequence[Block],
    losses: Floats,
    weights: Floats,
    runs: Floats,
    square_runs: Floats,
    unit: float,
) -> None:
    for point in points:
        describe_pivot(point)
        clear_sums(point)
        _integrate_point(point, blocks[0], losses, weights, runs, square_runs, unit)
