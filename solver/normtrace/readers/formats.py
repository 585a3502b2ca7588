"""Which format a file is in, and the way from its bytes to a table."""

from __future__ import annotations

import gzip
import io
import json
import os
import re
from pathlib import Path
from typing import IO, TypeAlias

import numpy as np

from normtrace._runtime.checkpoints import pause
from normtrace.readers.archives import Bytes, open_zip, unpack
from normtrace.readers.errors import ReadError, check_size
from normtrace.readers.options import TEXT_FORMATS, ReadOptions, line_ranges
from normtrace.readers.table import Table
from normtrace.readers.text_sizes import check_work

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]

_LARGEST_UNMAPPED = 2**26
_LINES_A_STEP = 2**16
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl")
_SIGNATURES = {b"\x93NUMPY": "npy", b"PAR1\x15": "parquet", b"ARROW1": "arrow"}
_ARROW_STREAM, _GZIP, _ZIP, _XLS = b"\xff" * 4, b"\x1f\x8b\x08", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_JSON_OPENING = re.compile(
    r'\s*(\{|\[\s*(["\[\]{]|null|true|false|NaN|-?Inf|-?[0-9.]++([eE][-+]?[0-9]++)?(?![-/:])))'
)
_PRINTED_NUMBERS = re.compile(rb"(?=(?:.*?[0-9]\"?[\r\n,]){2})[\t\r\n -~]*", re.DOTALL)
# The formats that an option means something for. For the others it is refused, never ignored.
_APPLIES = {
    "header": (*TEXT_FORMATS, "json", "xlsx"),
    "lines": (*TEXT_FORMATS, "list", "json", "xlsx"),
    "separator": TEXT_FORMATS,
    "encoding": (*TEXT_FORMATS, "list", "json"),
    "sheet": ("xlsx", "npz"),
}


def open_table(
    source: Source,
    options: ReadOptions,
    max_bytes: int | None,
    max_work_bytes: int | None,
    keep_mapped: bool,
) -> Table:
    data, suffix = _load(source, max_bytes)
    format = resolve_format(data, options.format, suffix)
    check_options(options, format)

    # Imported here, since raw floats need no Arrow and text needs no Parquet.
    if format in ("f64", "f32", "npy", "npz"):
        from normtrace.readers.arrays import open_arrays

        return open_arrays(data, format, options, max_bytes, keep_mapped)
    if format == "arrow":
        from normtrace.readers.columnar import ArrowTable

        return ArrowTable(data.data, options, max_bytes)
    if format == "parquet":
        from normtrace.readers.parquet import ParquetTable

        file = Path(str(data.filename)) if isinstance(data, np.memmap) else data.data
        return ParquetTable(file, options, max_bytes)
    if format == "xlsx":
        from normtrace.readers.workbooks import sheet_as_text

        text = sheet_as_text(data, options, max_bytes)
    else:
        check_work(data, format, max_work_bytes)
        text = _decode(data, options.encoding)
    del data
    text = _chosen_lines(text, options)
    if format == "json":
        from normtrace.readers.documents import JsonTable

        return JsonTable(text, options, max_bytes)
    from normtrace.readers.delimited import open_text

    return open_text(text, format, options, max_bytes)


def check_options(options: ReadOptions, format: str) -> None:
    for option, formats in _APPLIES.items():
        if getattr(options, option) is not None and format not in formats:
            raise ReadError(f"`{option}` does not apply to a file in the format {format}")


