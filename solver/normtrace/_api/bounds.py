"""The best and the worst mean over a divergence ball."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normtrace._api.solution import Solution
from normtrace._arrays import Floats
from normtrace._data import checks
from normtrace._data.axes import Axes, require_numeric_columns, sample_axis
from normtrace._data.labels import align_to_rows, labels_of
from normtrace._data.windows import accept_in_memory, make_windows, require_no_step
from normtrace._generators import builtin
from normtrace._generators.builtin import DivergenceLike
from normtrace._generators.generator import Generator
from normtrace._runtime.lazy import lazy
from normtrace._solve import targets
from normtrace._solve.dispatch import LossesLike, make_problem, of_batch
from normtrace._solve.problem import Problem
from normtrace.errors import InputError, InvalidParameterError


class RiskBounds:
    """What `risk_bounds` returns. Each bound is found when it is first used.

    Example:
        >>> bounds = nt.risk_bounds([0.0, 1.0], "chi_squared", radius=0.25)
        >>> round(bounds.upper.risk, 12), bounds.upper.probabilities()
        (0.75, array([0.25, 0.75]))
    """

    def __init__(self, best: Problem, worst: Problem, radii: Floats, axes: Axes) -> None:
        self._best, self._worst, self._radii = best, worst, radii
        self._axes = axes.broadcast_to(radii.shape)

    @property
    def radius(self) -> Any:
        """The divergence that P may be from Q, also where `tail` or `confidence` set it."""
        return self._radii.copy() if self._radii.ndim else float(self._radii)

    @lazy
    def lower(self) -> Solution:
        """The distribution with the least mean, which is its `risk`."""
        return self._extreme(self._best)

    @lazy
    def upper(self) -> Solution:
        """The distribution with the greatest mean, which is its `risk`."""
        return self._extreme(self._worst)

    @property
    def lower_risk(self) -> Any:
        """`lower.risk`, with the losses' pandas labels if they have any."""
        return self._axes.label(np.asarray(self.lower.risk), "lower")

    @property
    def upper_risk(self) -> Any:
        """`upper.risk`, with the losses' pandas labels if they have any."""
        return self._axes.label(np.asarray(self.upper.risk), "upper")

    def to_frame(self) -> Any:
        """A pandas data frame of the radius and the two bounds, indexed by window and column.

        Returns:
            The columns `radius`, `lower` and `upper`.

        Example:
            >>> bounds = nt.risk_bounds([0.0, 1.0, 3.0], "chi_squared", 0.25, window=2)
            >>> bounds.to_frame()["upper"].round(12).to_dict()
            {1: 0.75, 2: 2.5}
        """
        return self._axes.frame(radius=self._radii, lower=self.lower.risk, upper=self.upper.risk)

    def _extreme(self, problem: Problem) -> Solution:
        points = targets.meet(problem, "distance", self._radii, saturate=True)
        return Solution(problem, points, self._radii.shape)

    def __repr__(self) -> str:
        lower, upper = self._shown("lower"), self._shown("upper")
        return f"RiskBounds(lower={lower}, upper={upper}, radius={self.radius})"

    def _shown(self, side: str) -> str:
        """A law or an exploration may have only one of the two bounds."""
        try:
            return str(getattr(self, side).risk)
        except InputError as error:
            return f"<{error.code}>"


