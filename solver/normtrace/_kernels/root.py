"""The search for the y at which the mass is 1, and the answer that follows from it.

The search is a state machine: someone fills in a point's sums, and `step` moves y or ends. So the
same logic serves a row in the cache, a sketch, a caller's own generator and a pass over a cluster.
"""

import math

import numpy as np

from normtrace._kernels.elementary import exp_pair, log1p, log_pair
from normtrace._kernels.jit import formula, kernel, routine
from normtrace._kernels.records import ALPHA, EPS, FAILED, PENDING, SOLVED, UNSURE, Points, Record

# What the sums come from, and so what the search may do.
EXACT, SKETCHED, BISECTED = range(3)

MAX_RESIDUAL = 1e-12
_MAX_STEPS = 300
_MAX_SKETCH_STEPS = 40
_AMPLIFIED = 32.0  # past this d mass / dy, rounding in y shows in the mass


@formula
def empty_y(point: Record) -> float:
    """A y that puts the threshold on the pivot: p is nothing, but its rate is not yet 0."""
    return float(-100 / point["power"]) if 0 < point["power"] < 1 else -100.0


@formula
def _unbend(change: float, power: float) -> float:
    """The change in log p when p^power / power grows by change·p^power."""
    return log1p(power * change) / power if power else change


@routine
def begin(point: Record) -> None:
    """Brackets y, and starts from the point's own y unless that is NaN.

    The paper's Algorithm 1 starts from f′(0), which is mostly −∞. The least loss has the largest
    density, so that lies between those of the flat distribution and of the point mass.
    """
    finite = point.least_weight + point.other_weight
    point.low = log1p(point.masked_weight / finite) if point.masked_weight else 0.0
    high = log1p((point.other_weight + point.masked_weight) / point.least_weight)
    point.high = max(point.low, min(high, 709 / max(point.power, 1.0)))
    if math.isnan(point.y):  # exact to first order in 1/λ
        point.y = point.low + _unbend(point.mean / (point.scale * point.lam), point.power)
    point.y = max(point.y, point.low) if point.y < point.high else point.high
    if point.held:
        point.low = point.high = point.y
    point.pivot = 0.0
    point.last_miss = point.candidate = np.inf
    point.steps = point.low_tried = point.high_tried = point.probing = 0
    point.status = PENDING


@formula
def _midpoint(point: Record) -> float:
    """Halves the bracket, in the exponent while it is wide: at large λ, y can be 1e-100."""
    low: float = point.low
    high: float = point.high
    if low == 0:
        return high * min(0.5, max(high, 1e-30))
    if 0 < 8 * low < high:
        return math.sqrt(low) * math.sqrt(high)
    return (low + high) / 2


@formula
def _newton(point: Record) -> float:
    a = point.power
    if point.pivot and a >= 1:  # the mass is convex in the density at the edge
        y: float = point.y + log1p(-point.excess / point.rate)
        if point.y == empty_y(point):  # that overshoots, and the old pivot's y knows better
            fall = a * (point.pivot - point.home_pivot) / (point.scale * point.lam)
            home = exp_pair(a * point.home_y)[0]
            if home - fall > 1e-13 * home:
                return min(y, math.log(home - fall) / a)
        return y
    # Newton on mass^a against p^a, which is exact for KL and wherever the losses are tied.
    log_mass = log_pair(point.mass, point.excess)
    bent = exp_pair(-a * log_mass)[1] / a if a else -log_mass
    return float(point.y + _unbend(point.mass * bent / point.rate, a))


@formula
def _noise(point: Record) -> float:
    """The rounding error to expect in the excess."""
    noise: float = 2 * EPS * point.variation + min(point.fuzz, _AMPLIFIED * EPS) + 1e-305
    if point.pivot:
        noise += EPS / (4 * max(point.power, 1.0))
    return noise + EPS * float(abs(point.y) * min(point.rate, _AMPLIFIED))


