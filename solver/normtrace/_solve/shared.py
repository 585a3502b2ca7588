"""One λ for all the rows of a batch, at which their mean distance meets a target."""

import numpy as np

from normtrace._arrays import frozen
from normtrace._kernels import limits, targets
from normtrace._kernels.state import FAILED, NO_START, PENDING, SOLVED, Points
from normtrace._kernels.targets import Target, Targets
from normtrace._solve.problem import Problem
from normtrace._solve.targets import refusal


def meet(problem: Problem, distance: float, nearest: bool) -> Points:
    """A solved point for each row. The search is that of one row, on a point that holds means."""
    points = problem.points(np.ones(problem.shape))
    goals = Targets.zeros(len(points))
    problem.set_limits(points, goals, targets.DISTANCE)
    mean, goal = points.take(points.samples.spread.argmax(0, keepdims=True)), goals[:1].copy()
    goal.at_zero, goal.at_infinity = goals.at_zero.mean(), goals.at_infinity.mean()
    mean.samples.deviation = points.samples.deviation.mean()

    lost = limits.start_all(mean.data, goal.data, frozen([distance]), False, nearest) >= 0
    going = not lost
    while going:
        points.lam, points.status, points.search.y = mean.lam, PENDING, NO_START
        problem.solve(points)
        _average(points, mean)
        going = targets.update_all(mean.data, goal.data) > 0
    missed = goal.status[0] == targets.MISSED
    if lost or (missed and not nearest):
        raise refusal(f"a mean distance = {distance:.15g}", Target(goal.data[0]), 1.0, None, None)
    problem.require_solved(points)
    points.result.saturated = mean.result.saturated
    points.result.off_target = mean.result.off_target | missed
    return points


def _average(points: Points, mean: Points) -> None:
    """Gives `mean` the rows' mean distance, and sums from which its mean derivative follows."""
    sums = points.sums
    with np.errstate(all="ignore"):
        moved = (sums.rate_d2 - sums.rate_d / sums.rate * sums.rate_d) / points.pivot.curvature
        mean.result.distance, mean.sums.rate_d2 = points.result.distance.mean(), moved.mean()
    mean.sums.rate, mean.sums.rate_d, mean.pivot.curvature = 1.0, 0.0, 1.0
    mean.status = SOLVED if (points.status == SOLVED).all() else FAILED
