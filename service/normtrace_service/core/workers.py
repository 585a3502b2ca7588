"""The threads that do all slow work, behind a bounded queue."""

import asyncio
import contextvars
import gc
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import normtrace as nt
from normtrace_service import logs, metrics, timing
from normtrace_service.errors import OverloadedError, TimeLimitError
from normtrace_service.settings import Settings

T = TypeVar("T")


class Workers:
    def __init__(self, settings: Settings) -> None:
        self.ready = False
        self._pool = ThreadPoolExecutor(settings.workers, thread_name_prefix="worker")
        self._capacity = settings.workers + settings.max_queue
        self._late = f"the work did not finish in time ({settings.cite('max_request_seconds')})"
        self._jobs: set[Future[Any]] = set()
        metrics.BUSY_WORKERS.set_function(lambda: min(len(self._jobs), settings.workers))
        metrics.QUEUE_DEPTH.set_function(lambda: max(len(self._jobs) - settings.workers, 0))

    def start(self) -> None:
        """Compile the kernels in the background, so that probes are answered meanwhile."""
        threading.Thread(target=self._warm_up, name="warm-up", daemon=True).start()

    async def run(self, job: Callable[[], T], deadline: float) -> T:
        """The solver gives up once `time.perf_counter()` has passed `deadline`."""
        if len(self._jobs) >= self._capacity:
            raise OverloadedError("the queue is full; try again shortly")
        queued = time.perf_counter()

        def stop_if_late() -> None:
            if time.perf_counter() > deadline:
                raise TimeLimitError(self._late)

        def timed() -> T:
            timing.record("queue", queued)
            with nt.checkpoint(stop_if_late), timing.phase("work"):
                return job()

        future = self._pool.submit(contextvars.copy_context().run, timed)
        # A job keeps its place until its thread is free, even if its request has given up.
        self._jobs.add(future)
        future.add_done_callback(self._jobs.discard)
        try:
            async with asyncio.timeout(deadline - queued):
                return await asyncio.wrap_future(future)
        except TimeoutError:
            raise TimeLimitError(self._late) from None

    def _warm_up(self) -> None:
        try:
            nt.warm_up()
        except Exception as error:
            logs.write_failure("the kernels did not compile", error)
        else:
            # A large batch makes so many objects that collections would take most of its time.
            gc.freeze()
            gc.set_threshold(20_000)
            self.ready = True
            logs.write("info", "ready")