@formula
def _start_probe(point: Record) -> None:
    """Tries the threshold exactly on the candidate, to learn whether it is the last active loss.

    Near the threshold p^a is a small difference of large numbers, and at α > 2 its root is not
    small. Measured from the last active loss, p^a is a sum of positive terms.
    """
    point.home_pivot, point.home_y = point.pivot, point.y
    point.pivot, point.y = point.candidate, empty_y(point)
    point.probing = 1


@formula
def _end_probe(point: Record) -> bool:
    """Whether the candidate is the new pivot. If not, the search goes back to the old one."""
    point.probing = 0
    if point.excess <= _noise(point):
        point.low, point.last_miss, point.candidate = point.y, np.inf, np.inf
        point.high_tried = 0
        return True
    point.candidate, point.pivot = point.edge, point.home_pivot
    middle = _midpoint(point)
    point.y = middle if point.low < middle < point.high else point.home_y
    if not point.low < middle < point.high and point.candidate > point.pivot:
        _start_probe(point)
    return False


@routine
def step(point: Record, mode: int) -> None:
    """Reads the sums at y. Then moves y, or marks the point as ended."""
    point.excess -= point.masked_weight
    point.variation += point.masked_weight
    point.steps += 1
    if point.steps > (_MAX_SKETCH_STEPS if mode == SKETCHED else _MAX_STEPS):
        point.status = UNSURE if mode == SKETCHED else FAILED
        return
    if point.probing and not _end_probe(point):
        return

    # The mass rises with y, so it falls as N rises: Algorithm 1 moves the wrong end.
    miss, noise = abs(point.excess), _noise(point)
    if point.excess <= 0:
        point.low, point.low_tried = point.y, 1
    else:  # or NaN, from an overflow
        point.high, point.high_tried = point.y, 1
        point.candidate = min(point.candidate, point.edge)
    middle = _midpoint(point)
    collapsed = point.low_tried and point.high_tried and not point.low < middle < point.high
    converged = miss <= noise or max(miss, point.last_miss) <= min(8 * noise, MAX_RESIDUAL / 2)
    may_probe = mode == EXACT and point.floor > -np.inf and point.power > 0
    if may_probe and min(point.candidate, point.edge) > point.pivot:
        # At the last digit of y, only another pivot can do better.
        converged |= miss <= min(2 * EPS * abs(point.y) * point.rate, 1e-9)

    if converged or collapsed or point.low == point.high:
        if converged or point.candidate == np.inf:
            point.candidate = min(point.candidate, point.edge)
        blurred = point.rate * min(1.0, abs(point.y)) > _AMPLIFIED or point.rate > 1e20
        if may_probe and (blurred or miss > 8 * noise) and point.candidate > point.pivot:
            _start_probe(point)
        else:
            point.status = SOLVED
        return

    proposal = _newton(point) if mode != BISECTED else np.nan
    slow = point.steps > 2 and miss > 0.6 * point.last_miss
    point.last_miss = miss
    if proposal >= point.high and not point.high_tried:  # the root can sit on an end
        point.y = point.high
    elif proposal <= point.low and not point.low_tried:
        point.y = point.low
    elif point.low < proposal < point.high and not slow:
        point.y = proposal
    elif may_probe and point.power > 1 and point.pivot < point.candidate < np.inf:
        _start_probe(point)
    else:
        point.y = middle
        if not point.low < middle < point.high:
            point.y = point.low if point.high_tried else point.high


@formula
def _vouched(point: Record) -> bool:
    """Whether a sketch's own error estimates are all ten times inside the tolerances."""
    size = point.variation + point.y * point.rate
    slope = 1 + abs(point.level - point.rate_d / point.rate)
    shifted_objective = point.loss + point.scale * point.lam * point.cost
    return bool(
        point.excess_doubt <= 1e-13 * min(size, 1.0)
        # Near a pole, y and with it the effective sample size hang on a sliver of the mass.
        and point.excess_doubt <= max(1e-10 * point.rate, 8e-15 * size)
        and point.rate_doubt * (1 + abs(point.level)) <= 1e-10 * slope * point.rate
        and point.rate_d_doubt <= 1e-10 * slope * point.rate
        and point.loss_doubt <= 1e-12 * shifted_objective
        # Beside one huge loss, the objective is too large a measure for the risk.
        and point.loss_doubt <= 1e-10 * (abs(point.loss) + point.nearest)
        and point.cost_doubt <= 1e-10 * point.cost + 1e-16 * min(size, 1.0)
        and point.square_doubt <= 1e-10 * point.square
    )


