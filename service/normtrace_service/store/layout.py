"""Version 1 of the stored format.

    v1/datasets/ID.f64   the losses, then any weights, as little-endian float64
    v1/sketches/ID       derived from the dataset of that id
    v1/pairs/ID          derived from two datasets, used as losses and weights

A dataset is a single object, so uploads and deletes need no lock between replicas.
"""

import heapq
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from numpy.typing import ArrayLike

import normtrace as nt
from normtrace.errors import InvalidLossesError, StaleSketchError
from normtrace_service import logs
from normtrace_service.errors import (
    DatasetDamagedError,
    DatasetNotFoundError,
    StoreFullError,
    StoreUnavailableError,
)
from normtrace_service.schemas.common import DATASET_ID
from normtrace_service.settings import Settings
from normtrace_service.store.objects import Bytes, Objects
from normtrace_service.store.quota import Quota

_ROOT = "v1"
_DATASETS, _SKETCHES, _PAIRS = (f"{_ROOT}/{kind}/" for kind in ("datasets", "sketches", "pairs"))


@dataclass(frozen=True)
class Upload:
    id: str
    size: int
    uploaded: datetime


class DatasetStore:
    def __init__(self, settings: Settings) -> None:
        self._objects = Objects(settings)
        self._quota = Quota(self._objects, _ROOT, settings)

    def has(self, dataset_id: str) -> bool:
        return self._objects.exists(_samples_key(dataset_id))

    def sources(self, dataset_id: str) -> tuple[str, ...]:
        """The uploads behind an id: itself, the two that it pairs, or none."""
        if self.has(dataset_id):
            return (dataset_id,)
        parts = tuple(dataset_id.split("-"))
        return parts if len(parts) == 2 and all(map(self.has, parts)) else ()

    def save(self, losses: nt.Losses) -> None:
        """Always overwrites, which is what mends a damaged object."""
        columns = [losses.values] if losses.weights is None else [losses.values, losses.weights]
        pieces = [np.ascontiguousarray(column, "<f8").view(np.uint8) for column in columns]
        self._put(_samples_key(losses.id), pieces)
        self._save_sketch(losses, (losses.id,))

    def open(self, sources: tuple[str, ...]) -> nt.Losses:
        """From the stored sketch if it is sound; the samples then load only when needed."""
        blob = self._objects.get(_sketch_key(sources))
        if blob is not None:
            with suppress(StaleSketchError):
                losses = nt.Losses.from_sketch(blob.tobytes(), lambda: self._load(sources))
                if losses.id == "-".join(sources):
                    return losses
            logs.write("warning", "rebuilding a sketch", dataset="-".join(sources))
        losses = self._load(sources)
        self._save_sketch(losses, sources)
        return losses

    def delete(self, dataset_id: str) -> None:
        # Derived objects go first, so that an interrupted delete can be repeated.
        for pair in self._objects.list(_PAIRS):
            if dataset_id in pair["path"].removeprefix(_PAIRS).split("-"):
                self._objects.delete(pair["path"])
        self._objects.delete(_sketch_key((dataset_id,)))
        self._objects.delete(_samples_key(dataset_id))

    def page(self, after: str | None, limit: int) -> list[Upload]:
        uploads = []
        for item in self._objects.list(_DATASETS):
            name = item["path"].removeprefix(_DATASETS).removesuffix(".f64")
            if re.match(DATASET_ID, name) and name > (after or ""):
                size = item["size"] // (8 * _columns(name))
                uploads.append(Upload(name, size, item["last_modified"]))
        return heapq.nsmallest(limit, uploads, key=lambda upload: upload.id)

    def _load(self, sources: tuple[str, ...]) -> nt.Losses:
        first, *others = map(self._load_checked, sources)
        return _adopt(first.values, others[0].values) if others else first

    def _load_checked(self, dataset_id: str) -> nt.Losses:
        content = self._objects.get(_samples_key(dataset_id))
        if content is None:
            raise not_found()
        # Damage may also show as an odd length, or as a NaN.
        with suppress(ValueError):
            losses = _adopt(*content.view("<f8").reshape(_columns(dataset_id), -1))
            if losses.id == dataset_id:
                return losses
        logs.write("error", "a stored dataset is damaged", dataset=dataset_id)
        raise DatasetDamagedError("the stored samples do not match their hash; upload them again")

    def _save_sketch(self, losses: nt.Losses, sources: tuple[str, ...]) -> None:
        blob = np.frombuffer(losses.sketch_bytes(), np.uint8)
        # A sketch is only a short cut: not worth more room than the samples, nor a failure.
        if len(blob) < 8 * len(losses):
            with suppress(StoreFullError, StoreUnavailableError):
                self._put(_sketch_key(sources), [blob])

    def _put(self, key: str, pieces: list[Bytes]) -> None:
        with self._quota.reserve(key, sum(map(len, pieces))):
            self._objects.put(key, pieces)


def not_found() -> DatasetNotFoundError:
    return DatasetNotFoundError(
        "no dataset has this id: it was never uploaded, or was deleted, or was sent inline and "
        "has left the cache; send the losses again"
    )


def _adopt(values: ArrayLike, weights: ArrayLike | None = None) -> nt.Losses:
    try:
        return nt.Losses(values, weights, copy=False)
    except InvalidLossesError:  # It was uploaded for the sense "max", with −∞ as its mask.
        return nt.Losses(values, weights, copy=False, sense="max")


def _samples_key(dataset_id: str) -> str:
    return f"{_DATASETS}{dataset_id}.f64"


def _sketch_key(sources: tuple[str, ...]) -> str:
    return (_SKETCHES if len(sources) == 1 else _PAIRS) + "-".join(sources)


def _columns(dataset_id: str) -> int:
    return dataset_id.count("-") + 1
