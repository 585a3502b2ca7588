"""When the standard error of N can be believed.

`_kernels.results` withholds it where a few samples dominate P. But the sample that would dominate
may not have been drawn: under a heavy lower tail, most samples look calm and understate the error a
hundredfold. So it is also withheld if one more draw, as far below the least loss as the twentieth
is above it, would move N by more than the error itself.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from normtrace._arrays import Flags, Floats
from normtrace._kernels.constants import LIFT
from normtrace._kernels.integrals import DENSITY
from normtrace._kernels.state import Points

if TYPE_CHECKING:
    from normtrace._solve.problem import Problem

_RANK = 20.5  # between two whole ranks, so that rounding cannot choose
TOO_FEW = "too few samples carry the posterior: use a larger λ, or more samples"
HEAVY_TAIL = "one more draw from the tail could outweigh the rest: use a larger λ"
_REASONS = np.array([None, HEAVY_TAIL, TOO_FEW], object)


def standard_errors(problem: Problem, points: Points) -> tuple[Floats, list[str | None]]:
    errors = points.result.standard_error.copy()
    too_few = np.isnan(errors)
    if len(given := np.flatnonzero(~too_few)):
        errors[given[~_is_calm(problem, points.take(given))]] = np.nan
    return errors, _REASONS[np.isnan(errors).astype(int) + too_few].tolist()


def _is_calm(problem: Problem, points: Points) -> Flags:
    points.samples.least = 0.0
    draw_weight = points.sums.q2 / LIFT**2  # 1/n, with Kish's effective n
    rows, first, row_index = np.unique(points.samples.row, return_index=True, return_inverse=True)
    depth = _quantiles(*problem.quantile_nodes(rows), _RANK * draw_weight[first])[row_index]
    density = problem.generator.terms(points, -depth[:, None], 1.0, DENSITY)[:, 0]
    variance = np.abs(points.sums.q2_excess2) / LIFT**2 + points.samples.masked_square
    return np.asarray(draw_weight * (density - 1) <= np.sqrt(variance))


def _quantiles(losses: Floats, weights: Floats, levels: Floats) -> Floats:
    """Of each row, at a level of its own."""
    order, rows = losses.argsort(-1), np.arange(len(losses))
    below = weights[rows[:, None], order[:, :-1]].cumsum(-1) < levels[:, None]
    return np.asarray(losses[rows, order[rows, below.sum(-1)]])
