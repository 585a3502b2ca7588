"""Timing on a noisy machine: rivals take turns, and only their ratio is trusted."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

_SHORTEST_ROUND = 0.05  # seconds


@dataclass(frozen=True)
class Comparison:
    work: str
    peer: str
    ours: float  # seconds
    theirs: float
    floor: float | None = None
    aim: float | None = None

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


@dataclass(frozen=True)
class Reading:
    """A figure that is no ratio."""

    work: str
    value: str


def seconds(work: Callable[[], object]) -> float:
    """Of one call. Short work is repeated, and the median taken."""
    times: list[float] = []
    while sum(times) < _SHORTEST_ROUND:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def race(
    ours: Callable[[], object], theirs: Callable[[], object], rounds: int = 5
) -> tuple[float, float]:
    """The median seconds of each."""
    pairs = [(seconds(ours), seconds(theirs)) for _ in range(rounds)]
    return statistics.median(a for a, _ in pairs), statistics.median(b for _, b in pairs)


def duration(time_taken: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if time_taken >= size:
            return f"{time_taken / size:.3g} {unit}"
    return f"{time_taken * 1e6:.3g} µs"
