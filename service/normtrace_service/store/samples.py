"""Stored samples and sketches as `nt.Losses`, checked against their id."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

import normtrace as nt
from normtrace.errors import InvalidLossesError, StaleSketchError
from normtrace_service import logs
from normtrace_service.errors import (
    DatasetDamagedError,
    DatasetNotFoundError,
    StoreFullError,
    StoreUnavailableError,
)
from normtrace_service.store import layout
from normtrace_service.store.catalog import Catalog, TeamObjects
from normtrace_service.store.layout import Upload
from normtrace_service.store.objects import Bytes


@dataclass(frozen=True)
class Stored:
    """The uploads behind an id."""

    id: str
    parts: list[list[Upload]]
    """The copies of the dataset itself or, for a pair, of its losses and of its weights."""

    @property
    def is_pair(self) -> bool:
        return len(self.parts) > 1

    @property
    def expires(self) -> float:
        return min(max(copy.expires for copy in copies) for copies in self.parts)


class SampleStore:
    """`on_damage` is called with the id of a dataset that has just been found damaged."""

    def __init__(
        self, objects: TeamObjects, catalog: Catalog, on_damage: Callable[[str], None]
    ) -> None:
        self._objects = objects
        self._catalog = catalog
        self._on_damage = on_damage

    def locate(self, dataset_id: str) -> Stored | None:
        if copies := self._catalog.copies(dataset_id):
            return Stored(dataset_id, [copies])
        digests = layout.digests(dataset_id)
        parts = list(map(self._catalog.copies, digests)) if len(digests) > 1 else [[]]
        return Stored(dataset_id, parts) if all(parts) else None

    def save(self, upload: Upload, losses: nt.Losses) -> None:
        columns = columns_of(losses).values()
        pieces = [np.ascontiguousarray(each, "<f8").view(np.uint8) for each in columns]
        self._catalog.add(upload, pieces, _sketch_of(losses))
        self.forget_damage(upload.id)

    def open(self, stored: Stored) -> nt.Losses:
        """From the stored sketch if it is sound; the samples then load only when needed."""
        if stored.is_pair:
            return self.load(stored.id)
        upload = stored.parts[0][0]
        blob = self._objects.get(upload.sketch_key)
        if blob is not None:
            with suppress(StaleSketchError):
                losses = nt.Losses.from_sketch(blob.tobytes(), lambda: self.load(upload.id))
                if losses.id == upload.id:
                    return losses
            logs.write("warning", "rebuilding a sketch", dataset=upload.id)
        losses = self._load_checked(stored.parts[0])
        if (sketch := _sketch_of(losses)) is not None:
            self._catalog.add_sketch(upload, sketch)
        return losses

    def load(self, dataset_id: str) -> nt.Losses:
        stored = self.locate(dataset_id)
        if stored is None:
            raise not_found()
        self.require_sound(stored)
        first, *others = map(self._load_checked, stored.parts)
        return _adopt(dataset_id, first.values, others[0].values) if others else first

    def require_sound(self, stored: Stored, size: int | None = None) -> None:
        """Raise if any replica has found the samples damaged, or if there are not `size`."""
        for copies in stored.parts:
            dataset_id = copies[0].id
            if size is None:
                if self._objects.get_text(layout.DAMAGED + dataset_id) == _fingerprint(copies):
                    raise _damaged()
            elif all(copy.nbytes != 8 * layout.columns(dataset_id) * size for copy in copies):
                raise self._record_damage(copies)

    def damaged(self) -> set[str]:
        entries = self._objects.scan(layout.DAMAGED)
        return {entry.key.removeprefix(layout.DAMAGED) for entry in entries}

    def forget_damage(self, dataset_id: str) -> None:
        self._objects.delete(layout.DAMAGED + dataset_id)

    def _load_checked(self, copies: list[Upload]) -> nt.Losses:
        dataset_id, found = copies[0].id, False
        for copy in copies:
            if (content := self._objects.get(copy.samples_key)) is not None:
                found = True
                with suppress(ValueError):  # Damage may also show as an odd length, or as a NaN.
                    columns = content.view("<f8").reshape(layout.columns(dataset_id), -1)
                    losses = _adopt(dataset_id, *columns)
                    if losses.id == dataset_id:
                        return losses
        if found:
            raise self._record_damage(copies)
        return self.load(dataset_id)  # They were deleted, or replaced by newer copies, meanwhile.

    def _record_damage(self, copies: list[Upload]) -> DatasetDamagedError:
        dataset_id = copies[0].id
        logs.write("error", "a stored dataset is damaged", dataset=dataset_id)
        with suppress(StoreFullError, StoreUnavailableError):
            self._objects.put_text(layout.DAMAGED + dataset_id, _fingerprint(copies))
            if _fingerprint(self._catalog.copies(dataset_id)) != _fingerprint(copies):
                self.forget_damage(dataset_id)
        self._on_damage(dataset_id)
        return _damaged()


def columns_of(losses: nt.Losses) -> dict[str, Any]:
    columns = {
        "losses": losses.values,
        "weights": losses.weights,
        "log_weights": losses.log_weights,
    }
    return {name: column for name, column in columns.items() if column is not None}


def not_found() -> DatasetNotFoundError:
    return DatasetNotFoundError(
        "no dataset has this id or name: it was never uploaded, or was deleted or has expired, or "
        "was sent with a question and has left the cache; send the losses again"
    )


def _damaged() -> DatasetDamagedError:
    return DatasetDamagedError("the stored samples do not match their hash; upload them again")


def _fingerprint(copies: list[Upload]) -> str:
    """A record of damage lapses once the objects change, as when they are restored."""
    return repr([(copy.stamp, copy.nbytes, int(copy.modified)) for copy in copies])


def _sketch_of(losses: nt.Losses) -> Bytes | None:
    """None if it would take more room than the samples."""
    blob = np.frombuffer(losses.sketch_bytes(), np.uint8)
    return blob if len(blob) < 8 * len(losses) else None


def _adopt(dataset_id: str, values: Any, weights: Any = None) -> nt.Losses:
    weighting: Any = {"log_weights" if dataset_id.endswith("-log") else "weights": weights}
    try:
        return nt.Losses(values, **weighting, copy=False)
    except InvalidLossesError:  # It was uploaded for the sense "max", with −∞ as its mask.
        return nt.Losses(values, **weighting, copy=False, sense="max")
