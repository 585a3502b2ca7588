"""A caller's losses as checked sets of samples: one for each column and window."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from normtrace._arrays import Floats, Ints, frozen
from normtrace._data import checks, weights
from normtrace._data.axes import Axes
from normtrace._data.batch import Batch, flat
from normtrace._data.inputs import Inputs
from normtrace._data.losses import Losses
from normtrace._data.windows import make_windows, require_no_step
from normtrace.errors import InvalidLossesError, InvalidParameterError, InvalidWeightsError

_LARGEST = 1e150  # of a loss, so that no weighted sum of differences overflows


@dataclass(frozen=True)
class SampleSets:
    batch: Batch
    axes: Axes
    rows: Ints  # of the batch, for each set that has an answer, in the order of memory
    places: Ints  # of the same sets among the flattened results
    whole: Losses | None = None  # the only set, if the caller gave it so

    def arrange(self, table: Floats) -> Floats:
        """From [tail, row, ...] to [tail, place, ...], with NaN where a set has no answer."""
        if not self.batch.series and len(self.places) == len(self.batch.values):
            return table
        arranged = np.full((len(table), self.batch.row_numbers().size, *table.shape[2:]), np.nan)
        arranged[:, self.places] = table
        return arranged


def make_sets(
    inputs: Inputs,
    axis: int | None,
    window: Any,
    step: Any,
    min_samples: Any = None,
    whole: Losses | None = None,
) -> SampleSets:
    if window is None:
        require_no_step(step)
        batch = Batch.of(inputs, axis, copy=whole is None or not whole.in_memory)
        axes = Axes.of(batch.shape, batch.axis, inputs.labels)
    else:
        (batch, axes), whole = make_windows(inputs, axis, window, step), None
    batch = _with_sound_weights(batch, inputs)

    numbers = batch.row_numbers().reshape(-1)
    places = numbers.argsort(kind="stable")  # neighbouring windows then follow each other
    values, size = flat(batch.values), batch.values.shape[1]
    is_clean = not len(numbers) or -_LARGEST < values.min() <= values.max() < _LARGEST
    if not is_clean:
        batch, whole = _without_gaps(batch, inputs, axis, min_samples is not None), None
    counts = _counts(batch, numbers[places])
    if min_samples is not None:
        least = checks.as_count(min_samples, "min_samples", 1)
        if least > size:
            raise InvalidParameterError(
                f"min_samples is {least}, but a column or window has only {size} samples"
            )
        places = places[counts >= least]
    elif not counts.all():
        where = checks.place(int(places[counts.argmin()]), batch.shape)
        advice = "give some sample a weight, or set min_samples to 1, which leaves that answer NaN"
        raise InvalidWeightsError(f"all weights are zero: {advice}", where)
    return SampleSets(batch, axes, numbers[places], places, whole)


def _with_sound_weights(batch: Batch, inputs: Inputs) -> Batch:
    """Checked, and near enough to 1 to be summed."""
    own = flat(batch.weights)
    if not len(own) or inputs.logarithmic:
        return batch
    lightest, heaviest = own.min(), own.max()
    if not 0 <= lightest <= heaviest < np.inf:
        first = int(((inputs.weights >= 0) & (inputs.weights < np.inf)).argmin())
        raise InvalidWeightsError(
            f"the weight at index {checks.place(first, inputs.weights.shape)} is negative, "
            "infinite or NaN: use 0 to leave a sample out"
        )
    if not heaviest or 1 / weights.RANGE <= heaviest <= weights.RANGE:
        return batch
    if not batch.series:
        return batch._replace(weights=frozen(weights.relative(batch.weights)))
    return batch._replace(weights=_like(batch.weights, own / heaviest))


def _without_gaps(batch: Batch, inputs: Inputs, axis: int | None, skip_nan: bool) -> Batch:
    """With a loss and a weight of 0 for each sample that is left out. Refuses other oddities."""
    values, own = flat(batch.values), flat(batch.weights)
    odd = ~(np.abs(values) < _LARGEST)
    if len(own) and len(own) != len(values) and batch.series:
        if not (skip_nan and np.isnan(values[odd]).all()):
            raise _refusal(inputs, axis, int(odd.argmax()), values)
        raise InvalidWeightsError(
            "weights for the places in a window cannot be used with missing losses: "
            "give a weight for each sample"
        )
    own = np.resize(own, len(values)) if len(own) else np.ones(len(values))
    faults = odd & (own > 0) & ~(np.isnan(values) & skip_nan)
    if faults.any():
        raise _refusal(inputs, axis, int(faults.argmax()), values)
    logs = batch.true_logs
    if logs is not None:
        logs = np.where(odd.reshape(batch.values.shape), -np.inf, logs)
    return batch._replace(
        values=_like(batch.values, np.where(odd, 0.0, values)),
        weights=_like(batch.values, np.where(odd, 0.0, own)),
        true_logs=logs,
    )


def _refusal(inputs: Inputs, axis: int | None, at: int, values: Floats) -> InvalidLossesError:
    """For the value at this place in the batch's memory, where the samples are the last axis."""
    shape, along = inputs.values.shape, (axis or 0) % inputs.values.ndim
    *others, sample = np.unravel_index(at, (*shape[:along], *shape[along + 1 :], shape[along]))
    index = (*map(int, others[:along]), int(sample), *map(int, others[along:]))
    where = f"index {index if others else index[0]}"
    if inputs.labels:
        names = zip(("row", "column"), inputs.labels, index, strict=False)
        where = ", ".join(f"{kind} {labels[place]!s:.40}" for kind, labels, place in names)
    if np.isnan(values[at]):
        advice = "remove it or give it weight 0; tail_risk also leaves NaN out given min_samples"
        return InvalidLossesError(f"the loss at {where} is NaN: {advice}")
    return InvalidLossesError(
        f"the loss at {where} is {values[at]:g}, and tail risk needs losses below {_LARGEST:g} in "
        "size: remove it, or give it weight 0"
    )


def _like(table: Floats, memory: Floats) -> Floats:
    """The same rows over other values."""
    return np.lib.stride_tricks.as_strided(
        frozen(memory), table.shape, table.strides, writeable=False
    )


def _counts(batch: Batch, rows: Ints) -> Ints:
    """Of the samples with weight in each row."""
    own, size = flat(batch.weights), batch.values.shape[1]
    if len(own) <= size or own.all():
        return np.full(len(rows), size if len(own) != size else np.count_nonzero(own))
    running, starts = np.concatenate([[0], np.cumsum(own > 0)]), rows * batch.stride
    return np.asarray(running[starts + size] - running[starts])
