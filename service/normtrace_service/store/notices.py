"""Short-lived notices of deletes, by which replicas empty each other's caches."""

import hashlib
import time
from collections.abc import Iterator

from normtrace_service.settings import Settings
from normtrace_service.store import layout
from normtrace_service.store.catalog import TeamObjects


def mark_of(dataset_id: str) -> str:
    """Stands for the id, so that a notice does not keep it in the store."""
    return hashlib.sha256(dataset_id.encode()).hexdigest()[:32]


class Notices:
    def __init__(self, objects: TeamObjects, settings: Settings) -> None:
        self.lifetime = max(60, 10 * settings.store_sync_seconds)
        self._objects = objects
        self._seen: set[str] = set()

    def post(self, mark: str) -> None:
        key = f"{layout.DELETED}{time.time_ns() // 1000}.{mark}"
        self._seen.add(key)
        self._objects.put(key)

    def unread(self) -> Iterator[tuple[str, float]]:
        """The mark and the time of each delete that another replica made."""
        known = self._seen.copy()
        posted = {entry.key for entry in self._objects.scan(layout.DELETED)}
        self._seen -= {key for key in known - posted if self._is_old(key)}
        self._seen |= posted
        return map(_parse, posted - known)

    def remove_old(self) -> None:
        for entry in list(self._objects.scan(layout.DELETED)):
            if self._is_old(entry.key):
                self._objects.delete(entry.key)

    def _is_old(self, key: str) -> bool:
        return _parse(key)[1] < time.time() - self.lifetime


def _parse(key: str) -> tuple[str, float]:
    stamp, _, mark = key.removeprefix(layout.DELETED).partition(".")
    return mark, int(stamp) / 1e6
