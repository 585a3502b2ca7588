"""Small problems and batches, solved on the samples as they are."""

import math
from collections.abc import Callable
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from normtrace._arrays import Floats, Ints, frozen
from normtrace._data import checks
from normtrace._data.survey import survey, usable
from normtrace._generators.custom import Divergence
from normtrace._generators.divergences import Generator
from normtrace._kernels import entmax, records, root, rows, targets
from normtrace._kernels.records import NONE, Nodes, Points, scratch
from normtrace._runtime import threads
from normtrace._runtime.lazy import lazy
from normtrace._solve.base import PIECE, Problem, search, weighted_sums
from normtrace.errors import InvalidLossesError, InvalidParameterError, InvalidWeightsError

_EQUAL = NONE[None]
_NO_GOALS = np.zeros(0, targets.GOAL)


class Rows(Problem):
    def __init__(
        self,
        values: Floats,
        weights: Floats,
        generator: Generator,
        sign: float,
        shape: tuple[int, ...] = (),
        axis: int = -1,
    ) -> None:
        """`values` is [row, sample]. `weights` has one row or as many, and no columns if equal."""
        self.values, self.weights, self.generator, self.sign = values, weights, generator, sign
        self.size, self.shape, self.axis = values.shape[1], shape, axis
        if not self.size:
            raise InvalidLossesError("losses are empty: give at least one")

    @classmethod
    def single(
        cls,
        values: Floats,
        weights: ArrayLike | None,
        generator: Generator,
        sign: float,
        copy: bool,
    ) -> Self:
        given = None if weights is None else checks.as_weights(weights)
        checks.require_vectors(values.shape, None if given is None else given.shape)
        own = _EQUAL if given is None else _table(given, copy)
        return cls(_table(values, copy), own, generator, sign)

    @classmethod
    def along(
        cls,
        axis: int,
        losses: ArrayLike,
        weights: ArrayLike | None,
        generator: Generator,
        sign: float,
        copy: bool,
    ) -> Self:
        values = checks.as_losses(losses)
        if not isinstance(axis, int | np.integer) or not -values.ndim <= axis < values.ndim:
            raise InvalidParameterError(
                f"axis {axis!r} is not one of losses of shape {values.shape}"
            )
        axis = axis % values.ndim - values.ndim
        moved = np.moveaxis(values, axis, -1)
        problem = cls(_table(moved, copy), _EQUAL, generator, sign, moved.shape[:-1], axis)
        if weights is not None:
            given = checks.as_weights(weights)
            problem.weights = _table(problem._align(given, "weights", InvalidWeightsError), copy)
        return problem

    def _align(self, array: Floats, name: str, error: type[Exception]) -> Floats:
        """An array that is one row, or has the shape of the losses, with the samples last."""
        if array.shape == (self.size,):
            return array
        full = np.moveaxis(self.values.reshape(*self.shape, self.size), -1, self.axis).shape
        if array.ndim == len(full) and all(
            a in (1, b) for a, b in zip(array.shape, full, strict=True)
        ):
            return np.moveaxis(np.broadcast_to(array, full), self.axis, -1)
        raise error(
            f"lengths differ: {name} have shape {array.shape} and losses {full}; "
            f"give {self.size} {name}, or one for each loss"
        )

    def points(self, lams: Floats, stated: bool = True) -> Points:
        points = self.generator.points(lams.reshape(-1))
        if self.shape:
            points["row"] = self._row_numbers(lams.shape)
        if stated or self.generator.family == records.CUSTOM:
            self._run(points, solve=False)
        return points

    def _row_numbers(self, shape: tuple[int, ...]) -> Ints:
        return np.broadcast_to(np.arange(len(self.values)).reshape(self.shape), shape).reshape(-1)

    def _work(self) -> tuple[Floats, Ints]:
        return np.empty((3, self.size + records.PANEL)), np.empty(self.size + 1, np.int64)

    def _run(self, points: Points, solve: bool, goals: Points = _NO_GOALS) -> None:
        def run(part: slice) -> int:
            own, data = points[part], (self.values, self.weights, self.sign)
            invalid = rows.solve_rows(own, scratch.block, *data, solve, goals[part], *self._work())
            return int(own["row"][invalid]) if invalid >= 0 else -1

        for row in threads.spread(run, threads.shares(len(points), 4 * self.size + 100)):
            if row >= 0:
                self._refuse(row)

    def _row(self, row: int) -> tuple[Floats, Floats | None]:
        return self.values[row], self.weights[
            row % len(self.weights)
        ] if self.weights.size else None

    def _refuse(self, row: int, lam: float = math.nan) -> NoReturn:
        where = checks.place(row, self.shape) if self.shape else None
        survey(*self._row(row)).require(self.sign, self.generator, where)
        raise self.failure(self.generator.points(np.array([lam]), row=row)[0])

    def solve(self, points: Points) -> int:
        if self.generator.family != records.CUSTOM:
            self._run(points, solve=True)
        elif root.begin_all(points, records.PENDING):
            search(points, self.integrate, root.EXACT)
        return 0

    def aim(self, points: Points, goals: Points) -> None:
        if self.generator.family == records.CUSTOM:
            super().aim(points, goals)
        else:
            self._run(points, solve=True, goals=goals)

    def check(self) -> None:
        if self.weights.size or not np.abs(self.values).max(initial=0) < 1e300:
            self.points(np.ones(self.shape))

    def outline(self, numbers: Ints) -> tuple[Floats, Floats]:
        """The samples themselves. One that can get no probability has both ℓ and q at 0."""
        losses, reference = self.sign * self.values[numbers], self._reference(numbers)
        kept = usable(losses, reference)
        least = losses.min(-1, keepdims=True, where=kept, initial=np.inf)
        return np.where(kept, losses - least, 0.0), np.where(kept, reference, 0.0)

    @lazy
    def _first_row(self) -> Nodes:
        losses, reference = self.outline(np.zeros(1, np.int64))
        return Nodes(frozen(losses[0]), frozen(reference[0]))

    def guide(self) -> Nodes:
        return self._first_row

    def integrate(self, points: Points) -> None:
        if not (self.shape and isinstance(self.generator, Divergence)):
            self.generator.integrate(points, self._first_row)
            return
        pending = np.flatnonzero(points["status"] == records.PENDING)
        for part in threads.split(len(pending), len(pending) * self.size // PIECE + 1):
            own = records.take(points, pending[part])
            losses, q = self.outline(own["row"])
            records.clear_sums(own)
            self.generator.add(own, losses, q, q * q, NONE)
            points[pending[part]] = own

    def _reference(self, numbers: Ints) -> Floats:
        """Q, as one row or one for each of these row numbers."""
        if not self.weights.size:
            return np.full((1, self.size), 1 / self.size)
        weights = self.weights[numbers] if len(self.weights) > 1 else self.weights
        scaled = weights / weights.max(-1, keepdims=True)
        return scaled / scaled.sum(-1, keepdims=True)  # type: ignore[no-any-return]

    def _probabilities(self, points: Points) -> Floats:
        values = self.values[points["row"]] if self.shape else self.values
        out = self.generator.terms(points, values, self.sign, records.DENSITY)
        reference = self._reference(points["row"])
        if not reference.all():  # a weightless sample can lie past the pole
            np.copyto(out, 0.0, where=reference == 0)
        return np.multiply(out, reference, out=out)

    def _restore(self, table: Floats, shape: tuple[int, ...]) -> Floats:
        shaped = table.reshape(*shape, self.size)
        whole = self.axis != -1 and len(shape) >= len(self.shape)
        return np.moveaxis(shaped, -1, self.axis) if whole else shaped

    def probabilities(self, points: Points, shape: tuple[int, ...]) -> Floats:
        table = self._probabilities(points)
        if len(self.values) > 1 and len(points) and shape[-1:] > (1,) and not np.ptp(points["row"]):
            return table.reshape(*shape, self.size)  # one row, taken out with all its λ
        return self._restore(table, shape)

    def posterior(self, lams: Floats) -> Floats:
        """Only the probabilities, for a λ a row or many λ on one row."""
        flat, out = frozen(lams.reshape(-1)), np.zeros((lams.size, self.size))
        generator, parts = self.generator, threads.shares(lams.size, self.size + 100)

        def run_entmax(part: slice) -> bool:
            mus, (work, places) = generator.scale * flat[part], self._work()
            data = (self.values[part], self.sign, generator.power, mus, work, places, out[part])
            return entmax.entmax_rows(*data)

        covered = generator.family == records.ALPHA and entmax.covers(generator.power, self.size)
        if covered and not self.weights.size and len(out) == len(self.values):
            if all(threads.spread(run_entmax, parts)):
                return self._restore(out, lams.shape)
            out[:] = 0

        def run(part: slice) -> int:
            values, weights = (a[part] if len(a) > 1 else a for a in (self.values, self.weights))
            point, own = generator.points(flat[:1]), flat[part]
            data = (values, weights, self.sign, own, *self._work(), out[part])
            failed = rows.posterior_rows(point, scratch.block, *data)
            return part.start + failed if failed >= 0 else -1

        for index in threads.spread(run, parts):
            if index >= 0:
                self._refuse(index if self.shape else 0, flat[index])
        return self._restore(out, lams.shape)

    def expect(self, points: Points, values: Any) -> Floats:
        if self.shape:
            table = self._align(values, "values", InvalidParameterError).reshape(-1, self.size)
            own = table[points["row"]] if len(table) > 1 else table
            return weighted_sums(self._probabilities(points), own)
        probabilities = self._probabilities(points)
        return weighted_sums(probabilities[:, None] if values.ndim > 1 else probabilities, values.T)

    def average(self, function: Callable[..., Floats], *parameters: Floats) -> Floats:
        numbers, means = self._row_numbers(parameters[0].shape), []
        for part in threads.split(len(numbers), len(numbers) * self.size // PIECE + 1):
            columns = (parameter.reshape(-1, 1)[part] for parameter in parameters)
            terms = function(self.sign * self.values[numbers[part]], *columns)
            means.append(weighted_sums(self._reference(numbers[part]), terms))
        return np.concatenate(means)

    def effective_size(self) -> Any:
        sizes = 1 / np.square(self._reference(np.arange(len(self.values)))).sum(-1)
        return sizes.reshape(self.shape) if len(sizes) > 1 else sizes[0]

    def mirrored(self) -> "Rows":
        return Rows(self.values, self.weights, self.generator, -self.sign, self.shape, self.axis)


def _table(array: Floats, copy: bool) -> Floats:
    table = frozen(array.copy() if copy else array)
    return table.reshape(math.prod(array.shape[:-1]), array.shape[-1])