def risk_bounds(
    losses: LossesLike,
    divergence: DivergenceLike | None = None,
    radius: ArrayLike | None = None,
    *,
    tail: ArrayLike | None = None,
    confidence: ArrayLike | None = None,
    sample_size: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    log_weights: ArrayLike | None = None,
    axis: int | None = None,
    window: int | None = None,
    step: int = 1,
) -> RiskBounds:
    """The least and the greatest mean loss of any distribution within a divergence of Q.

    Give exactly one of `radius`, `tail` and `confidence`, as a number or an array. An array
    broadcasts against the problems. But for a data frame with no `axis`, a list gets a first axis
    of its own, as in `tail_risk`, and a Series gives each column its own value.

    Args:
        losses: An array with a finite loss for each sample, or an `nt.Losses`.
        divergence: What measures the radius. It is "kl" by default with `tail`, and "reverse_kl"
            with `confidence`, which gives the interval of empirical likelihood.
        radius: How far P may be from Q.
        tail: A probability such as 0.05. The upper bound is then the entropic value at risk.
        confidence: A level such as 0.95. The bounds are then an asymptotic confidence interval for
            the mean. Each sample is one draw, and any weights are importance or survey weights.
        sample_size: With `confidence`, says that the weights are counts of this many draws in all.
        weights: Q, in any scale. By default it is uniform.
        log_weights: The logs of the weights, in their place.
        axis: The axis of the samples, if the other axes hold separate problems. For a data frame
            it is 0 by default.
        window: The number of consecutive samples in each rolling window, as for `tail_risk`.
        step: How far apart the windows are. The last one always ends with the last sample.

    Returns:
        The two distributions that attain the bounds, as `lower` and `upper`.

    Raises:
        InputError: If an argument is invalid. The message names it.

    Example:
        >>> interval = nt.risk_bounds([0, 1], confidence=0.95, weights=[900, 100], sample_size=1000)
        >>> round(interval.lower.risk, 3), round(interval.upper.risk, 3)
        (0.082, 0.12)
    """
    name, given = checks.one_of(radius=radius, tail=tail, confidence=confidence)
    is_table = axis is None and len(labels_of(losses)) == 2
    axis = sample_axis(losses, axis)
    value = checks.as_floats(align_to_rows(given, losses, axis, name), name)
    # Two tails for two columns are not one for each, unless their labels say so.
    cases = value.copy() if is_table and value.ndim == 1 and not labels_of(given) else None
    if divergence is None and name == "radius":
        raise InvalidParameterError("a radius needs a divergence to measure it, such as 'kl'")
    if sample_size is not None and name != "confidence":
        raise InvalidParameterError(f"sample_size goes with confidence: leave it out with {name}")
    default = "kl" if name == "tail" else "reverse_kl"
    generator = builtin.divergence(default if divergence is None else divergence)
    if name == "radius":
        checks.require(value, (value >= 0) & (value < np.inf), name, "finite and at least 0")
    elif name == "tail":
        checks.require(value, (value > 0) & (value <= 1), name, "above 0 and at most 1, as in 0.05")
        if not generator.is_kl:
            raise InvalidParameterError(
                f"tail defines a radius only for kl, not {generator.label}: give a radius instead"
            )
        value = 0.0 - np.log(value)
    else:
        checks.require(value, (value > 0) & (value < 1), name, "between 0 and 1, as in 0.95")

    if window is None:
        require_no_step(step)
        require_numeric_columns(losses)
        solves = targets.TYPICAL_SOLVES * value.size
        best = make_problem(losses, generator, weights, log_weights, "min", axis, solves)
        axes = Axes.of(best.shape, best.axis, best.labels)
    else:
        batch, axes = make_windows(
            *accept_in_memory(losses, weights, log_weights, axis), window, step
        )
        best = of_batch(batch, generator, 1.0)
    if cases is not None:
        value, axes = value.reshape(-1, *(1,) * len(axes.shape)), axes.after(name, cases)
    worst, radii = best.mirrored(), np.array(best.broadcast(value, name))
    best.check()
    worst.check()
    if name == "confidence":
        draws = _draws(best, align_to_rows(sample_size, losses, axis, "sample_size"))
        radii = _confidence_radius(generator, radii, draws)
    return RiskBounds(best, worst, radii, axes)


def _draws(problem: Problem, sample_size: ArrayLike | None) -> Any:
    if sample_size is None:
        return problem.equivalent_draws()
    sizes = checks.as_floats(sample_size, "sample_size")
    checks.require(sizes, (sizes >= 1) & (sizes < np.inf), "sample_size", "finite and at least 1")
    if problem.broadcast(sizes, "sample_size").shape != problem.shape:
        raise InvalidParameterError("sample_size must be one number, or one for each row")
    return sizes


def _confidence_radius(generator: Generator, level: Floats, draws: Any) -> Floats:
    """f″(1)·χ²₁(level) / 2n."""
    from scipy.special import erfinv

    at_one = generator.at_one()
    generator.describe_pivots(at_one)
    return np.asarray(generator.scale * at_one.pivot.curvature[0] * erfinv(level) ** 2 / draws)
