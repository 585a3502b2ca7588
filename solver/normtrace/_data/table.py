"""The caller's table: its columns by name, as numbers or as categories."""

from collections.abc import Collection, Hashable, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from normtrace._arrays import Floats, Ints
from normtrace._data import checks
from normtrace._data.labels import Labels, labels_of
from normtrace.errors import (
    InvalidFeaturesError,
    InvalidParameterError,
)

_MOST_LISTED = 12


def listing(items: Sequence[object]) -> str:
    shown = ", ".join(f"{item!r:.60}" for item in items[:_MOST_LISTED])
    return shown if len(items) <= _MOST_LISTED else f"{shown} and {len(items) - _MOST_LISTED} more"


class Table:
    """An array's columns are named by their numbers."""

    def __init__(self, features: Any) -> None:
        self.matrix: Floats | None = None
        features = features.to_frame() if len(labels_of(features)) == 1 else features
        columns = features.values() if isinstance(features, Mapping) else ()
        self.index = next((own[0] for own in map(labels_of, (features, *columns)) if own), None)
        self.labels: Labels = () if self.index is None else (self.index,)
        self.names: list[Hashable] = column_names(features)
        self._columns = features
        if not self.names and not isinstance(features, Mapping):
            self.matrix = _as_matrix(features)
            self.names, self._columns = list(range(self.matrix.shape[1])), self.matrix.T
        first = self._columns[self.names[0]] if self.names else ()
        if not isinstance(first, Sized) or not len(first):
            raise InvalidFeaturesError("the features are empty: give a column with a row a sample")
        self.size, self._known = len(first), set(self.names)

    def require(self, name: Hashable) -> None:
        if name not in self._known:
            raise InvalidParameterError(
                f"there is no column {name!r:.60}: the columns are {listing(self.names)}"
            )

    def in_order(self, names: Collection[Hashable]) -> list[Hashable]:
        """These columns, as the table has them."""
        for name in names:
            self.require(name)
        return [name for name in self.names if name in names]

    def _column(self, name: Hashable) -> Any:
        column = self._columns[name]
        if getattr(column, "ndim", 1) != 1 or not hasattr(column, "__len__"):
            raise InvalidFeaturesError(
                f"{name!r} is not one column: give each column its own name and one value a row"
            )
        if len(column) != self.size:
            raise InvalidFeaturesError(
                f"lengths differ: column {name!r} has {len(column)} rows, "
                f"and column {self.names[0]!r} has {self.size}"
            )
        if labels_of(column) and not column.index.equals(self.index):
            raise InvalidFeaturesError(
                f"column {name!r} has other row labels than the rest: "
                "put the columns into one data frame, which aligns them"
            )
        return column

    def numbers(self, names: list[Hashable]) -> Floats:
        """These columns as [sample, column]. An array that is used whole is not copied."""
        if self.matrix is not None and names == self.names and self.matrix.flags.forc:
            return self.matrix
        table = np.empty((len(names), self.size))
        for row, name in zip(table, names, strict=True):
            column = self._column(name)
            try:
                values = checks.as_floats(column, f"column {name!r}", InvalidFeaturesError)
            except InvalidFeaturesError as error:
                advice = "leave it out, or if it holds categories, reweight by their shares"
                raise InvalidFeaturesError(f"{error}; {advice}") from error
            if values.ndim != 1:
                raise InvalidFeaturesError(f"column {name!r} must have one value a row")
            row[:] = values
        return table.T

    def select(self, names: list[Hashable]) -> Any:
        """As `numbers`, but in a data frame if the rows have labels."""
        if self.index is None:
            return self.numbers(names)
        import pandas

        return pandas.DataFrame(self.numbers(names), self.index, names, copy=False)

    def categories(self, name: Hashable) -> tuple[Ints, list[Hashable]]:
        """Each sample's place among the column's distinct values, or −1 if missing; and those."""
        column = self._column(name)
        if labels_of(column) and hasattr(column, "cat"):
            return column.array.codes.astype(np.int64), list(column.array.categories)
        if hasattr(column, "factorize"):
            codes, distinct = column.factorize()
            return codes, list(distinct)
        import pyarrow

        try:
            if isinstance(column, pyarrow.ChunkedArray):
                column = column.combine_chunks()
            elif not isinstance(column, pyarrow.Array):
                column = pyarrow.array(column, from_pandas=True)
            encoded = column.dictionary_encode()
        except (pyarrow.ArrowException, TypeError, OverflowError) as error:
            raise InvalidFeaturesError(
                f"column {name!r} must hold categories of one type, such as text: {error!s:.120}"
            ) from error
        codes = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
        return codes.to_numpy(), encoded.dictionary.to_pylist()

    def gap_error(self, name: Hashable, row: int, value: str) -> InvalidFeaturesError:
        label = row if self.index is None else self.index[row]
        return InvalidFeaturesError(
            f"column {name!r} is {value} in row {label!s:.40}: "
            "fill it in, drop the row, or give it weight 0"
        )


def column_names(features: Any) -> list[Hashable]:
    """Of a mapping, an Arrow table, a data frame or a structured array. Otherwise none."""
    if isinstance(features, Mapping):
        return list(features)
    if isinstance(features, np.ndarray):
        return list(features.dtype.names or ())
    return list(getattr(features, "column_names", getattr(features, "columns", ())))


def _as_matrix(features: Any) -> Floats:
    matrix = checks.as_floats(features, "features", InvalidFeaturesError)
    if matrix.ndim not in (1, 2):
        raise InvalidFeaturesError(
            f"features must have a row for each sample and a column for each feature, "
            f"not the shape {matrix.shape}"
        )
    return matrix if matrix.ndim == 2 else matrix[:, None]
