"""From an id to its dataset: the cache in front, the store behind, and the two kept in step."""

import math
import time
from dataclasses import asdict

import normtrace as nt
from normtrace_service import metrics
from normtrace_service.bodies import Body, finite
from normtrace_service.core.cache import Cache, Dataset
from normtrace_service.core.flights import Flights
from normtrace_service.errors import DatasetIsPairError
from normtrace_service.settings import Settings
from normtrace_service.store.layout import DatasetStore, not_found


class Datasets:
    def __init__(self, settings: Settings) -> None:
        self.cache = Cache(settings.cache_bytes)
        self._store = DatasetStore(settings)
        self._trusted_seconds = settings.store_sync_seconds
        self._last_delete = -math.inf
        self._flights = Flights()
        metrics.CACHE_BYTES.set_function(lambda: self.cache.nbytes)

    def peek(self, dataset_id: str) -> Dataset | None:
        """The dataset, if it can be had without asking the store. Never blocks."""
        dataset = self.cache.get(dataset_id)
        if dataset is None or not dataset.sources:
            return dataset
        # Another replica may have deleted it. Counting our own last delete as well covers a
        # load that was under way at that moment, and pairs that rested on what was deleted.
        trusted_from = max(time.monotonic() - self._trusted_seconds, self._last_delete)
        return dataset if dataset.confirmed > trusted_from else None

    def get(self, dataset_id: str) -> Dataset:
        if dataset := self.peek(dataset_id):
            metrics.count_lookup("dataset", hit=True)
            return dataset
        asked = time.monotonic()
        sources = self._store.sources(dataset_id)
        dataset = self.cache.get(dataset_id)
        if dataset and dataset.sources != sources:
            self.cache.drop(dataset_id)
            dataset = None
        metrics.count_lookup("dataset", hit=dataset is not None)
        if dataset is None:
            if not sources:
                raise not_found()
            dataset, _ = self._flights.share(sources, lambda: self._open(sources))
        dataset.sources, dataset.confirmed = sources, max(asked, dataset.confirmed)
        return dataset

    def hold(self, losses: nt.Losses) -> Dataset:
        """Cache losses that came with a request, or find them there with their sketch."""
        dataset = self.cache.adopt(Dataset(losses))
        metrics.count_lookup("dataset", hit=dataset.losses is not losses)
        return dataset

    def upload(self, losses: nt.Losses, *, keep: bool) -> tuple[Body, bool]:
        """The dataset's description, and whether this upload added it to the store."""
        if not keep:
            dataset = self.hold(losses)
            return _description(losses, stored=bool(dataset.sources)), False
        began = time.monotonic()
        description = _description(losses, stored=True)
        is_new = not self._store.has(losses.id)
        self._store.save(losses)
        dataset = self.cache.adopt(Dataset(losses, (losses.id,), began))
        dataset.sources, dataset.confirmed = (losses.id,), began
        return description, is_new

    def describe(self, dataset_id: str) -> Body:
        losses = self.get(dataset_id).losses
        return _description(losses, stored=bool(self._store.sources(dataset_id)))

    def page(self, after: str | None, limit: int) -> Body:
        uploads = self._store.page(after, limit + 1)
        more = len(uploads) > limit
        return {"datasets": uploads[:limit], "next": uploads[limit - 1].id if more else None}

    def delete(self, dataset_id: str) -> None:
        sources = self._store.sources(dataset_id)
        if len(sources) > 1:
            raise DatasetIsPairError("this id only pairs two uploads; delete each by its own id")
        if sources:
            try:
                self._store.delete(dataset_id)
            finally:
                self._last_delete = time.monotonic()
        cached = self.cache.get(dataset_id)
        self.cache.drop(dataset_id)
        if not sources and (cached is None or cached.sources):
            raise not_found()

    def _open(self, sources: tuple[str, ...]) -> Dataset:
        return self.cache.adopt(Dataset(self._store.open(sources), sources, self_contained=False))


def _description(losses: nt.Losses, *, stored: bool) -> Body:
    summary = asdict(losses.summary)
    finite("mean", summary["mean"])
    return {"id": losses.id, "size": summary.pop("size"), "stored": stored, "summary": summary}
