"""The search for the λ at which a field reaches a target.

A field that is monotone in λ runs from one limit at λ = 0 to another at ∞. The log of the odds of
its progress is close to linear in log λ, so Newton's method on it converges in a few rounds.
"""

import math

import numpy as np

from normtrace._arrays import Floats
from normtrace._kernels.elementary import log1p
from normtrace._kernels.jit import formula, kernel, routine
from normtrace._kernels.records import EPS, MAX_LAM, MIN_LAM, PENDING, SOLVED, Points, Record

DISTANCE, ESS_FRACTION, RISK, NORMALIZATION = range(4)
# AT_LIMIT: the target is an end of the range, which λ = 0 or a huge λ meets with no search.
SEARCHING, REACHED, AT_LIMIT, MISSED, UNREACHABLE = range(5)
_MAX_ROUNDS, _MAX_SLIDES = 200, 40
_FLAT = 2.0**60  # at this many times the spread of the losses, λ leaves P = Q to the last digit

# Risk and N are measured from an origin at the least loss, where they have all their digits.
GOAL = np.dtype(
    [(name, "f8") for name in ("origin", "target", "at_zero", "at_infinity")]
    + [(name, "f8") for name in ("low", "high", "last_gap", "stride")]
    + [(name, "i8") for name in ("field", "saturate", "status", "rounds", "low_solved")]
)


@formula
def _measure(point: Record, field: int) -> tuple[float, float]:
    """The field, and its derivative in log λ. By the ODE, dp/d log λ = h·(d − its mean under h)."""
    mean_d = point.rate_d / point.rate
    moved = (point.rate_d2 - mean_d * point.rate_d) / point.gain
    if field == DISTANCE:
        return point.distance, -point.scale * moved
    if field == RISK:
        return point.loss, point.scale * point.lam * moved
    if field == NORMALIZATION:
        return point.normalization + point.least, point.lam * point.slope
    flattening = 2 * (mean_d * point.rate_p - point.rate_pd) / point.gain
    return point.ess_fraction, flattening / point.square / point.square


@formula
def _sensitivity(point: Record, field: int) -> float:
    """The field's derivative in y, at a fixed λ."""
    if field == DISTANCE:
        return float(point.scale * (point.level * point.rate - point.rate_d))
    if field == RISK:
        return float(point.rate_loss)
    if field == NORMALIZATION:
        return float(-point.scale * point.lam * point.gain)
    return float(-2 * point.rate_p / point.square / point.square)


@formula
def _gap(goal: Record, value: float, derivative: float) -> tuple[float, float]:
    """The log of the odds at `value` over those at the target, and its derivative."""
    gap = slope = 0.0
    if math.isfinite(goal.at_zero):
        gap += np.log(max((value - goal.at_zero) / (goal.target - goal.at_zero), 0.0))
        slope += derivative / (value - goal.at_zero)
    if math.isfinite(goal.at_infinity):
        gap -= np.log(max((value - goal.at_infinity) / (goal.target - goal.at_infinity), 0.0))
        slope -= derivative / (value - goal.at_infinity)
    return gap, slope


@formula
def open_search(goal: Record) -> None:
    goal.low, goal.high, goal.last_gap, goal.stride = 0.0, np.inf, np.inf, 2.0
    goal.status, goal.rounds, goal.low_solved = SEARCHING, 0, 0


@formula
def _predicted_y(point: Record, move: float) -> float:
    """At the least loss, after this move in log λ, by the ODE."""
    y, gain, mu = point.y, point.gain, point.scale * point.lam
    if point.pivot:  # p^power is linear in the loss, or nearly so
        gain += point.power * point.pivot / mu
        y = np.log(gain) / point.power
    return float(y * np.exp(-(point.rate_d / point.rate + point.pivot / mu) / gain / y * move))


@formula
def _slide(point: Record, goal: Record, close: bool) -> None:
    """Meets an effective sample size that lies between two neighbouring λ, by moving y alone.

    At a pole, a least loss of tiny weight can take any share of Σ q p² with less than a rounding
    error of the mass. This is Newton's method in p², in which that share is linear.
    """
    goal.rounds += 1
    if point.status != SOLVED or goal.rounds > _MAX_SLIDES:
        goal.status = REACHED if close else MISSED
    elif close and goal.last_gap == 0:
        goal.status = REACHED
    else:
        growth = (1 / goal.target - point.square) / point.rate_p
        point.y += log1p(max(growth, 1e-12 - 1)) / 2
        point.status, point.held, goal.last_gap = PENDING, 1, 0.0 if close else np.inf


