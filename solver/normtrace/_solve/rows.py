"""Small problems and batches, solved on the samples as they are."""

import math
from typing import Any, NoReturn

import numpy as np

from normtrace._arrays import Floats, Ints, frozen
from normtrace._data.batch import Batch, flat
from normtrace._data.statistics import RowIndex, statistics_of, usable
from normtrace._generators.custom import Divergence
from normtrace._generators.generator import Generator
from normtrace._kernels import root, rows
from normtrace._kernels.blocks import NONE, Nodes, scratch
from normtrace._kernels.constants import LIFT, PANEL
from normtrace._kernels.integrals import DENSITY, LOG_DENSITY
from normtrace._kernels.scans import is_moderate
from normtrace._kernels.state import PENDING, Point, Points
from normtrace._kernels.targets import Targets
from normtrace._runtime import threads
from normtrace._runtime.lazy import lazy
from normtrace._solve.corrector import correct
from normtrace._solve.problem import PIECE, Problem
from normtrace._solve.terms import conjugates, draws_from, weighted_sums
from normtrace.errors import InvalidParameterError

_NO_TARGETS = Targets.zeros(0)
_FIRST = np.zeros(1, np.int64)


class Rows(Problem):
    def __init__(self, batch: Batch, generator: Generator, sign: float) -> None:
        self.batch, self.generator, self.sign = batch, generator, sign
        self.values, self.weights, self.shape, self.axis, self.labels, *_ = batch
        self.size, self.weighted = self.values.shape[1], self.weights.size > 0
        self.underflows = batch.true_logs is not None

    def mirrored(self) -> "Rows":
        return type(self)(self.batch, self.generator, -self.sign)

    def points(self, lams: Floats, with_statistics: bool = True) -> Points:
        points = self.generator.points(lams.ravel())
        if self.shape:
            points.samples.row = self._row_numbers(lams.shape)
        if with_statistics or not self.generator.compiled:
            self._run(points, solve=False)
        return points

    def check(self) -> None:
        if self.weighted or not is_moderate(flat(self.values)):
            self.points(np.ones(self.shape))

    def solve(self, points: Points) -> int:
        if self.generator.compiled:
            self._run(points, solve=True)
        elif root.begin_all(points.data, PENDING):
            correct(points, self.integrate, root.EXACT)
        return 0

    def meet_targets(self, points: Points, goals: Targets) -> None:
        if self.generator.compiled:
            self._run(points, solve=True, goals=goals)
        else:
            super().meet_targets(points, goals)

    def integrate(self, points: Points) -> None:
        if not (self.shape and isinstance(self.generator, Divergence)):
            self.generator.integrate(points, self._first_row)
            return
        pending = np.flatnonzero(points.status == PENDING)
        for part in self._pieces(len(pending)):
            own = points.take(pending[part])
            losses, q = self.quantile_nodes(own.samples.row)
            self.generator.add(own, losses, q, (LIFT * q) ** 2, NONE, clear=True)
            points.put(pending[part], own)

    def predictor_nodes(self) -> Nodes:
        return self._first_row

    def quantile_nodes(self, rows: Ints) -> tuple[Floats, Floats]:
        """The samples themselves. One that can get no probability has both ℓ and q at 0."""
        losses, reference = self.sign * self.values[rows], self.batch.reference(rows)
        kept = usable(losses, reference)
        least = losses.min(-1, keepdims=True, where=kept, initial=np.inf)
        return np.where(kept, losses - least, 0.0), np.where(kept, reference, 0.0)

    def probabilities(self, points: Points) -> Floats:
        if self.underflows:
            return np.exp(self.log_probabilities(points))
        out, reference = self._terms(points, DENSITY), self.batch.reference(points.samples.row)
        if not reference.all():  # a weightless sample can lie past the pole
            np.copyto(out, 0.0, where=reference == 0)
        return np.multiply(out, reference, out=out)

    def log_probabilities(self, points: Points) -> Floats:
        out, logs = self._terms(points, LOG_DENSITY), self.batch.log_reference(points.samples.row)
        np.copyto(out, 0.0, where=logs == -np.inf)
        return np.add(out, logs, out=out)

    def expect(self, points: Points, values: Any) -> Floats:
        if self.shape:
            table, means = self.batch.lay_out(values, "values", InvalidParameterError), []
            for part in self._pieces(len(points)):
                own = table[points.samples.row[part]] if len(table) > 1 else table
                means.append(weighted_sums(self.probabilities(points[part]), own))
            return np.concatenate(means)
        probabilities = self.probabilities(points)
        return weighted_sums(probabilities[:, None] if values.ndim > 1 else probabilities, values.T)

    def mean_conjugate(self, lams: Floats, betas: Floats) -> Floats:
        numbers, lams, betas = self._row_numbers(lams.shape), lams.ravel(), betas.ravel()
        return np.concatenate(
            [
                self._mean_conjugate(numbers[part], lams[part, None], betas[part, None])
                for part in self._pieces(len(numbers))
            ]
        )

    def _mean_conjugate(self, rows: Ints, lams: Floats, betas: Floats) -> Floats:
        terms = conjugates(self.generator, self.sign * self.values[rows], lams, betas)
        return weighted_sums(self.batch.reference(rows), terms)

    def equivalent_draws(self) -> Any:
        if not self.weighted:
            return self.size
        numbers = self.batch.row_numbers().reshape(-1)
        draws = [self._draws(numbers[part]) for part in self._pieces(len(numbers))]
        return np.concatenate(draws).reshape(self.shape)

    def _draws(self, rows: Ints) -> Floats:
        losses, q = self.quantile_nodes(rows)
        losses /= np.maximum(losses.max(-1, keepdims=True), 5e-324)  # so that no square overflows
        spread = q * (losses - (q * losses).sum(-1, keepdims=True)) ** 2
        return draws_from(spread.sum(-1), (q * spread).sum(-1), (q * q).sum(-1))

    def row_of(self, point: Point) -> RowIndex:
        return self.batch.place(int(point.samples.row)) if self.shape else None

    def _run(self, points: Points, solve: bool, goals: Targets = _NO_TARGETS) -> None:
        samples = flat(self.values), flat(self.weights), self.size, self.batch.stride, self.sign

        def run(part: slice) -> int:
            own, work = points.data[part], self.work()
            invalid = rows.solve_rows(own, scratch.blocks, *samples, solve, goals.data[part], *work)
            return int(points.samples.row[part][invalid]) if invalid >= 0 else -1

        for row in threads.spread(run, threads.shares(len(points.data), 4 * self.size + 100)):
            if row >= 0:
                self.refuse(row)

    def refuse(self, row: int, lam: float = math.nan) -> NoReturn:
        where = self.batch.place(row) if self.shape else None
        self.require_solvable(statistics_of(*self.batch.row(row)), where)
        raise self.failure(lam, where)

    def _terms(self, points: Points, term: int) -> Floats:
        values = self.values[points.samples.row] if self.shape else self.values
        return self.generator.terms(points, values, self.sign, term)

    @lazy
    def _first_row(self) -> Nodes:
        losses, reference = self.quantile_nodes(_FIRST)
        return Nodes(frozen(losses[0]), frozen(reference[0]))

    def _row_numbers(self, shape: tuple[int, ...]) -> Ints:
        return np.broadcast_to(self.batch.row_numbers(), shape).reshape(-1)

    def _pieces(self, count: int) -> list[slice]:
        return threads.split(count, max(min(count, count * self.size // PIECE + 1), 1))

    def work(self) -> tuple[Floats, Ints]:
        """The room that a row kernel needs."""
        return np.empty((3, self.size + PANEL)), np.empty(self.size + 1, np.int64)
