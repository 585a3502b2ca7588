"""The greatest mean over a χ² ball, on equal weights, without the general search.

P is proportional to (L − η)₊, and on a given support η has a closed form. A support that is too
large gives an η that is too low, so dropping the samples below it converges from one side.
"""

import math

import numpy as np

from normtrace._arrays import Reals
from normtrace._kernels.jit import formula, kernel, summation

_MAX_ROUNDS = 40


@formula
def _difference(loss: float, centre: float) -> float:
    """Kept out of a summation's reordering, in which a large centre would cancel."""
    return loss - centre


@summation
def _moments(losses: Reals, threshold: float, centre: float) -> tuple[float, float, float]:
    """The count, sum and sum of squares of the losses above the threshold, or NaN if any is."""
    count = first = second = 0.0
    for i in range(len(losses)):
        is_below = losses[i] <= threshold
        gap = 0.0 if is_below else _difference(losses[i], centre)
        count += 0.0 if is_below else 1.0
        first, second = first + gap, second + gap * gap
    return count, first, second


@kernel
def worst_rows(values: Reals, radii: Reals, out: Reals, means: Reals, lams: Reals) -> bool:
    """Fills in the last three. False: a row is invalid, or needs the general search."""
    for row in range(len(values)):
        losses, size, radius = values[row], values.shape[1], np.float64(radii[row])
        threshold, mean, before, rounds = -np.inf, np.float64(losses[0]), 0.0, 0
        while True:  # the last round is centred on the support's own mean, so nothing cancels
            centre = mean
            count, first, second = _moments(losses, threshold, centre)
            shift = first / count
            variance = second / count - shift * shift
            depth = math.sqrt(variance * size / (count * radius - (size - count)))  # mean − η
            mean, rounds = centre + shift, rounds + 1
            if not (1e-100 < depth < 1e100 and depth > 1e-9 * abs(mean) and rounds < _MAX_ROUNDS):
                return False
            if count == before:
                break
            threshold, before = mean - depth, count
        lift, unit, probabilities = depth - shift, 1 / (count * depth), out[row]
        for i in range(size):
            probabilities[i] = max((losses[i] - centre) + lift, 0.0) * unit
        means[row], lams[row] = centre + (shift + variance / depth), count * depth / (2 * size)
    return True
