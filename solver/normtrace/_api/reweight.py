"""The weights nearest to the present ones that meet several targets."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normtrace._arrays import Floats
from normtrace._data.table import Table
from normtrace._generators import builtin
from normtrace._generators.builtin import DivergenceLike
from normtrace._generators.generator import Generator
from normtrace._reweight import conflict
from normtrace._reweight.design import Design, make_design
from normtrace._reweight.dual import Dual, Outcome, Verdict
from normtrace._reweight.posteriors import UNBOUNDED, dot, make_posteriors
from normtrace._reweight.reference import reference_of
from normtrace._reweight.targets import MetTarget, Target, gather
from normtrace.errors import InvalidParameterError, PrecisionError

__all__ = ["MetTarget", "Reweighting", "reweight"]


class Reweighting:
    """The new weights, and how they differ from the old.

    Attributes:
        divergence: The generator that measures the distance.
        distance: The divergence of the new weights P from the old ones Q.
        effective_samples: 1/ΣP², the number of equally weighted samples that P is worth.
        targets: A `MetTarget` for each target, with its value before and after.

    Example:
        >>> round(nt.reweight([0.0, 1.0], "chi_squared", means=0.75).distance, 9)
        0.25
    """

    def __init__(
        self,
        table: Table,
        reference: Floats,
        probabilities: Floats,
        divergence: Generator,
        distance: float,
        targets: list[MetTarget],
    ) -> None:
        self._reference, self._probabilities = reference, probabilities
        self._index, self._names, self._by_name = table.index, table.names, table.matrix is None
        self.divergence, self.distance, self.targets = divergence, distance, targets
        self.effective_samples = 1 / dot(probabilities, probabilities)

    def _by_row(self, values: Floats, name: str) -> Any:
        if self._index is None:
            return values
        import pandas

        return pandas.Series(values, self._index, name=name, copy=False)

    def probabilities(self) -> Any:
        """The new weight of each row.

        Returns:
            An array that sums to 1, or a Series if the features had pandas labels.

        Example:
            >>> nt.reweight([0.0, 1.0], means=0.75).probabilities()
            array([0.25, 0.75])
        """
        return self._by_row(self._probabilities.copy(), "probability")

    def densities(self) -> Any:
        """dP/dQ: the factor by which each row's weight has changed.

        Returns:
            An array or a Series, as for `probabilities`. It is 0 where Q is.

        Example:
            >>> nt.reweight([0.0, 1.0], means=0.75).densities()
            array([0.5, 1.5])
        """
        ratios = np.zeros(len(self._reference))
        np.divide(self._probabilities, self._reference, out=ratios, where=self._reference > 0)
        return self._by_row(ratios, "density")

    @property
    def multipliers(self) -> Any:
        """θ, for which P is the posterior of the losses `features @ θ` at λ = 1.

        For an array of features this is an array, with 0 for a free column. For named columns,
        or with shares, it is a dict of those that have targets, and a categorical column's entry
        is a dict by category, with None for any target on its mean.
        """
        nested: dict[Hashable, dict[Hashable, float]] = {}
        for line in self.targets:
            own = nested.setdefault(line.column, {})
            own[line.category] = own.get(line.category, 0.0) + line.multiplier
        found = {name: own[None] if list(own) == [None] else own for name, own in nested.items()}
        if self._by_name or any(line.category is not None for line in self.targets):
            return found
        return np.array([found.get(name, 0.0) for name in self._names])

    def to_frame(self) -> Any:
        """`targets` as a table.

        Returns:
            A pandas data frame, with a column for each attribute of `MetTarget`.

        Example:
            >>> nt.reweight({"x": [0.0, 1.0]}, means={"x": 0.75}).to_frame()["before"].tolist()
            [0.5]
        """
        import pandas

        names = [field.name for field in fields(MetTarget)]
        return pandas.DataFrame([vars(line) for line in self.targets], columns=names)

    def __repr__(self) -> str:
        title = (
            f"Reweighting by {self.divergence.label}: distance {self.distance:.6g}, "
            f"{self.effective_samples:,.1f} effective samples of {len(self._reference):,}"
        )
        names = [
            f"{t.column}" if t.category is None else f"{t.column}: {t.category}"
            for t in self.targets
        ]
        width = max(map(len, names), default=0)
        lines = (
            f"  {name:<{width}} {t.relation:>2} {t.target:<12.6g}{t.before:>12.6g} → {t.after:.6g}"
            for name, t in zip(names, self.targets, strict=True)
        )
        return "\n".join([title, *lines])


def reweight(
    features: Any,
    divergence: DivergenceLike = "kl",
    *,
    means: ArrayLike | Mapping[Any, float] | None = None,
    shares: Mapping[Any, Mapping[Any, float]] | None = None,
    at_least: ArrayLike | Mapping[Any, Any] | None = None,
    at_most: ArrayLike | Mapping[Any, Any] | None = None,
    bounds: tuple[float | None, float | None] | None = None,
    weights: ArrayLike | None = None,
    log_weights: ArrayLike | None = None,
) -> Reweighting:
    """Finds the weights P that are nearest to the present ones Q and meet all the targets.

    With "kl" this is entropy balancing, entropy pooling and raking. With "chi_squared" it is
    linear calibration, and with "reverse_kl" empirical likelihood.

    Args:
        features: A row for each sample: an array, a data frame or a dict of columns. Columns
            that no target names are not read.
        divergence: The name of the divergence that measures "nearest", or a generator.
        means: The mean that each column is to have: a dict by column, or a value for each
            column, with NaN for one that is free.
        shares: The share of each category, as `{"region": {"north": 0.4, "south": 0.6}}`.
            Categories that are left out divide the rest.
        at_least: Lower limits, given like `means` or like `shares`.
        at_most: Upper limits, given in the same way.
        bounds: The least and greatest factor by which a row's weight may change. Either can be
            None.
        weights: Q, in any units. By default, all rows have the same weight.
        log_weights: The logarithms of the weights, in their place.

    Returns:
        The new weights, which meet each target to 1e-10 of its column's standard deviation.

    Raises:
        ConflictingTargetsError: No weights meet the targets. It names those in conflict, and says
            how far towards them the data can go.
        UnreachableTargetError: A category does not occur, or the targets need weights of 0 and
            the divergence allows none.
        InvalidFeaturesError: A column has a missing value, or is not of the kind its target needs.

    Example:
        >>> people = {"age": [20, 30, 40, 50], "sex": ["f", "m", "m", "m"]}
        >>> r = nt.reweight(people, means={"age": 30}, shares={"sex": {"f": 0.5}})
        >>> r.probabilities().round(4)
        array([0.5   , 0.1667, 0.1667, 0.1667])
    """
    generator, limits = builtin.divergence(divergence), _as_bounds(bounds)
    table = Table(features)
    targets = gather(table, means=means, shares=shares, at_least=at_least, at_most=at_most)
    reference = reference_of(table, weights, log_weights)
    if not targets:
        return Reweighting(table, reference, reference, generator, 0.0, [])
    design = make_design(table, targets, reference)
    outcome = _search(design, targets, generator, limits)

    constraints, posterior = design.constraints(targets), outcome.iterate.posterior
    numbers = constraints.features
    columns = (
        design.in_callers_units(design.means)[numbers],
        design.in_callers_units(outcome.means)[numbers],
        outcome.iterate.multipliers * constraints.units / design.scales[numbers] + 0.0,
    )
    lines = [
        MetTarget(target.column, target.category, target.relation, target.value, *values)
        for target, values in zip(targets, np.transpose(columns).tolist(), strict=True)
    ]
    probabilities = design.by_row(posterior.probabilities, reference)
    return Reweighting(table, reference, probabilities, generator, posterior.distance, lines)


def _as_bounds(bounds: Any) -> tuple[float, float]:
    if bounds is None:
        return UNBOUNDED
    try:
        low, high = (
            float(default if given is None else given)
            for given, default in zip(bounds, UNBOUNDED, strict=True)
        )
    except (TypeError, ValueError):
        low = high = math.nan
    if not 0 <= low < 1 < high:
        raise InvalidParameterError(
            f"bounds is {bounds!r:.60}: give the least and greatest factor by which a weight may "
            "change, with 0 ≤ least < 1 < greatest, as in (0.2, 5)"
        )
    return low, high


def _search(
    design: Design, targets: list[Target], generator: Generator, bounds: tuple[float, float]
) -> Outcome:
    """An outcome that meets the targets, or the error that says why there is none."""

    def dual_of(own: Generator) -> Dual:
        posteriors = make_posteriors(own, design.reference, bounds)
        return Dual(design.features, posteriors, design.means, design.scatter)

    constraints, dual = design.constraints(targets), dual_of(generator)
    needs_room = generator.cost_at_zero == math.inf and not bounds[0]
    if needs_room:
        conflict.require_no_emptying(design, targets, generator.label)
    outcome = dual.maximise(constraints)
    if outcome.verdict is not Verdict.MET:
        # What can be met is the same for every divergence, and KL is the surest at finding out.
        dual = dual_of(builtin.divergence("kl"))
        proof = outcome if outcome.verdict is Verdict.IMPOSSIBLE else dual.maximise(constraints)
        if proof.verdict is Verdict.IMPOSSIBLE:
            within = (
                "" if bounds == UNBOUNDED else " within {:g} to {:g} times the old".format(*bounds)
            )
            raise conflict.explain(dual, design, targets, proof, within)
        if needs_room and conflict.on_edge(dual, constraints, proof):
            raise conflict.explain_edge(targets, proof, generator.label)
        raise PrecisionError(
            f"float64 cannot hold the {generator.label} weights for these targets, which are at or "
            "near the edge of what the data can give: move them nearer to the present values"
        )
    if needs_room and conflict.on_edge(dual, constraints, outcome):
        raise conflict.explain_edge(targets, outcome, generator.label)
    return outcome
