"""Value at risk, conditional value at risk and entropic value at risk."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from normtrace._arrays import Floats
from normtrace._data import checks
from normtrace._data.axes import COLUMN, TAIL, WINDOW_END, Axes
from normtrace._data.labels import labels_of
from normtrace._data.losses import Losses
from normtrace._data.table import Table
from normtrace._data.windows import accept_in_memory
from normtrace._runtime.lazy import lazy
from normtrace._solve.dispatch import LossesLike
from normtrace._tail import measures
from normtrace._tail.measures import Measure
from normtrace._tail.samples import SampleSets, make_sets
from normtrace.errors import InvalidLossesError, InvalidParameterError

MEASURES: tuple[Measure, ...] = ("var", "cvar", "evar")
_LEAST_TAIL = 1e-200


class _Measures(ABC):
    """Each measure is found when it is first used."""

    def __init__(self, tails: Floats, axes: Axes) -> None:
        self._tails, self._given, self._set_axes = tails.reshape(-1), tails, axes
        self._axes = axes.after(TAIL, tails) if tails.ndim else axes

    @abstractmethod
    def _table(self, measure: Measure) -> Floats: ...

    @property
    def tail(self) -> Any:
        """The tail probability, or an array of them."""
        return self._given.copy() if self._given.ndim else float(self._given)

    @property
    def window_ends(self) -> Any:
        """The label or index of each window's last sample, or None if there are no windows."""
        ends = self._axes.labels.get(WINDOW_END)
        return None if ends is None else ends.copy()

    @property
    def var(self) -> Any:
        """Value at risk: the least loss that is exceeded with a probability of at most `tail`."""
        return self._axes.label(self._table("var"), "var")

    @property
    def cvar(self) -> Any:
        """Conditional value at risk, or expected shortfall: the mean of the worst `tail`."""
        return self._axes.label(self._table("cvar"), "cvar")

    @property
    def evar(self) -> Any:
        """Entropic value at risk: the greatest mean within a KL distance of −log(tail)."""
        return self._axes.label(self._table("evar"), "evar")

    def to_frame(self) -> Any:
        """A pandas data frame of the three measures, indexed by tail, window and column.

        Returns:
            The columns `var`, `cvar` and `evar`.

        Example:
            >>> nt.tail_risk([1.0, 2.0, 3.0, 4.0], tail=[0.5, 0.25]).to_frame()["cvar"].to_dict()
            {0.5: 3.5, 0.25: 4.0}
        """
        axes = self._set_axes.after(TAIL, self._tails)
        return axes.frame(**{measure: self._table(measure) for measure in MEASURES})

    def __repr__(self) -> str:
        name = type(self).__name__
        if self._axes.shape:
            sizes = (f"{axis}: {len(own):,}" for axis, own in self._axes.labels.items())
            return f"<{name} by {', '.join(sizes)}>"
        return f"{name}(tail={self.tail}, var={self.var}, cvar={self.cvar}, evar={self.evar})"


