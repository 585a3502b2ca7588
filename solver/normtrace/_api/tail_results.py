"""What `tail_risk` and `tail_contributions` return."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from normtrace._arrays import Floats
from normtrace._data.axes import COLUMN, TAIL, WINDOW_END, Axes
from normtrace._runtime.lazy import lazy
from normtrace._tail import measures
from normtrace._tail.measures import Measure
from normtrace._tail.samples import SampleSets
from normtrace.errors import InvalidParameterError

MEASURES: tuple[Measure, ...] = ("var", "cvar", "evar")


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
