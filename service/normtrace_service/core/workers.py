"""The threads that do all slow work, and who gets them next."""

import asyncio
import contextvars
import math
import os
import sys
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

import normtrace as nt
from normtrace_service import metrics, timing
from normtrace_service.core.single_flight import InFlightError, Job, SliceOverError, current_job
from normtrace_service.errors import OverloadedError
from normtrace_service.settings import Settings

T = TypeVar("T")
Team = str | None

_EXPRESS_WORKERS = 2
_SLICE_SECONDS = 0.025
_NICENESS = 10  # So that the event loop and the express lane need not wait for a core.


def _lower_priority(niceness: int) -> None:
    if sys.platform == "linux":  # Elsewhere it would apply to the whole process.
        with suppress(OSError):
            os.nice(niceness)


class _Lane:
    """Places for work, with a queue for each team. Only the event loop touches it."""

    def __init__(self, places: int, max_queue: int, niceness: int) -> None:
        self.threads = ThreadPoolExecutor(places, "worker", _lower_priority, (niceness,))
        self._places = places
        self._max_queue = max_queue
        self._running: Counter[Team] = Counter()
        self._queues: defaultdict[Team, deque[asyncio.Future[None]]] = defaultdict(deque)

    @property
    def busy(self) -> int:
        return self._running.total()

    @property
    def is_full(self) -> bool:
        return self.busy >= self._places

    @property
    def waiting(self) -> int:
        return sum(map(len, self._queues.values()))

    async def enter(self, team: Team) -> None:
        if not self.is_full:
            self._running[team] += 1
            return
        if len(self._queues[team]) >= self._max_queue:
            raise OverloadedError("the queue is full; try again shortly")
        turn = asyncio.get_running_loop().create_future()
        self._queues[team].append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if turn.cancelled():
                with suppress(ValueError):
                    self._queues[team].remove(turn)
            else:
                self.leave(team)
            raise

    def leave(self, team: Team) -> None:
        """The place goes to the team that has the fewest; among equals, by turns."""
        self._running[team] -= 1
        while waiting := [each for each, queue in self._queues.items() if queue]:
            team = min(waiting, key=self._running.__getitem__)
            queue = self._queues[team] = self._queues.pop(team)
            if not (turn := queue.popleft()).cancelled():
                self._running[team] += 1
                turn.set_result(None)
                return


class Workers:
    """What a question costs is not known beforehand. So while every worker is busy, a small
    request first gets a short slice of time in an express lane, and queues only if it overruns.
    """

    def __init__(self, settings: Settings) -> None:
        self._main = _Lane(settings.workers, settings.max_queue, _NICENESS)
        self._express = _Lane(_EXPRESS_WORKERS, settings.max_queue, 0)
        metrics.BUSY_WORKERS.set_function(lambda: self._main.busy)
        metrics.QUEUE_DEPTH.set_function(lambda: self._main.waiting)

    async def run(self, task: Callable[[], T], team: Team, *, small: bool) -> T:
        """`task` may be interrupted at a checkpoint and run again. Cancelling this stops it."""
        job = Job()
        try:
            while True:
                try:
                    return await self._attempt(task, job, team, small and self._main.is_full)
                except SliceOverError:
                    small = False
                    continue
                except InFlightError as error:
                    flight = error.flight
                flight.followers += 1
                try:
                    with timing.phase("queue"):
                        for outcome in await asyncio.wrap_future(flight.done):
                            job.received[flight.key] = outcome
                finally:
                    flight.followers -= 1
        finally:
            job.abandoned = True

    async def _attempt(self, task: Callable[[], T], job: Job, team: Team, express: bool) -> T:
        lane, queued = self._express if express else self._main, time.perf_counter()
        await lane.enter(team)
        loop = asyncio.get_running_loop()
        finished = loop.create_future()
        # Not in the future: an error there would form a cycle that keeps the samples alive.
        results: list[T] = []
        errors: list[Any] = []

        def finish() -> None:
            # A job keeps its place until its thread is free, even if its request has gone.
            lane.leave(team)
            if finished.cancelled():
                errors.clear()
            else:
                finished.set_result(None)

        def work() -> None:
            timing.record("queue", queued)
            current_job.set(job)
            job.slice_ends = time.perf_counter() + _SLICE_SECONDS if express else math.inf
            try:
                with nt.checkpoint(job.checkpoint), timing.phase("work"):
                    results.append(task())
            except BaseException as error:
                errors.append(error)
            loop.call_soon_threadsafe(finish)

        lane.threads.submit(contextvars.copy_context().run, work)
        await finished
        if errors:
            raise errors.pop()
        return results.pop()