def resolve_format(data: Bytes, stated: str | None, suffix: str) -> str:
    """The stated format, if the bytes do not belie it. Otherwise what the bytes show."""
    start = data[:256].tobytes()
    if not start:
        raise ReadError("the file is empty")
    if start.startswith(_XLS):
        raise ReadError("the file is an old or a locked Excel workbook: save it as .xlsx or CSV")
    signed = next((name for mark, name in _SIGNATURES.items() if start.startswith(mark)), None)
    if start.startswith(_ZIP):
        members = open_zip(data).namelist()
        if "xl/workbook.xml" not in members and not all(n.endswith(".npy") for n in members):
            raise ReadError("the file is a zip archive: unpack it, or save the sheet as .xlsx")
        signed = "xlsx" if "xl/workbook.xml" in members else "npz"
    if signed and stated not in (None, signed):
        message = f"the file is {signed}, not {stated}: set `format` to {signed}"
        raise ReadError(message).offering([("format", signed)])

    # Raw floats have no signature, so they are never guessed.
    named = suffix if suffix in ("f64", "f32", "npy", "parquet", "csv", "tsv") else None
    format = signed or stated or named
    if format in ("f64", "f32") and b"\n" in start and _PRINTED_NUMBERS.fullmatch(start):
        message = f"the file is text, not raw {format}: set `format` to txt"
        raise ReadError(message).offering([("format", "txt")])
    if format not in (None, *TEXT_FORMATS):
        return str(format)
    if not format and start.startswith(_ARROW_STREAM):
        return "arrow"
    # Split at its commas, a printed list would lose the numbers that touch its brackets.
    closes_json = not format or data[-256:].tobytes().rstrip(b"\0\t\r\n ").endswith((b"]", b"}"))
    if _JSON_OPENING.match(_decode(data[:256], None)) and closes_json:
        return "json"
    return format or ("json" if suffix in ("json", "jsonl", "ndjson") else "txt")


def _load(source: Source, max_bytes: int | None) -> tuple[Bytes, str]:
    """The source's bytes, unpacked if they are gzip, and its suffix."""
    name = ""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        name, size = path.name.lower(), path.stat().st_size
        check_size(size, max_bytes)
        # Only an array is worth the risk of a map, which shows later changes to its file. Of a
        # Parquet file, nothing but the signature is read from the map.
        is_large = size > _LARGEST_UNMAPPED and not name.endswith(_TEXT_SUFFIXES)
        if is_large or (size and name.endswith(".parquet")):
            data: Bytes = np.memmap(path, np.uint8, mode="r")
        elif size:
            data = np.fromfile(path, np.uint8)
        else:  # a pipe has no size
            data = np.frombuffer(path.read_bytes(), np.uint8)
    else:
        content = source if isinstance(source, bytes | bytearray | memoryview) else source.read()
        data = np.frombuffer(content.encode() if isinstance(content, str) else content, np.uint8)
    check_size(len(data), max_bytes)
    if data[:3].tobytes() == _GZIP:
        data = unpack(gzip.GzipFile(fileobj=io.BytesIO(data.data)), "gzip", max_bytes)
    return data, Path(name.removesuffix(".gz")).suffix.removeprefix(".")


def _decode(data: Bytes, encoding: str | None) -> str:
    """Numbers are ASCII in every legacy encoding, so it is mostly labels that fail to decode."""
    text = str(data.data, encoding or json.detect_encoding(data[:4].tobytes()), "replace")
    return text.removeprefix("\ufeff")


def _chosen_lines(text: str, options: ReadOptions) -> str:
    """With one kind of line end. Unwanted lines are emptied, so that all keep their number."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if options.lines is None:
        return text
    pieces, done, line = [], 0, 1
    for first, last in line_ranges(options.lines):
        start = _past_lines(text, done, first - line)
        stop = _past_lines(text, start, last - first + 1)
        pieces += ["\n" * text.count("\n", done, start), text[start:stop]]
        done, line = stop, last + 1
    return "".join([*pieces, "\n" * text.count("\n", done)])


def _past_lines(text: str, start: int, count: int) -> int:
    """Without a string for each line, which would take many times the text's size."""
    while count and start < len(text):
        pause()
        step = min(count, _LINES_A_STEP)
        passed = re.compile(rf"(?:.*+\n){{{step}}}+").match(text, start)
        start, count = passed.end() if passed else len(text), count - step
    return start
