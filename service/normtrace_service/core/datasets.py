"""From an id, a name or a pool to its dataset: the cache in front, and the store behind."""

import hashlib
import math
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import islice

import normtrace as nt
from normtrace._runtime import checkpoints
from normtrace_service import metrics
from normtrace_service.core.cache import Cache, Dataset
from normtrace_service.core.single_flight import share
from normtrace_service.errors import (
    DatasetDamagedError,
    DatasetNotFoundError,
    LimitExceededError,
    StoreFullError,
    StoreUnavailableError,
)
from normtrace_service.schemas.common import is_id
from normtrace_service.settings import Settings
from normtrace_service.store import layout
from normtrace_service.store.catalog import Catalog, TeamObjects
from normtrace_service.store.notices import Notices, mark_of
from normtrace_service.store.objects import Objects
from normtrace_service.store.samples import SampleStore, Stored, not_found

_CLOCK_SKEW_SECONDS = 0.1


class Datasets:
    """Those of one team. Nothing here can reach another's."""

    def __init__(
        self, team: str | None, objects: Objects, cache: Cache, settings: Settings
    ) -> None:
        self.team, self.cache, self.settings = team, cache, settings
        self._objects = TeamObjects(objects, team)
        self.catalog = Catalog(self._objects, settings)
        self.store = SampleStore(self._objects, self.catalog, on_damage=self._forget_damaged)
        self.notices = Notices(self._objects, settings)
        self._followed = time.time()

    def peek(self, dataset_id: str) -> Dataset | None:
        """The dataset, if it can be had without asking the store. Never blocks."""
        dataset = self.cache.get((self.team, dataset_id))
        return dataset if dataset and time.time() < dataset.trusted_until else None

    def get(self, id_or_name: str) -> Dataset:
        dataset_id = self.resolve(id_or_name)
        if dataset := self.peek(dataset_id):
            metrics.count_lookup("dataset", hit=True)
            return dataset
        return self._fetch(dataset_id, single_flight=True)

    def resolve(self, id_or_name: str) -> str:
        if is_id(id_or_name):
            return id_or_name
        if upload := self.catalog.find(id_or_name):
            return upload.id
        raise not_found()

    def named(self, prefix: str) -> list[tuple[str, str]]:
        """The name and id of each upload whose name starts with `prefix`, in order of name."""
        uploads = list(islice(self.catalog.by_name(prefix), self.settings.max_pooled_datasets + 1))
        self.settings.enforce("max_pooled_datasets", len(uploads))
        if not uploads:
            raise DatasetNotFoundError("no dataset's name starts with this prefix")
        return [(each.name or "", each.id) for each in self.catalog.whole_tables(uploads)]

    def resolve_all(self, members: list[str], field: str) -> list[str]:
        """The ids of these ids and names, which the request gave as `field`."""
        self.settings.enforce("max_pooled_datasets", len(members))

        def find(name: str) -> layout.Upload:
            checkpoints.pause()
            if upload := self.catalog.find(name):
                return upload
            raise DatasetNotFoundError(f"`{field}` at index {members.index(name)}: {not_found()}")

        names = [each for each in dict.fromkeys(members) if not is_id(each)]
        uploads = self.catalog.whole_tables(self._objects.each(find, names))
        ids = {upload.name: upload.id for upload in uploads}
        return [ids.get(each, each) for each in members]

    def pool(self, members: list[str]) -> Dataset:
        """The samples of these ids and names, end to end."""
        began = time.time()
        return self._pooled(self.resolve_all(members, "datasets"), began, listed=set())

    def pool_prefix(self, prefix: str) -> Dataset:
        began = time.time()
        ids = [dataset_id for _, dataset_id in self.named(prefix)]
        return self._pooled(ids, began, listed=set(ids) - self.store.damaged())

    def hold(self, losses: nt.Losses, received: float) -> Dataset:
        """Cache losses that came with a request, or find them there with their sketch."""
        dataset = self.cache.adopt(self._dataset(losses, received))
        metrics.count_lookup("dataset", hit=dataset.losses is not losses)
        return dataset

    def trust(self, dataset: Dataset, asked: float, expires: float) -> None:
        """Note that the store had `dataset` when it was `asked`."""
        dataset.trusted_until = min(asked + self.settings.store_sync_seconds, expires)

    def forget(self, dataset_id: str) -> None:
        """Remove it, and all that rests on it, from this cache now and from the others soon."""
        self.cache.purge(self.team, mark_of(dataset_id), time.time())
        with suppress(StoreFullError):  # They still ask the store before using what is stored.
            self.notices.post(mark_of(dataset_id))

    def follow_deletes(self) -> None:
        """Do here what other replicas asked for with `forget`."""
        began = time.time()
        if self.cache.nbytes:
            for mark, when in self.notices.unread():
                self.cache.purge(self.team, mark, when + _CLOCK_SKEW_SECONDS)
            if began - self._followed > self.notices.lifetime:  # Some may have come and gone.
                self.cache.clear(self.team)
        self._followed = began

    def _fetch(self, dataset_id: str, *, single_flight: bool = False) -> Dataset:
        asked, key = time.time(), (self.team, dataset_id)
        stored = self.store.locate(dataset_id)
        dataset = self.cache.get(key)
        metrics.count_lookup("dataset", hit=bool(dataset and stored))
        if stored is None:
            if dataset and dataset.trusted_until < math.inf:
                self.cache.drop(key)
            raise not_found()
        self.store.require_sound(stored)
        if dataset is None:
            opening = partial(self._open, stored, asked)
            dataset = share(key, opening)[0] if single_flight else opening()
        self.store.require_sound(stored, len(dataset.losses))
        self.trust(dataset, asked, stored.expires)
        return dataset

    def _open(self, stored: Stored, asked: float) -> Dataset:
        dataset = self._dataset(self.store.open(stored), asked)
        dataset.trusted_until = -math.inf
        return self.cache.adopt(dataset)

    def _dataset(self, losses: nt.Losses, read_at: float) -> Dataset:
        return Dataset((self.team, losses.id), losses, _marks([losses.id]), read_at)

    def _forget_damaged(self, dataset_id: str) -> None:
        with suppress(StoreUnavailableError):
            self.forget(dataset_id)

    def _pooled(self, ids: list[str], began: float, listed: set[str]) -> Dataset:
        """The store was just seen to have those that are `listed`."""
        key = self.team, "pool " + hashlib.sha256(" ".join(ids).encode()).hexdigest()

        def member(dataset_id: str) -> Dataset:
            checkpoints.pause()
            known = self.cache.get((self.team, dataset_id)) if dataset_id in listed else None
            try:
                return known or self.peek(dataset_id) or self._fetch(dataset_id)
            except (DatasetNotFoundError, DatasetDamagedError) as error:
                raise type(error)(f"{dataset_id}: {error}") from None

        distinct = list(dict.fromkeys(ids))
        members = dict(zip(distinct, self._objects.each(member, distinct), strict=True))
        pool = self.cache.get(key)
        metrics.count_lookup("dataset", hit=pool is not None)
        if pool is None:
            losses = self._concat([members[each].losses for each in ids])
            pool = self.cache.adopt(Dataset(key, losses, _marks(ids), began, len(ids)))
        return pool

    def _concat(self, parts: list[nt.Losses]) -> nt.Losses:
        """From their sketches alone, so that a pool keeps no member's samples in memory."""
        nbytes = 8 * sum(map(len, parts)) * max(layout.columns(part.id) for part in parts)
        return nt.Losses.concat(
            part.without_samples(partial(self._load_member, part.id, nbytes)) for part in parts
        )

    def _load_member(self, dataset_id: str, pool_bytes: int) -> nt.Losses:
        if pool_bytes > self.settings.max_upload_bytes:
            raise LimitExceededError(
                "this question needs the pool's samples, and there are too many; pool fewer "
                "datasets, or use a smooth divergence and ask for no probabilities "
                f"({self.settings.cite('max_upload_bytes')})"
            )
        checkpoints.pause()
        held = self.cache.get((self.team, dataset_id))
        return held.losses if held and held.losses.in_memory else self.store.load(dataset_id)


def _marks(ids: Iterable[str]) -> frozenset[str]:
    return frozenset(mark_of(part) for each in ids for part in (each, *layout.digests(each)))
