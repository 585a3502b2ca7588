"""Which format a file is in."""

import json
import re

from normtrace.readers.errors import ReadError, quote
from normtrace.readers.table import Bytes

FORMATS = ("f64", "f32", "npy", "csv", "tsv", "txt", "json", "parquet", "arrow")

_SIGNATURES = {b"\x93NUMPY": "npy", b"PAR1\x15": "parquet", b"ARROW1": "arrow"}
_ARROW_STREAM = b"\xff\xff\xff\xff"
_UNREAD = {
    b"PK\x03\x04": "a workbook or zip archive: save the sheet as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "an Excel workbook: save the sheet as CSV",
    b"\x1f\x8b\x08": "compressed with gzip: unpack it first",
}
_JSON_OPENING = re.compile(
    r'\s*(\{|\[\s*(["\[\]{]|null|NaN|-?Inf|-?[0-9.]++([eE][-+]?[0-9]++)?(?![-/:])))'
)
_PRINTED_NUMBERS = re.compile(rb"(?=(?:.*?[0-9]\"?[\r\n,]){2})[\t\r\n -~]*", re.DOTALL)


def resolve_format(data: Bytes, stated: str | None, suffix: str) -> str:
    """The stated format, if the bytes do not belie it. Otherwise what the bytes show."""
    if stated is not None and stated not in FORMATS:
        raise ReadError(f"{quote(stated)} is not a format: use one of {', '.join(FORMATS)}")
    if not len(data):
        raise ReadError("the file is empty")
    start = data[:256].tobytes()
    signed = next((name for mark, name in _SIGNATURES.items() if start.startswith(mark)), None)
    if signed and stated not in (None, signed):
        raise ReadError(f"the file is {signed}, not {stated}: set the format to {signed}")

    # Raw floats have no signature, so they are never guessed.
    format = signed or stated or (suffix if suffix in ("f64", "f32", "npy", "parquet") else None)
    if format in ("f64", "f32"):
        if b"\n" in start and _PRINTED_NUMBERS.fullmatch(start):
            raise ReadError(f"the file is text, not raw {format}: set the format to csv or json")
        return format
    for mark, what in _UNREAD.items():
        if start.startswith(mark):
            raise ReadError(f"the file is {what}")
    opens_json = _JSON_OPENING.match(decode(data[:256]))
    # Split at its commas, a printed list would lose the numbers that touch its brackets.
    closes_json = data[-256:].tobytes().rstrip(b"\0\t\r\n ").endswith((b"]", b"}"))
    if format in ("csv", "tsv", "txt") and opens_json and closes_json:
        return "json"
    if format:
        return format
    if start.startswith(_ARROW_STREAM):
        return "arrow"
    return "json" if opens_json or suffix in ("json", "jsonl", "ndjson") else "csv"


def decode(data: Bytes) -> str:
    """Numbers are ASCII in every legacy encoding, so only a label can fail to decode."""
    return str(data.data, json.detect_encoding(data[:4].tobytes()), "replace")
