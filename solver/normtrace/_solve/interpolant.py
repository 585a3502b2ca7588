"""What a piece of a curve holds, and how it is verified.

For a smooth generator, y and the sums at the root are analytic in log λ. So their polynomials can
stand in for both the search and the pass over the samples, and `results` turns them into fields as
it does any others. N has a series of its own, so that it can be read alone.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from normtrace._arrays import Flags, Floats
from normtrace._kernels import results
from normtrace._kernels.chebyshev import POSITIONS
from normtrace._kernels.constants import EPS, LIFT, MAX_RESIDUAL, PANEL
from normtrace._kernels.state import SOLVED, Points
from normtrace._solve import piecewise
from normtrace._solve.problem import Problem

MAX_DEFECT = 1e-10
_TINY = 1e-320
_NOISE = 1e4  # a series that has stopped falling within this many tolerances has met its rounding

_BETWEEN = POSITIONS[1:] + POSITIONS[:-1] - 1  # x halfway from each node to the next
_VALUES = chebyshev.chebval(_BETWEEN, np.eye(PANEL))
_SLOPES = chebyshev.chebval(_BETWEEN, chebyshev.chebder(np.eye(PANEL)))


class Series(NamedTuple):
    """The functions of λ on each piece. Losses count from the least, and N is N + least."""

    normalization: Floats
    tilted_risk: Floats
    y: Floats
    risk: Floats
    cost: Floats
    log_rate: Floats
    log_square: Floats
    # For the effective samples and the standard error. Each lies between 0 and about 1.
    q2: Floats
    q2_p2: Floats
    q2_excess2: Floats
    q2_tilted2: Floats


COUNT, _Y = len(Series._fields), Series._fields.index("y")


class Fit(NamedTuple):
    """Each has the pieces along its first axis."""

    coefficients: Floats  # [piece, series, degree], with N itself in the first series
    defect: Floats
    residual: Floats
    miss: Floats  # the worst of all its errors, as a multiple of what is allowed; or +∞
    hopeless: Flags  # whether shorter pieces would do no better


def fit(points: Points, accepted: Flags, nearest: float) -> Fit:
    """From solved points at the nodes of some pieces. `nearest` is the least ℓ above 0."""
    with np.errstate(all="ignore"):
        values, allowed = _tabulate(points, nearest)
        usable = accepted.reshape(-1, PANEL) & np.isfinite(values).all(1)
        coefficients = piecewise.fit(values)
        sizes = np.abs(coefficients)
        tails, rounding = sizes[..., -1] + sizes[..., -2], EPS * sizes.sum(-1)
        errors = tails + rounding
        misses = errors / (allowed.min(-1) + _TINY)

        lams, shift = points.lam.reshape(-1, PANEL), float(points.generator.shift[0])
        defect = ode_defect(coefficients, lams[:, 0], lams[:, -1], shift)
        mass_error = points.sums.rate.reshape(-1, PANEL) * errors[:, _Y, None]
        residual = (points.result.residual.reshape(-1, PANEL) + mass_error).max(-1)
        miss = np.max([misses.max(1), defect / MAX_DEFECT, residual / MAX_RESIDUAL], 0)

        is_level = sizes[..., PANEL // 2] + sizes[..., PANEL // 2 + 1] < 4 * tails
        is_noise = is_level & (misses > 1) & (misses < _NOISE) & (tails > 4 * rounding)
        is_noise |= 4 * EPS * np.abs(values).min(-1) > allowed.max(-1) + _TINY  # as a huge y is
        coefficients[:, 0, 0] -= points.samples.least[0]
    miss[~usable.all(1) | np.isnan(miss)] = np.inf
    return Fit(coefficients, defect, residual, miss, is_noise.any(1) | ~usable.any(1))


def ode_defect(coefficients: Floats, starts: Floats, stops: Floats, shift: float) -> Floats:
    """How far each piece is from N = λN′ − R(P_N) between its nodes, relative to the terms.

    N and R(P_N) come from different sums, and N′ only from the polynomial, so none of them can
    be wrong alone without breaking the equation.
    """
    widths = np.log(stops / starts)[:, None]
    lams = piecewise.lams_across(starts, stops, (_BETWEEN + 1) / 2)
    normalization, tilted_risk = (coefficients[:, :2] @ _VALUES).swapaxes(0, 1)
    growth = (coefficients[:, :1] @ _SLOPES)[:, 0] * (2 / widths)
    size = np.abs(normalization) + np.abs(tilted_risk) + abs(shift) * lams + _TINY
    # A derivative over less than the usual width magnifies rounding, and moves N by that much less.
    return np.asarray(
        (np.abs(growth - tilted_risk - normalization) / size * np.minimum(widths, 1)).max(-1)
    )


def restore(problem: Problem, points: Points, values: Floats, residuals: Floats) -> None:
    """Makes pending points into solved ones, from their values as [series, point]."""
    series, sums, scale = Series(*values), points.sums, problem.generator.scale
    points.search.y = np.maximum(series.y, 0.0)
    problem.generator.describe_pivots(points)
    rate, tilted_risk = np.exp(series.log_rate), np.maximum(series.tilted_risk, 0.0)
    sums.mass, sums.rate, sums.rate_loss = 1.0, rate, rate * tilted_risk
    sums.rate_d = rate * (tilted_risk / (scale * points.lam))
    sums.loss, sums.cost = np.maximum(series.risk, 0.0), series.cost
    sums.square = np.exp(series.log_square)
    sums.q2, sums.q2_p2 = LIFT**2 * series.q2, LIFT**2 * series.q2_p2
    sums.q2_excess2 = LIFT**2 * series.q2_excess2
    sums.q2_rate2 = (LIFT * rate) ** 2 * series.q2_tilted2
    sums.excess, points.errors.excess = points.samples.masked_weight, residuals
    points.status = SOLVED
    results.report_all(points.data)
    points.result.normalization = series.normalization


def _tabulate(points: Points, nearest: float) -> tuple[Floats, Floats]:
    """The series at the nodes, and errors that keep every field ten times inside its tolerance.

    Both are [piece, series, node].
    """
    # Reported again for a least loss of 0, so that no field loses digits to an offset.
    points = points.copy()
    result, sums, generator, lam = points.result, points.sums, points.generator, points.lam
    masked = float(points.samples.masked_weight[0])
    cost = sums.cost - (masked and masked * generator.cost_at_zero[0])  # each report adds that
    points.samples.least, sums.cost = 0.0, cost
    results.report_all(points.data)

    rate = sums.rate
    values = Series(
        normalization=result.normalization,
        tilted_risk=result.tilted_risk,
        y=points.search.y,
        risk=result.risk,
        cost=cost,
        log_rate=np.log(rate),
        log_square=np.log(sums.square),
        q2=sums.q2 / LIFT**2,
        q2_p2=sums.q2_p2 / LIFT**2,
        q2_excess2=sums.q2_excess2 / LIFT**2,
        q2_tilted2=sums.q2_rate2 / (LIFT * rate) ** 2,
    )
    slope, in_log = 1e-10 * (1 + np.abs(result.slope)), np.full(len(points), 1e-10)
    for_mass = np.minimum(0.3 * MAX_RESIDUAL / rate, in_log)
    allowed = Series(
        normalization=1e-13 * (np.abs(values.normalization) + lam * abs(generator.shift[0])),
        tilted_risk=np.minimum(slope * lam, 1e-10 * (values.tilted_risk + nearest)),
        y=np.minimum(for_mass, slope / (generator.scale * points.pivot.curvature)),
        # Beside one huge loss, the objective is too large a measure for the risk.
        risk=np.minimum(1e-12 * result.objective, 1e-10 * (values.risk + nearest)),
        cost=1e-10 * sums.cost + np.minimum(1e-16, 1e-11 * result.objective / lam) + 1e-300,
        log_rate=in_log,
        log_square=in_log,
        q2=1e-10 * values.q2,
        q2_p2=1e-10 * values.q2_p2,
        # Where nearly all of Q has one density, this sum is lost in the rounding of the others.
        q2_excess2=1e-9 * values.q2_excess2 + 1e-14 * values.y**2 * values.q2 + 1e-300,
        q2_tilted2=1e-7 * values.q2_tilted2,  # it only says when to withhold the standard error
    )
    table = np.array([values, allowed]).reshape(2, COUNT, -1, PANEL).swapaxes(1, 2).copy()
    return table[0], table[1]
