"""The fields of a solution, from the detailed sums at its y."""

import math
from collections.abc import Sequence

import numpy as np

from normtrace._kernels.constants import EPS, LIFT, MAX_RESIDUAL
from normtrace._kernels.jit import formula, kernel, routine
from normtrace._kernels.state import FAILED, UNVERIFIED, Point

FEW_SAMPLES = 30.0  # fewer effective samples than this give no standard error
_ALWAYS_ENOUGH = 100.0
_LIFT_SQUARED = LIFT * LIFT


@formula
def empty_y(power: float) -> float:
    """A y that puts the threshold on the pivot: p is nothing, but its rate is not yet 0."""
    return -100 / power if 0 < power < 1 else -100.0


@routine
def report(point: Point, on_sketch: bool) -> None:
    """Fills in `point.result`. If that cannot be trusted, the point is FAILED or UNVERIFIED."""
    generator, samples, sums, result = point.generator, point.samples, point.sums, point.result
    if samples.masked_weight:
        sums.cost += samples.masked_weight * generator.cost_at_zero
    result.normalization = -(_rise(point) + generator.shift * point.lam) - samples.least
    # Eq. 28 multiplies by Σ q h where it should divide.
    result.tilted_risk = samples.least + sums.rate_loss / sums.rate
    result.slope = generator.scale * (sums.rate_d / sums.rate - point.pivot.slope) - generator.shift
    result.risk = samples.least + sums.loss
    result.distance = max(generator.scale * sums.cost, 0.0)
    result.objective = samples.least + (sums.loss + point.lam * result.distance)
    result.ess_fraction = min(1 / sums.square, 1.0)
    result.effective_samples = max(_LIFT_SQUARED / sums.q2_p2, 1.0)
    result.residual = abs(sums.excess) + point.errors.excess + sums.formula_error
    result.admissible = _largest_loss_is_active(point) and not samples.masked_weight
    result.standard_error = _standard_error(point)

    # Each product is 0 unless its field is infinite or NaN.
    broken = 0 * result.normalization + 0 * result.slope
    broken += 0 * result.tilted_risk + 0 * result.objective
    sound = broken == 0 and sums.square > 0 and result.residual <= MAX_RESIDUAL
    if on_sketch and not (sound and _within_tolerance(point)):
        point.status = UNVERIFIED
    elif not sound:
        point.status = FAILED


@formula
def _rise(point: Point) -> float:
    """−(N + least + shift·λ)."""
    generator, sums, mu = point.generator, point.sums, point.generator.scale * point.lam
    if point.samples.spread < 1e-30 * mu and not point.samples.masked_weight:
        return sums.loss  # y may have underflowed
    if generator.is_power and point.search.pivot > 0:  # the last form would cancel
        return sums.loss + (generator.power + 1) * mu * sums.cost
    return mu * point.pivot.slope + point.search.pivot


@formula
def _largest_loss_is_active(point: Point) -> bool:
    generator, search, spread = point.generator, point.search, point.samples.spread
    if search.pivot == spread:
        return search.pivot == 0 or search.y > empty_y(generator.power)
    d = (spread - search.pivot) / (generator.scale * point.lam)
    inside = generator.slope_at_zero == -np.inf or d < point.pivot.threshold * (1 - 4 * EPS)
    return point.lam > 0 and inside


@formula
def _standard_error(point: Point) -> float:
    """Of N. NaN without enough effective samples under P, and also under P_N.

    Near a pole N follows the least loss, which only P_N shows.
    """
    sums = point.sums
    needed = min(max(0.25 * _LIFT_SQUARED / sums.q2, FEW_SAMPLES), _ALWAYS_ENOUGH)
    shortage = max(needed * sums.q2_p2, FEW_SAMPLES * sums.q2_rate2 / sums.rate / sums.rate)
    if not (shortage <= (1 + 1e-9) * _LIFT_SQUARED and point.lam > 0):
        return np.nan
    variance = max(sums.q2_excess2, 0.0) / _LIFT_SQUARED + point.samples.masked_square
    mu = point.generator.scale * point.lam
    return mu * math.sqrt(variance) * (point.pivot.curvature / sums.rate)


@formula
def _within_tolerance(point: Point) -> bool:
    """Whether a sketch's own error estimates are all ten times inside the tolerances."""
    sums, errors, pivot_slope = point.sums, point.errors, point.pivot.slope
    size = sums.variation + point.search.y * sums.rate
    slope = 1 + abs(pivot_slope - sums.rate_d / sums.rate)
    shifted_objective = sums.loss + point.generator.scale * point.lam * sums.cost
    return (
        errors.excess <= 1e-13 * min(size, 1.0)
        # Near a pole, y and with it the effective sample size hang on a sliver of the mass.
        and errors.excess <= max(1e-10 * sums.rate, 8e-15 * size)
        and errors.rate * (1 + abs(pivot_slope)) <= 1e-10 * slope * sums.rate
        and errors.rate_d <= 1e-10 * slope * sums.rate
        and errors.loss <= 1e-12 * shifted_objective
        # Beside one huge loss, the objective is too large a measure for the risk.
        and errors.loss <= 1e-10 * (abs(sums.loss) + point.samples.nearest)
        and errors.cost <= 1e-10 * sums.cost + 1e-16 * min(size, 1.0)
        and errors.square <= 1e-10 * sums.square
        and errors.q2_p2 <= 1e-10 * sums.q2_p2
    )


@kernel
def report_all(points: Sequence[Point]) -> None:
    """Reports the fields at each point's y, whether or not that is the root."""
    for point in points:
        point.sums.excess -= point.samples.masked_weight
        report(point, False)
