"""The whole normalization function: anchor by bisection, trace by the ODE, correct by Newton."""

from __future__ import annotations

import threading
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normtrace._api.solution import Diagnostics, Solution
from normtrace._arrays import Floats
from normtrace._data import checks
from normtrace._data.checks import Sense
from normtrace._generators import builtin
from normtrace._generators.builtin import DivergenceLike
from normtrace._generators.generator import Generator
from normtrace._kernels import results, root
from normtrace._kernels.state import PENDING, Points
from normtrace._runtime.lazy import lazy
from normtrace._solve import anchor, ode
from normtrace._solve.dispatch import LossesLike, make_problem
from normtrace._solve.problem import Problem
from normtrace._solve.span import TYPICAL_POINTS
from normtrace.errors import InvalidParameterError, OutsideCurveError

_SLACK = 1 + 1e-12  # a grid from logspace can end an ulp or two outside its span
_totals = threading.Lock()


def trace(
    losses: LossesLike,
    divergence: DivergenceLike,
    span: tuple[float, float] | None = None,
    *,
    weights: ArrayLike | None = None,
    log_weights: ArrayLike | None = None,
    sense: Sense = "min",
    rtol: float = 1e-3,
) -> Curve:
    """N over a span of λ; by default, the span over which P changes.

    `rtol` is the ODE solver's. It sets how far the corrector has to go, not the answer's accuracy.
    """
    generator, rtol = builtin.divergence(divergence), checks.as_number(rtol, "rtol")
    if not 1e-13 <= rtol < 1:
        raise InvalidParameterError(f"rtol is {rtol:g}: it must be at least 1e-13 and below 1")
    if span is not None:
        ends = checks.as_lambdas(span, "span")
        if ends.shape != (2,) or ends[0] > ends[1]:
            raise InvalidParameterError("span must be a pair (start, stop) with start ≤ stop")
        span = float(ends[0]), float(ends[1])
    problem = make_problem(losses, generator, weights, log_weights, sense, solves=TYPICAL_POINTS)
    return Curve(problem, span or problem.natural_span(), rtol)


class Curve:
    """N over `span`. Any λ in it costs a few sums over the sketch, whatever the sample size."""

    def __init__(self, problem: Problem, span: tuple[float, float], rtol: float) -> None:
        self._problem, self.span = problem, span
        start = anchor.bisect(problem, span[1])
        self._path = ode.integrate(problem, start, span, rtol)
        normalization = float(start.points.result.normalization[0])
        self.diagnostics = Diagnostics(span[1], normalization, self._path.rhs_calls)

    @property
    def divergence(self) -> Generator:
        return self._problem.generator

    @property
    def sense(self) -> Sense:
        return "min" if self._problem.sign > 0 else "max"

    @lazy
    def lambda_star(self) -> float:
        """At and below it, the largest losses get no probability."""
        return self._problem.lambda_star()

    @property
    def nbytes(self) -> int:
        """Roughly, and without the losses."""
        return 2000 + 200 * self.diagnostics.rhs_calls

    def __repr__(self) -> str:
        span = "λ from {:g} to {:g}".format(*self.span)
        return f"<Curve for {self.divergence.label}, sense {self.sense!r}, {span}>"

    def grid(self, num: int = TYPICAL_POINTS) -> Floats:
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
            points.search.detailed = True
            problem.integrate(points)
            results.report_all(points.data)
            return Solution(problem, points, lams.shape, own)

        predicted = points.search.y.copy()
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
        points = self._problem.points(lams)
        if lams.size:
            points.search.y = self._path.predict(points.lam)
        root.begin_all(points.data, PENDING)
        return points

    def plot(self, **options: Any) -> Any:
        """A Matplotlib figure of N, risk, distance and effective sample size against λ."""
        from normtrace.plotting import plot

        return plot(self, **options)
