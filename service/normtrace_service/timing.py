"""Where a request's time went, for the Server-Timing header."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_phases: ContextVar[dict[str, float]] = ContextVar("phases")


def begin() -> dict[str, float]:
    """Start a request's record: seconds by phase, filled in as it goes."""
    phases: dict[str, float] = {}
    _phases.set(phases)
    return phases


def record(name: str, since: float) -> None:
    phases = _phases.get({})
    phases[name] = phases.get(name, 0) + time.perf_counter() - since


@contextmanager
def phase(name: str) -> Iterator[None]:
    start = time.perf_counter()
    try:
        yield
    finally:
        record(name, start)
