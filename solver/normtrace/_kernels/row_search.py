"""The searches on one row whose samples are packed in `work`.

A long row is first rehearsed on one panel that stands for it. That only predicts: it leaves y, and
λ if there is a goal, so close that a pass or two over the samples ends the search.
"""

import math

import numpy as np

from normtrace._arrays import Floats
from normtrace._kernels.chebyshev import POSITIONS
from normtrace._kernels.generators import describe_pivot
from normtrace._kernels.integrals import add_block, clear_sums, load_losses, load_weights
from normtrace._kernels.jit import routine
from normtrace._kernels.panel import add_moments, clear_moments, write_weights
from normtrace._kernels.records import ALPHA, PANEL, PENDING, SOLVED, WIDTH, Points, Record
from normtrace._kernels.root import EXACT, SKETCHED, advance, begin, step
from normtrace._kernels.targets import REACHED, SEARCHING, aim, open_search

LOSS, Q, P = range(3)  # the rows of `work`, which has PANEL columns to spare
_WORTH_REHEARSING = 200  # samples
_MOST_REHEARSED_ROUNDS = 12


@routine
def _evaluate(point: Record, block: Record, work: Floats, first: int, count: int) -> None:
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
def _condense(point: Record, block: Record, work: Floats, count: int) -> None:
    """Puts a panel after the samples. It is laid out in ℓ/(ℓ + c), so that a long tail is short."""
    c = point.scale * point.lam * (4 if point.power < 0 else 16)  # a pole needs more nodes near 0
    end = point.spread / (point.spread + c)
    clear_moments(block)
    for start in range(0, count, WIDTH):
        losses, q = work[LOSS, start : min(start + WIDTH, count)], work[Q, start:]
        for i in range(len(losses)):
            block.d[i], block.q[i] = losses[i] / (losses[i] + c) * (2 / end) - 1, q[i]
        add_moments(block, len(losses))
    write_weights(block, work[Q, count:])
    for node in range(PANEL):
        place = POSITIONS[node]
        work[LOSS, count + node] = c * end * place / (1 - place + place * c / (point.spread + c))


@routine
def _find_root(point: Record, block: Record, work: Floats, count: int, rehearsal: bool) -> None:
    first, size, mode = (count, PANEL, SKETCHED) if rehearsal else (0, count, EXACT)
    begin(point)
    while point.status == PENDING:
        _evaluate(point, block, work, first, size)
        advance(point, mode)


@routine
def _rehearse_root(point: Record, block: Record, work: Floats, count: int) -> None:
    one_step = point.family == ALPHA and not point.power  # KL
    if count < _WORTH_REHEARSING or one_step or not math.isnan(point.y):
        return
    _condense(point, block, work, count)
    _find_root(point, block, work, count, True)
    point.y = point.y if point.status == SOLVED else np.nan
    point.status, point.detailed = PENDING, 0


@routine
def _rehearse_goal(point: Record, block: Record, work: Floats, count: int, goal: Record) -> None:
    if count < _WORTH_REHEARSING or goal.status != SEARCHING:
        return
    lam = point.lam
    _condense(point, block, work, count)
    while point.status == PENDING and goal.rounds < _MOST_REHEARSED_ROUNDS and not point.held:
        _find_root(point, block, work, count, True)
        aim(point, goal)
    reached = goal.status == REACHED
    if not reached:
        point.lam, point.y, point.saturated, point.held = lam, np.nan, False, 0
    point.status, point.detailed = PENDING, reached and not point.power
    open_search(goal)
    goal.last_gap = 0.0 if reached else np.inf


@routine
def solve_row(point: Record, block: Record, work: Floats, count: int, goals: Points) -> None:
    """Every field, at the point's λ or at the one that meets its goal, if `goals` holds one."""
    if len(goals):
        _rehearse_goal(point, block, work, count, goals[0])
    else:
        _rehearse_root(point, block, work, count)
    while point.status == PENDING:
        _find_root(point, block, work, count, False)
        if len(goals):
            aim(point, goals[0])


@routine
def find_densities(point: Record, block: Record, work: Floats, count: int) -> None:
    """Only the root, which leaves the densities in `work`."""
    point.y = np.nan
    _rehearse_root(point, block, work, count)
    begin(point)
    while point.status == PENDING:
        _evaluate(point, block, work, 0, count)
        step(point, EXACT)
