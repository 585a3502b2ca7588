"""Answers as bytes. A large one is encoded a piece at a time, as the caller takes it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from normtrace._arrays import Ints
from normtrace_service import bodies
from normtrace_service.schemas.common import BINARY, JSON
from normtrace_service.settings import MIB
from normtrace_service.wire import kernels
from normtrace_service.wire.array_files import ArrayFile

_PIECE_NUMBERS = 1 << 15
_WHOLE_NUMBERS = 40_000  # At most a megabyte, which is as large as a kept reply can be.


@dataclass(frozen=True)
class Stream:
    pieces: Iterator[bytes]
    nbytes: int
    """The memory that it holds until the last piece has gone."""
    media_type: str = JSON
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Records:
    """A list of JSON objects, held as columns."""

    scalars: dict[str, NDArray[Any]]
    lists: dict[str, NDArray[Any]]
    """Each holds every object's list, end to end."""
    offsets: Ints
    """Where each object's lists start, and where the last stop. None is empty."""

    @property
    def size(self) -> int:
        return sum(column.size for column in (self.scalars | self.lists).values())


def binary(file: ArrayFile, headers: dict[str, str]) -> Stream:
    return Stream(iter(file), file.nbytes, BINARY, headers | {"Content-Length": str(file.nbytes)})


def encode(body: bodies.Body) -> bytes | Stream:
    count = _count(body)
    if count > _WHOLE_NUMBERS:
        return Stream(_gathered(_pieces(body)), 8 * count)
    if any(isinstance(value, Records) for value in body.values()):
        return b"".join(_pieces(body))
    return bodies.encode(body)


def _count(value: Any) -> int:
    if isinstance(value, np.ndarray | Records):
        return value.size
    if isinstance(value, dict):
        return sum(map(_count, value.values()))
    return sum(map(_count, value)) if isinstance(value, list) else 1


def _pieces(value: Any) -> Iterator[bytes]:
    if isinstance(value, dict) and value:
        for index, (name, member) in enumerate(value.items()):
            yield (b"," if index else b"{") + bodies.encode(name) + b":"
            yield from _pieces(member)
        yield b"}"
    elif isinstance(value, Records):
        yield from _record_pieces(value)
    elif _count(value) <= _PIECE_NUMBERS:
        yield bodies.encode(value)
    else:
        step = _PIECE_NUMBERS * len(value) // _count(value)
        for start in range(0, len(value), step or 1):
            yield b"," if start else b"["
            if step:
                yield bodies.encode(value[start : start + step])[1:-1]
            else:
                yield from _pieces(value[start])
        yield b"]"


def _record_pieces(records: Records) -> Iterator[bytes]:
    offsets, start = records.offsets, 0
    counts = len(records.lists) * offsets + len(records.scalars) * np.arange(len(offsets))
    while start < len(offsets) - 1:
        yield b"," if start else b"["
        fitting = int(np.searchsorted(counts, counts[start] + _PIECE_NUMBERS, side="right")) - 1
        stop = max(fitting, start + 1)
        scalars = {name: column[start:stop] for name, column in records.scalars.items()}
        lists = {name: flat[offsets[start] : offsets[stop]] for name, flat in records.lists.items()}
        if stop - start > 1:
            yield _interleaved(scalars, lists, np.diff(offsets[start : stop + 1]))
        else:
            yield from _pieces({name: column[0] for name, column in scalars.items()} | lists)
        start = stop
    yield b"]"


def _interleaved(scalars: bodies.Body, lists: bodies.Body, lengths: Ints) -> bytes:
    """Many times faster than a dictionary for each object."""
    labels, before = [], "{"
    for name in scalars | lists:
        labels.append(f'{before}"{name}":{"[" * (name in lists)}'.encode())
        before = "]," if name in lists else ","
    labels.append(before.replace(",", "},").encode())
    columns = [bodies.encode(column) for column in (scalars | lists).values()]
    ends = np.cumsum([0, *map(len, labels + columns)])
    counts = np.zeros((len(lengths), len(labels)), np.int64)
    counts[:, : len(scalars)], counts[:, len(scalars) : -1] = 1, lengths[:, None]
    text = np.frombuffer(bytearray().join(labels + columns), np.uint8)
    out = np.empty(len(text) + len(lengths) * ends[len(labels)], np.uint8)
    size = kernels.interleave(text, ends[: len(labels) + 1], ends[len(labels) :] + 1, counts, out)
    return out[: size - 1].tobytes()


def _gathered(pieces: Iterator[bytes]) -> Iterator[bytes]:
    waiting, size = [], 0
    for piece in pieces:
        waiting.append(piece)
        size += len(piece)
        if size >= MIB // 4:
            yield b"".join(waiting)
            waiting, size = [], 0
    yield b"".join(waiting)
