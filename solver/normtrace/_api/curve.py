"""The whole normalization function: anchor by bisection, trace by the ODE, correct by Newton."""

import math
import threading
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import OdeSolution, solve_ivp

from normtrace._api.solution import Diagnostics, Solution
from normtrace._arrays import Floats
from normtrace._data import checks
from normtrace._data.checks import Sense
from normtrace._generators import divergences
from normtrace._generators.divergences import DivergenceLike, Generator
from normtrace._kernels import records, root
from normtrace._kernels.records import Points
from normtrace._runtime.lazy import lazy
from normtrace._solve import LossesLike, Problem, pose
from normtrace._solve import span as landmarks
from normtrace._solve.base import search
from normtrace.errors import InvalidParameterError, OutsideCurveError

_CALL_BUDGET = 10_000
_SLACK = 1 + 1e-12  # a grid from logspace can end an ulp or two outside its span
_TINY = 1e-300
_totals = threading.Lock()


def trace(
    losses: LossesLike,
    divergence: DivergenceLike,
    span: tuple[float, float] | None = None,
    *,
    weights: ArrayLike | None = None,
    sense: Sense = "min",
    rtol: float = 1e-3,
) -> "Curve":
    """N over a span of λ; by default, the span over which P changes.

    `rtol` is the ODE solver's. It sets how far the corrector has to go, not the answer's accuracy.
    """
    generator, rtol = divergences.divergence(divergence), checks.as_number(rtol, "rtol")
    if not 1e-13 <= rtol < 1:
        raise InvalidParameterError(f"rtol is {rtol:g}: it must be at least 1e-13 and below 1")
    if span is not None:
        ends = checks.as_lambdas(span, "span")
        if ends.shape != (2,) or ends[0] > ends[1]:
            raise InvalidParameterError("span must be a pair (start, stop) with start ≤ stop")
        span = float(ends[0]), float(ends[1])
    problem = pose(losses, generator, weights, sense, solves=landmarks.TYPICAL_POINTS)
    return Curve(problem, span or landmarks.natural_span(problem), rtol)


def _integrate_ode(
    problem: Problem, span: tuple[float, float], rtol: float
) -> tuple[OdeSolution | float, Diagnostics]:
    """log y against log λ, or its one value if it is constant.

    N = λN′ − R(P_N), rewritten for y = log p at the least loss, is
    dy/d log λ = −(R(P_N) − least) / (λ p f″(p)). N itself would cancel. The log of y is linear at
    both ends, and errors in it shrink on the way down, so the anchor is the largest λ.
    """
    points, nodes = problem.points(np.array(span[1:])), problem.guide()
    generator, point = problem.generator, points[0]
    root.begin_all(points, records.PENDING)
    low, high = float(point["low"]), float(point["high"])
    search(points, lambda pending: generator.integrate(pending, nodes), root.BISECTED)
    anchor, start = float(point["normalization"]), math.log(max(point["y"], _TINY))
    length = math.log(span[1]) - math.log(span[0])
    if length == 0 or low == high:
        return start, Diagnostics(span[1], anchor, 0)

    point["status"], point["detailed"] = records.PENDING, 0
    lam, y, rate, rate_d, gain = (points[name] for name in ("lam", "y", "rate", "rate_d", "gain"))
    ceiling, calls = math.log(high), 0

    def derivative(log_lam: float, log_y: Floats) -> list[float]:
        nonlocal calls
        if calls == _CALL_BUDGET:  # go flat, and leave the rest to the corrector
            return [0.0]
        calls += 1
        lam[0], y[0] = math.exp(log_lam), max(math.exp(min(log_y[0], ceiling)), _TINY)
        generator.integrate(points, nodes)
        below = rate.item() * gain.item() * y.item()
        fall = rate_d.item() / below if below > 0 else 0.0
        return [-min(fall, 1e6) if fall > 0 else 0.0]  # a NaN would hang the solver

    path = solve_ivp(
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
    return path.sol if path.sol and len(path.t) > 1 else start, Diagnostics(span[1], anchor, calls)


class Curve:
    """N over `span`. Any λ in it costs a few sums over the sketch, whatever the sample size."""

    def __init__(self, problem: Problem, span: tuple[float, float], rtol: float) -> None:
        self._problem, self.span = problem, span
        self._path, self.diagnostics = _integrate_ode(problem, span, rtol)

    @property
    def divergence(self) -> Generator:
        return self._problem.generator

    @property
    def sense(self) -> Sense:
        return "min" if self._problem.sign > 0 else "max"

    @lazy
    def lambda_star(self) -> float:
        """At and below it, the largest losses get no probability."""
        return landmarks.lambda_star(self._problem)

    @property
    def nbytes(self) -> int:
        """Roughly, and without the losses."""
        return 2000 + 200 * self.diagnostics.rhs_calls

    def __repr__(self) -> str:
        span = "λ from {:g} to {:g}".format(*self.span)
        return f"<Curve for {self.divergence.label}, sense {self.sense!r}, {span}>"

    def grid(self, num: int = landmarks.TYPICAL_POINTS) -> Floats:
        """Values of λ over the span, evenly spaced in its logarithm."""
        return np.geomspace(*self.span, checks.as_count(num, "num", 1))

    def __call__(self, lam: ArrayLike) -> Any:
        """N at a number or an array."""
        return self.at(lam).normalization

    def at(self, lam: ArrayLike, *, correct: bool = True) -> Solution:
        """The solution at each λ. Without `correct`, it is only as good as the ODE's tolerance."""
        lams = checks.as_lambdas(lam)
        points = self._predict(lams)
        problem, own = (
            self._problem,
            replace(self.diagnostics, largest_correction=0.0, raw_points=0),
        )
        if not lams.size:
            return Solution(problem, points, lams.shape, own)
        if not correct:
            points["detailed"] = 1
            problem.integrate(points)
            root.finish_all(points)
            return Solution(problem, points, lams.shape, own)

        predicted = points["y"].copy()
        raw_points = problem.solve(points)
        problem.require_solved(points)
        correction = float(np.abs(problem.generator.log_peaks(points) - predicted).max())
        with _totals:
            self.diagnostics = replace(
                self.diagnostics,
                largest_correction=max(self.diagnostics.largest_correction, correction),
                raw_points=self.diagnostics.raw_points + raw_points,
            )
        own = replace(own, largest_correction=correction, raw_points=raw_points)
        return Solution(problem, points, lams.shape, own)

    def _predict(self, lams: Floats) -> Points:
        start, stop = self.span
        outside = (lams * _SLACK < start) | (lams > stop * _SLACK)
        if outside.any():
            first = int(outside.argmax())
            where = f" at index {checks.place(first, lams.shape)}" if lams.ndim else ""
            raise OutsideCurveError(
                f"λ = {lams.flat[first]:.15g}{where} is outside the curve's span, {start:.15g} to "
                f"{stop:.15g}: trace a wider span, or use solve"
            )
        points, path = self._problem.points(lams), self._path
        if lams.size:
            log_y = path if isinstance(path, float) else path(np.log(points["lam"]))[0]
            points["y"] = np.exp(np.minimum(log_y, 7.0))
        root.begin_all(points, records.PENDING)
        return points

    def plot(self, **options: Any) -> Any:
        """A Matplotlib figure of N, risk, distance and effective sample size against λ."""
        from normtrace.plotting import plot

        return plot(self, **options)