@routine
def aim(point: Record, goal: Record) -> None:
    """Reads a solved point. Unless its goal is met or lost, reopens it at a better λ."""
    if goal.status != SEARCHING:
        return
    lam, (value, derivative) = point.lam, _measure(point, goal.field)
    solved = point.status == SOLVED  # a failure is an overflow, from too small a λ
    gap, slope = _gap(goal, value, derivative) if solved else (-np.inf, np.nan)
    blur = EPS * (abs(goal.target) + (abs(goal.origin) if goal.field == NORMALIZATION else 0.0))
    miss, move = abs(value - goal.target) if solved else np.inf, -gap / slope
    close = miss <= 1e-9 / EPS * blur
    # On a steep field, the last digit of λ moves it further than its own rounding does.
    settled = (abs(goal.last_gap) < 1e-6 and miss <= 32 * blur) or (close and abs(move) <= 2 * EPS)
    if miss <= 2 * blur or settled:
        goal.status = REACHED
        return

    if point.held:
        _slide(point, goal, close)
        return

    if gap < 0:
        goal.low, goal.low_solved = lam, solved
    else:
        goal.high = lam
    slow = goal.rounds > 3 and abs(gap) > 0.7 * abs(goal.last_gap)
    slow |= abs(move) < 1e-12 * abs(gap) and not close  # on a plateau, the derivative is rounding
    if goal.low == 0 or goal.high == np.inf:
        goal.stride *= 2
        length = abs(move) if 0 < -move / gap < np.inf and not slow else np.inf
        proposal = lam * np.exp(math.copysign(min(length, goal.stride), -gap))
    else:
        proposal = lam * np.exp(move)
        if slow or not goal.low < proposal < goal.high:
            proposal = math.sqrt(goal.low) * math.sqrt(goal.high)
    proposal = min(max(proposal, MIN_LAM), MAX_LAM)
    goal.rounds += 1
    if abs(proposal - lam) <= 4 * EPS * lam or goal.rounds == _MAX_ROUNDS:
        if solved and not close and goal.field == ESS_FRACTION:
            goal.rounds = 0
            _slide(point, goal, close)
            return
        bracketed = goal.low_solved and goal.high <= goal.low * (1 + 1e-9)
        unseen = 1e-14 if goal.field == DISTANCE else EPS * abs(goal.origin)
        near = miss <= 1e-6 * abs(goal.target) + unseen
        is_last_digit = bracketed or abs(move) <= 8 * EPS
        goal.status = REACHED if close or (near and is_last_digit) else MISSED
        if goal.status == MISSED and goal.saturate and goal.high < 1e-100 * point.spread:
            # No float64 λ uses up the radius, but the bound has long stopped moving.
            point.lam, point.y, point.status = goal.high, np.nan, PENDING
            goal.status, point.saturated = AT_LIMIT, True
        return

    goal.last_gap = gap
    move = np.log(proposal / lam)
    point.y = _predicted_y(point, move) if solved and abs(move) < 1 else np.nan
    point.lam, point.status, point.detailed = proposal, PENDING, abs(move) < 1e-7


@kernel
def aim_all(points: Points, goals: Points) -> int:
    """Returns how many points were reopened."""
    reopened = 0
    for index, point in enumerate(points):
        aim(point, goals[index])
        reopened += point.status == PENDING
    return reopened


@kernel
def approach_all(points: Points, goals: Points) -> None:
    """One Newton step in λ and y together, from the fields at a y that is only near the root.

    It predicts for `aim`, where each evaluation is a pass over the samples. A point ends when its
    steps are tiny or stop shrinking.
    """
    for index, point in enumerate(points):
        goal = goals[index]
        value, derivative = _measure(point, goal.field)
        to_root = -point.excess / point.rate
        move = (goal.target - value - _sensitivity(point, goal.field) * to_root) / derivative
        rise = to_root - move * point.rate_d / point.rate / point.gain
        size = max(abs(move), abs(rise))
        shrinking = size < min(goal.last_gap, 1.0) / 2
        if shrinking:
            point.lam += point.lam * move
            point.y += log1p(rise)
            goal.last_gap = size
        point.status = PENDING if shrinking and size > 1e-8 else SOLVED


