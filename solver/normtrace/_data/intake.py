"""The first pass: from accepted arrays to checked samples in their storage."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from normtrace._arrays import Floats, frozen
from normtrace._data import checks, weights
from normtrace._data.inputs import Inputs, is_dask, is_mapped
from normtrace._data.shard import Shard
from normtrace._data.statistics import Statistics, merge_statistics
from normtrace._data.storage import LocalStorage, Storage
from normtrace._runtime import threads
from normtrace._sketch.sketch import Sketch, merge_sketches
from normtrace.errors import InvalidWeightsError


class Samples(NamedTuple):
    given: Storage  # as the caller gave them
    summed: Storage  # the same, unless the weights were logs or had to be rescaled
    logarithmic: bool = False


Intake: TypeAlias = tuple[Samples, Statistics, dict[float, Sketch]]
_FirstPass: TypeAlias = tuple[Statistics, Sketch, list[int]]


def read(inputs: Inputs, sign: float, copy: bool) -> Intake:
    values, given = inputs.values, inputs.weights
    if not is_dask(values):
        checks.require_vectors(values.shape, None if given is None else given.shape)
        values = values if is_mapped(values) else _own(values, copy)
        given = given if given is None or is_mapped(given) else _own(given, copy)

    if inputs.logarithmic:
        rescaled = not weights.exp_is_safe(given)
        summed = _store(values, weights.relative_from_logs(given) if rescaled else np.exp(given))
        statistics, sketches = _check(summed, sign)
        as_given = _store(values, given, like=summed)
        return Samples(as_given, summed, True), replace(statistics, rescaled=rescaled), sketches

    storage = _store(values, given)
    statistics, sketches = _check(storage, sign)
    if _needs_rescaling(statistics) and not is_dask(values) and not is_mapped(given):
        summed = _store(values, weights.relative(given))
        statistics, sketches = _check(summed, sign)
        return Samples(storage, summed), replace(statistics, rescaled=True), sketches
    return _as_they_are(storage, statistics, sketches)


def read_parts(parts: Sequence[Any], sign: float) -> Intake:
    from normtrace._data.cluster import ClusterStorage

    storage = ClusterStorage(parts)
    return _as_they_are(storage, *_check(storage, sign))


def _needs_rescaling(statistics: Statistics) -> bool:
    return statistics.underflows or not 1 / weights.RANGE <= statistics.heaviest <= weights.RANGE


def _as_they_are(storage: Storage, statistics: Statistics, sketches: dict[float, Sketch]) -> Intake:
    if _needs_rescaling(statistics):
        raise InvalidWeightsError(
            f"the lightest weight is {statistics.lightest:g} and the largest weight is "
            f"{statistics.heaviest:g}: give their logs as log_weights, which can have any range"
        )
    return Samples(storage, storage), statistics, sketches


def _store(values: Any, own_weights: Any, like: Storage | None = None) -> Storage:
    if is_dask(values):
        from normtrace._data.cluster import ClusterStorage

        storage = ClusterStorage.from_arrays(values, own_weights)
        if isinstance(like, ClusterStorage):
            storage.sizes, storage.weighted = like.sizes, True
        return storage
    return LocalStorage(values, own_weights, held=not is_mapped(values))


def _check(storage: Any, sign: float) -> tuple[Statistics, dict[float, Sketch]]:
    if storage.held:
        statistics, sketches = storage.fold(attrgetter("statistics"), merge_statistics), {}
    else:  # reading is costly, so one pass does all
        statistics, sketch, checksums = storage.fold(partial(_first_pass, sign), _merge)
        storage.remember(statistics, checksums)
        sketches = {sign: sketch}
    statistics.require(sign)
    return statistics, sketches


def _first_pass(sign: float, shard: Shard) -> _FirstPass:
    return shard.statistics, shard.sketch(sign), [shard.checksum()]


def _merge(passes: list[_FirstPass]) -> _FirstPass:
    statistics, sketches, checksums = zip(*passes, strict=True)
    joined = [checksum for own in checksums for checksum in own]
    return merge_statistics(statistics), merge_sketches(sketches), joined


def _own(array: Floats, copy: bool) -> Floats:
    if not copy:
        return frozen(array)
    own = np.empty(len(array))
    # Most of a copy's time goes to page faults, which two cores take faster than one.
    threads.spread(lambda part: np.copyto(own[part], array[part]), threads.shares(len(own), 1))
    own.setflags(write=False)
    return own
