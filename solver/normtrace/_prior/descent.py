"""The search for the least losses, which no sample reaches.

A generator with a pole puts an atom on the best model, and the other minima show whether the
particles missed a well. This is BFGS from several starts at once, so that each call of the loss
gets a batch.
"""

from dataclasses import dataclass

import numpy as np

from normtrace._arrays import Floats
from normtrace._prior.mixture import half_square
from normtrace._prior.objective import Objective

_DIFFERENCE = 1e-3  # in standard deviations of the last particles
_LENGTHS = 2.0 ** np.array([-14, -10, -7, -5, -3, -2, -1, 0, 1, 2, 3, 5, 7])
_SETTLED = 1e-7  # of λ: a smaller gain ends a descent


@dataclass(frozen=True)
class Minima:
    """Where the descents ended, the best first."""

    z: Floats
    losses: Floats
    root: Floats  # the scale of the finite differences
    error: float  # how far the runner-up ended above the best; ∞ if the loss was still falling
    is_flat: bool  # whether the loss has no slope at the first start, or at the second


def descend(
    objective: Objective, starts: Floats, losses: Floats, root: Floats, lam: float
) -> Minima:
    """`root` takes a standard normal to the spread of the Gibbs posterior at `lam`."""
    count, dimension = starts.shape
    z, losses, going = starts.copy(), losses.copy(), np.arange(count)
    inverses = np.tile(np.eye(dimension), (count, 1, 1))
    slopes, steps = np.zeros((2, count, dimension))
    offsets = _DIFFERENCE * np.stack([root, -root])

    def around(points: Floats) -> Floats:
        return objective.probe(points.reshape(-1, dimension)).reshape(points.shape[:-1])

    is_flat = (around(z[:2, None] + offsets[0]) == losses[:2, None]).all(1).any()
    for _ in range(40 + 2 * dimension):
        with np.errstate(all="ignore"):
            sides = around(z[going, None, None] + offsets)
            slope = (sides[:, 0] - sides[:, 1]) / (2 * _DIFFERENCE * lam)
            slope[~np.isfinite(slope)] = 0.0
            inverses[going] = _updated(inverses[going], steps[going], slope - slopes[going])
            trials = -np.einsum("sij,sj->si", inverses[going], slope)[:, None] * _LENGTHS[:, None]
            reached = np.fmin(around(z[going, None] + trials @ root), np.inf)
        gains = losses[going] - reached.min(1)
        slopes[going], steps[going] = slope, trials[np.arange(len(going)), reached.argmin(1)]
        z[going[gains > 0]] += steps[going[gains > 0]] @ root
        losses[going] = np.minimum(losses[going], reached.min(1))
        going = going[gains > _SETTLED * lam]
        if not len(going):
            break
    order = losses.argsort()
    first, second = order[:2]
    # A descent also stops where the prior's quantiles or the floats run out.
    beyond = around(z[first] + np.array([[0.01], [0.1]]) * (z[first] - starts[first]))
    settled = (beyond >= losses[first] - 1e-3 * lam).all()
    error = losses[second] - losses[first] + _SETTLED * lam if settled else np.inf
    return Minima(z[order], losses[order], _DIFFERENCE * root, float(error), bool(is_flat))


def _updated(inverses: Floats, steps: Floats, changes: Floats) -> Floats:
    """BFGS's update of each inverse Hessian. A step that shows no curvature leaves it as it is."""
    curvatures = np.einsum("si,si->s", steps, changes)[:, None]
    curved = curvatures > 1e-9 * np.sqrt(half_square(steps) * half_square(changes))[:, None]
    scaled = np.where(curved, steps / curvatures, 0.0)
    images = np.einsum("sij,sj->si", inverses, changes)
    stretch = np.einsum("si,si->s", images, changes)[:, None] + curvatures
    half = scaled[:, :, None] * (stretch * scaled / 2 - images)[:, None]
    return inverses + half + half.transpose(0, 2, 1)  # type: ignore[no-any-return]