class TailRisk(_Measures):
    """What `tail_risk` returns. Always, `var` ≤ `cvar` ≤ `evar`.

    Each is a number for one set of losses at one tail. Otherwise it is an array, with the tails
    first and the windows in the samples' place, or a pandas object if the losses were one.

    Example:
        >>> nt.tail_risk([1.0, 2.0, 3.0, 4.0], tail=0.25)
        TailRisk(tail=0.25, var=3.0, cvar=4.0, evar=4.0)
    """

    def __init__(self, sets: SampleSets, tails: Floats) -> None:
        super().__init__(tails, sets.axes)
        self._sets = sets

    def _table(self, measure: Measure) -> Floats:
        return self._entropic if measure == "evar" else self._quantiles[MEASURES.index(measure)]

    @lazy
    def _quantiles(self) -> list[Floats]:
        sets = self._sets
        pairs = [measures.quantile_measures(sets.batch, sets.rows, tail) for tail in self._tails]
        return [sets.arrange(np.array(by_tail)) for by_tail in zip(*pairs, strict=True)]

    @lazy
    def _entropic(self) -> Floats:
        sets = self._sets
        table = sets.arrange(
            measures.entropic_measures(sets.batch, sets.rows, self._tails, sets.whole)
        )
        # Where the two are equal, their roundings may differ.
        np.maximum(table, self._table("cvar"), out=table)
        return table

    def probabilities(self, measure: Measure = "cvar") -> Floats:
        """The distribution over the samples whose mean loss is this measure.

        It is also the measure's gradient in the losses. Tied samples share by their weights.

        Args:
            measure: "var", "cvar" or "evar".

        Returns:
            An array in the shape of the losses, after an axis for the tails if there are several.
            With windows, the samples' axis becomes two: the windows, and the places in each.

        Example:
            >>> nt.tail_risk([1.0, 2.0, 3.0, 4.0], tail=0.4).probabilities("cvar")
            array([0.   , 0.   , 0.375, 0.625])
        """
        if measure not in MEASURES:
            raise InvalidParameterError(f"measure must be one of {MEASURES}, not {measure!r:.40}")
        sets, batch = self._sets, self._sets.batch
        table = np.full((len(self._tails), batch.row_numbers().size, batch.values.shape[1]), np.nan)

        def fill(part: slice) -> None:
            for own, tail in zip(table, self._tails, strict=True):
                own[sets.places[part]] = measures.attaining(batch, sets.rows[part], tail, measure)

        measures.in_pieces(fill, batch, len(sets.rows))
        return batch.restore(table.reshape(-1, table.shape[-1]), self._axes.shape)


class TailContributions(_Measures):
    """What `tail_contributions` returns. Each measure has the assets as its last axis.

    Attributes:
        portfolio: The portfolio's own `TailRisk`, to which the contributions sum.

    Example:
        >>> nt.tail_contributions([[1.0, 0.0], [2.0, 5.0]], tail=0.5).portfolio.cvar
        7.0
    """

    def __init__(self, sets: SampleSets, tails: Floats, assets: Floats, names: Any) -> None:
        super().__init__(tails, Axes({**sets.axes.labels, COLUMN: names}, sets.axes.as_pandas))
        self.portfolio, self._sets, self._assets = TailRisk(sets, tails), sets, assets
        self._tables: dict[Measure, Floats] = {}

    def _table(self, measure: Measure) -> Floats:
        if measure not in self._tables:
            self._tables[measure] = self._means(measure)
        return self._tables[measure]

    def _means(self, measure: Measure) -> Floats:
        sets, batch = self._sets, self._sets.batch
        windows = sliding_window_view(self._assets, batch.values.shape[1], axis=0)
        table = np.empty((len(self._tails), len(sets.rows), self._assets.shape[1]))

        def fill(part: slice) -> None:
            rows = sets.rows[part]  # evenly spaced, so that their windows are a view
            own = windows[rows[0] : rows[-1] + 1 : rows[1] - rows[0] if len(rows) > 1 else 1]
            for means, tail in zip(table, self._tails, strict=True):
                probabilities = measures.attaining(batch, rows, tail, measure)
                means[part] = (own @ probabilities[..., None])[..., 0]

        measures.in_pieces(fill, batch, len(sets.rows))
        return table


def tail_risk(
    losses: LossesLike,
    tail: ArrayLike = 0.05,
    *,
    weights: ArrayLike | None = None,
    log_weights: ArrayLike | None = None,
    axis: int | None = None,
    window: int | None = None,
    step: int = 1,
    min_samples: int | None = None,
) -> TailRisk:
    """VaR, CVaR and EVaR of the losses, for each tail, column and rolling window.

    Args:
        losses: Large is bad, so negate returns. An array, an `nt.Losses`, a pandas Series, or a
            data frame with a set of losses in each column.
        tail: The probability of the tail, such as 0.05 for the worst 5%, or a list of them.
        weights: The samples' probabilities, in any scale. With `window`, they can also be those
            of the places in a window, from the oldest to the newest.
        log_weights: The logs of the weights, in their place.
        axis: The axis of the samples, if the other axes hold separate sets. For a data frame it
            is 0 by default.
        window: The number of consecutive samples in each rolling window.
        step: How far apart the windows are. The last one always ends with the last sample.
        min_samples: Leaves NaN losses out, and answers NaN for a column or window that has fewer
            samples than this. By default, a NaN that has weight is an error.

    Returns:
        The measures as `var`, `cvar` and `evar`, with the losses' pandas labels if they have any.

    Raises:
        InputError: If an argument is invalid. The message names it.

    Example:
        >>> risk = nt.tail_risk(np.arange(1.0, 101.0), tail=[0.05, 0.01])
        >>> risk.var, risk.cvar
        (array([95., 99.]), array([ 98., 100.]))
    """
    tails, whole = _as_tails(tail), losses if isinstance(losses, Losses) else None
    inputs, axis = accept_in_memory(losses, weights, log_weights, axis)
    return TailRisk(make_sets(inputs, axis, window, step, min_samples, whole), tails)


