"""Rolling windows, as a batch whose rows overlap in memory."""

from typing import Any

import numpy as np

from normtrace._data import checks
from normtrace._data.axes import Axes, require_numeric_columns, require_time_order, sample_axis
from normtrace._data.batch import Batch
from normtrace._data.inputs import Inputs, accept, is_dask
from normtrace._data.labels import labels_of
from normtrace._data.losses import Losses
from normtrace.errors import InvalidLossesError, InvalidParameterError, InvalidWeightsError


def accept_in_memory(
    losses: Any, given: Any, log_weights: Any, axis: int | None
) -> tuple[Inputs, int | None]:
    """The losses and weights as plain arrays, and the axis of the samples."""
    if isinstance(losses, Losses):
        if type(losses) is not Losses:
            raise InvalidLossesError(
                "these losses stand for a continuous Q, and are no sample of it: give draws from "
                "Q, or use risk_bounds(losses, tail=...) for the entropic value at risk"
            )
        if given is not None or log_weights is not None:
            raise InvalidWeightsError("a Losses has its own weights: give them when you make it")
        log_weights, labels, losses, data = losses.log_weights, losses.labels, losses.values, losses
        given = data.weights if log_weights is None else None
    else:
        labels, axis = None, sample_axis(losses, axis)
    if is_dask(losses):
        raise InvalidLossesError("these losses are on a cluster: bring them here with .compute()")
    require_numeric_columns(losses)
    if len(labels_of(losses)) == 2:  # NumPy cannot read a frame's pd.NA
        nullable = [name for name, own in losses.dtypes.items() if not isinstance(own, np.dtype)]
        losses = losses.astype(dict.fromkeys(nullable, float)) if nullable else losses
    inputs = accept(losses, given, log_weights, axis)
    own_weights = None if inputs.weights is None else checks.as_weights(inputs.weights)
    values = checks.as_losses(inputs.values)
    return Inputs(values, own_weights, inputs.logarithmic, labels or inputs.labels), axis


def make_windows(inputs: Inputs, axis: int | None, window: Any, step: Any) -> tuple[Batch, Axes]:
    """The windows take the samples' place among the axes. The last ends with the last sample.

    Weights belong to the samples, or if there are as many as one window holds, to its places.
    """
    size, step = checks.as_count(window, "window", 1), checks.as_count(step, "step", 1)
    along = axis or 0
    if inputs.labels:
        require_time_order(inputs.labels[along])
    is_whole = inputs.values.ndim > 0 and inputs.values.shape[along] == size
    by_place = inputs.weights is not None and inputs.weights.shape == (size,) and not is_whole
    series = Batch.of(inputs._replace(weights=None) if by_place else inputs, axis, copy=True)
    count, length = series.values.shape
    if size > length:
        raise InvalidParameterError(
            f"window is {size}, but there are only {length} samples: choose a shorter one"
        )
    if series.true_logs is not None:
        raise InvalidWeightsError(
            "the weights span more than a factor of 1e300, so some windows' weights are lost: "
            f"give just {size} weights, for the places in a window from the oldest to the newest"
        )
    ends = np.arange(length - 1, size - 2, -step)[::-1]
    starts = (np.arange(count) * length).reshape(*series.shape, 1) + (ends + 1 - size)
    starts = np.moveaxis(starts, -1, series.axis)
    axes = Axes.of(series.shape, series.axis, inputs.labels, ends)

    weights, true_logs = series.weights, None
    if by_place:
        one = Batch.of(Inputs(np.zeros(size), inputs.weights, inputs.logarithmic, ()), None, True)
        weights, true_logs = one.weights, one.true_logs
    elif weights.size:
        weights = series.windows_of(weights, size)
    values, labels = series.windows_of(series.values, size), series.labels
    return Batch(
        values, weights, starts.shape, series.axis, labels, true_logs, starts, series
    ), axes


def require_no_step(step: Any) -> None:
    if not isinstance(step, int | np.integer) or step != 1:
        raise InvalidParameterError("step is the distance between windows: give window as well")
