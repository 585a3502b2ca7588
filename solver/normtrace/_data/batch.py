"""Problems in memory, laid out as a table with a row of samples for each."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.typing import DTypeLike

from normtrace._arrays import Floats, Ints, frozen
from normtrace._data import checks, weights
from normtrace._data.inputs import Inputs
from normtrace._data.labels import Labels
from normtrace._data.statistics import RowIndex
from normtrace._kernels.blocks import NONE
from normtrace._kernels.scans import least_ratio
from normtrace.errors import InputError, InvalidLossesError, InvalidWeightsError

EQUAL = NONE[None]


class Batch(NamedTuple):
    """The values are not yet checked: the kernels do that as they read each row."""

    values: Floats  # [row, sample]
    weights: Floats = EQUAL  # one row, or a row for each; no columns if they are equal
    shape: tuple[int, ...] = ()  # of the caller's array without its samples; () for one problem
    axis: int = -1  # where the caller has the samples, counted from the end
    labels: Labels = ()
    true_logs: Floats | None = None  # of the weights, only if some underflow and were raised
    starts: Ints | None = None  # the row of each problem, in `shape`, unless every row is one
    series: "Batch | None" = None  # if the rows are windows, one from every sample of this

    @classmethod
    def of(cls, inputs: Inputs, axis: int | None, copy: bool, keep_single: bool = False) -> "Batch":
        values, given = inputs.values, inputs.weights
        dtype = np.float32 if keep_single and values.dtype == np.float32 else np.float64
        if axis is None:
            checks.require_vectors(values.shape, None if given is None else given.shape)
            batch = cls(_table(values, copy, dtype), EQUAL, (), -1, inputs.labels)
        else:
            axis = int(axis) % values.ndim - values.ndim
            moved = values if axis == -1 else np.moveaxis(values, axis, -1)
            batch = cls(_table(moved, copy, dtype), EQUAL, moved.shape[:-1], axis, inputs.labels)
        if not batch.values.shape[1]:
            raise InvalidLossesError("losses are empty: give at least one")
        if given is None:
            return batch

        table = batch.lay_out(given, "weights", InvalidWeightsError, copy)
        summed = frozen(weights.relative_from_logs(table)) if inputs.logarithmic else table
        if least_ratio(summed) > weights.FLOOR:
            return cls(batch.values, summed, batch.shape, batch.axis, batch.labels)
        if inputs.logarithmic:
            return batch._replace(weights=summed, true_logs=table)
        raised = frozen(weights.relative(table))
        return batch._replace(weights=raised, true_logs=weights.logs_of(table))

    def lay_out(self, array: Any, name: str, error: type[InputError], copy: bool = False) -> Floats:
        """An array that is one row, or has the shape of the losses, as [row, sample]."""
        size = self.values.shape[1]
        if self.series:
            return self.series.windows_of(self.series.lay_out(array, name, error), size)
        if array.shape == (size,):
            return _table(array, copy)
        full = self.restore(self.values, self.shape).shape
        if array.ndim == len(full) and all(
            a in (1, b) for a, b in zip(array.shape, full, strict=True)
        ):
            return _table(np.moveaxis(np.broadcast_to(array, full), self.axis, -1), copy)
        raise error(
            f"lengths differ: {name} have shape {array.shape} and losses {full}; "
            f"give {size} {name}, or one for each loss"
        )

    def windows_of(self, table: Floats, size: int) -> Floats:
        """A view with a row from every sample on. Those that span two series are never used."""
        memory = frozen(np.broadcast_to(table, self.values.shape)).reshape(-1)
        return sliding_window_view(memory if len(memory) else frozen(np.zeros(size)), size)

    @property
    def stride(self) -> int:
        """From the start of one row in `flat(values)` to that of the next."""
        # Pickling gives each window memory of its own.
        return self.values.shape[1] if self.values.flags.c_contiguous else 1

    def row_numbers(self) -> Ints:
        """Of each problem, in `shape`."""
        return (
            np.arange(len(self.values)).reshape(self.shape) if self.starts is None else self.starts
        )

    def place(self, row: int) -> RowIndex:
        """Where the caller has this row."""
        number = row if self.starts is None else int((self.starts == row).argmax())
        return checks.place(number, self.shape)

    def restore(self, table: Floats, shape: tuple[int, ...]) -> Floats:
        """From [point, sample] to this shape of points, with the samples on the caller's axis."""
        shaped = table.reshape(*shape, table.shape[1])
        return shaped if self.axis == -1 else np.moveaxis(shaped, -1, self.axis)

    def row(self, number: int) -> tuple[Floats, Floats | None]:
        own = self.weights[number % len(self.weights)] if self.weights.size else None
        return frozen(self.values[number]), own

    def reference(self, rows: Ints) -> Floats:
        """Q, as one row or one for each of these."""
        if not self.weights.size:
            return np.full((1, self.values.shape[1]), 1 / self.values.shape[1])
        own = self.weights[rows] if len(self.weights) > 1 else self.weights
        scaled: Floats = own / own.max(-1, keepdims=True)
        return np.asarray(scaled / scaled.sum(-1, keepdims=True))

    def log_reference(self, rows: Ints) -> Floats:
        """log Q, which is exact also where Q underflows."""
        if self.true_logs is None:
            return np.asarray(weights.logs_of(self.reference(rows)))
        return normalized_logs(self.true_logs[rows] if len(self.true_logs) > 1 else self.true_logs)


def flat(table: Floats) -> Floats:
    """The memory under a table of values or weights, in which the rows may overlap."""
    if table.flags.c_contiguous:
        return table.reshape(-1)
    return as_strided(table, (sum(table.shape) - 1,), table.strides[1:], writeable=False)


def normalized_logs(logs: Floats) -> Floats:
    """Shifted so that the exponentials of each row sum to 1."""
    shifted: Floats = logs - logs.max(-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


def _table(array: Floats, copy: bool, dtype: DTypeLike = np.float64) -> Floats:
    table = frozen(array.copy() if copy else array, dtype)
    return table.reshape(math.prod(array.shape[:-1]), array.shape[-1])
