"""The answer at one λ, or at many."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from normtrace._api.diagnostics import Diagnostics
from normtrace._arrays import Floats
from normtrace._data import checks
from normtrace._data.checks import Sense
from normtrace._data.inputs import is_dask
from normtrace._data.labels import align
from normtrace._generators.generator import Generator
from normtrace._kernels.integrals import DENSITY, LOG_DENSITY
from normtrace._kernels.state import Point, Points
from normtrace._runtime.lazy import lazy
from normtrace._solve.problem import Problem
from normtrace.errors import InvalidLossesError, InvalidParameterError, PastPoleError

FIELDS = (
    "normalization",
    "slope",
    "risk",
    "tilted_risk",
    "distance",
    "objective",
    "ess_fraction",
    "effective_samples",
    "admissible",
    "residual",
)
"""The names of the fields that every solution has at each λ."""

Values: TypeAlias = Any  # a Python number for one problem at one λ, and otherwise an array
_COLUMNS = ("lam", *FIELDS, "standard_error", "saturated")
_PRINTED = ("lam", "normalization", "risk", "distance", "ess_fraction", "admissible")


class _Field:
    """The field of the same name in `Result`, in the caller's sense and shape."""

    def __init__(self, doc: str, signed: bool = False) -> None:
        self.__doc__, self._signed = doc, signed

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, solution: Solution | None, owner: type) -> Values:
        if solution is None:
            return self
        values = solution._points.data["result"][self._name]
        return solution._own(
            0.0 - values if self._signed and solution._problem.sign < 0 else values
        )


