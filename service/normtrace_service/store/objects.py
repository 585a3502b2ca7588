"""What the store needs of a folder or a bucket: named blobs, written whole and listed in order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from normtrace_service.errors import StoreFullError, StoreUnavailableError
from normtrace_service.settings import MIB

T = TypeVar("T")
R = TypeVar("R")
Bytes = NDArray[np.uint8]

PART_BYTES = 8 * MIB


class Entry(NamedTuple):
    key: str
    size: int
    modified: float


class Objects(Protocol):
    def head(self, key: str) -> Entry | None: ...

    def get(self, key: str) -> Bytes | None: ...

    def put(self, key: str, pieces: Sequence[Bytes] = ()) -> None:
        """Store the pieces end to end. The object appears whole and durable, or not at all."""

    def delete(self, key: str) -> None: ...

    def scan(self, folder: str, after: str = "") -> Iterator[Entry]:
        """The keys past `folder + after`, in order, at a cost that grows with how many are read."""

    def total(self, folder: str) -> int:
        """The bytes of all objects in `folder`."""

    def each(self, task: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """`task` on every item, several at once if the store is far away."""


def parts(pieces: Sequence[Bytes]) -> Iterator[memoryview]:
    for piece in pieces:
        for start in range(0, len(piece), PART_BYTES):
            yield piece[start : start + PART_BYTES].data


def disk_full() -> StoreFullError:
    return StoreFullError("the store's disk is full; delete some datasets")


def unavailable() -> StoreUnavailableError:
    return StoreUnavailableError("the dataset store is not answering; try again shortly")
