"""The search for the λ at which a field reaches a target.

A field that is monotone in λ runs from one limit at λ = 0 to another at ∞. The gap is the log of
the odds of its progress, less that at the target. It is close to linear in log λ, so Newton's
method on it converges in a few rounds. In each round someone solves the point, and
`update_lambda` reads it:

    State       When                                        Next
    ---------   -----------------------------------------   ----------------------------------
    any         the field is the target, to rounding        REACHED
    widening    λ is not yet bracketed                      Newton's step, at most a stride
                                                            that doubles in each round
    narrowing   Newton's step is inside, and the last paid  that step
                otherwise                                   the geometric mean of the bracket
    either      λ can move no further                       REACHED if the field is close; else
                                                            sliding, for an effective sample
                                                            size; else MISSED
    sliding     close twice in a row                        REACHED
                the mass is no longer 1                     REACHED if close, else MISSED

`limits` starts the search, and ends it at once if the target is at a limit or beyond one.
"""

import math
from collections.abc import Sequence

import numpy as np

from normtrace._kernels.constants import EPS, MAX_LAM, MIN_LAM
from normtrace._kernels.elementary import log1p
from normtrace._kernels.jit import formula, kernel, routine
from normtrace._kernels.records import Count, Many, Record, RecordArray, flag, real, whole
from normtrace._kernels.state import NO_START, PENDING, SOLVED, Point

DISTANCE, ESS_FRACTION, RISK, NORMALIZATION = range(4)

# A target's status.
SEARCHING = 0
REACHED = 1
AT_LIMIT = 2  # it is an end of the range, which λ = 0 or a huge λ meets with no search
MISSED = 3  # it is within the range, but no float64 λ gives it
UNREACHABLE = 4

MAX_ROUNDS = 200
_MAX_SLIDES = 40
_CLOSE = 1e-9  # relative to the target: the tolerance of the least accurate field
_NEAR = 1e-6  # enough if the last digit of λ moves the field further than that
_SETTLED_GAP = 1e-6  # after a gap this small, Newton's step leaves only rounding,
_SETTLED_MISS = 32.0  # which may be this many of the target's last digits
_SLOW = 0.7  # a round that leaves more of the gap than this has not paid
_PLATEAU = 1e-12  # a step this small beside the gap comes from a derivative that is only rounding
_LAST_MOVE = 1e-7  # in log λ: after it, the ODE's prediction of y is the root
_VANISHING_LAM = 1e-100  # relative to the spread: a bound has long stopped moving


class Target(Record[Count]):
    """Risk and N are measured from an origin at the least loss, which keeps their digits."""

    field = whole()
    origin = real()
    value = real()
    at_zero = real()  # the field's limits in λ
    at_infinity = real()
    saturate = flag()  # whether the point mass meets any distance beyond its own

    status = whole()
    rounds = whole()
    low = real()  # λ lies in [low, high]
    high = real()
    low_solved = flag()  # or else `low` overflowed, and says nothing of the field
    last_gap = real()
    stride = real()  # the longest step in log λ, while widening
    was_close = flag()  # in the last round of sliding


class Targets(Target[Many], RecordArray):
    pass


@formula
def open_search(target: Target) -> None:
    target.low, target.high, target.last_gap, target.stride = 0.0, np.inf, np.inf, 2.0
    target.status, target.rounds = SEARCHING, 0
    target.low_solved = target.was_close = False


@routine
def update_lambda(point: Point, target: Target) -> None:
    """Reads a solved point. Unless its target is met or lost, reopens it at a better λ."""
    if target.status != SEARCHING:
        return
    lam, (value, derivative) = point.lam, _measure(point, target.field)
    solved = point.status == SOLVED  # a failure is an overflow, from too small a λ
    gap, slope = _gap(target, value, derivative) if solved else (-np.inf, np.nan)
    miss, move = abs(value - target.value) if solved else np.inf, -gap / slope

    size = abs(target.value) + (abs(target.origin) if target.field == NORMALIZATION else 0.0)
    close = miss <= _CLOSE * size
    settled = abs(target.last_gap) < _SETTLED_GAP and miss <= _SETTLED_MISS * EPS * size
    # On a steep field, the last digit of λ moves it further than its own rounding does.
    if miss <= 2 * EPS * size or settled or (close and abs(move) <= 2 * EPS):
        target.status = REACHED
        return
    if point.search.fixed_y:
        _slide(point, target, close)
        return

    if gap < 0:
        target.low, target.low_solved = lam, solved
    else:
        target.high = lam
    proposal = _propose(target, lam, gap, move, close)
    target.rounds += 1
    if abs(proposal - lam) > 4 * EPS * lam and target.rounds < MAX_ROUNDS:
        target.last_gap = gap
        move = np.log(proposal / lam)
        point.search.y = _predicted_y(point, move) if solved and abs(move) < 1 else NO_START
        point.lam, point.status, point.search.detailed = proposal, PENDING, abs(move) < _LAST_MOVE
    elif solved and not close and target.field == ESS_FRACTION:
        target.rounds, target.last_gap = 0, np.inf
        _slide(point, target, close)
    else:
        _end_at_last_digit(point, target, miss, move, close)


