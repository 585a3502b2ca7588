"""The way in: open a source, and hand it to the module for its format."""

from __future__ import annotations

import os
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

import normtrace as nt
from normtrace.readers.errors import ReadError, check_size, quote
from normtrace.readers.formats import decode, resolve_format
from normtrace.readers.samples import Samples, take_samples
from normtrace.readers.spelling import DECIMALS
from normtrace.readers.table import Bytes, Table

if TYPE_CHECKING:
    from normtrace._data.checks import Sense

    Source = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]


def read(
    source: Source,
    format: str | None = None,
    *,
    column: str | int | None = None,
    weight_column: str | int | None = None,
    negate: bool = False,
    drop_missing: bool = False,
    decimal: str | None = None,
    max_bytes: int | None = None,
    sense: Sense = "min",
) -> nt.Losses:
    """Read a file of losses, as `read_samples` does, and check them, as `Losses` does."""
    samples = read_samples(
        source,
        format,
        column=column,
        weight_column=weight_column,
        negate=negate,
        drop_missing=drop_missing,
        decimal=decimal,
        max_bytes=max_bytes,
        keep_mapped=True,
    )
    caller_can_write = isinstance(source, bytearray | memoryview)
    return nt.Losses(samples.values, samples.weights, copy=caller_can_write, sense=sense)


def read_samples(
    source: Source,
    format: str | None = None,
    *,
    column: str | int | None = None,
    weight_column: str | int | None = None,
    negate: bool = False,
    drop_missing: bool = False,
    decimal: str | None = None,
    max_bytes: int | None = None,
    keep_mapped: bool = False,
) -> Samples:
    """Read losses, and perhaps weights, from a path, a binary file or bytes.

    Args:
        format: One of `FORMATS`. Only raw floats need it: the rest are told from their bytes.
        column: The losses, by name or by position from 1. Needed if several columns could be.
        weight_column: The reference weights, likewise.
        negate: Change the sign, for returns or rewards.
        drop_missing: Leave out rows with a blank, a NaN or a word, and "Total" rows.
        decimal: "point" or "comma", for text in which the numbers do not show which it is.
        max_bytes: Refuse a file that would take more than this once decoded.
        keep_mapped: Leave an array file on disk even if it is not float64, for `Losses` to widen
            a piece at a time.

    Raises:
        ReadError: With the place, the cause and the option that resolves it.
    """
    if decimal not in (None, *DECIMALS):
        raise ReadError(f"`decimal` is point or comma, not {quote(str(decimal))}")
    column, weight_column = (None if c is None else str(c) for c in (column, weight_column))
    data, suffix = _open(source)
    format = resolve_format(data, format, suffix)
    check_size(len(data), max_bytes)

    # Imported here, since raw floats need no Arrow and text needs no Parquet.
    table: Table
    if format in ("f64", "f32", "npy"):
        from normtrace.readers.arrays import open_array

        table = open_array(data, format, max_bytes, keep_mapped=keep_mapped)
    elif format == "parquet":
        from normtrace.readers.parquet import ParquetTable

        table = ParquetTable(data.data, max_bytes)
    elif format == "arrow":
        from normtrace.readers.arrow import open_arrow

        table = open_arrow(data.data, max_bytes)
    elif format == "json":
        from normtrace.readers.documents import JsonTable

        table = JsonTable(decode(data), column, decimal, max_bytes)
        if sorted(table.names) == ["losses", "weights"] and column is weight_column is None:
            column, weight_column = "losses", "weights"  # as in the body of a request
    else:
        from normtrace.readers.delimited import DelimitedTable

        table = DelimitedTable(decode(data), column, weight_column, decimal, max_bytes)

    samples = take_samples(table, column, weight_column, negate=negate, drop_missing=drop_missing)
    if not len(samples.values):
        raise ReadError("the file has no rows of numbers")
    return samples


def _open(source: Source) -> tuple[Bytes, str]:
    """The source's bytes, not copied where that can be helped, and its suffix."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        suffix = path.suffix.lower().removeprefix(".")
        if path.is_file() and path.stat().st_size:
            return np.memmap(path, np.uint8, mode="r"), suffix
        return np.frombuffer(path.read_bytes(), np.uint8), suffix  # a pipe cannot be mapped
    if isinstance(source, bytes | bytearray | memoryview):
        return np.frombuffer(source, np.uint8), ""
    content = source.read()
    return np.frombuffer(content.encode() if isinstance(content, str) else content, np.uint8), ""
