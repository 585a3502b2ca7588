"""Keeps the bytes in the store under the quota, counting writes that are still under way."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from normtrace_service.errors import StoreFullError
from normtrace_service.settings import Settings
from normtrace_service.store.objects import Objects


class Quota:
    def __init__(self, objects: Objects, prefix: str, settings: Settings) -> None:
        self._objects = objects
        self._prefix = prefix
        self._settings = settings
        self._lock = threading.Lock()
        self._sizes: dict[str, int] = {}
        self._listed = -math.inf
        self._writing: list[tuple[str, int]] = []

    @contextmanager
    def reserve(self, key: str, size: int) -> Iterator[None]:
        with self._lock:
            # Other replicas write too, and deletes are seen only by listing.
            stale = time.monotonic() - self._listed > self._settings.store_sync_seconds
            if stale or not self._fits(key, size):
                listing = self._objects.list(self._prefix)
                self._sizes = {item["path"]: item["size"] for item in listing}
                self._listed = time.monotonic()
            if not self._fits(key, size):
                raise StoreFullError(
                    "this upload would pass the store's quota; delete some datasets "
                    f"({self._settings.cite('store_quota_bytes')})"
                )
            self._writing.append((key, size))
        try:
            yield
            with self._lock:
                self._sizes[key] = size
        finally:
            with self._lock:
                self._writing.remove((key, size))

    def _fits(self, key: str, size: int) -> bool:
        # Replacing an object is always allowed: that is how a damaged one is mended.
        if key in self._sizes:
            return True
        after = self._sizes | dict(self._writing) | {key: size}
        return sum(after.values()) <= self._settings.store_quota_bytes
