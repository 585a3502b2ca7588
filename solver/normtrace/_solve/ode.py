"""The paper's ODE, N = λN′ − R(P_N), integrated from the anchor down the span.

Rewritten for y = log p at the least loss, it is dy/d log λ = −(R(P_N) − least) / (λ p f″(p)).
N itself would cancel. The log of y is linear at both ends, and errors in it shrink on the way down,
so that is what is integrated, and the anchor is the largest λ.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.integrate import OdeSolution, solve_ivp

from normtrace._arrays import Floats
from normtrace._kernels.chebyshev import POSITIONS
from normtrace._kernels.series import SLACK
from normtrace._kernels.state import PENDING
from normtrace._solve.anchor import Anchor
from normtrace._solve.piecewise import Piecewise, fit
from normtrace._solve.problem import Problem

SHORTEST_SPAN = 1e-6  # in log λ: across less, the anchor predicts well enough
_CALL_BUDGET = 10_000
_TINY = 1e-300
_STEEPEST = 1e6
_MAX_LOG_Y = 7.0  # above any y that float64 can exponentiate
_LONGEST_STEP = 3.0  # in log λ
_LEAST_RATIO = 2.0  # of the ends of a piece


class Path(NamedTuple):
    log_y: Piecewise  # with a piece for each step of the solver
    rhs_calls: int

    def predict(self, lams: Floats) -> Floats:
        """y at each λ."""
        table, _ = self.log_y.evaluate(lams)
        return np.asarray(np.exp(np.minimum(table[0], _MAX_LOG_Y)))

    def breaks(self) -> Floats:
        """The ends of the steps, without those that would leave a needlessly short piece."""
        start, *inner, stop = self.log_y.breaks
        kept = [start]
        for lam in inner:
            if kept[-1] <= lam / _LEAST_RATIO and lam <= stop / _LEAST_RATIO:
                kept.append(lam)
        return np.array([*kept, stop])


def integrate(problem: Problem, anchor: Anchor, span: tuple[float, float], rtol: float) -> Path:
    points, nodes, generator = anchor.points.copy(), problem.predictor_nodes(), problem.generator
    start = math.log(max(points.search.y[0], _TINY))
    length = math.log(span[1]) - math.log(span[0])
    if length < SHORTEST_SPAN or anchor.lowest_y == anchor.highest_y:
        return Path(_constant(start, span, length), 0)

    points.status, points.search.detailed = PENDING, False
    lam, y, curvature = points.lam, points.search.y, points.pivot.curvature
    rate, rate_d = points.sums.rate, points.sums.rate_d
    ceiling, calls = math.log(anchor.highest_y), 0

    def derivative(log_lam: float, log_y: Floats) -> list[float]:
        nonlocal calls
        if calls == _CALL_BUDGET:  # go flat, and leave the rest to the corrector
            return [0.0]
        calls += 1
        lam[0], y[0] = math.exp(log_lam), max(math.exp(min(log_y[0], ceiling)), _TINY)
        generator.integrate(points, nodes)
        below = rate.item() * curvature.item() * y.item()
        fall = rate_d.item() / below if below > 0 else 0.0
        return [-min(fall, _STEEPEST) if fall > 0 else 0.0]  # a NaN would hang the solver

    found = solve_ivp(
        derivative,
        (math.log(span[1]), math.log(span[0])),
        [start],
        method="RK23" if generator.clipped else "RK45",  # high order is wasted on kinks
        dense_output=True,
        rtol=1e-13,  # an absolute error in log y is a relative one in y
        atol=rtol,
        first_step=min(length, 1.0),
        max_step=_LONGEST_STEP,
    )
    if found.sol is None or not found.success:
        return Path(_constant(start, span, length), calls)
    return Path(_steps(found.sol, span), calls)


def _steps(solution: OdeSolution, span: tuple[float, float]) -> Piecewise:
    """SciPy's own evaluation is slow, and its last digit depends on the other λ in the call."""
    ends, steps = solution.ts[::-1], solution.interpolants[::-1]
    nodes = ends[:-1, None] + np.diff(ends)[:, None] * POSITIONS
    values = np.array([step(own) for step, own in zip(steps, nodes, strict=True)])
    breaks = np.array([span[0], *np.exp(ends[1:-1]), span[1]])
    has_length = breaks[1:] > breaks[:-1] * SLACK
    return Piecewise.of(np.append(span[0], breaks[1:][has_length]), fit(values[has_length]))


def _constant(log_y: float, span: tuple[float, float], length: float) -> Piecewise:
    count = math.floor(length / _LONGEST_STEP) + 1
    breaks = np.geomspace(*span, count + 1) if span[0] < span[1] else span[0] * np.array([1, 2.0])
    return Piecewise.of(breaks, fit(np.full((count, 1, len(POSITIONS)), log_y)))
