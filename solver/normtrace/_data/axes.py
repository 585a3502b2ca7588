"""What the axes of a batch's results stand for, and their pandas labels if the losses had any."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from normtrace._arrays import Floats
from normtrace._data.labels import Labels, labels_of
from normtrace.errors import InvalidLossesError

TAIL, WINDOW_END, COLUMN = "tail", "window_end", "column"
_TIMES = ("datetime64", "datetime", "date", "period")  # as pandas names kinds of index


def sample_axis(losses: object, axis: int | None) -> int | None:
    """A data frame has a problem in each column, unless the caller says otherwise."""
    return 0 if axis is None and len(labels_of(losses)) == 2 else axis


def require_numeric_columns(losses: Any) -> None:
    """A column of dates is the usual slip in a data frame, and NumPy's error does not name it."""
    for name, dtype in losses.dtypes.items() if len(labels_of(losses)) == 2 else ():
        if dtype.kind not in "fiub" and dtype != np.dtype(object):
            raise InvalidLossesError(
                f"column {name!r} holds {dtype}, not losses: drop it, or make it the rows' labels "
                "with set_index"
            )


def require_time_order(rows: Any) -> None:
    """Or a window would hold days that are later than its label."""
    if rows.inferred_type in _TIMES and not rows.is_monotonic_increasing:
        raise InvalidLossesError(
            "windows need the rows in order from the oldest to the newest: use .sort_index(), "
            "or .reset_index(drop=True) to keep this order"
        )


@dataclass(frozen=True)
class Axes:
    """Each axis has a name, and a label for each of its places: by default, that place's number."""

    labels: dict[str, Any]
    as_pandas: bool

    @classmethod
    def of(cls, shape: tuple[int, ...], axis: int, given: Labels, ends: Any = None) -> Self:
        """Of problems of this shape, whose samples were on `axis`, counted from the end.

        `ends` holds the last sample of each window, if there are windows.
        """
        labels, lengths = {}, iter(shape)
        for number in range(len(shape) + 1):
            if number != axis + len(shape) + 1:
                name, places = COLUMN if len(shape) == 1 else f"axis_{number}", next(lengths)
                labels[name] = given[number] if given else np.arange(places)
            elif ends is not None:
                labels[WINDOW_END] = given[number][ends] if given else ends
        return cls(labels, bool(given))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.labels.values()))

    def after(self, name: str, labels: Any) -> "Axes":
        """With one more axis in front."""
        return Axes({name: labels, **self.labels}, self.as_pandas)

    def broadcast_to(self, shape: tuple[int, ...]) -> "Axes":
        """For results that an argument has broadcast. What it added is numbered."""
        added = len(shape) - len(self.labels)
        labels = {f"case_{number}": np.arange(shape[number]) for number in range(added)}
        for (name, own), length in zip(self.labels.items(), shape[added:], strict=True):
            labels[name] = own if len(own) == length else own.repeat(length)
        return Axes(labels, self.as_pandas)

    def label(self, values: Floats, name: str) -> Any:
        """A number, or a copy as an array, a Series, or a data frame with the last axis across."""
        values = values.reshape(self.shape)
        if not values.ndim:
            return float(values)
        if not self.as_pandas:
            return values.copy()
        import pandas

        names = list(self.labels)
        if values.ndim == 1:
            return pandas.Series(values, self._index(names), name=name, copy=True)
        if names == [TAIL, WINDOW_END]:  # time runs down
            names, values = names[::-1], values.T
        table = values.reshape(math.prod(values.shape[:-1]), values.shape[-1])
        return pandas.DataFrame(table, self._index(names[:-1]), self._index(names[-1:]), copy=True)

    def frame(self, **fields: Floats) -> Any:
        """A data frame with a row for each result, indexed by what that is the result of."""
        import pandas

        index = self._index(list(self.labels)) if self.labels else None
        return pandas.DataFrame({name: np.ravel(own) for name, own in fields.items()}, index)

    def _index(self, names: list[str]) -> Any:
        import pandas

        levels = [pandas.Index(self.labels[name]) for name in names]
        if len(levels) == 1 and isinstance(self.labels[names[0]], pandas.MultiIndex):
            return self.labels[names[0]]
        if len(levels) == 1:
            return levels[0].rename(names[0])
        return pandas.MultiIndex.from_product([own.to_flat_index() for own in levels], names=names)
