"""The search for the y at which the mass is 1. The mass rises with y.

The search is a state machine, and never reads a sample. Someone fills in `point.sums` at the
current y; `step` reads them, and either moves y or ends. So the same logic serves a row in the
cache, a sketch, a caller's own generator and a pass over a cluster.

    State       When                                            Next
    ---------   ---------------------------------------------   -----------------------------------
    (begin)     always                                          bracketing, with the pivot at ℓ = 0
    bracketing  the mass is 1 to rounding, or no y is left      SOLVED; probing if y is too coarse
                Newton's step passes an end not yet tried       bracketing, at that end
                Newton's step is inside, and the last one paid  bracketing, at that step
                otherwise                                       the midpoint; probing if α > 2
    probing     the mass is at most 1                           bracketing, about the new pivot
                otherwise                                       bracketing, about the old pivot, or
                                                                probing the next lower candidate
    either      too many steps                                  FAILED; UNVERIFIED on a sketch

Only clipped generators probe. Near their threshold, p^power is a small difference of large
numbers, so no y at the least loss gives a mass of 1 to twelve digits. Measured from the last loss
that has p > 0, it is a sum of positive terms. A probe finds that loss: it puts the threshold
on a candidate, and if the mass is still at most 1, the candidate has p > 0 at the root.
"""

import math
from collections.abc import Sequence

import numpy as np

from normtrace._kernels.constants import EPS, MAX_RESIDUAL
from normtrace._kernels.elementary import exp_pair, log1p, log_pair
from normtrace._kernels.jit import formula, kernel, routine
from normtrace._kernels.results import empty_y, report
from normtrace._kernels.state import (
    FAILED,
    NO_CANDIDATE,
    PENDING,
    SOLVED,
    UNVERIFIED,
    Point,
    Search,
)

# The mode: what the sums come from, and so what the search may do.
EXACT = 0  # the samples
SKETCHED = 1  # nodes that are no samples, and so cannot be pivots
BISECTED = 2  # any nodes, by bisection alone: the anchor of a curve

MAX_STEPS = 300
MAX_SKETCH_STEPS = 40  # a sketch that needs more is of no use at this λ
_MAX_EXPONENT = 709.0  # of a finite float64
_SLOW = 0.6  # a Newton step that leaves more of the miss than this has not paid
_NEAR_NOISE = 8.0  # two misses in a row within this many rounding errors count as converged
_STEEP_RATE = 32.0  # past this d mass / d log y, the rounding of y shows in the mass
_ENTERING_RATE = 1e20  # past this, a sample sits on the threshold itself
_WORTH_A_PROBE = 1e-9  # the largest miss that may be blamed on the rounding of y
_NEARLY_THERE = 1e-6  # a miss this small, relative to Σ q |p − 1|, is one step from the root


@routine
def begin(point: Point) -> None:
    """Brackets y, and starts from the point's own y if it has one.

    The paper's Algorithm 1 starts from f′(0), which is mostly −∞. The least loss has the largest
    density, so that lies between those of the flat distribution and of the point mass.
    """
    samples, search, power = point.samples, point.search, point.generator.power
    finite = samples.least_weight + samples.other_weight
    search.low = log1p(samples.masked_weight / finite) if samples.masked_weight else 0.0
    high = log1p((samples.other_weight + samples.masked_weight) / samples.least_weight)
    search.high = max(search.low, min(high, _MAX_EXPONENT / max(power, 1.0)))
    if math.isnan(search.y):  # NO_START. This one is exact to first order in 1/λ.
        mu = point.generator.scale * point.lam
        search.y = search.low + _log_change(samples.mean / mu, power)
    search.y = max(search.y, search.low) if search.y < search.high else search.high
    if search.fixed_y:
        search.low = search.high = search.y
    search.pivot, search.steps = 0.0, 0
    search.last_miss, search.candidate = np.inf, NO_CANDIDATE
    search.low_tried = search.high_tried = search.probing = False
    point.status = PENDING


@routine
def step(point: Point, mode: int) -> None:
    """Reads the sums at y. Then moves y, or ends the search."""
    search, sums, generator = point.search, point.sums, point.generator
    sums.excess -= point.samples.masked_weight
    sums.variation += point.samples.masked_weight
    search.steps += 1
    if search.steps > (MAX_SKETCH_STEPS if mode == SKETCHED else MAX_STEPS):
        point.status = UNVERIFIED if mode == SKETCHED else FAILED
        return
    if search.probing and not _end_probe(point):
        return

    # The mass rises with y, so it falls as N rises: Algorithm 1 moves the wrong end.
    if sums.excess <= 0:
        search.low, search.low_tried = search.y, True
    else:  # or NaN, from an overflow
        search.high, search.high_tried = search.y, True
        search.candidate = min(search.candidate, sums.edge)

    may_probe = mode == EXACT and generator.slope_at_zero > -np.inf and generator.power > 0
    noise, middle = _rounding_error(point), _midpoint(search)
    converged = _has_converged(point, noise, may_probe)
    no_room = search.low_tried and search.high_tried and not search.low < middle < search.high
    if converged or no_room or search.low == search.high:
        if converged or search.candidate == NO_CANDIDATE:
            search.candidate = min(search.candidate, sums.edge)
        if may_probe and _y_is_too_coarse(point, noise) and search.candidate > search.pivot:
            _start_probe(point)
        else:
            point.status = SOLVED
    else:
        _move(point, _newton(point) if mode != BISECTED else np.nan, middle, may_probe)


