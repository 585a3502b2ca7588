"""The traced function: a piece for each step of the ODE, cut until it is verified.

A piece is fitted when a λ first falls in it. What it becomes depends only on its ends, so an answer
is the same whatever was asked before. A table never changes once it is made: threads that meet
may both fit a piece, but need no lock.
"""

from typing import NamedTuple

import numpy as np

from normtrace._arrays import Flags, Floats, Ints
from normtrace._kernels.constants import PANEL
from normtrace._kernels.records import RecordArray, real, whole
from normtrace._kernels.state import SOLVED, Points
from normtrace._runtime.lazy import lazy
from normtrace._solve import interpolant, ode, piecewise
from normtrace._solve.piecewise import Piecewise
from normtrace._solve.problem import Problem
from normtrace.errors import InputError

# A piece's status.
NOT_FITTED = 0
VERIFIED = 1
REJECTED = 2  # each λ in it is solved

_NARROWEST = 1.02  # a piece whose ends are within this ratio is not cut
_FAR = 1e5  # halving would not make up for this miss, so the piece is cut in four
_QUARTERS = np.array([0.25, 0.5, 0.75])


class Reports(RecordArray):
    """What is known of each piece, besides its polynomials."""

    status = whole()
    defect = real()
    residual = real()
    correction = real()  # the largest, of the ODE's prediction of y at a node
    raw_points = whole()


class Table(NamedTuple):
    function: Piecewise  # NaN on every piece that is not verified
    reports: Reports


class Pieces:
    def __init__(self, problem: Problem, path: ode.Path, template: Points, smooth: bool) -> None:
        """`template` is a pending point. Unless `smooth`, every piece is rejected untried."""
        self._problem, self._path, self._template = problem, path, template
        breaks = path.breaks()
        reports = Reports.zeros(len(breaks) - 1)
        reports.status = NOT_FITTED if smooth else REJECTED
        unknown = np.full((len(reports), interpolant.COUNT, PANEL), np.nan)
        self.table = Table(Piecewise.of(breaks, unknown), reports)

    def pending(self, lams: Floats) -> Points:
        points = self._template.repeat(lams.size)
        points.lam = lams.ravel()
        return points

    def predict(self, lams: Floats) -> Points:
        """Pending points that start from the ODE's path."""
        points = self.pending(lams)
        points.search.y = self._path.predict(lams)
        return points

    def covering(self, lams: Floats) -> tuple[Table, Ints]:
        """A table that has fitted the piece of each λ, and the numbers of those pieces."""
        table = self.table
        while True:
            numbers = table.function.find(lams)
            wanted = np.bincount(numbers, minlength=len(table.reports)) > 0
            wanted &= table.reports.status == NOT_FITTED
            if not wanted.any():
                return table, numbers
            table = self.table = self._fit(table, np.flatnonzero(wanted))

    def complete(self) -> Table:
        table = self.table
        while len(wanted := np.flatnonzero(table.reports.status == NOT_FITTED)):
            table = self.table = self._fit(table, wanted)
        return table

    def _fit(self, table: Table, wanted: Ints) -> Table:
        breaks, reports = table.function.breaks, table.reports.copy()
        starts, stops = breaks[wanted], breaks[wanted + 1]
        points = self.predict(piecewise.lams_across(starts, stops))
        predicted = points.search.y.copy()
        self._problem.solve(points)
        fit = interpolant.fit(points, self._accepted(points), self._nearest)

        passed = fit.miss <= 1
        cut = ~passed & ~fit.hopeless & (stops > _NARROWEST * starts)
        reports.status[wanted[~cut]] = REJECTED
        good, coefficients = wanted[passed], table.function.coefficients.copy()
        coefficients[good], reports.status[good] = fit.coefficients[passed], VERIFIED
        reports.defect[good], reports.residual[good] = fit.defect[passed], fit.residual[passed]
        corrections = np.abs(points.search.y - predicted).reshape(-1, PANEL)
        reports.correction[good] = corrections[passed].max(-1)
        reports.raw_points[good] = points.search.needs_samples.reshape(-1, PANEL)[passed].sum(-1)
        if cut.any():
            quarters = piecewise.lams_across(starts[cut], stops[cut], _QUARTERS)
            far = fit.miss[cut] > _FAR
            finer = np.sort(np.concatenate([breaks, quarters[~far, 1], quarters[far].ravel()]))
            parents = table.function.find(finer[:-1])
            breaks, coefficients, reports = finer, coefficients[parents], reports.take(parents)
        return Table(Piecewise.of(breaks, coefficients), reports)

    def _accepted(self, points: Points) -> Flags:
        """Which points the problem would give as an answer."""
        try:
            self._problem.require_solved(points)
        except InputError:
            if len(points) == 1 or not (points.status == SOLVED).any():
                return np.zeros(len(points), bool)
            half = len(points) // 2
            return np.append(self._accepted(points[:half]), self._accepted(points[half:]))
        return np.ones(len(points), bool)

    @lazy
    def _nearest(self) -> float:
        losses = self._problem.predictor_nodes().values
        return float(losses.min(where=losses > 0, initial=np.inf))
