"""The door: a caller's losses and weights are paired and converted here, once."""

from typing import Any, NamedTuple

import numpy as np

from normtrace._data import checks
from normtrace._data.labels import Labels, align, labels_of
from normtrace._data.weights import require_logs
from normtrace.errors import InvalidLossesError, InvalidParameterError, InvalidWeightsError


class Inputs(NamedTuple):
    """float64 arrays, not yet copied. Memory maps and Dask arrays are left as they came."""

    values: Any
    weights: Any  # None if they are equal
    logarithmic: bool  # whether `weights` holds log-weights
    labels: Labels

    @property
    def is_large(self) -> bool:
        """Whether the losses must be read where they are."""
        return is_dask(self.values) or is_mapped(self.values)


def is_dask(array: object) -> bool:
    return hasattr(array, "__dask_graph__")


def is_mapped(array: object) -> bool:
    return isinstance(array, np.memmap) and array.filename is not None


def accept(
    losses: Any, weights: Any, log_weights: Any, axis: int | None = None, keep_single: bool = False
) -> Inputs:
    """`axis` is that of the samples, if the other axes hold separate problems.

    With `keep_single`, float32 losses stay so.
    """
    if is_dask(losses) or is_mapped(losses):
        values, labels = losses, labels_of(None)
    else:
        values = checks.as_floats(losses, "losses", InvalidLossesError, keep_single)
        labels = labels_of(losses)
    if axis is not None and not (
        isinstance(axis, int | np.integer) and -values.ndim <= axis < values.ndim
    ):
        raise InvalidParameterError(f"axis {axis!r} is not one of losses of shape {values.shape}")
    if log_weights is None and weights is None:
        return Inputs(values, None, False, labels)

    if log_weights is not None and weights is not None:
        raise InvalidWeightsError("give weights or log_weights, not both")
    logarithmic = weights is None
    name, given = ("log_weights", log_weights) if logarithmic else ("weights", weights)
    if not (is_dask(values) or (is_mapped(values) and is_mapped(given) and not logarithmic)):
        aligned = align(given, labels, axis or 0, name, InvalidWeightsError)
        given = checks.as_floats(aligned, name, InvalidWeightsError)
    if logarithmic:
        given = given if is_dask(given) else np.asarray(given)
        require_logs(given)
    return Inputs(values, given, logarithmic, labels)
