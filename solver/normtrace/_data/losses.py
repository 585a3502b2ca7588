"""Loss samples that have been checked, and the sketches that are made from them."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from normtrace._arrays import Floats, frozen
from normtrace._data import checks, identity
from normtrace._data.checks import Sense
from normtrace._data.shard import Shard
from normtrace._data.storage import LocalStorage, Storage
from normtrace._data.survey import Survey, merge_surveys
from normtrace._runtime import threads
from normtrace._sketch import sketch_format
from normtrace._sketch.sketch import Sketch, merge_sketches
from normtrace.errors import InvalidLossesError, InvalidWeightsError

_WEIGHT_RANGE = 1e100  # of the largest weight, either way, so that sums and squares stay finite


@dataclass(frozen=True)
class Summary:
    """The statistics are over the finite losses that have weight."""

    size: int
    masked: int
    minimum: float
    maximum: float
    mean: float
    weighted: bool


def is_dask(array: object) -> bool:
    return hasattr(array, "__dask_graph__")


def is_mapped(array: object) -> bool:
    return isinstance(array, np.memmap) and array.filename is not None


class Losses:
    """Loss samples and their weights: checked once, and sketched on first use.

    Arrays are copied, unless `copy` is false and the caller promises not to change them. Memory
    maps and Dask arrays are read where they are. `sense` says which infinity marks a masked
    sample: +∞ for "min", −∞ for "max".
    """

    def __init__(
        self,
        values: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        copy: bool = True,
        sense: Sense = "min",
    ) -> None:
        sign = checks.sign_of(sense)
        if is_dask(values):
            from normtrace._data.cluster import ClusterStorage

            self._read_cluster(ClusterStorage.from_arrays(values, weights), sign)
            return
        mapped = is_mapped(values)
        losses = values if mapped else _own(checks.as_losses(values), copy)
        if weights is not None and not (mapped and is_mapped(weights)):
            weights = _own(checks.as_weights(weights), copy)
        checks.require_vectors(np.shape(losses), None if weights is None else np.shape(weights))
        self._read(LocalStorage(losses, weights, held=not mapped), sign)

    @classmethod
    def from_parts(cls, parts: Sequence[Any], *, sense: Sense = "min") -> Self:
        """From `dask.delayed` objects that each give a pair: values, and weights or None."""
        from normtrace._data.cluster import ClusterStorage

        losses = cls.__new__(cls)
        losses._read_cluster(ClusterStorage(parts), checks.sign_of(sense))
        return losses

    @classmethod
    def from_sketch(cls, blob: bytes, load: Callable[[], "Losses"]) -> Self:
        """From `sketch_bytes()`. `load` is called only if an answer needs the samples."""
        losses = cls.__new__(cls)
        dataset_id, survey, sketches = sketch_format.load(blob)
        losses._start(None, survey, sketches)
        losses._id, losses._load = dataset_id, load
        return losses

    def _start(
        self, storage: Storage | None, survey: Survey, sketches: dict[float, Sketch]
    ) -> None:
        self._storage, self._given, self.survey, self._sketches = storage, storage, survey, sketches
        self._id: str | None = None
        self._load: Callable[[], Losses] | None = None
        self._lock = threading.RLock()

    def _read(self, storage: Storage, sign: float) -> None:
        if storage.held:
            self._start(storage, storage.fold(attrgetter("survey"), merge_surveys), {})
        else:  # reading is costly, so one pass does both
            survey, sketch = storage.fold(partial(_first_pass, sign), _merge_first_passes)
            self._start(storage, survey, {sign: sketch})
        self.survey.require(sign)
        heaviest = self.survey.heaviest
        if not 1 / _WEIGHT_RANGE <= heaviest <= _WEIGHT_RANGE:
            if not storage.held:
                raise InvalidWeightsError(
                    f"the largest weight is {heaviest:g}: scale the weights so that it is near 1"
                )
            self._read(LocalStorage(storage.values, storage.weights / heaviest, held=True), sign)
            self._given = storage

    def _read_cluster(self, storage: Any, sign: float) -> None:
        self._read(storage, sign)
        storage.sizes, storage.weighted = self.survey.sizes, self.survey.weighted

    def __len__(self) -> int:
        return self.survey.size

    def __repr__(self) -> str:
        kind = "weighted losses" if self.survey.weighted else "losses"
        extent = f"from {self.survey.minimum:g} to {self.survey.maximum:g}"
        return f"<Losses: {len(self):,} {kind} {extent}>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def _storages(self) -> tuple[Storage, Storage]:
        """The samples as they were given, and as they are summed."""
        with self._lock:
            if self._load is not None:
                loaded = self._load()
                if not isinstance(loaded, Losses) or loaded.id != self._id:
                    raise InvalidLossesError(
                        "`load` must return the nt.Losses that the sketch was made from, "
                        f"whose id is {self._id}"
                    )
                self._given, self._storage = loaded._storages()
                self._load = None
        assert self._given and self._storage
        return self._given, self._storage

    @property
    def storage(self) -> Storage:
        return self._storages()[1]

    @property
    def in_memory(self) -> bool:
        return self._storage is not None and self._storage.held

    @property
    def values(self) -> Any:
        return self._storages()[0].values

    @property
    def weights(self) -> Any:
        return self._storages()[0].weights

    @property
    def id(self) -> str:
        """The SHA-256 of the losses as little-endian float64; then a hyphen and the weights'."""
        if self._id is None:
            given = self._storages()[0]
            arrays = [array for array in (given.values, given.weights) if array is not None]
            self._id = identity.join(threads.spread(identity.digest, [*map(given.pieces, arrays)]))
        return self._id

    @property
    def nbytes(self) -> int:
        """The memory held now. It grows with each sense's sketch and sorted copy."""
        parts: dict[int, Any] = {id(part): part for part in (self._storage, self._given) if part}
        return sum(part.nbytes for part in (*parts.values(), *self._sketches.copy().values()))

    @property
    def summary(self) -> Summary:
        survey, sketch = self.survey, self.sketch(1.0)
        mean = min(survey.minimum + sketch.mean, survey.maximum)
        return Summary(
            len(self), survey.masked, survey.minimum, survey.maximum, mean, survey.weighted
        )

    def sketch(self, sign: float) -> Sketch:
        """Of sign·losses. The sketch of L cannot serve −L."""
        if sign not in self._sketches:
            with self._lock:
                if sign not in self._sketches:
                    task = methodcaller("sketch", sign, self.survey.least(sign))
                    self._sketches[sign] = self.storage.fold(task, merge_sketches)
        return self._sketches[sign]

    def sketch_bytes(self) -> bytes:
        """All that a smooth generator needs, in either sense, with a version and a checksum."""
        sketches = {sign: self.sketch(sign) for sign in (1.0, -1.0)}
        return sketch_format.dump(self.id, self.survey, sketches)


def _own(array: Floats, copy: bool) -> Floats:
    if not copy or array.ndim != 1:
        return frozen(array)
    own = np.empty(len(array))
    # Most of a copy's time goes to page faults, which two cores take faster than one.
    threads.spread(lambda part: np.copyto(own[part], array[part]), threads.shares(len(own), 1))
    own.setflags(write=False)
    return own


def _first_pass(sign: float, shard: Shard) -> tuple[Survey, Sketch]:
    return shard.survey, shard.sketch(sign)


def _merge_first_passes(parts: list[tuple[Survey, Sketch]]) -> tuple[Survey, Sketch]:
    surveys, sketches = zip(*parts, strict=True)
    return merge_surveys(surveys), merge_sketches(sketches)
