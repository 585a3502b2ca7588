"""The searches on one row whose samples are packed in `work`.

A long row gets a warm start: it is first solved on one panel that stands for it. That leaves y, and
λ if there is a target, so close that a pass or two over the samples ends the search.
"""

import math
from collections.abc import Sequence

import numpy as np

from normtrace._arrays import Floats
from normtrace._kernels.blocks import Block
from normtrace._kernels.chebyshev import POSITIONS
from normtrace._kernels.constants import PANEL, WIDTH
from normtrace._kernels.formulas import describe_pivot
from normtrace._kernels.integrals import add_block, clear_sums, load_losses, load_weights
from normtrace._kernels.jit import routine
from normtrace._kernels.panel import add_moments, clear_moments, write_weights
from normtrace._kernels.root import EXACT, SKETCHED, advance, begin, step
from normtrace._kernels.state import NO_START, PENDING, SOLVED, Point
from normtrace._kernels.targets import REACHED, SEARCHING, Target, open_search, update_lambda

LOSS, Q, P = range(3)  # the rows of `work`, which has PANEL columns to spare
_WORTH_A_WARM_START = 200  # samples
_MAX_WARM_ROUNDS = 12


@routine
def _evaluate(point: Point, block: Block, work: Floats, first: int, count: int) -> None:
    describe_pivot(point)
    clear_sums(point)
    for start in range(first, first + count, WIDTH):
        size = min(WIDTH, first + count - start)
        load_losses(point, block, work[LOSS, start : start + size], 1.0, 0.0)
        load_weights(block, work[Q], work[Q, :0], 1.0, start, size)
        add_block(point, block, size)
        densities = work[P, start:]
        for i in range(size):
            densities[i] = block.p[i]


@routine
def _condense(point: Point, block: Block, work: Floats, count: int) -> None:
    """Puts a panel after the samples. It is laid out in ℓ/(ℓ + c), so that a long tail is short."""
    mu, spread = point.generator.scale * point.lam, point.samples.spread
    c = mu * (4 if point.generator.power < 0 else 16)  # a pole needs more nodes near 0
    end = spread / (spread + c)
    clear_moments(block)
    for start in range(0, count, WIDTH):
        losses, q = work[LOSS, start : min(start + WIDTH, count)], work[Q, start:]
        for i in range(len(losses)):
            block.d[i], block.q[i] = losses[i] / (losses[i] + c) * (2 / end) - 1, q[i]
        add_moments(block, len(losses))
    write_weights(block, work[Q, count:])
    for node in range(PANEL):
        place = POSITIONS[node]
        work[LOSS, count + node] = c * end * place / (1 - place + place * c / (spread + c))


@routine
def _find_root(point: Point, block: Block, work: Floats, count: int, on_panel: bool) -> None:
    first, size, mode = (count, PANEL, SKETCHED) if on_panel else (0, count, EXACT)
    begin(point)
    while point.status == PENDING:
        _evaluate(point, block, work, first, size)
        advance(point, mode)


@routine
def _warm_start_root(point: Point, block: Block, work: Floats, count: int) -> None:
    one_step = point.generator.is_power and not point.generator.power  # KL
    if count < _WORTH_A_WARM_START or one_step or not math.isnan(point.search.y):
        return
    _condense(point, block, work, count)
    _find_root(point, block, work, count, True)
    point.search.y = point.search.y if point.status == SOLVED else NO_START
    point.status, point.search.detailed = PENDING, False


@routine
def _warm_start_target(
    point: Point, block: Block, work: Floats, count: int, target: Target
) -> None:
    if count < _WORTH_A_WARM_START or target.status != SEARCHING:
        return
    lam = point.lam
    _condense(point, block, work, count)
    while point.status == PENDING and target.rounds < _MAX_WARM_ROUNDS and not point.search.fixed_y:
        _find_root(point, block, work, count, True)
        update_lambda(point, target)
    reached = target.status == REACHED
    if not reached:
        point.lam, point.search.y = lam, NO_START
        point.result.saturated = point.search.fixed_y = False
    point.status, point.search.detailed = PENDING, reached and not point.generator.power
    open_search(target)
    target.last_gap = 0.0 if reached else np.inf  # so that one round can settle it


@routine
def solve_row(
    point: Point, block: Block, work: Floats, count: int, targets: Sequence[Target]
) -> None:
    """Every field, at the point's λ or at the one that meets its target, if `targets` holds one."""
    if len(targets):
        _warm_start_target(point, block, work, count, targets[0])
    else:
        _warm_start_root(point, block, work, count)
    while point.status == PENDING:
        _find_root(point, block, work, count, False)
        if len(targets):
            update_lambda(point, targets[0])


@routine
def find_densities(point: Point, block: Block, work: Floats, count: int) -> None:
    """Only the root, which leaves the densities in `work`."""
    point.search.y = NO_START
    _warm_start_root(point, block, work, count)
    begin(point)
    while point.status == PENDING:
        _evaluate(point, block, work, 0, count)
        step(point, EXACT)