@routine
def advance(point: Point, mode: int) -> None:
    """One step towards every field. The costly sums are asked for once the root is near."""
    search = point.search
    step(point, mode)
    if point.status == SOLVED and search.detailed:
        report(point, mode == SKETCHED)
    elif point.status == SOLVED:
        point.status, search.detailed = PENDING, True
    elif mode != BISECTED:
        one_step = not point.generator.power  # Newton's step is exact for KL
        search.detailed |= one_step or search.last_miss < _NEARLY_THERE * point.sums.variation


@formula
def _move(point: Point, proposal: float, middle: float, may_probe: bool) -> None:
    """Takes y to Newton's proposal if that is safe, and otherwise to the bracket's middle."""
    search, miss = point.search, abs(point.sums.excess)
    slow = search.steps > 2 and miss > _SLOW * search.last_miss
    search.last_miss = miss
    if proposal >= search.high and not search.high_tried:  # the root can sit on an end
        search.y = search.high
    elif proposal <= search.low and not search.low_tried:
        search.y = search.low
    elif search.low < proposal < search.high and not slow:
        search.y = proposal
    elif may_probe and point.generator.power > 1 and search.pivot < search.candidate < NO_CANDIDATE:
        _start_probe(point)  # at α > 2 a sample enters with an infinite rate, which stalls Newton
    elif search.low < middle < search.high:
        search.y = middle
    else:
        search.y = search.low if search.high_tried else search.high


@formula
def _midpoint(search: Search) -> float:
    """Halves the bracket, in the exponent while it is wide: at large λ, y can be 1e-100."""
    low, high = search.low, search.high
    if low == 0:
        return high * min(0.5, max(high, 1e-30))
    if 0 < 8 * low < high:
        return math.sqrt(low) * math.sqrt(high)
    return (low + high) / 2


@formula
def _newton(point: Point) -> float:
    search, sums, a = point.search, point.sums, point.generator.power
    if search.pivot > 0 and a >= 1:  # the mass is convex in the density at the edge
        y = search.y + log1p(-sums.excess / sums.rate)
        if search.y == empty_y(a):  # that overshoots, and the old pivot's y knows better
            fall = a * (search.pivot - search.old_pivot) / (point.generator.scale * point.lam)
            old = exp_pair(a * search.old_y)[0]
            if old - fall > 1e-13 * old:  # unless the difference is only rounding
                return min(y, math.log(old - fall) / a)
        return y
    # Newton on mass^a against p^a, which is exact for KL and wherever the losses are tied.
    log_mass = log_pair(sums.mass, sums.excess)
    change = exp_pair(-a * log_mass)[1] / a if a else -log_mass
    return search.y + _log_change(sums.mass * change / sums.rate, a)


@formula
def _log_change(change: float, power: float) -> float:
    """The change in log p when p^power / power grows by change·p^power."""
    return log1p(power * change) / power if power else change


@formula
def _rounding_error(point: Point) -> float:
    """What to expect in the excess: from its sum, from the formulas, and from y's last digit."""
    sums = point.sums
    noise = 2 * EPS * sums.variation + min(sums.formula_error, _STEEP_RATE * EPS) + 1e-305
    if point.search.pivot > 0:
        noise += EPS / (4 * max(point.generator.power, 1.0))
    return noise + EPS * (abs(point.search.y) * min(sums.rate, _STEEP_RATE))


@formula
def _has_converged(point: Point, noise: float, may_probe: bool) -> bool:
    search, sums, miss = point.search, point.sums, abs(point.sums.excess)
    if miss <= noise or max(miss, search.last_miss) <= min(_NEAR_NOISE * noise, MAX_RESIDUAL / 2):
        return True
    # At the last digit of y, only another pivot can do better.
    has_other_pivot = may_probe and min(search.candidate, sums.edge) > search.pivot
    return has_other_pivot and miss <= min(2 * EPS * abs(search.y) * sums.rate, _WORTH_A_PROBE)


@formula
def _y_is_too_coarse(point: Point, noise: float) -> bool:
    rate = point.sums.rate
    steep = rate * min(1.0, abs(point.search.y)) > _STEEP_RATE or rate > _ENTERING_RATE
    return steep or abs(point.sums.excess) > _NEAR_NOISE * noise


@formula
def _start_probe(point: Point) -> None:
    search = point.search
    search.old_pivot, search.old_y = search.pivot, search.y
    search.pivot, search.y = search.candidate, empty_y(point.generator.power)
    search.probing = True


@formula
def _end_probe(point: Point) -> bool:
    """Whether the candidate is the new pivot. If not, the search goes back to the old one."""
    search = point.search
    search.probing = False
    if point.sums.excess <= _rounding_error(point):
        search.low, search.high_tried = search.y, False
        search.last_miss, search.candidate = np.inf, NO_CANDIDATE
        return True
    search.candidate, search.pivot = point.sums.edge, search.old_pivot
    middle = _midpoint(search)
    has_room = search.low < middle < search.high
    search.y = middle if has_room else search.old_y
    if not has_room and search.candidate > search.pivot:
        _start_probe(point)
    return False


@kernel
def begin_all(points: Sequence[Point], status: int) -> int:
    """Begins the points that have this status, and returns how many they are."""
    begun = 0
    for point in points:
        if point.status == status:
            begin(point)
            begun += 1
    return begun


@kernel
def advance_all(points: Sequence[Point], mode: int) -> int:
    """Advances every pending point, and returns how many are still pending."""
    pending = 0
    for point in points:
        if point.status == PENDING:
            advance(point, mode)
            pending += point.status == PENDING
    return pending
