"""The size of an Arrow file once unpacked. Arrow unpacks a batch whole, and has no limit to set.

The field numbers below are those of File.fbs and Message.fbs in the Arrow format.
"""

import struct
from collections.abc import Iterator

import pyarrow as pa

from normtrace.readers.errors import check_size


def check_expansion(buffer: pa.Buffer, is_file: bool, max_bytes: int) -> None:
    total = 0
    for message in _file_messages(buffer) if is_file else pa.ipc.MessageReader.open_stream(buffer):
        if message.type in ("record batch", "dictionary"):
            total += _decoded_size(message)
            check_size(total, max_bytes)


def _file_messages(buffer: pa.Buffer) -> Iterator[pa.Message]:
    (length,) = struct.unpack_from("<I", buffer, len(buffer) - 10)
    footer = _FlatTable.root(memoryview(buffer)[-10 - length : -10])
    for field in (2, 3):  # dictionaries, record batches
        for offset, _, _ in footer.structs(field, "<qqq"):
            yield pa.ipc.read_message(buffer[offset:])


def _decoded_size(message: pa.Message) -> int:
    batch = _FlatTable.root(memoryview(message.metadata)).table(2)
    if message.type == "dictionary":
        batch = batch.table(1)
    rows = max((length for length, _ in batch.structs(1, "<qq")), default=0)
    size = 0
    for offset, length in batch.structs(2, "<qq"):
        # A compressed buffer starts with its full length.
        compressed = length > 0 and batch.has(3)
        size += max(
            0, length, struct.unpack_from("<q", message.body, offset)[0] if compressed else 0
        )
    return max(size, 8 * int(rows))


class _FlatTable:
    """As much of FlatBuffers as it takes to read those sizes."""

    def __init__(self, data: memoryview, pointer: int) -> None:
        self._data = data
        self._start = pointer + self._read("<I", pointer)

    @classmethod
    def root(cls, data: memoryview) -> "_FlatTable":
        return cls(data, 0)

    def has(self, field: int) -> bool:
        return self._offset(field) != 0

    def table(self, field: int) -> "_FlatTable":
        return _FlatTable(self._data, self._start + self._offset(field))

    def structs(self, field: int, layout: str) -> Iterator[tuple[int, ...]]:
        if self.has(field):
            start = self.table(field)._start
            size = self._read("<I", start) * struct.calcsize(layout)
            yield from struct.iter_unpack(layout, self._data[start + 4 : start + 4 + size])

    def _offset(self, field: int) -> int:
        directory = self._start - self._read("<i", self._start)
        entry = 4 + 2 * field
        return self._read("<H", directory + entry) if entry < self._read("<H", directory) else 0

    def _read(self, layout: str, position: int) -> int:
        return int(struct.unpack_from(layout, self._data, position)[0])
