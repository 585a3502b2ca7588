"""From a target to the λ that reaches it."""

import numpy as np
from numpy.typing import ArrayLike

from normtrace._api.solution import Solution
from normtrace._arrays import Floats, frozen
from normtrace._data import checks
from normtrace._data.checks import Sense
from normtrace._data.survey import Row
from normtrace._generators import divergences
from normtrace._generators.divergences import DivergenceLike
from normtrace._kernels import records, root, targets
from normtrace._kernels.records import Points
from normtrace._solve import LossesLike, Problem, pose
from normtrace.errors import InputError, NotInvertibleError, PrecisionError, UnreachableTargetError

TYPICAL_SOLVES = 2  # what reaching a target costs
_FIELDS = {
    "distance": targets.DISTANCE,
    "ess_fraction": targets.ESS_FRACTION,
    "risk": targets.RISK,
    "normalization": targets.NORMALIZATION,
}


def calibrate(
    losses: LossesLike,
    divergence: DivergenceLike,
    *,
    distance: ArrayLike | None = None,
    ess_fraction: ArrayLike | None = None,
    risk: ArrayLike | None = None,
    normalization: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    sense: Sense = "min",
    axis: int | None = None,
) -> Solution:
    """The solution at the λ that gives one of these targets."""
    generator = divergences.divergence(divergence)
    name, wanted = checks.only_one(
        distance=distance, ess_fraction=ess_fraction, risk=risk, normalization=normalization
    )
    checks.require(wanted, np.isfinite(wanted), name, "finite")
    if name == "normalization" and not generator.trend:
        raise NotInvertibleError(
            f"N is not monotone in λ for {generator.label}, so one value can come from several λ: "
            "calibrate by distance, ess_fraction or risk instead"
        )
    problem = pose(losses, generator, weights, sense, axis, TYPICAL_SOLVES * wanted.size)
    return reach(problem, name, problem.broadcast(wanted, name))


def reach(problem: Problem, name: str, wanted: Floats, saturate: bool = False) -> Solution:
    """With `saturate`, a distance beyond the point mass's is met by the point mass."""
    points, goals = problem.points(np.ones(wanted.shape)), np.zeros(wanted.size, targets.GOAL)
    sign = problem.sign if name == "risk" else 1.0
    costs = _limiting_costs(problem, points) if name == "distance" else np.zeros((len(points), 2))
    signed, trend = frozen(sign * wanted.reshape(-1)), problem.generator.trend
    lost = targets.set_goals(points, goals, signed, costs, _FIELDS[name], trend, saturate)
    if lost < 0:
        problem.aim(points, goals)
        missed = goals["status"] == targets.MISSED
        lost = int(missed.argmax()) if np.count_nonzero(missed) else -1
    if lost >= 0:
        asked = f"{name} = {wanted.flat[lost]:.15g}"
        raise _refusal(asked, goals[lost], sign, problem.row_of(points[lost]))
    problem.require_solved(points)
    return Solution(problem, points, wanted.shape)


def _limiting_costs(problem: Problem, points: Points) -> Floats:
    """f at the densities of the point mass and of the flat distribution, as [point, 2]."""
    ends = records.take(points, np.arange(len(points)).repeat(2))
    root.begin_all(ends, records.PENDING)
    ends["y"][::2], ends["y"][1::2] = ends["high"][::2], ends["low"][1::2]
    ends["least"], ends["detailed"] = 0.0, 1
    return problem.generator.terms(ends, np.zeros((1, 1)), 1.0, records.COST).reshape(-1, 2)


def _refusal(asked: str, goal: np.void, sign: float, row: Row) -> InputError:
    low, high = sorted(sign * (goal[end] + goal["origin"]) for end in ("at_zero", "at_infinity"))
    reachable = f"the reachable range is {low:.15g} to {high:.15g}"
    if goal["status"] == targets.UNREACHABLE:
        return UnreachableTargetError(f"no λ gives {asked}: {reachable}", row)
    if goal["status"] == targets.AT_LIMIT:
        if goal["field"] != targets.NORMALIZATION:
            cause = f"{asked} needs the point mass, which is infinitely far in this divergence"
            return UnreachableTargetError(f"{cause}: {reachable}, without that end", row)
        cause = f"{asked} holds only in a limit, or over a whole range of λ"
        return NotInvertibleError(f"{cause}: {reachable}, without its ends", row)
    cause = f"the solution that gives {asked} is beyond float64's range or precision"
    return PrecisionError(
        f"{cause}: choose a target farther inside the range {low:g} to {high:g}", row
    )
