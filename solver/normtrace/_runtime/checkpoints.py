"""A way to watch or stop long work, since a thread cannot be killed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_callback: ContextVar[Callable[[], object] | None] = ContextVar("checkpoint", default=None)


@contextmanager
def checkpoint(callback: Callable[[], object]) -> Iterator[None]:
    """Within the block, calls `callback` between pieces of long work, perhaps on other threads.

    Whatever it raises ends the work. Every `Losses` and `Curve` stays usable.
    """
    token = _callback.set(callback)
    try:
        yield
    finally:
        _callback.reset(token)


def pause() -> None:
    if callback := _callback.get():
        callback()
