"""When the standard error of N can be believed.

`kernels.root` withholds it where a few samples dominate P. But the sample that would dominate may
not have been drawn: under a heavy lower tail, most samples look calm and understate the error a
hundredfold. So it is also withheld if one more draw, as far below the least loss as the twentieth
is above it, would move N by more than the error itself.
"""

import numpy as np

from normtrace._arrays import Floats
from normtrace._kernels import records
from normtrace._kernels.records import Points
from normtrace._solve import Problem

_RANK = 20.5  # between two whole ranks, so that rounding cannot choose


def standard_errors(problem: Problem, points: Points) -> Floats:
    errors: Floats = points["standard_error"].copy()
    given = np.flatnonzero(~np.isnan(errors))
    if not len(given):
        return errors
    own = records.take(points, given)
    own["least"] = 0.0
    draw_weight = own["base_crowding"]  # 1/n, with Kish's effective n
    rows, first, row_index = np.unique(own["row"], return_index=True, return_inverse=True)
    depth = _quantiles(*problem.outline(rows), _RANK * draw_weight[first])[row_index]
    density = problem.generator.terms(own, -depth[:, None], 1.0, records.DENSITY)[:, 0]
    calm = draw_weight * (density - 1) <= np.sqrt(np.abs(own["scatter"]) + own["masked_square"])
    errors[given[~calm]] = np.nan
    return errors


def _quantiles(losses: Floats, weights: Floats, levels: Floats) -> Floats:
    """Of each row, at a level of its own."""
    order, rows = losses.argsort(-1), np.arange(len(losses))
    below = weights[rows[:, None], order[:, :-1]].cumsum(-1) < levels[:, None]
    return losses[rows, order[rows, below.sum(-1)]]  # type: ignore[no-any-return]
