"""Work that several requests want at once is done by the first, and shared.

The others do not wait on their threads. They raise `InFlightError`, and `Workers` runs them again
once the result is there.
"""

import copy
import math
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from normtrace.errors import NormtraceError

T = TypeVar("T")


@dataclass(eq=False)
class SingleFlight:
    key: Hashable
    done: Future[list[Any]] = field(default_factory=Future)
    """Holds the result or the refusal; nothing if the work was interrupted."""
    followers: int = 0


class InFlightError(Exception):
    def __init__(self, flight: SingleFlight) -> None:
        self.flight = flight


class AbandonedError(Exception):
    """Nobody is waiting for this work any more."""


class SliceOverError(Exception):
    """The work is too long for the lane that is kept for quick questions."""


@dataclass(eq=False)
class Job:
    """One request's work, across all attempts at it."""

    abandoned: bool = False
    slice_ends: float = math.inf
    leading: list[SingleFlight] = field(default_factory=list)
    received: dict[Hashable, Any] = field(default_factory=dict)

    def checkpoint(self) -> None:
        if self.abandoned and not any(flight.followers for flight in self.leading):
            raise AbandonedError
        if time.perf_counter() > self.slice_ends:
            raise SliceOverError


current_job: ContextVar[Job] = ContextVar("job")
_lock = threading.Lock()
_under_way: dict[Hashable, SingleFlight] = {}


def share(key: Hashable, work: Callable[[], T]) -> tuple[T, bool]:
    """The result of `work`, and whether it was another request that ran it."""
    job = current_job.get()
    if key in job.received:
        if isinstance(job.received[key], NormtraceError):
            raise copy.copy(job.received[key])
        return job.received[key], True
    mine = SingleFlight(key)
    mine.done.set_running_or_notify_cancel()  # So that a follower who leaves cannot cancel it.
    with _lock:
        flight = _under_way.setdefault(key, mine)
    if flight is not mine:
        raise InFlightError(flight)
    outcome: list[Any] = []
    job.leading.append(mine)
    try:
        result = work()
        outcome.append(result)
        return result, False
    except NormtraceError as error:
        outcome.append(copy.copy(error))  # Without the traceback, whose frames hold the samples.
        raise
    finally:
        job.leading.remove(mine)
        with _lock:
            del _under_way[key]
        mine.done.set_result(outcome)
