"""From a target to the λ that reaches it."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from normtrace import checks, divergences
from normtrace.checks import Sense
from normtrace.divergences import DivergenceLike
from normtrace.errors import NotInvertibleError, PrecisionError, UnreachableTargetError
from normtrace.kernels import records, targets
from normtrace.kernels.records import EPS, MAX_LAM, MIN_LAM, Floats, Points
from normtrace.problems import LossesLike, Problem, pose
from normtrace.solution import Solution

TYPICAL_SOLVES = 6
_FIELDS = {
    "distance": targets.DISTANCE,
    "ess_fraction": targets.ESS_FRACTION,
    "risk": targets.RISK,
    "normalization": targets.NORMALIZATION,
}
_FLAT = 2.0**60  # at this many times the spread of the losses, λ leaves P = Q to the last digit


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
    points = problem.points(np.ones(wanted.shape))
    goals = np.zeros(len(points), targets.GOAL)
    # Risk and N are searched as offsets from the least loss, where they have all their digits.
    sign = problem.sign if name == "risk" else 1.0
    origin = {"risk": points["least"], "normalization": -points["least"]}.get(name, 0.0)
    target = sign * wanted.reshape(-1) - origin
    at_zero, at_infinity = _limits(problem, points, name)
    goals["target"], goals["at_zero"], goals["at_infinity"] = target, at_zero, at_infinity

    def near(limit: Floats) -> NDArray[np.bool_]:
        blur = EPS * (4 * np.abs(limit) + np.abs(origin) / 2)
        return np.isfinite(limit) & (np.abs(target - limit) <= blur)

    saturated = near(at_zero) | (saturate & (target > at_zero))
    flat = near(at_infinity) & ~saturated
    inside = (np.minimum(at_zero, at_infinity) < target) & (
        target < np.maximum(at_zero, at_infinity)
    )
    if name == "normalization" and (flat | saturated).any():
        raise NotInvertibleError(
            f"N takes the value {wanted.flat[(flat | saturated).argmax()]:.15g} only as a limit, "
            "or over a whole range of λ: choose a value strictly between its limits",
            problem.row_of(points[(flat | saturated).argmax()]),
        )
    if not (reachable := inside | flat | saturated).all():
        first = reachable.argmin()
        low, high = sorted((sign * (limit + origin))[first] for limit in (at_zero, at_infinity))
        raise UnreachableTargetError(
            f"no λ gives {name} = {wanted.flat[first]:.15g}: "
            f"the reachable range is {low:.15g} to {high:.15g}",
            problem.row_of(points[first]),
        )

    with np.errstate(over="ignore"):
        lams = np.where(flat, _FLAT * points["spread"], points["mean"]) / problem.generator.scale
    lams[points["spread"] == 0] = 1.0
    points["lam"] = np.where(saturated, 0.0, np.clip(lams, MIN_LAM, MAX_LAM))
    goals["status"][flat | saturated] = targets.REACHED
    problem.aim(points, goals, _FIELDS[name])

    missed = goals["status"] == targets.MISSED
    if saturate and missed.any():
        missed &= ~_settle_at_floor(problem, points, goals)
    if missed.any():
        raise PrecisionError(
            f"the λ that gives {name} = {wanted.flat[missed.argmax()]:.15g} is beyond float64: "
            "choose a target farther from the end of its range",
            problem.row_of(points[missed.argmax()]),
        )
    problem.require_solved(points)
    return Solution(problem, points, wanted.shape)


def _settle_at_floor(problem: Problem, points: Points, goals: Points) -> NDArray[np.bool_]:
    """Where no float64 λ uses up the radius, takes one at which the bound has stopped moving."""
    stuck = (goals["status"] == targets.MISSED) & (goals["high"] < 1e-100 * points["spread"])
    points["lam"][stuck], points["y"][stuck] = goals["high"][stuck], np.nan
    points["status"][stuck] = records.PENDING
    problem.solve(points)
    points["saturated"][stuck] = 1
    return stuck  # type: ignore[no-any-return]


def _limits(problem: Problem, points: Points, name: str) -> tuple[Floats, Floats]:
    """The field as λ → 0, where P is the point mass, and as λ → ∞, where it is flat."""
    least, other, masked = (points[f"{part}_weight"] for part in ("least", "other", "masked"))
    zeros, generator = np.zeros(len(points)), problem.generator
    if name == "risk":
        return zeros, points["mean"].copy()
    if name == "ess_fraction":
        return least.copy(), 1 - masked
    if name == "distance":
        return _uniform_distance(problem, least, other + masked), _uniform_distance(
            problem, least + other, masked
        )
    endless = (masked > 0) | (generator.shift != 0)
    return zeros, np.where(endless, generator.trend * np.inf, -points["mean"])


def _uniform_distance(problem: Problem, kept: Floats, dropped: Floats) -> Floats:
    """The divergence of Q, conditioned on a set of weight `kept`, from Q."""
    generator = problem.generator
    if generator.empty_cost == np.inf or not dropped.any():
        return np.where(dropped > 0, np.inf, 0.0)
    with np.errstate(all="ignore"):
        points = generator.points(np.ones(len(kept)), y=np.log1p(dropped / kept), detailed=1)
        cost = generator.terms(points, np.zeros((1, 1)), 1.0, records.COST)[:, 0]
        distance = generator.scale * (kept * cost + dropped * generator.empty_cost)
    return np.where(np.isnan(distance), np.inf, distance)
