"""What the solver asks of a generator."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normtrace._arrays import Floats, frozen
from normtrace._data import checks
from normtrace._generators.table import Definition
from normtrace._kernels import integrals
from normtrace._kernels.blocks import NONE, Nodes, scratch
from normtrace._kernels.formulas import FAMILIES, family_named
from normtrace._kernels.integrals import LOG_DENSITY
from normtrace._kernels.state import NO_START, Points
from normtrace._runtime.lazy import lazy

_NOT_COMPILED = -1


class Generator(Definition):
    """The convex function f that defines an f-divergence. `nt.divergence` gives the built-in ones.

    Attributes:
        name: What callers ask for it by.
        formula: f(x), as text.
        alpha: The α of an `nt.Alpha`, and otherwise None.

    Example:
        >>> kl = nt.divergence("kl")
        >>> kl.formula, kl.clipped
        ('x log x', False)
    """

    @property
    def label(self) -> str:
        """The name, or for an `nt.Alpha` its α, as tables and plots show it."""
        return self.name if self.alpha is None else f"alpha = {self.alpha:.15g}"

    @property
    def clipped(self) -> bool:
        """Whether large losses get a density of exactly 0 at small λ."""
        return self.slope_at_zero > -math.inf

    @property
    def compiled(self) -> bool:
        """Whether the kernels hold its formulas. A caller's own are evaluated by NumPy."""
        return self.family is not None

    @property
    def is_power(self) -> bool:
        """Whether it is of the α family, up to its scale and shift."""
        return self.family == "alpha"

    @property
    def is_kl(self) -> bool:
        """Whether its posterior is Gibbs's: it is `kl`, or `nt.Alpha(1)`."""
        return self.is_power and not self.power

    def __repr__(self) -> str:
        return f"divergence({self.name!r})"

    def conjugate(self, t: ArrayLike) -> Any:
        """The convex conjugate f*(t), which is the supremum over x ≥ 0 of t·x − f(x).

        Args:
            t: A number or an array.

        Returns:
            f* at each t. It is +∞ past the pole.

        Raises:
            InvalidParameterError: If a t is NaN.

        Example:
            >>> float(nt.divergence("kl").conjugate(1.0))
            1.0
        """
        slopes = checks.as_floats(t, "t")
        checks.require(slopes, ~np.isnan(slopes), "t", "a number")
        centred = (slopes.reshape(-1) - self.shift) / self.scale
        log_p = self.terms(self.at_one(), centred[None], -1.0, LOG_DENSITY)[0]
        with np.errstate(all="ignore"):
            values = self.scale * self._conjugate(centred, log_p).reshape(slopes.shape) + self.shift
        return np.where((slopes > self.pole) | (slopes == np.inf), np.inf, values)[()]

    def _conjugate(self, t: Floats, log_p: Floats) -> Floats:
        """f₀*(t) from log p. As t·p − f(p), it would cancel near the pole."""
        return FAMILIES[self._family_number].conjugate(self.power, log_p)

    # The rest is for the solver.

    @property
    def _family_number(self) -> int:
        return _NOT_COMPILED if self.family is None else family_named(self.family)

    @lazy
    def _template(self) -> Points:
        points = Points.zeros(1)
        constants = points.generator
        constants.family, constants.is_power = self._family_number, self.is_power
        constants.power, constants.scale, constants.shift = self.power, self.scale, self.shift
        constants.slope_at_zero, constants.cost_at_zero = self.slope_at_zero, self.cost_at_zero
        points.search.y = NO_START
        return points

    def points(self, lams: Floats) -> Points:
        """A pending point for each λ of a one-dimensional array, with no samples yet."""
        points = self._template.repeat(len(lams))
        points.lam = lams
        return points

    def at_one(self) -> Points:
        """One point whose density is 1 at the loss 0, and at which d is the loss itself."""
        points = self.points(np.ones(1) / self.scale)
        points.search.y = 0.0
        return points

    def integrate(self, points: Points, nodes: Nodes) -> None:
        """Fills in the sums of the pending points."""
        integrals.integrate(points.data, scratch.blocks, *nodes)

    def describe_pivots(self, points: Points) -> None:
        """Fills in `pivot` for the pending points, and clears their sums."""
        self.integrate(points, Nodes(NONE, NONE))

    def terms(
        self, points: Points, values: Floats, sign: float, term: int, out: Floats | None = None
    ) -> Floats:
        """A term at each loss, [point, loss]. `values` has one row, or a row for each point."""
        out = np.empty((len(points), values.shape[1])) if out is None else out
        integrals.sample_terms(points.data, scratch.blocks, frozen(values), sign, term, out)
        return out

    def log_peaks(self, points: Points) -> Floats:
        """log p at each point's least loss. That is y, unless the pivot has moved."""
        return self.terms(points, points.samples.least[:, None], 1.0, LOG_DENSITY)[:, 0]
