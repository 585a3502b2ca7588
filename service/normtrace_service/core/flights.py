"""Work that several threads ask for at once is done by the first, and shared."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, TypeVar

from normtrace_service.errors import TimeLimitError

T = TypeVar("T")


class Flights:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._under_way: dict[Hashable, Future[Any]] = {}

    def share(self, key: Hashable, work: Callable[[], T]) -> tuple[T, bool]:
        """The result of `work`, and whether it was another thread that ran it."""
        mine: Future[T] = Future()
        with self._lock:
            flight = self._under_way.setdefault(key, mine)
        if flight is not mine:
            if isinstance(flight.exception(), TimeLimitError):  # The other's time, not ours.
                return self.share(key, work)
            return flight.result(), True
        try:
            result = self._lead(key, work)
        except BaseException as error:
            mine.set_exception(error)
            del mine, flight  # Or the error's own traceback would keep it, and the samples, alive.
            raise
        mine.set_result(result)
        return result, False

    def _lead(self, key: Hashable, work: Callable[[], T]) -> T:
        try:
            return work()
        finally:
            with self._lock:
                del self._under_way[key]
