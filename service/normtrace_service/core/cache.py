"""Datasets in memory, each with what was derived from it, bounded in bytes."""

import math
import threading
from dataclasses import dataclass, field

from cachetools import LRUCache

import normtrace as nt
from normtrace_service.settings import MIB

_CURVES_KEPT = 32
_REPLY_BYTES_KEPT = 4 * MIB
_OVERHEAD_BYTES = 4096  # The Python objects around the arrays.


@dataclass(eq=False)
class Dataset:
    """Curves and replies hang on their dataset, so that none outlives it unaccounted."""

    losses: nt.Losses
    sources: tuple[str, ...] = ()
    """The uploads that it rests on. Empty for losses that were only sent inline."""
    confirmed: float = -math.inf
    """When the store was last known to hold `sources`."""
    self_contained: bool = True
    """False if the samples may yet have to come from the store."""

    _curves: tuple[nt.Curve, ...] = ()
    _replies: dict[str, bytes] = field(default_factory=dict)
    _reply_bytes: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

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


@dataclass(frozen=True)
class _Weighed:
    dataset: Dataset
    nbytes: int


class Cache:
    """Evicts the least recently used. The event loop reads it, so its lock is held only briefly."""

    def __init__(self, capacity: int) -> None:
        self._lock = threading.Lock()
        self._entries: LRUCache[str, _Weighed] = LRUCache(capacity, lambda entry: entry.nbytes)

    @property
    def nbytes(self) -> float:
        return self._entries.currsize

    def get(self, dataset_id: str) -> Dataset | None:
        with self._lock:
            entry = self._entries.get(dataset_id)
        return entry.dataset if entry else None

    def adopt(self, dataset: Dataset) -> Dataset:
        """Add `dataset` and give it back, unless the cache has an equal that is as good."""
        dataset_id, entry = dataset.losses.id, self._weigh(dataset)
        with self._lock:
            held = self._entries.get(dataset_id)
            if held and held.dataset.self_contained >= dataset.self_contained:
                return held.dataset
            if held:
                dataset.sources, dataset.confirmed = held.dataset.sources, held.dataset.confirmed
            self._place(dataset_id, entry)
        return dataset

    def reweigh(self, dataset: Dataset) -> None:
        """Call after each use: a dataset grows with its sketches, curves and replies."""
        dataset_id, entry = dataset.losses.id, self._weigh(dataset)
        with self._lock:
            held = self._entries.get(dataset_id)
            if held and held.dataset is dataset:
                self._place(dataset_id, entry)

    def drop(self, dataset_id: str) -> None:
        with self._lock:
            self._entries.pop(dataset_id, None)

    def _weigh(self, dataset: Dataset) -> _Weighed:
        if dataset.nbytes > self._entries.maxsize:
            dataset.drop_replies()
        return _Weighed(dataset, dataset.nbytes)

    def _place(self, dataset_id: str, entry: _Weighed) -> None:
        self._entries.pop(dataset_id, None)
        if entry.nbytes <= self._entries.maxsize:
            self._entries[dataset_id] = entry
