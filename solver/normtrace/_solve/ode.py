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
from normtrace._kernels.state import PENDING
from normtrace._solve.anchor import Anchor
from normtrace._solve.problem import Problem

_CALL_BUDGET = 10_000
_TINY = 1e-300
_STEEPEST = 1e6
_MAX_LOG_Y = 7.0  # above any y that float64 can exponentiate


class Path(NamedTuple):
    """log y against log λ, or its one value if it is constant."""

    log_y: OdeSolution | float
    rhs_calls: int

    def predict(self, lams: Floats) -> Floats:
        """y at each λ."""
        log_y = self.log_y if isinstance(self.log_y, float) else self.log_y(np.log(lams))[0]
        return np.asarray(np.exp(np.minimum(log_y, _MAX_LOG_Y)))


def integrate(problem: Problem, anchor: Anchor, span: tuple[float, float], rtol: float) -> Path:
    points, nodes, generator = anchor.points.copy(), problem.predictor_nodes(), problem.generator
    start = math.log(max(points.search.y[0], _TINY))
    length = math.log(span[1]) - math.log(span[0])
    if length == 0 or anchor.lowest_y == anchor.highest_y:
        return Path(start, 0)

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
        max_step=3.0,
    )
    return Path(found.sol if found.sol and len(found.t) > 1 else start, calls)
