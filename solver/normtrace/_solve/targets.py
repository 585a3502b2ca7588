"""From a target to the λ that reaches it."""

import numpy as np

from normtrace._arrays import Floats, frozen
from normtrace._data.statistics import RowIndex
from normtrace._kernels import limits, targets
from normtrace._kernels.state import SOLVED, Points
from normtrace._kernels.targets import Target, Targets
from normtrace._solve.problem import Problem
from normtrace.errors import InputError, NotInvertibleError, PrecisionError, UnreachableTargetError

TYPICAL_SOLVES = 2  # what reaching a target costs
NEAREST = 'unreachable="nearest" gives the nearest solution instead'
_FIELDS = {
    "distance": targets.DISTANCE,
    "ess_fraction": targets.ESS_FRACTION,
    "effective_samples": targets.ESS_FRACTION,  # of equal weights
    "risk": targets.RISK,
    "normalization": targets.NORMALIZATION,
}


def meet(
    problem: Problem, name: str, wanted: Floats, saturate: bool = False, nearest: bool = False
) -> Points:
    """A solved point for each value of an array from `broadcast`.

    With `saturate`, a distance beyond the point mass's is met by the point mass. With `nearest`,
    any target that cannot be met gets the nearest solution, which is marked `off_target`.
    """
    points, goals = problem.points(np.ones(wanted.shape)), Targets.zeros(wanted.size)
    unit = problem.sign if name == "risk" else problem.size if name == "effective_samples" else 1.0
    problem.set_limits(points, goals, _FIELDS[name])
    values = frozen(wanted.ravel() / unit)
    lost = limits.start_all(points.data, goals.data, values, saturate, nearest)
    if lost < 0:
        problem.meet_targets(points, goals)
        missed = goals.status == targets.MISSED
        if nearest:
            points.result.off_target |= missed
            missed &= points.status != SOLVED
        lost = int(missed.argmax()) if np.count_nonzero(missed) else -1
    if lost >= 0:
        if problem.stands_in and not nearest:  # This raises unless Q has the same limit.
            meet(problem, name, wanted.ravel()[lost : lost + 1], nearest=True)
        point = points.one(lost)
        wrong_side = name == "risk" and 0 < goals.value[lost] <= point.samples.spread
        other_sense = ("max" if problem.sign > 0 else "min") if wrong_side else None
        asked = f"{name} = {wanted.flat[lost]:.15g}"
        raise refusal(asked, Target(goals.data[lost]), unit, other_sense, problem.row_of(point))
    problem.require_solved(points)
    return points


def unreachable(asked: str, low: float, high: float, advice: str, row: RowIndex) -> InputError:
    reachable = f"the reachable range is {low:.15g} to {high:.15g}"
    return UnreachableTargetError(f"no λ gives {asked}: {reachable}. {advice}", row)


def beyond_precision(asked: str, low: float, high: float, row: RowIndex) -> InputError:
    cause = f"the solution that gives {asked} is beyond float64's range or precision"
    remedy = f"choose a target farther inside the range {low:g} to {high:g}"
    return PrecisionError(f"{cause}: {remedy}", row)


def refusal(
    asked: str, target: Target, unit: float, other_sense: str | None, row: RowIndex
) -> InputError:
    low, high = sorted(unit * (end + target.origin) for end in (target.at_zero, target.at_infinity))
    if target.status == targets.UNREACHABLE:
        advice = f'For a risk on that side of the mean, use sense="{other_sense}"'
        return unreachable(asked, low, high, advice if other_sense else NEAREST, row)
    if target.status != targets.AT_LIMIT:
        return beyond_precision(asked, low, high, row)
    reachable = f"the reachable range is {low:.15g} to {high:.15g}"
    if target.field != targets.NORMALIZATION:
        cause = f"{asked} needs the point mass, which is infinitely far in this divergence"
        return UnreachableTargetError(f"{cause}: {reachable}, without that end", row)
    cause = f"{asked} holds only in a limit, or over a whole range of λ"
    return NotInvertibleError(f"{cause}: {reachable}, without its ends", row)