@routine
def finish(point: Record, mode: int) -> None:
    """Turns the detailed sums at y into the reported fields."""
    mu = point.scale * point.lam
    if point.masked_weight:
        point.cost += point.masked_weight * point.empty_cost
    rise = mu * point.level + point.pivot  # −(N + least + shift·λ)
    if point.family == ALPHA and point.pivot:
        rise = point.loss + (point.power + 1) * mu * point.cost  # the same, without cancellation
    if point.spread < 1e-30 * mu and not point.masked_weight:
        rise = point.loss  # y may have underflowed
    point.normalization = -(rise + point.shift * point.lam) - point.least
    # Eq. 28 multiplies by Σ q h where it should divide.
    point.tilted_risk = point.least + point.rate_loss / point.rate
    point.slope = point.scale * (point.rate_d / point.rate - point.level) - point.shift
    point.risk = point.least + point.loss
    point.distance = max(point.scale * point.cost, 0.0)
    point.objective = point.least + (point.loss + point.lam * point.distance)
    point.ess_fraction = min(1 / point.square, 1.0)
    point.residual = abs(point.excess) + point.excess_doubt + point.fuzz

    last = (point.spread - point.pivot) / mu
    if point.pivot == point.spread:
        active = point.pivot == 0 or point.y > empty_y(point)
    else:
        active = point.lam > 0 and (point.floor == -np.inf or last < point.reach * (1 - 4 * EPS))
    point.admissible = active and not point.masked_weight

    # The standard error needs enough effective samples under P, and also under P_N: near a pole, N
    # follows the least loss. Past y = 300, q² underflows for just the samples that dominate.
    needed = min(max(0.25 / point.base_crowding, 30.0), 100.0)
    crowding = max(needed * point.crowding, 30 * point.rate_crowding / point.rate / point.rate)
    trusted = crowding <= 1 + 1e-9 and point.y < 300 and point.lam > 0
    deviation = math.sqrt(max(point.scatter, 0.0) + point.masked_square)
    point.standard_error = mu * deviation * (point.gain / point.rate) if trusted else np.nan

    # Each product is 0 unless its field is infinite or NaN.
    broken = 0 * point.normalization + 0 * point.slope + 0 * point.tilted_risk + 0 * point.objective
    sound = broken == 0 and point.square > 0 and point.residual <= MAX_RESIDUAL
    if mode == SKETCHED and not (sound and _vouched(point)):
        point.status = UNSURE
    elif not sound:
        point.status = FAILED


@routine
def advance(point: Record, mode: int) -> None:
    """One step towards every field. The costly sums are asked for once the root is near."""
    step(point, mode)
    if point.status == SOLVED and point.detailed:
        finish(point, mode)
    elif point.status == SOLVED:
        point.status, point.detailed = PENDING, 1
    elif mode != BISECTED and (point.last_miss < 1e-6 * point.variation or not point.power):
        point.detailed = 1


@kernel
def begin_all(points: Points, status: int) -> int:
    """Begins the points that have this status, and returns how many they are."""
    begun = 0
    for point in points:
        if point.status == status:
            begin(point)
            begun += 1
    return begun


@kernel
def advance_all(points: Points, mode: int) -> int:
    """Advances every pending point, and returns how many are still pending."""
    pending = 0
    for point in points:
        if point.status == PENDING:
            advance(point, mode)
            pending += point.status == PENDING
    return pending


@kernel
def finish_all(points: Points) -> None:
    """Reports the fields at each point's y, whether or not that is the root."""
    for point in points:
        point.excess -= point.masked_weight
        finish(point, EXACT)
