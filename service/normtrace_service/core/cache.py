"""Datasets in memory, each with what was derived from it, bounded in bytes."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import itemgetter
from weakref import WeakSet

from cachetools import LRUCache, TTLCache

import normtrace as nt
from normtrace_service.settings import MIB, Settings

Key = tuple[str | None, str]
"""The team, and the dataset's id."""

_CURVES_KEPT = 32
_REPLY_BYTES_KEPT = 4 * MIB
_OVERHEAD_BYTES = 4096  # The Python objects around the arrays.


@dataclass(eq=False)
class Dataset:
    """Curves and replies hang on their dataset, so that none outlives it unaccounted."""

    key: Key
    losses: nt.Losses
    marks: frozenset[str]
    """Of the ids that it rests on. A delete of any of them removes it."""
    read_at: float
    """When its samples were received, or looked up in the store."""
    pooled: int | None = None
    """For a pool, which has no id: how many datasets it joins."""
    trusted_until: float = math.inf
    """When the store must next be asked whether it is still there. Never, if it is not stored."""

    _curves: tuple[nt.Curve, ...] = ()
    _replies: dict[str, bytes] = field(default_factory=dict)
    _reply_bytes: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def id(self) -> str | None:
        return None if self.pooled else self.key[1]

    def curve_over(
        self, divergence: object, sense: str, low: float, high: float
    ) -> nt.Curve | None:
        for curve in self._curves:
            same_problem = (curve.divergence, curve.sense) == (divergence, sense)
            if same_problem and curve.span[0] <= low and high <= curve.span[1]:
                return curve
        return None

    def keep_curve(self, curve: nt.Curve) -> None:
        with self._lock:
            self._curves = (curve, *self._curves)[:_CURVES_KEPT]

    def reply_to(self, question: str) -> bytes | None:
        return self._replies.get(question)

    def keep_reply(self, question: str, reply: bytes) -> None:
        size = len(question) + len(reply)
        with self._lock:
            if question in self._replies or size > _REPLY_BYTES_KEPT // 4:
                return
            # A copy, because orjson leaves spare room in what it returns.
            self._replies[question] = bytes(memoryview(reply))
            self._reply_bytes += size
            while self._reply_bytes > _REPLY_BYTES_KEPT:
                oldest = next(iter(self._replies))
                self._reply_bytes -= len(oldest) + len(self._replies.pop(oldest))

    def drop_replies(self) -> None:
        with self._lock:
            self._replies, self._reply_bytes = {}, 0

    @property
    def nbytes(self) -> int:
        curves = sum(curve.nbytes + _OVERHEAD_BYTES for curve in self._curves)
        return int(self.losses.nbytes + curves + self._reply_bytes + _OVERHEAD_BYTES)


class Cache:
    """Evicts the least recently used. The event loop reads it, so its lock is held only briefly."""

    def __init__(self, settings: Settings) -> None:
        self._lock = threading.Lock()
        self._entries: LRUCache[Key, tuple[Dataset, int]] = LRUCache(
            settings.cache_bytes, itemgetter(1)
        )
        # Kept for as long as a request that began before the delete can still be at work.
        self._deleted: TTLCache[tuple[str | None, str], float] = TTLCache(
            math.inf, 2 * settings.max_request_seconds + 60
        )
        # Going through the entries themselves would disturb their order of use.
        self._held: WeakSet[Dataset] = WeakSet()

    @property
    def nbytes(self) -> float:
        return self._entries.currsize

    def get(self, key: Key) -> Dataset | None:
        with self._lock:
            entry = self._entries.get(key)
        return entry[0] if entry else None

    def adopt(self, dataset: Dataset) -> Dataset:
        """Add `dataset` and give it back, unless the cache has an equal that is as good."""
        team, nbytes = dataset.key[0], self._weigh(dataset)
        with self._lock:
            held, _ = self._entries.get(dataset.key, (None, 0))
            if held and held.losses.in_memory >= dataset.losses.in_memory:
                return held
            if all(self._deleted.get((team, mark), 0) < dataset.read_at for mark in dataset.marks):
                if held:
                    dataset.trusted_until = held.trusted_until
                self._place(dataset, nbytes)
        return dataset

    def reweigh(self, dataset: Dataset) -> None:
        """Call after each use: a dataset grows with its sketches, curves and replies."""
        nbytes = self._weigh(dataset)
        with self._lock:
            if self._entries.get(dataset.key, (None, 0))[0] is dataset:
                self._place(dataset, nbytes)

    def drop(self, key: Key) -> None:
        with self._lock:
            self._entries.pop(key, None)

    def purge(self, team: str | None, mark: str, when: float) -> None:
        """Drop all that rests on what was deleted `when`, and refuse any that is on its way in."""
        with self._lock:
            self._deleted[team, mark] = max(when, self._deleted.get((team, mark), 0))
        self._drop_if(lambda dataset: mark in dataset.marks and dataset.read_at <= when, team)

    def clear(self, team: str | None) -> None:
        self._drop_if(lambda _: True, team)

    def _drop_if(self, condition: Callable[[Dataset], bool], team: str | None) -> None:
        with self._lock:
            held = list(self._held)
        for dataset in held:
            if dataset.key[0] == team and condition(dataset):
                self.drop(dataset.key)

    def _weigh(self, dataset: Dataset) -> int:
        if dataset.nbytes > self._entries.maxsize:
            dataset.drop_replies()
        return dataset.nbytes

    def _place(self, dataset: Dataset, nbytes: int) -> None:
        self._entries.pop(dataset.key, None)
        if nbytes <= self._entries.maxsize:
            self._entries[dataset.key] = dataset, nbytes
            self._held.add(dataset)