def tail_contributions(
    losses: ArrayLike,
    tail: ArrayLike = 0.05,
    *,
    holdings: ArrayLike | Mapping[Any, float] | None = None,
    weights: ArrayLike | None = None,
    log_weights: ArrayLike | None = None,
    window: int | None = None,
    step: int = 1,
) -> TailContributions:
    """Each asset's part of a portfolio's VaR, CVaR and EVaR.

    An asset contributes its mean loss under the distribution that attains the measure. That is
    Euler's allocation: its holding times the measure's derivative in that holding.

    Args:
        losses: An array or a data frame, with a row for each sample and a column for each asset.
        tail: The probability of the tail, or a list of them.
        holdings: How much of each asset the portfolio has: a number for each column, or a dict or
            Series by column, which leaves the other columns out. By default it is 1 of each.
        weights: The samples' probabilities, as for `tail_risk`.
        log_weights: The logs of the weights, in their place.
        window: The number of consecutive samples in each rolling window.
        step: How far apart the windows are.

    Returns:
        The contributions as `var`, `cvar` and `evar`, and their sums in `portfolio`.

    Raises:
        InputError: If an argument is invalid. The message names it.

    Example:
        >>> losses = [[1.0, 0.0], [4.0, -1.0], [2.0, 5.0], [0.0, 0.0]]
        >>> nt.tail_contributions(losses, tail=0.5).cvar
        array([3., 2.])
    """
    tails = _as_tails(tail)
    if hasattr(holdings, "items"):
        losses, holdings = _held(losses, dict(holdings.items()))  # type: ignore[union-attr]
    inputs, _ = accept_in_memory(losses, weights, log_weights, 0)
    if inputs.values.ndim != 2 or not inputs.values.shape[1]:
        raise InvalidLossesError(
            "losses must have a row for each sample and a column for each asset, "
            f"not the shape {inputs.values.shape}"
        )
    assets = inputs.values * _as_holdings(holdings, inputs.values.shape[1])
    with np.errstate(all="ignore"):
        portfolio = inputs._replace(values=assets.sum(axis=1), labels=inputs.labels[:1])
    sets = make_sets(portfolio, None, window, step)
    assets[~np.isfinite(portfolio.values)] = 0.0  # such a sample has no weight
    names = inputs.labels[1] if inputs.labels else np.arange(assets.shape[1])
    return TailContributions(sets, tails, assets, names)


def _as_tails(tail: ArrayLike) -> Floats:
    tails = checks.as_floats(tail, "tail").copy()
    if tails.ndim > 1 or not tails.size:
        raise InvalidParameterError(f"tail must be a number or a list, not of shape {tails.shape}")
    valid = (tails >= _LEAST_TAIL) & (tails <= 1)
    checks.require(tails, valid, "tail", "above 0 and at most 1, as in 0.05 for the worst 5%")
    return tails


def _held(losses: Any, amounts: dict[Any, Any]) -> tuple[Any, list[Any]]:
    """The columns that are held, and how much of each."""
    table = Table(losses)
    names = table.in_order(amounts)
    columns = losses[names] if len(labels_of(losses)) == 2 else table.numbers(names)
    return columns, [amounts[name] for name in names]


def _as_holdings(holdings: Any, count: int) -> Floats:
    if holdings is None:
        return np.ones(count)
    amounts = checks.as_floats(holdings, "holdings")
    if amounts.shape != (count,):
        raise InvalidParameterError(
            f"holdings have shape {amounts.shape}, but there are {count} assets: give one for each"
        )
    checks.require(amounts, np.isfinite(amounts), "the holding", "finite")
    return amounts