@formula
def _propose(target: Target, lam: float, gap: float, move: float, close: bool) -> float:
    """The next λ, given Newton's move in log λ."""
    slow = target.rounds > 3 and abs(gap) > _SLOW * abs(target.last_gap)
    slow |= abs(move) < _PLATEAU * abs(gap) and not close
    if target.low == 0 or target.high == np.inf:
        target.stride *= 2
        length = abs(move) if 0 < -move / gap < np.inf and not slow else np.inf
        proposal = lam * np.exp(math.copysign(min(length, target.stride), -gap))
    else:
        proposal = lam * np.exp(move)
        if slow or not target.low < proposal < target.high:
            proposal = math.sqrt(target.low) * math.sqrt(target.high)
    return float(min(max(proposal, MIN_LAM), MAX_LAM))


@formula
def _end_at_last_digit(point: Point, target: Target, miss: float, move: float, close: bool) -> None:
    bracketed = target.low_solved and target.high <= target.low * (1 + _CLOSE)
    unseen = 1e-14 if target.field == DISTANCE else EPS * abs(target.origin)  # in the result
    near = miss <= _NEAR * abs(target.value) + unseen
    if close or (near and (bracketed or abs(move) <= 8 * EPS)):
        target.status = REACHED
    elif target.saturate and target.high < _VANISHING_LAM * point.samples.spread:
        point.lam, point.search.y, point.status = target.high, NO_START, PENDING
        target.status, point.result.saturated = AT_LIMIT, True
    else:
        target.status = MISSED


@formula
def _slide(point: Point, target: Target, close: bool) -> None:
    """Meets an effective sample size that lies between two neighbouring λ, by moving y alone.

    At a pole, a least loss of tiny weight can take any share of Σ q p² with less than a rounding
    error of the mass. This is Newton's method in p², in which that share is linear.
    """
    target.rounds += 1
    if point.status != SOLVED or target.rounds > _MAX_SLIDES:
        target.status = REACHED if close else MISSED
    elif close and target.was_close:
        target.status = REACHED
    else:
        growth = (1 / target.value - point.sums.square) / point.sums.rate_p
        point.search.y += log1p(max(growth, 1e-12 - 1)) / 2
        point.status, point.search.fixed_y, target.was_close = PENDING, True, close


@formula
def _measure(point: Point, field: int) -> tuple[float, float]:
    """The field, and its derivative in log λ. By the ODE, dp/d log λ = h·(d − its mean under h)."""
    sums, result, scale = point.sums, point.result, point.generator.scale
    mean_d = sums.rate_d / sums.rate
    moved = (sums.rate_d2 - mean_d * sums.rate_d) / point.pivot.curvature
    if field == DISTANCE:
        return result.distance, -scale * moved
    if field == RISK:
        return sums.loss, scale * point.lam * moved
    if field == NORMALIZATION:
        return result.normalization + point.samples.least, point.lam * result.slope
    flattening = 2 * (mean_d * sums.rate_p - sums.rate_pd) / point.pivot.curvature
    return result.ess_fraction, flattening / sums.square / sums.square


@formula
def _sensitivity(point: Point, field: int) -> float:
    """The field's derivative in y, at a fixed λ."""
    sums, scale = point.sums, point.generator.scale
    if field == DISTANCE:
        return scale * (point.pivot.slope * sums.rate - sums.rate_d)
    if field == RISK:
        return sums.rate_loss
    if field == NORMALIZATION:
        return -scale * point.lam * point.pivot.curvature
    return -2 * sums.rate_p / sums.square / sums.square


@formula
def _gap(target: Target, value: float, derivative: float) -> tuple[float, float]:
    """The log of the odds at `value` over those at the target, and its derivative."""
    gap = slope = 0.0
    if math.isfinite(target.at_zero):
        gap += np.log(max((value - target.at_zero) / (target.value - target.at_zero), 0.0))
        slope += derivative / (value - target.at_zero)
    if math.isfinite(target.at_infinity):
        gap -= np.log(max((value - target.at_infinity) / (target.value - target.at_infinity), 0.0))
        slope -= derivative / (value - target.at_infinity)
    return gap, slope


@formula
def _predicted_y(point: Point, move: float) -> float:
    """At the least loss, after this move in log λ, by the ODE."""
    y, pivot, curvature = point.search.y, point.search.pivot, point.pivot.curvature
    mu, power = point.generator.scale * point.lam, point.generator.power
    if pivot > 0:  # p^power is linear in the loss, or nearly so
        curvature += power * pivot / mu
        y = np.log(curvature) / power
    mean_d = point.sums.rate_d / point.sums.rate + pivot / mu
    return float(y * np.exp(-mean_d / curvature / y * move))


@kernel
def update_all(points: Sequence[Point], targets: Sequence[Target]) -> int:
    """Returns how many points were reopened."""
    reopened = 0
    for index, point in enumerate(points):
        update_lambda(point, targets[index])
        reopened += point.status == PENDING
    return reopened


@kernel
def step_jointly(points: Sequence[Point], targets: Sequence[Target]) -> None:
    """One Newton step in λ and y together, from the fields at a y that is only near the root.

    It gives `update_lambda` a close start where each evaluation is a pass over the samples. A
    point ends when its steps are tiny or stop shrinking.
    """
    for index, point in enumerate(points):
        target, sums = targets[index], point.sums
        value, derivative = _measure(point, target.field)
        to_root = -sums.excess / sums.rate
        move = (target.value - value - _sensitivity(point, target.field) * to_root) / derivative
        rise = to_root - move * sums.rate_d / sums.rate / point.pivot.curvature
        size = max(abs(move), abs(rise))
        shrinking = size < min(target.last_gap, 1.0) / 2
        if shrinking:
            point.lam += point.lam * move
            point.search.y += log1p(rise)
            target.last_gap = size
        point.status = PENDING if shrinking and size > _LAST_MOVE / 10 else SOLVED
