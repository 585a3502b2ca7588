"""VaR and CVaR by weighted selection, which needs no sort.

A window's VaR is mostly that of the window before, so each search first tries its neighbour's
answer. That settles most windows in one vectorised pass.
"""

import numpy as np

from normtrace._arrays import Floats, Ints
from normtrace._kernels.jit import formula, kernel, routine, summation
from normtrace._kernels.rows import row_at

LOSS, WEIGHT = 0, -1  # the rows of `work`, which needs the second only for weights
# A tail within this of a sample's cumulative weight ends there: 1 − 0.9 is not quite 0.1.
_ROUNDING = 1e-12
_RUN = 4096  # samples summed at a time, or equal weights would all round the same way
MOST_RANKED = 127


@formula
def _difference(loss: float, pivot: float) -> float:
    """Kept out of a summation's reordering, in which a large pivot would cancel."""
    return loss - pivot


@summation
def _split(losses: Floats, weights: Floats, pivot: float) -> tuple[float, float, float, float]:
    """The weight above, at and below the pivot, and the weighted sum of the excesses over it."""
    above = at = below = excess = 0.0
    for start in range(0, len(losses), _RUN):
        run, run_weights = losses[start : start + _RUN], weights[start:]
        first = second = third = fourth = 0.0
        for i in range(len(run)):
            loss, weight = run[i], run_weights[i] if len(weights) else 1.0
            first += weight if loss > pivot else 0.0
            second += weight if loss == pivot else 0.0
            third += weight if loss < pivot else 0.0
            fourth += weight * _difference(loss, pivot) if loss > pivot else 0.0
        above, at, below, excess = above + first, at + second, below + third, excess + fourth
    return above, at, below, excess


@routine
def _keep_side(losses: Floats, weights: Floats, pivot: float, upper: bool, work: Floats) -> int:
    """Packs the samples on one side of the pivot into `work`, and returns how many."""
    kept_losses, kept_weights, count = work[LOSS], work[WEIGHT], np.uint64(0)
    for i in range(len(losses)):
        loss = losses[i]
        kept = loss > pivot if upper else loss < pivot
        kept_losses[count] = loss
        if len(weights):
            kept &= weights[i] > 0
            kept_weights[count] = weights[i]
        count += np.uint64(kept)
    return int(np.int64(count))


@routine
def _choose_pivot(losses: Floats, fraction: float, ranked: Floats) -> float:
    """A loss a little nearer the median than the one with this fraction of the others above it.

    The answer then lies on the pivot's short side.
    """
    size = min(int(np.sqrt(len(losses))) | 1, MOST_RANKED)
    for k in range(size):  # steps of the golden ratio fall in with no period of the data
        loss, place = losses[int((k + 1) * 0.6180339887498949 % 1.0 * len(losses))], k
        while place and ranked[place - 1] < loss:
            ranked[place] = ranked[place - 1]
            place -= 1
        ranked[place] = loss
    outer = min(fraction, 1 - fraction) * size
    rank = min(int(outer + 2 * np.sqrt(outer) + 1), size // 2)
    return float(ranked[rank if fraction < 0.5 else size - 1 - rank])


@routine
def _select(
    losses: Floats, weights: Floats, tail: float, guess: float, work: Floats, ranked: Floats
) -> tuple[float, float]:
    """VaR and CVaR of one set of samples. Some must have weight."""
    pivot = guess if guess == guess else _choose_pivot(losses, tail, ranked)
    above, at, below, excess = _split(losses, weights, pivot)
    mass = tail * (above + at + below)
    # The samples known to lie above VaR: their weight, and their summed excess over `edge`.
    passed, passed_excess, edge, budget = 0.0, 0.0, pivot, mass * (1 + _ROUNDING)
    while True:
        upper = passed + above > budget or not at + below
        if not upper:
            passed_excess += excess + (passed * (edge - pivot) if passed else 0.0)
            passed, edge = passed + above + at, pivot
            if at and (passed > budget or not below):
                return pivot, pivot + passed_excess / mass
        count = _keep_side(losses, weights, pivot, upper, work)
        fraction = (budget - passed) / (above if upper else below)
        if 4 * count > 3 * len(losses):  # uneven weights have misled the choice of pivot
            fraction = 0.5
        losses, weights = work[LOSS, :count], work[WEIGHT, : count if len(weights) else 0]
        pivot = _choose_pivot(losses, min(fraction, 1.0), ranked)
        above, at, below, excess = _split(losses, weights, pivot)


@kernel
def select_tails(
    values: Floats,
    weights: Floats,
    size: int,
    starts: Ints,
    tails: Floats,
    work: Floats,
    ranked: Floats,
    var: Floats,
    cvar: Floats,
) -> None:
    """VaR and CVaR of the `size` values from each start."""
    guess, previous = np.nan, 0
    for index, start in enumerate(starts):
        losses, own_weights = row_at(values, weights, start, size)
        guess = guess if 2 * (start - previous) < size else np.nan
        guess, cvar[index] = _select(losses, own_weights, tails[index], guess, work, ranked)
        var[index], previous = guess, start
