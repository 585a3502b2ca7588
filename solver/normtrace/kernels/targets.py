"""The search for the λ at which a field reaches a target.

A field that is monotone in λ runs from one limit at λ = 0 to another at ∞. The log of the odds of
its progress is close to linear in log λ, so secant steps on it converge in a few rounds.
"""

import math

import numpy as np

from normtrace.kernels.jit import formula, kernel, routine
from normtrace.kernels.records import (
    EPS,
    MAX_LAM,
    MIN_LAM,
    PENDING,
    SOLVED,
    Points,
    Record,
)

DISTANCE, ESS_FRACTION, RISK, NORMALIZATION = range(4)
SEARCHING, REACHED, MISSED = range(3)
_MAX_ROUNDS = 200

# Risk and N are measured from the least loss.
GOAL = np.dtype(
    [(name, "f8") for name in ("target", "at_zero", "at_infinity")]
    + [(name, "f8") for name in ("low", "high", "last_lam", "last_gap", "slope", "stride")]
    + [("status", "i8"), ("rounds", "i8")]
)


@formula
def _measure(point: Record, field: int) -> float:
    if field == DISTANCE:
        return float(point.distance)
    if field == ESS_FRACTION:
        return float(point.ess_fraction)
    return float(point.loss if field == RISK else point.normalization + point.least)


@formula
def _gap(goal: Record, value: float) -> float:
    """The log of the odds at `value` over those at the target: it rises with λ."""
    gap = 0.0
    if math.isfinite(goal.at_zero):
        gap += np.log(max((value - goal.at_zero) / (goal.target - goal.at_zero), 0.0))
    if math.isfinite(goal.at_infinity):
        gap -= np.log(max((value - goal.at_infinity) / (goal.target - goal.at_infinity), 0.0))
    return gap


@routine
def _aim(point: Record, goal: Record, field: int) -> None:
    lam, value = point.lam, _measure(point, field)
    solved = point.status == SOLVED  # a failure is an overflow, from too small a λ
    gap = _gap(goal, value) if solved else -np.inf
    blur = EPS * (abs(goal.target) + (abs(point.least) if field == NORMALIZATION else 0.0))
    miss = abs(value - goal.target) if solved else np.inf
    if goal.rounds == 0:
        goal.low, goal.high, goal.stride = 0.0, np.inf, 2.0
        slope, last_move = goal.slope or (2.0 if field <= ESS_FRACTION else 1.0), np.inf
    else:
        last_move = np.log(lam / goal.last_lam)
        slope = (gap - goal.last_gap) / last_move
    if abs(last_move) > 1e-9 and 0 < slope < np.inf:  # a shorter secant is mostly rounding
        goal.slope = slope
    move = -gap / (slope if abs(last_move) > 1e-9 else goal.slope)
    if miss <= 2 * blur or (abs(last_move) < 1e-8 and miss <= 64 * blur):
        goal.status = REACHED
        return

    if gap < 0:
        goal.low = lam
    else:
        goal.high = lam
    slow = goal.rounds > 3 and abs(gap) > 0.7 * abs(goal.last_gap)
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
        goal.status = REACHED if miss <= 1e-9 / EPS * blur else MISSED
        return

    goal.last_lam, goal.last_gap = lam, gap
    move = np.log(proposal / lam)
    drift = -point.rate_d / point.rate / point.gain / point.y  # d log y / d log λ, by the ODE
    warm = solved and point.pivot == 0 and abs(move) < 1
    point.y = point.y * np.exp(drift * move) if warm else np.nan
    point.lam, point.status = proposal, PENDING


@kernel
def aim_all(points: Points, goals: Points, field: int) -> int:
    """Reads each solved point, and reopens it at a better λ. Returns how many were reopened."""
    reopened = 0
    for index, goal in enumerate(goals):
        if goal.status == SEARCHING:
            _aim(points[index], goal, field)
            reopened += goal.status == SEARCHING
    return reopened
