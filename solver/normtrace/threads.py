"""Spreading kernels over cores. numba's own `parallel` aborts when two threads enter it."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_WORTH_A_THREAD = 50_000  # samples


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(CORES - 1, 1), thread_name_prefix="normtrace")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits no threads


def spread(task: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`task` on each item, in order. The caller works too, so a busy pool cannot hold it up."""
    if len(items) < 2 or CORES == 1:
        return [task(item) for item in items]
    futures = [_pool().submit(task, item) for item in items[:-1]]
    own = {len(futures): task(items[-1])}
    for index in reversed(range(len(futures))):
        if futures[index].cancel():
            own[index] = task(items[index])
    return [own[index] if index in own else futures[index].result() for index in range(len(items))]


def split(count: int, parts: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise(count * part // parts for part in range(parts + 1))]


def shares(count: int, samples_each: int) -> list[slice]:
    """`count` jobs in as many slices as are worth a thread."""
    return split(count, max(1, min(CORES, count, count * samples_each // _WORTH_A_THREAD)))
