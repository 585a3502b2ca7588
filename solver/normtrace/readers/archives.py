"""Unpacking gzip and zip files within a limit, and choosing one of the tables in a zip."""

import io
import zipfile
from collections.abc import Sequence
from typing import IO, TypeAlias

import numpy as np
from numpy.typing import NDArray

from normtrace._runtime.checkpoints import pause
from normtrace.readers.errors import (
    AmbiguousTableError,
    check_size,
    listing,
    quote,
    reporting_damage,
)
from normtrace.readers.spelling import positions_of

Bytes: TypeAlias = NDArray[np.uint8]


def unpack(stream: IO[bytes] | io.BufferedIOBase, kind: str, max_bytes: int | None) -> Bytes:
    content = bytearray()
    while True:
        pause()
        with reporting_damage(kind):
            piece = stream.read(2**20)
        if not piece:
            return np.frombuffer(content, np.uint8)
        content += piece
        check_size(len(content), max_bytes)


def open_zip(data: Bytes, max_bytes: int | None = None) -> zipfile.ZipFile:
    """Python reads no more of a member than its declared size, so those sizes can be trusted."""
    with reporting_damage("zip"):
        archive = zipfile.ZipFile(io.BytesIO(data.data))
        # Its other methods unpack a whole block, whatever that grows to.
        if any(member.compress_type > zipfile.ZIP_DEFLATED for member in archive.infolist()):
            raise ValueError("it is packed by another method than deflate")
    check_size(sum(member.file_size for member in archive.infolist()), max_bytes)
    return archive


def choose_sheet(names: Sequence[str], wanted: str | None) -> str:
    found = range(len(names)) if wanted is None else positions_of(wanted, names)
    if len(found) == 1:
        return names[found[0]]
    problem = f"{len(names)} sheets" if wanted is None else f"no sheet {quote(wanted)}"
    raise AmbiguousTableError(
        f"the file has {problem}: set `sheet` to one of {listing(names)}"
    ).offering([("sheet", name) for name in names[:100]])
