"""Keeps a team's bytes under the quota, without listing the store for each upload."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from normtrace_service.errors import StoreFullError, StoreUnavailableError
from normtrace_service.settings import Settings

_REST = 20  # Times as long as a count took, before the next: a large store is counted less often.


class Quota:
    """A running total of this process's own writes, corrected now and then by a full count."""

    def __init__(self, count: Callable[[], int], settings: Settings) -> None:
        self._count = count
        self._settings = settings
        self._lock = threading.Lock()
        self._counting = threading.Lock()
        self._stored = self._writing = self._written = 0
        self._counted = self._rested = -math.inf

    @contextmanager
    def reserve(self, size: int) -> Iterator[None]:
        if self._counted == -math.inf or not self._fits(size):
            self.recount()
        elif time.monotonic() > max(
            self._counted + self._settings.store_sync_seconds, self._rested
        ):
            # Other replicas write too.
            threading.Thread(target=self._recount_if_idle, name="quota", daemon=True).start()
        with self._lock:
            if not self._fits(size):
                raise StoreFullError(
                    "this upload would pass the store's quota; delete some datasets "
                    f"({self._settings.cite('store_quota_bytes')})"
                )
            self._writing += size
        try:
            yield
            with self._lock:
                self._stored += size
                self._written += size
        finally:
            with self._lock:
                self._writing -= size

    def release(self, size: int) -> None:
        with self._lock:
            self._stored -= size

    def recount(self) -> None:
        with self._counting:
            began, written = time.monotonic(), self._written
            if began < self._rested:
                return
            total = self._count()
            with self._lock:  # The listing may have missed what was written meanwhile.
                self._stored = total + self._written - written
            self._counted = time.monotonic()
            self._rested = self._counted + _REST * (self._counted - began)

    def _recount_if_idle(self) -> None:
        if not self._counting.locked():
            with suppress(StoreUnavailableError):
                self.recount()

    def _fits(self, size: int) -> bool:
        return self._stored + self._writing + size <= self._settings.store_quota_bytes
