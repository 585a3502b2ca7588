"""The memory that reading a text would take, judged from its bytes before anything is built."""

from collections import Counter

import numpy as np

from normtrace._runtime.checkpoints import pause
from normtrace.readers.archives import Bytes
from normtrace.readers.errors import FileTooLargeError

# In bytes, rounded up from the peaks of dense, styled and nested files.
_PER_BYTE, _PER_BYTE_UNLESS_ASCII = 6, 10
_PER_LINE, _PER_SEPARATOR, _PER_JSON_VALUE = 64, 32, 200
_PIECE = 2**18


def check_work(data: Bytes, format: str, max_work_bytes: int | None) -> None:
    most = _PER_BYTE_UNLESS_ASCII + _PER_JSON_VALUE
    if max_work_bytes is None or most * len(data) <= max_work_bytes:
        return
    if (needed := _estimate(data, format == "json")) > max_work_bytes:
        raise FileTooLargeError(
            f"reading this text could take {needed:,} bytes of memory, past the limit of "
            f"{max_work_bytes:,}: send it in parts, or as .npy or Parquet"
        )


def _estimate(data: Bytes, is_json: bool) -> int:
    counts: Counter[str] = Counter()
    is_ascii = True
    for start in range(0, len(data), _PIECE):
        pause()
        piece = data[start : start + _PIECE]
        is_ascii &= bool(piece.max() < 128)
        for mark in "\n\r,[{" if is_json else "\n\r,;|\t ":
            counts[mark] += int(np.count_nonzero(piece == ord(mark)))
    lines = max(counts.pop("\n"), counts.pop("\r"))
    copies = len(data) * (_PER_BYTE if is_ascii else _PER_BYTE_UNLESS_ASCII)
    if is_json:
        return copies + _PER_LINE * lines + _PER_JSON_VALUE * counts.total()
    return copies + _PER_LINE * lines + _PER_SEPARATOR * max(counts.values())
