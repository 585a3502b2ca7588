"""The whole normalization function: anchored by bisection, and traced by the ODE."""

from __future__ import annotations

import math
import threading
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normtrace._api import export
from normtrace._api.diagnostics import Diagnostics
from normtrace._api.solution import Solution
from normtrace._arrays import Floats
from normtrace._data import checks
from normtrace._data.checks import Sense
from normtrace._generators import builtin
from normtrace._generators.builtin import DivergenceLike
from normtrace._generators.generator import Generator
from normtrace._kernels import results, root
from normtrace._kernels.constants import PANEL
from normtrace._kernels.state import PENDING, SOLVED, Points
from normtrace._runtime.lazy import lazy
from normtrace._solve import anchor, interpolant, ode, piecewise
from normtrace._solve.dispatch import LossesLike, make_problem
from normtrace._solve.pieces import REJECTED, VERIFIED, Pieces, Reports
from normtrace._solve.problem import Problem
from normtrace._solve.span import TYPICAL_POINTS
from normtrace.errors import InvalidParameterError

_totals = threading.Lock()
# So many λ reach most pieces, and yet are fewer than the points that fitting those would solve.
_CHEAPER_TO_SOLVE = range(PANEL + 1, 20 * PANEL)
_NO_GRID = np.empty(0)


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
    """The normalization function N over a span of λ, to be read at any λ in it.

    Bisection finds N at the largest λ, and `solve_ivp` follows the ODE N = λN′ − R(P_N) down from
    there. For a smooth generator, its steps become the pieces of a polynomial that is as accurate
    as `solve` and far quicker to read. Use `solve` for a few λ that you know beforehand.

    Args:
        losses: An array with a loss for each sample, or an `nt.Losses`. +∞ masks a sample.
        divergence: A name from `nt.DIVERGENCES`, an `nt.Alpha` or an `nt.Divergence`.
        span: The least and the greatest λ. By default it is the range over which P changes.
        weights: Q, in any scale. By default it is uniform.
        log_weights: The logs of the weights, in their place.
        sense: "max" favours high values, as for rewards or logits. The mask is then −∞.
        rtol: The ODE solver's tolerance. It sets how far the corrector has to move the ODE's
            prediction, and not how accurate the answers are.

    Returns:
        A curve. Call it for N, or use `at` for every field.

    Raises:
        InputError: If an argument is invalid. The message names it.
        NoSolutionError: If a sample is masked, and the divergence is infinite where P is 0.
        PrecisionError: If no span is given, and P changes only at λ too small for float64.

    Example:
        >>> curve = nt.trace([0.0, 1.0, 3.0], "kl", span=(0.1, 10))
        >>> round(curve(1.0), 6), curve.at([0.5, 2.0]).risk.round(4)
        (-1.7496, array([0.1255, 0.6974]))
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
    """The solution of one problem over a span of λ. `nt.trace` makes one.

    For a smooth generator it is a polynomial in log λ on each of a few pieces. A piece is fitted
    when a λ first falls in it, and is checked against the ODE. Where a piece cannot be verified,
    and for a clipped generator, each λ is solved, starting from the ODE's prediction.

    Threads can share a curve. If its first question is for a few hundred λ, those are solved, which
    costs less than fitting. In every other call, a λ gets the same digits whatever came before.

    Attributes:
        span: The least and the greatest λ.

    Example:
        >>> curve = nt.trace([0.0, 1.0, 3.0], "hellinger", span=(0.1, 10))
        >>> curve(curve.grid(3)).round(4)
        array([-0.0422, -0.3733, -1.1181])
        >>> curve.at(1.0).probabilities().round(4)
        array([0.8487, 0.126 , 0.0253])
    """

    def __init__(self, problem: Problem, span: tuple[float, float], rtol: float) -> None:
        self._problem, self.span = problem, span
        problem.require_answers(np.array(span))
        start = anchor.bisect(problem, span[1])
        self._anchor = float(start.points.result.normalization[0])
        self._path = ode.integrate(problem, start, span, rtol)
        has_length = math.log(span[1]) - math.log(span[0]) >= ode.SHORTEST_SPAN
        if has_length:
            problem.expect_many_solves()
        self._smooth = has_length and not problem.generator.clipped
        template = problem.points(np.array(span[1:]))
        self._pieces = Pieces(problem, self._path, template, self._smooth)
        self._first_grid: Floats | None = None
        self._largest_correction, self._raw_points = 0.0, 0  # of the λ that were solved

    @property
    def divergence(self) -> Generator:
        """The generator."""
        return self._problem.generator

    @property
    def sense(self) -> Sense:
        """Whether P favours low values ("min") or high ones ("max")."""
        return "min" if self._problem.sign > 0 else "max"

    @lazy
    def lambda_star(self) -> float:
        """At and below it, the largest losses get no probability; or P has an atom, at a pole."""
        return self._problem.lambda_star()

    @property
    def diagnostics(self) -> Diagnostics:
        """Of the whole curve, with the λ solved so far. It fits any pieces that are still to do."""
        reports = self._pieces.complete().reports
        return self._diagnose(reports, self._largest_correction, self._raw_points)

    @property
    def nbytes(self) -> int:
        """The memory that it holds now: roughly, and without the losses."""
        held = self._pieces.table.function, self._path.log_y
        return 4000 + sum(function.coefficients.nbytes for function in held)

    def __repr__(self) -> str:
        span = "λ from {:g} to {:g}".format(*self.span)
        return f"<Curve for {self.divergence.label}, sense {self.sense!r}, {span}>"

    def grid(self, num: int = TYPICAL_POINTS) -> Floats:
        """Values of λ over the span, evenly spaced in its logarithm.

        Args:
            num: How many. The first and the last are the ends of the span.

        Returns:
            The rising λ.

        Example:
            >>> nt.trace([0.0, 1.0], "kl", span=(0.1, 10)).grid(3)
            array([ 0.1,  1. , 10. ])
        """
        return np.geomspace(*self.span, checks.as_count(num, "num", 1))

    def __call__(self, lam: ArrayLike) -> Any:
        """N alone, which is quicker than `at(lam).normalization` and has the same digits.

        Args:
            lam: A number or an array, inside the span.

        Returns:
            A number, or an array of the same shape.

        Raises:
            OutsideCurveError: If a λ is outside the span.
            PrecisionError: If float64 cannot hold the answer.

        Example:
            >>> round(nt.trace([0.0, 1.0, 3.0], "kl")(1.0), 6)
            -1.7496
        """
        lams = checks.as_lambdas(lam)
        if self._is_first_grid(lams):
            return self.at(lams).normalization
        table, missing = self._pieces.table.function.evaluate(lams)
        values = table[0]
        if missing:
            self._require_inside(lams)
            lost = np.flatnonzero(~np.isfinite(values))
            values[lost] = self._fit_or_solve(lams.ravel()[lost])
        return values.reshape(lams.shape) if lams.ndim else values.item()

    def at(self, lam: ArrayLike, *, correct: bool = True) -> Solution:
        """The solution at each λ, with all that `solve` gives.

        Args:
            lam: A number or an array, inside the span.
            correct: False shows the ODE's own prediction, which is only as good as `rtol`.

        Returns:
            A solution of the shape of `lam`. Its `diagnostics` cover the pieces that it was read
            from, and the λ that were solved for it.

        Raises:
            OutsideCurveError: If a λ is outside the span.
            PrecisionError: If float64 cannot hold the answer.

        Example:
            >>> nt.trace([0.0, 1.0, 3.0], "kl").at([0.5, 2.0]).distance.round(4)
            array([0.7185, 0.1458])
        """
        lams = checks.as_lambdas(lam)
        self._require_inside(lams)
        if not (correct and lams.size):
            points, diagnostics = self._predict(lams.ravel())
        elif self._is_first_grid(lams):
            points, correction, raw_points = self._solve(lams.ravel())
            diagnostics = self._diagnose(Reports.zeros(0), correction, raw_points)
        else:
            points, diagnostics = self._read(lams.ravel())
        return Solution(self._problem, points, lams.shape, diagnostics)

    def export(self, tolerance: float | None = None) -> dict[str, Any]:
        """The curve as plain JSON types, which `nt.load_curve` evaluates without the samples.

        It holds N, the risk, the distance and the effective sample size, each with a bound on
        its error. docs/curves.md has the format.

        Args:
            tolerance: The relative error to allow. A larger one gives a smaller object. By default
                a smooth generator keeps the library's own tolerances. A clipped one gets 1e-4, or
                as near to that as about 300 pieces come.

        Returns:
            A dictionary for `json.dump`.

        Raises:
            InvalidParameterError: If the span is a single λ, or the tolerance is invalid or would
                need too many pieces.
            PrecisionError: If float64 cannot hold the answer somewhere in the span.

        Example:
            >>> blob = nt.trace([0.0, 1.0, 3.0], "kl").export()
            >>> blob["version"], round(nt.load_curve(blob)(1.0), 6)
            (1, -1.7496)
        """
        if self.span[0] == self.span[1]:
            raise InvalidParameterError("a single λ makes no function to export: widen the span")
        breaks = self._pieces.complete().function.breaks
        return export.export(self._problem, lambda lams: self._read(lams)[0], breaks, tolerance)

    def plot(self, **options: Any) -> Any:
        """A Matplotlib figure of N, risk, distance and effective sample size against λ.

        Args:
            **options: Those of `normtrace.plotting.plot`, such as `path` and `title`.

        Returns:
            The figure.

        Example:
            >>> figure = nt.trace([0.0, 1.0, 3.0], "kl").plot(title="Three losses")
        """
        from normtrace.plotting import plot

        return plot(self, **options)

    def _require_inside(self, lams: Floats) -> None:
        piecewise.require_inside(lams, self.span, "trace a wider span, or use solve")

    def _is_first_grid(self, lams: Floats) -> bool:
        """Many curves are traced for one grid of λ, which costs less to solve than to fit.

        If that grid comes again, it is solved again, so that one question has one answer.
        """
        if self._first_grid is None:
            self._first_grid = lams.ravel().copy() if lams.size in _CHEAPER_TO_SOLVE else _NO_GRID
        return lams.size == len(self._first_grid) > 0 and np.array_equal(
            lams.flat, self._first_grid
        )

    def _fit_or_solve(self, lams: Floats) -> Floats:
        """N where no polynomial is at hand."""
        (values,), missing = self._pieces.covering(lams)[0].function.evaluate(lams)
        if missing:
            lost = ~np.isfinite(values)
            values[lost] = self._solve(lams[lost])[0].result.normalization
        return np.asarray(values)

    def _predict(self, lams: Floats) -> tuple[Points, Diagnostics]:
        points = self._pieces.predict(lams)
        if lams.size:
            root.begin_all(points.data, PENDING)
            points.search.detailed = True
            self._problem.integrate(points)
            results.report_all(points.data)
        return points, self._diagnose(Reports.zeros(0))

    def _read(self, lams: Floats) -> tuple[Points, Diagnostics]:
        """From the polynomials, and by solving where there is none."""
        (function, reports), numbers = self._pieces.covering(lams)
        used = reports.take(np.flatnonzero(np.bincount(numbers)))
        if not (used.status == VERIFIED).any():
            points, correction, raw_points = self._solve(lams)
            return points, self._diagnose(used, correction, raw_points)
        known = np.flatnonzero(reports.status[numbers] == VERIFIED)
        points = read = self._pieces.pending(lams[known])
        values = function.evaluate(lams[known], interpolant.COUNT)[0]
        interpolant.restore(self._problem, read, values, reports.residual[numbers[known]])
        if len(known) < len(lams):
            points = self._pieces.pending(lams)
            points.put(known, read)
        correction, raw_points = 0.0, 0
        if len(lost := np.flatnonzero(points.status != SOLVED)):
            solved, correction, raw_points = self._solve(lams[lost])
            points.put(lost, solved)
        self._problem.require_solved(points)
        return points, self._diagnose(used, correction, raw_points)

    def _solve(self, lams: Floats) -> tuple[Points, float, int]:
        """Also the largest correction, and how many points needed the samples."""
        problem, points = self._problem, self._pieces.predict(lams)
        root.begin_all(points.data, PENDING)
        predicted = points.search.y.copy()
        raw_points = problem.solve(points)
        problem.require_solved(points)
        correction = float(np.abs(problem.generator.log_peaks(points) - predicted).max())
        with _totals:
            self._largest_correction = max(self._largest_correction, correction)
            self._raw_points += raw_points
        return points, correction, raw_points

    def _diagnose(self, used: Reports, correction: float = 0.0, raw_points: int = 0) -> Diagnostics:
        return Diagnostics(
            anchor_lam=self.span[1],
            anchor_normalization=self._anchor,
            rhs_calls=self._path.rhs_calls,
            largest_correction=float(used.correction.max(initial=correction)),
            raw_points=raw_points + int(used.raw_points.sum()),
            pieces=int(np.count_nonzero(used.status == VERIFIED)),
            unverified_pieces=self._smooth * int(np.count_nonzero(used.status == REJECTED)),
            largest_defect=float(used.defect.max(initial=0.0)),
        )
