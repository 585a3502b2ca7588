"""Spreading kernels over cores. numba's own `parallel` aborts when two threads enter it."""

import math
import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent import futures
from contextlib import suppress
from contextvars import copy_context
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

from normtrace._runtime import checkpoints

T = TypeVar("T")
R = TypeVar("R")


def _cores() -> int:
    """Those that this process may use. A container's quota is in its cgroup."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with suppress(OSError, ValueError):  # no cgroup, or a quota of "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return min(cores or 1, math.ceil(quota / period))
    return cores or 1


CORES = _cores()
_WORTH_A_THREAD = 50_000  # samples
_WORTH_BALANCING = 1_000_000
_LONGEST_WAIT = 10_000_000


@cache
def _pool() -> futures.Executor:
    return futures.ThreadPoolExecutor(max(CORES - 1, 1), thread_name_prefix="normtrace")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits no threads


def spread(task: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`task` on each item, in order. The caller works too, so a busy pool cannot hold it up."""
    if len(items) == 1:
        return [task(items[0])]
    results: list[Any] = [None] * len(items)
    waiting = deque(partial(_store, results, index, task, item) for index, item in enumerate(items))
    helpers = []
    with suppress(RuntimeError):  # once the main thread has ended, no pool takes work
        for _ in range(min(CORES, len(items)) - 1):
            helpers.append(_pool().submit(copy_context().run, _drain, waiting))
    try:
        _drain(waiting)
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return results


def _store(results: list[R], index: int, task: Callable[[T], R], item: T) -> None:
    results[index] = task(item)


def _drain(waiting: deque[partial[None]]) -> None:
    """Leaves `waiting` empty even on an error: a cancelled helper can hold it for a long time."""
    try:
        while True:
            try:
                job = waiting.popleft()
            except IndexError:
                return
            checkpoints.pause()
            job()
    finally:
        waiting.clear()


def split(count: int, parts: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise(count * part // parts for part in range(parts + 1))]


def shares(count: int, samples_each: int) -> list[slice]:
    """`count` jobs in slices that are each worth a thread, and short enough to wait for."""
    work = count * samples_each
    if work < 2 * _WORTH_A_THREAD:
        return [slice(0, count)]
    balanced = min(4 * CORES, work // _WORTH_BALANCING)  # a busy core then takes fewer
    parts = max(min(CORES, work // _WORTH_A_THREAD), balanced, work // _LONGEST_WAIT)
    return split(count, min(count, parts))
