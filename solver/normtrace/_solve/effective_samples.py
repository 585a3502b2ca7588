"""The largest λ at which weighted samples have a given effective number, 1 / Σ P².

Under uneven weights that number need not be monotone in λ: it rises as P moves to where the
samples are dense. So λ is lowered in small steps until the number passes the target.
"""

import numpy as np

from normtrace._arrays import Floats, Ints
from normtrace._kernels.constants import MAX_LAM, MIN_LAM
from normtrace._kernels.limits import FLAT
from normtrace._kernels.state import SOLVED, Points
from normtrace._solve import targets
from normtrace._solve.problem import Problem

# λ as a multiple of the spread of the losses. Above the last of these, P is nearly linear in 1/λ.
_OPENING = FLAT ** np.array([1, 1 / 2, 1 / 4, 1 / 6, 1 / 8, 1 / 10])
_STEPS = 2.0 ** (-np.arange(1, 33) / 4)
_ZOOM = 2.0 ** np.linspace(1 / 4, -1 / 4, 17)  # a step to either side
_TOLERANCE = 1e-9


class _Scan:
    """For each target, the λ that came nearest so far, and a pair of λ that brackets it."""

    def __init__(self, problem: Problem, wanted: Floats) -> None:
        self.problem, self.wanted = problem, wanted.ravel()
        self.template = problem.points(np.ones(wanted.shape))
        self.best_lam, self.below, self.above = np.full((3, wanted.size), np.nan)
        self.best_miss, self.fewest = np.full((2, wanted.size), np.inf)
        self.most = np.zeros(wanted.size)

    def solve(self, index: Ints, lams: Floats) -> Points:
        points = self.template.take(index)
        points.lam = np.clip(lams, MIN_LAM, MAX_LAM)
        self.problem.solve(points)
        return points

    def misses(self, index: Ints, points: Points) -> Floats:
        """Relative to the target. NaN where there is no solution."""
        solved = (points.status == SOLVED) & (points.search.y <= self.problem.max_y)
        return np.where(solved, points.result.effective_samples / self.wanted[index] - 1, np.nan)

    def run(self) -> None:
        going = np.arange(len(self.wanted))
        lams = np.maximum(self.template.samples.spread, MIN_LAM)[:, None] * _OPENING
        while len(going):
            points, misses = self._visit(going, lams)
            last = points.take(np.arange(1, len(going) + 1) * lams.shape[1] - 1)
            is_point_mass = last.sums.square * last.samples.least_weight >= 1 - 1e-13
            is_point_mass &= last.samples.least_weight > 2 * MIN_LAM  # and not a raised weight's
            ended = is_point_mass | np.isnan(misses[:, -1]) | (lams[:, -1] <= MIN_LAM)
            kept = ~ended & np.isnan(self.below[going]) & (self.best_miss[going] > 1e-14)
            going, lams = going[kept], lams[kept, -1:] * np.append(1, _STEPS)

    def zoom(self) -> None:
        """Looks closer where a target was only approached: a peak can lie between two steps."""
        for level in range(5):
            going = np.flatnonzero(np.isnan(self.below) & np.isfinite(self.best_miss))
            if len(going):
                self._visit(going, self.best_lam[going, None] * _ZOOM ** (8.0**-level))

    def _visit(self, going: Ints, lams: Floats) -> tuple[Points, Floats]:
        """Solves these targets' problems, each at a row of falling λ."""
        lams, index = np.clip(lams, MIN_LAM, MAX_LAM), going.repeat(lams.shape[1])
        points = self.solve(index, lams.ravel())
        misses = self.misses(index, points).reshape(lams.shape)
        self._record(going, lams, misses)
        return points, misses

    def _record(self, going: Ints, lams: Floats, misses: Floats) -> None:
        rows, sizes = np.arange(len(going)), np.nan_to_num(np.abs(misses), nan=np.inf)
        nearest = sizes.argmin(1)
        better = sizes[rows, nearest] < self.best_miss[going]
        self.best_lam[going[better]] = lams[rows, nearest][better]
        self.best_miss[going[better]] = sizes[rows, nearest][better]
        values = (misses + 1) * self.wanted[going, None]
        self.fewest[going] = np.fmin(self.fewest[going], np.fmin.reduce(values, 1))
        self.most[going] = np.fmax(self.most[going], np.fmax.reduce(values, 1))
        crosses = misses[:, 1:] * misses[:, :-1] < 0
        first, found = crosses.argmax(1), crosses.any(1)
        self.above[going[found]] = lams[rows, first][found]
        self.below[going[found]] = lams[rows, first + 1][found]

    def refine(self) -> None:
        from scipy.optimize.elementwise import find_root

        def miss(lams: Floats, numbers: Floats) -> Floats:
            index = numbers.astype(np.int64)
            return self.misses(index, self.solve(index, lams))

        if len(index := np.flatnonzero(~np.isnan(self.below))):
            bracket = self.below[index], self.above[index]
            self.best_lam[index] = find_root(miss, bracket, args=(index.astype(float),)).x


def meet(problem: Problem, wanted: Floats, nearest: bool) -> Points:
    """As `targets.meet`."""
    scan, index = _Scan(problem, wanted), np.arange(wanted.size)
    with np.errstate(over="ignore", invalid="ignore"):
        scan.run()
        scan.zoom()
    scan.refine()
    points = scan.solve(index, np.nan_to_num(scan.best_lam, nan=1.0))
    problem.require_solved(points)
    points.result.off_target = missed = ~(np.abs(scan.misses(index, points)) <= _TOLERANCE)
    if missed.any() and not nearest:
        lost = int(missed.argmax())
        asked = f"effective_samples = {wanted.flat[lost]:.15g}"
        low, high, row = scan.fewest[lost], scan.most[lost], problem.row_of(points.one(lost))
        if np.isnan(scan.below[lost]):
            raise targets.unreachable(asked, low, high, targets.NEAREST, row)
        raise targets.beyond_precision(asked, low, high, row)
    return points