@formula
def _set_limits(point: Record, goal: Record, costs: Floats, trend: int) -> None:
    """The field as λ → 0, where P is the point mass, and as λ → ∞, where it is flat."""
    least, other, masked = point.least_weight, point.other_weight, point.masked_weight
    if goal.field == RISK:
        goal.at_zero, goal.at_infinity = 0.0, point.mean
    elif goal.field == ESS_FRACTION:
        goal.at_zero, goal.at_infinity = least, least + other if masked else 1.0
    elif goal.field == NORMALIZATION:
        goal.at_zero, goal.at_infinity = (
            0.0,
            trend * np.inf if masked or point.shift else -point.mean,
        )
    else:
        goal.at_zero = _conditioned_distance(point, least, other + masked, costs[0])
        goal.at_infinity = _conditioned_distance(point, least + other, masked, costs[1])


@formula
def _conditioned_distance(point: Record, kept: float, dropped: float, cost: float) -> float:
    """The divergence from Q of Q conditioned on a set of weight `kept`; cost is f(1/kept)."""
    distance: float = point.scale * (kept * cost + dropped * point.empty_cost) if dropped else 0.0
    return np.inf if math.isnan(distance) else distance


@formula
def _at(limit: float, other: float, goal: Record) -> bool:
    """Whether the target is this limit, but for rounding. There is more room on the outer side."""
    outside = (goal.target > limit) == (limit > other)
    blur = (1e-12 if outside else 4 * EPS) * abs(limit) + EPS / 2 * abs(goal.origin)
    return bool(math.isfinite(limit) and abs(goal.target - limit) <= blur)


@formula
def _first_guess(point: Record, goal: Record) -> float:
    """Of μ, from how each field leaves its limit at λ = ∞."""
    change, deviation = abs(goal.target - goal.at_infinity), point.deviation
    if goal.field == DISTANCE:
        guess = deviation / math.sqrt(2 * change / point.scale)
    elif goal.field == ESS_FRACTION:
        guess = deviation / math.sqrt(change / goal.target)
    else:
        guess = deviation * (deviation / change)
    return float(guess if 0 < guess < np.inf else point.spread)


@kernel
def set_goals(
    points: Points,
    goals: Points,
    wanted: Floats,
    costs: Floats,
    field: int,
    trend: int,
    saturate: bool,
) -> int:
    """Starts each stated point towards its target. Returns the first that cannot get there, or −1.

    With `saturate`, a distance beyond that of the point mass is met by the point mass.
    """
    for index, point in enumerate(points):
        goal = goals[index]
        origin = point.least if field == RISK else -point.least if field == NORMALIZATION else 0.0
        goal.field, goal.saturate, goal.origin = field, saturate, origin
        goal.target = target = wanted[index] - origin
        _set_limits(point, goal, costs[index], trend)
        open_search(goal)
        length = _first_guess(point, goal)
        if _at(goal.at_zero, goal.at_infinity, goal) or (saturate and target > goal.at_zero):
            goal.status, length = AT_LIMIT, 0.0
        elif _at(goal.at_infinity, goal.at_zero, goal):
            goal.status, length = AT_LIMIT, _FLAT * point.spread
        elif not min(goal.at_zero, goal.at_infinity) < target < max(goal.at_zero, goal.at_infinity):
            goal.status = UNREACHABLE
        point.saturated = goal.status == AT_LIMIT and not length
        infinitely_far = point.saturated and point.spread > 0 and point.empty_cost == np.inf
        only_a_limit = goal.status == AT_LIMIT and (field == NORMALIZATION or infinitely_far)
        if goal.status == UNREACHABLE or only_a_limit:
            return index
        point.lam = 0.0 if point.saturated else min(max(length / point.scale, MIN_LAM), MAX_LAM)
    return -1