class Solution:
    """The regularized posterior P, and what is known about it.

    `solve`, `calibrate`, `risk_bounds` and `Curve.at` return one. Each field is a Python number for
    one problem at one λ, and otherwise an array. Index a solution as you would that array.

    Attributes:
        shape: That of each field.
        diagnostics: If it came from a curve, what it took to find it.

    Example:
        >>> solutions = nt.solve([0.0, 1.0], "chi_squared", [0.1, 0.5, 1.0])
        >>> solutions.risk.round(3)
        array([0.   , 0.25 , 0.375])
        >>> solutions[1].probabilities()
        array([0.75, 0.25])
    """

    normalization = _Field("N(λ), for which the densities integrate to 1.")
    slope = _Field("N′(λ), from the right at a kink.")
    risk = _Field("The mean loss under P.", signed=True)
    tilted_risk = _Field("R(P_N), the term in the ODE N = λN′ − R(P_N).", signed=True)
    distance = _Field("The divergence of P from Q.")
    objective = _Field("The optimal value: the risk, penalised by λ·distance.", signed=True)
    ess_fraction = _Field("The effective sample size, as a fraction of that under Q.")
    effective_samples = _Field("The effective number of samples that carry P: 1 / Σ P².")
    admissible = _Field("Whether every sample has a positive density.")
    residual = _Field("An estimate of how far the mass is from 1 on the raw samples.")
    saturated = _Field("Whether P is all on the extreme loss: no larger ball moves it.")

    def __init__(
        self,
        problem: Problem,
        points: Points,
        shape: tuple[int, ...],
        diagnostics: Diagnostics | None = None,
        has_rows: bool = True,
    ) -> None:
        self._problem, self._points = problem, points
        self.shape, self.diagnostics = shape, diagnostics
        self._has_rows = has_rows  # whether the last axes are still those of the batch

    def _own(self, values: Any) -> Values:
        return values.copy().reshape(self.shape) if self.shape else values.item()

    @property
    def lam(self) -> Values:
        """The factor λ. It is 0 where the solution is saturated."""
        return self._own(self._points.lam)

    @property
    def reached(self) -> Values:
        """False where `calibrate(..., unreachable="nearest")` could not meet its target."""
        return self._own(~self._points.result.off_target)

    @property
    def standard_error(self) -> Values:
        """Of N, if the samples are draws from Q. NaN where it is withheld: see `why_withheld`."""
        return self._own(self._standard_errors[0].copy())

    @property
    def risk_standard_error(self) -> Values:
        """Of `risk` at this λ, for an exploration; 0 for a distribution, and NaN for draws."""
        return self._own(self._problem.field_errors(self._points)[0])

    @property
    def distance_standard_error(self) -> Values:
        """Of `distance`, as `risk_standard_error`."""
        return self._own(self._problem.field_errors(self._points)[1])

    @property
    def atom(self) -> Values:
        """The mass on the best model that no density accounts for: 0 unless λ < λ* at a pole."""
        return self._own(self._problem.atoms(self._points))

    @property
    def why_withheld(self) -> Values:
        """Where `standard_error` is NaN, a sentence that says why; elsewhere None."""
        return self._own(np.array(self._standard_errors[1], object))

    @lazy
    def _standard_errors(self) -> tuple[Floats, list[str | None]]:
        return self._problem.standard_errors(self._points)

    @property
    def divergence(self) -> Generator:
        """The generator."""

        return self._problem.generator

    @property
    def sense(self) -> Sense:
        """ "min" if P favours low losses, and "max" if it favours high values."""

        return "min" if self._problem.sign > 0 else "max"

    def __getitem__(self, index: Any) -> Solution:
        chosen = np.arange(len(self._points)).reshape(self.shape)[index]
        points, rows = self._points.take(np.ravel(chosen)), len(self._problem.shape)
        has_rows = self._has_rows and _keeps_last_axes(index, len(self.shape), rows)
        return Solution(self._problem, points, np.shape(chosen), self.diagnostics, has_rows)

    def _shaped(self, table: Floats, tail: tuple[int, ...]) -> Values:
        shaped = table.reshape(self.shape + tail)
        return shaped if shaped.ndim else float(shaped)

    def probabilities(self) -> Any:
        """The probability that P gives to each sample.

        Returns:
            An array with the samples along its last axis, or along `axis` for a whole batch. For
            Dask input it is a Dask array.

        Example:
            >>> solution = nt.solve([0.0, np.log(3)], "kl", 1.0)
            >>> solution.probabilities()
            array([0.75, 0.25])
        """
        return self._by_sample(self._problem.probabilities(self._points))

    def log_probabilities(self) -> Any:
        """The log of `probabilities`, which is right also where they underflow.

        Returns:
            An array of the same shape. It is −∞ for a sample that gets no probability.

        Example:
            >>> nt.solve([0.0, 2000.0], "kl", 1.0).log_probabilities()
            array([    0., -2000.])
        """
        return self._by_sample(self._problem.log_probabilities(self._points))

    def _by_sample(self, table: Any) -> Any:
        problem = self._problem
        shaped = table.reshape(*self.shape, problem.size)
        is_batch = self._has_rows and len(self.shape) >= len(problem.shape)
        return np.moveaxis(shaped, -1, problem.axis) if is_batch and problem.axis != -1 else shaped

    def sample(self, count: int, seed: int | np.random.Generator | None = None) -> Floats:
        """Models from the posterior of an exploration, in random order.

        They are picked from its models, so some repeat once `count` nears `effective_samples`.

        Args:
            count: How many.
            seed: Makes the picks reproducible.

        Returns:
            An array [count, d], after the solution's own axes if it has several λ.

        Raises:
            InvalidParameterError: If the losses did not come from `nt.explore`.

        Example:
            >>> from scipy import stats
            >>> data = nt.explore(lambda m: (m[:, 0] - 1) ** 2, stats.norm(), lam=0.01, seed=0)
            >>> float(nt.solve(data, "kl", 0.01).sample(1000, seed=0).mean().round(1))
            1.0
        """
        count, rng = checks.as_count(count, "count", 1), np.random.default_rng(seed)
        draws = self._problem.sample(self._points, count, rng)
        return draws.reshape(self.shape + draws.shape[1:])

    def expect(self, values: ArrayLike | Callable[[Floats], ArrayLike]) -> Values:
        """The mean under P of any quantity, such as each model's loss on held-out data.

        Args:
            values: One value for each sample, or a row of them. For a batch, it is one row or has
                the shape of the losses. For an exploration it may be a function from models [n, d]
                to n values or n rows. For a distribution it must be such a function of n losses.

        Returns:
            The mean, or a mean for each column, after the solution's own axes.

        Raises:
            InvalidParameterError: If the lengths differ, or a value is NaN.

        Example:
            >>> round(nt.solve([0.0, 1.0], "chi_squared", 1.0).expect([10.0, 20.0]), 12)
            13.75
        """
        if callable(values):
            means = self._problem.function_means(self._points, partial(_checked_call, values))
            return self._shaped(means, means.shape[1:])
        if is_dask(values):
            from normtrace._data.cluster import with_known_length

            array = with_known_length(values)
        else:
            aligned = align(values, self._problem.labels, self._problem.axis, "values")
            array = checks.as_floats(aligned, "values")
        size = self._problem.size
        if not self._problem.shape and (array.ndim not in (1, 2) or len(array) != size):
            raise InvalidParameterError(
                f"lengths differ: values have shape {array.shape} for {size} losses; "
                "give one value, or one row of values, for each loss"
            )
        means = self._problem.expect(self._points, array)
        if np.isnan(means).any():
            if not is_dask(array):
                checks.require(array, ~np.isnan(array), "the value", "a number")
            raise InvalidParameterError("values hold NaN, or both +inf and -inf: they have no mean")
        return self._shaped(means, means.shape[1:])

    def density(self, losses: ArrayLike) -> Values:
        """The density dP/dQ at any losses, also ones outside the sample.

        Args:
            losses: A number or an array.

        Returns:
            An array with the solution's shape, then that of `losses`.

        Raises:
            PastPoleError: If the density is infinite at a loss, or too large for float64.

        Example:
            >>> solution = nt.solve([0.0, np.log(3)], "kl", 1.0)
            >>> round(solution.density(0.0), 12)
            1.5
        """
        return self._at(losses, DENSITY)

    def log_density(self, losses: ArrayLike) -> Values:
        """The log of `density`, which neither underflows nor overflows.

        Args:
            losses: A number or an array.

        Returns:
            An array with the solution's shape, then that of `losses`.

        Raises:
            PastPoleError: If the density is infinite at a loss.

        Example:
            >>> solution = nt.solve([0.0, np.log(3)], "kl", 1.0)
            >>> round(solution.log_density(1000.0), 3)
            -999.595
        """
        return self._at(losses, LOG_DENSITY)

    def rejection_constant(self, floor: float) -> Values:
        """The largest density that any model can have, for rejection sampling.

        Accept a draw from Q with the probability `density(loss)` over this constant.

        Args:
            floor: A bound below the loss of every model that Q can give; with the sense "max",
                above it. The sample's own least loss is not one.

        Returns:
            The density at the floor.

        Raises:
            InvalidParameterError: If the sample itself passes the floor.
            PastPoleError: If the density is infinite at a loss, or too large for float64.

        Example:
            >>> solution = nt.solve([0.0, np.log(3)], "kl", 1.0)
            >>> round(solution.rejection_constant(floor=0), 12)
            1.5
        """
        floor = checks.as_number(floor, "floor")
        sign = self._problem.sign
        if (above := sign * floor > self._points.samples.least).any():
            point = self._points.one(int(above.argmax()))
            best = sign * point.samples.least
            raise InvalidParameterError(
                f"the floor {floor:g} excludes the sample's own loss {best:g}: "
                "give a bound that every model's loss respects",
                self._problem.row_of(point),
            )
        return self.density(floor)

    def _at(self, losses: ArrayLike, term: int) -> Values:
        new, sign = checks.as_losses(losses), self._problem.sign
        if np.isnan(new).any():
            index = checks.place(int(np.isnan(new).argmax()), new.shape) or 0
            raise InvalidLossesError(f"the new loss at index {index} is NaN: remove it")
        points = self._points.copy()
        table = self.divergence.terms(points, new.reshape(1, -1), sign, term)
        if not (table < np.inf).all():
            row, column = np.unravel_index(np.argmin(table < np.inf), table.shape)
            raise self._infinite_density(points.one(int(row)), new, int(column))
        return self._shaped(table, new.shape)

    def _infinite_density(self, point: Point, new: Floats, column: int) -> PastPoleError:
        where = f" at index {checks.place(column, new.shape)}" if new.ndim else ""
        loss = f"at λ = {point.lam:g}, the loss {new.flat[column]:g}{where}"
        pole = self.divergence.pole
        if pole < np.inf:
            edge = self._problem.sign * -(point.result.normalization + point.lam * pole)
            cause = (
                f"{loss} is at or past the pole at {edge:.12g}, where the density is infinite. If "
                "Q can give such a model, P does not exist: add it to the sample, or use a larger λ"
            )
        else:
            cause = f"{loss} has a density too large for float64: use log_density, or a larger λ"
        return PastPoleError(cause, self._problem.row_of(point))

    def to_dict(self) -> dict[str, Any]:
        """λ and every field, ready for JSON.

        Returns:
            A Python number or a list under each name.

        Example:
            >>> solution = nt.solve([0.0, np.log(3)], "kl", 1.0)
            >>> solution.to_dict()["lam"]
            1.0
        """
        return {name: np.asarray(getattr(self, name)).tolist() for name in _COLUMNS}

    def to_frame(self) -> Any:
        """λ and every field, as a table. It needs pandas.

        Returns:
            A data frame, with a row for each λ or each problem of the batch.

        Example:
            >>> len(nt.solve([0.0, 1.0], "kl", [1.0, 2.0]).to_frame())
            2
        """
        import pandas

        return pandas.DataFrame({name: np.ravel(getattr(self, name)) for name in _COLUMNS})

    def __repr__(self) -> str:
        title = f"Solution for {self.divergence.label}, sense {self.sense!r}"
        if not self.shape:
            cells = (f"  {name:<15} {_cell(getattr(self, name), 12)}" for name in _COLUMNS)
            return "\n".join([title, *cells])
        columns = [np.ravel(getattr(self, name)) for name in _PRINTED]
        count = len(self._points)
        shown = range(count) if count <= 12 else (*range(5), None, *range(count - 5, count))
        lines = [
            [_cell(column[i], 7) if i is not None else "…" for column in columns] for i in shown
        ]
        table = ("".join(f"{cell:>15}" for cell in line) for line in (_PRINTED, *lines))
        return "\n".join([f"{title}, shape {self.shape}", *table])


def _checked_call(function: Callable[[Floats], ArrayLike], models: Floats) -> Floats:
    values = checks.as_floats(function(models), "the function's values")
    if values.shape[:1] != models.shape[:1]:
        raise InvalidParameterError(
            f"the function returned shape {values.shape} for an argument of shape {models.shape}: "
            f"it must return {len(models)} values, or as many rows"
        )
    checks.require(values, ~np.isnan(values), "the function's value", "a number")
    return values


def _keeps_last_axes(index: Any, ndim: int, count: int) -> bool:
    """Whether no integer in this index of an array removes one of its last `count` axes."""
    keys = [key for key in (index if isinstance(index, tuple) else (index,)) if key is not None]
    widths = [np.ndim(key) if np.asarray(key).dtype == bool else 1 for key in keys]
    axis = 0
    for key, width in zip(keys, widths, strict=True):
        if isinstance(key, int | np.integer) and axis >= ndim - count:
            return False
        axis += ndim - (sum(widths) - 1) if key is Ellipsis else width
    return True


def _cell(value: float, digits: int) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value)
    return "withheld" if np.isnan(value) else f"{value:.{digits}g}"
