"""A way to watch or stop long work, since a thread cannot be killed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_callback: ContextVar[Callable[[], object] | None] = ContextVar("checkpoint", default=None)


@contextmanager
def checkpoint(callback: Callable[[], object]) -> Iterator[None]:
    """Lets you watch or stop long work, within a `with` block.

    Args:
        callback: It is called between the pieces of the work, perhaps on other threads.
            Whatever it raises ends the work, and every `Losses` and `Curve` stays usable.

    Returns:
        A context manager.

    Example:
        >>> pieces = []
        >>> with nt.checkpoint(lambda: pieces.append(1)):
        ...     data = nt.Losses(np.arange(1e6))
        >>> len(pieces) > 0
        True
    """
    token = _callback.set(callback)
    try:
        yield
    finally:
        _callback.reset(token)


def pause() -> None:
    if callback := _callback.get():
        callback()
