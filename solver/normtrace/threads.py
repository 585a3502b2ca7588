"""Spreading kernels over cores. numba's own `parallel` aborts when two threads enter it."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from itertools import pairwise
from typing import TypeVar

from normtrace import checkpoints

T = TypeVar("T")
R = TypeVar("R")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_WORTH_A_THREAD = 50_000  # samples
_LONGEST_WAIT = 10_000_000


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(CORES - 1, 1), thread_name_prefix="normtrace")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits no threads


def spread(task: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`task` on each item, in order. The caller works too, so a busy pool cannot hold it up."""
    if len(items) == 1:
        return [task(items[0])]
    results: dict[int, R] = {}
    waiting = list(reversed(range(len(items))))

    def work() -> None:
        try:
            while (index := _next(waiting)) is not None:
                checkpoints.pause()
                results[index] = task(items[index])
        finally:
            waiting.clear()

    helpers = [_pool().submit(copy_context().run, work) for _ in range(min(CORES, len(items)) - 1)]
    try:
        work()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[index] for index in range(len(items))]


def _next(waiting: list[int]) -> int | None:
    try:
        return waiting.pop()
    except IndexError:
        return None


def split(count: int, parts: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise(count * part // parts for part in range(parts + 1))]


def shares(count: int, samples_each: int) -> list[slice]:
    """`count` jobs in slices that are each worth a thread, and short enough to wait for."""
    work = count * samples_each
    if work < 2 * _WORTH_A_THREAD:
        return [slice(0, count)]
    parts = max(min(CORES, work // _WORTH_A_THREAD), work // _LONGEST_WAIT)
    return split(count, min(count, parts))
