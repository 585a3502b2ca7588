"""Cells of text to correctly rounded floats, a whole column at a time.

Nothing here hands Arrow a Python value or calls `to_numpy`: either would import pandas, which takes
longer than reading a million rows.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normtrace._arrays import Flags, Floats, Ints
from normtrace._runtime import threads
from normtrace._runtime.checkpoints import pause
from normtrace.readers.errors import AmbiguousNumberError, InvalidCellError, encoding_advice, quote
from normtrace.readers.options import DECIMALS
from normtrace.readers.spelling import ACCOUNTING_ZERO, CURRENCY, NUMBER, looks_numeric
from normtrace.readers.table import HEAD_ROWS, Table

_MARKS = {"point": ".", "comma": ","}
_COULD_BE_THOUSANDS = re.compile(r"\s*[+-]?(?:[0-9]+|[1-9][0-9]{0,2}[.,][0-9]{3})\s*")
# Each rewrites text only, so that the one conversion to binary stays correctly rounded.
_RESPELLINGS = (
    ("[−–]", "-"),
    ("∞", "inf"),
    (f" ?{CURRENCY} ?", ""),
    (r"^\(([^+-].*)\)$", r"-\1"),
    (r"^([^+-].*)-$", r"-\1"),
    (" ?%$", "e-2"),
)


def to_floats(column: pa.ChunkedArray) -> Floats:
    """Numbers, or their plain text, as float64, with NaN for null."""
    is_ready = column.type == pa.float64() and column.num_chunks == 1 and not column.null_count
    # A view of part of a file would keep all of it in memory.
    if is_ready and len(column) and column.chunk(0).buffers()[1].parent is None:
        return _view(column.chunk(0))
    values = np.empty(len(column))

    def convert(rows: slice) -> None:
        start = rows.start
        for chunk in filter(len, pc.cast(column[rows], pa.float64(), safe=False).chunks):
            part = values[start : start + len(chunk)]
            part[:] = _view(chunk)
            if chunk.null_count:
                part[_to_flags(chunk.is_null())] = np.nan
            start += len(chunk)

    threads.spread(convert, threads.shares(len(column), 1))
    return values


def _view(floats: pa.DoubleArray) -> Floats:
    return np.frombuffer(floats.buffers()[1], np.float64, len(floats), 8 * floats.offset)


def parse_cells(cells: pa.ChunkedArray, table: Table, *, points_may_group: bool = False) -> Floats:
    """Floats, with NaN for a blank or a word. A cell with digits that is no number raises.

    `points_may_group` says that the file comes from where 1.234 can mean a thousand and more.
    """
    decimal = table.options.decimal
    values = _parse_plain(cells, decimal, points_may_group)
    if values is None:
        values = np.full(len(cells), np.nan)
        filled = _to_flags(pc.cast(pc.binary_length(cells), pa.bool_()))
        numbers = _parse_plain(keep_rows(cells, filled), decimal, points_may_group)
        if numbers is None:
            values[matches(cells, r"(?i)^\s*true\s*$")] = 1
            values[matches(cells, rf"{ACCOUNTING_ZERO}|(?i)^\s*false\s*$")] = 0
            # Spreadsheet errors such as #DIV/0! have a digit, but stand for a missing value.
            filled = matches(cells, r"\pN|∞|(?i:^\PL*inf(inity)?\PL*$)")
            filled &= ~_to_flags(pc.ends_with(cells, "!"))
            text = pc.utf8_trim_whitespace(keep_rows(cells, filled))
            numbers = _parse_plain(text, decimal, points_may_group)
            if numbers is None:
                numbers = _parse_styled(
                    text, np.flatnonzero(filled), cells, table, points_may_group
                )
        values[filled] = numbers
    if (infinite := np.isinf(values)).any():
        overflowed = np.flatnonzero(infinite & matches(cells, r"\pN"))
        _refuse(overflowed, cells, table, "is too large for a float64: rescale the column")
    return values


def _parse_plain(
    cells: pa.ChunkedArray, decimal: str | None, points_may_group: bool
) -> Floats | None:
    """The quick way, for bare numbers with one kind of decimal mark. None if it does not apply."""
    head = cells[:HEAD_ROWS].to_pylist()
    commas = any("," in cell for cell in head)
    in_doubt = decimal is None and (commas or (points_may_group and any_contains(cells, ".")))
    if in_doubt and all(map(_COULD_BE_THOUSANDS.fullmatch, head)):
        return None
    if decimal == "comma" or (decimal is None and commas):
        if any_contains(cells, "."):
            return None
        cells = pc.replace_substring(cells, ",", ".")
    try:
        # A failing cast is slow, as it words an error for every cell: try a few first.
        pc.cast(cells[:HEAD_ROWS], pa.float64())
        return to_floats(cells)
    except pa.ArrowInvalid:
        return None


def _parse_styled(
    text: pa.ChunkedArray, rows: Ints, cells: pa.ChunkedArray, table: Table, points_may_group: bool
) -> Floats:
    """Numbers as a spreadsheet shows them: grouped, in brackets, in per cent, with a currency.

    `text` holds these `rows` of the `cells`.
    """
    text = pc.utf8_lower(pc.utf8_normalize(text, "NFKC"))
    for pattern, replacement in _RESPELLINGS:
        pause()
        text = pc.replace_substring_regex(text, pattern, replacement)
    fits = {name: matches(text, f"^{pattern}$") for name, pattern in NUMBER.items()}
    _refuse(rows[~(fits["point"] | fits["comma"])], cells, table, "is not a number: correct it")

    chosen = table.options.decimal
    if chosen is None:
        chosen, doubtful = _infer_decimal(text, fits, points_may_group)
        for row in rows[doubtful][:1]:
            raise AmbiguousNumberError(
                f"{table.place(row)}: the mark in {quote(cells[row].as_py())} could set off "
                "decimals or thousands: set `decimal` to point or comma, whichever marks decimals"
            ).offering([("decimal", mark) for mark in DECIMALS])
    _refuse(rows[~fits[chosen]], cells, table, f"has no decimal {chosen}: correct it or `decimal`")
    text = pc.replace_substring_regex(text, f"[^0-9a-z{_MARKS[chosen]}+-]", "")
    return to_floats(pc.replace_substring(text, ",", "."))


def _infer_decimal(
    text: pa.ChunkedArray, fits: dict[str, Flags], points_may_group: bool
) -> tuple[str, Flags]:
    """The decimal mark that the column's own cells prove, and the cells that stay in doubt."""
    either = fits["point"] & fits["comma"]
    proof = {name: fit & ~either for name, fit in fits.items()}
    chosen = "comma" if proof["comma"].sum() > proof["point"].sum() else "point"
    grouped = matches(text, "," if chosen == "point" else r"\.")
    # 1,234 is taken for a thousand only beside a cell like 1,234.5, which shows grouping in use.
    doubtful = either & grouped & ~(proof[chosen] & grouped).any()
    if points_may_group and not proof[chosen].any():
        doubtful |= either & matches(text, r"\.")
    return chosen, doubtful


def _refuse(rows: Ints, cells: pa.ChunkedArray, table: Table, complaint: str) -> None:
    if len(rows):
        cell = cells[rows[0]].as_py()
        undecoded, (advice, choices) = encoding_advice(cell), table.leaving_out(rows[:1].tolist())
        if len(rows) == len(cells):  # leaving them out would leave nothing
            advice, choices = "save the numbers by themselves", []
            if len(table.names) == 1 and any(map(looks_numeric, cell[:400].split())):
                advice, choices = "set `separator` to space", [("separator", "space")]
        raise InvalidCellError(
            f"{table.place(rows[0])}: {quote(cell)} {complaint}{undecoded or f', or {advice}'}"
        ).offering([("encoding", "cp1252")] if undecoded else choices)


def keep_rows(cells: pa.ChunkedArray | pa.Table, keep: Flags) -> pa.ChunkedArray | pa.Table:
    bits = pa.py_buffer(np.packbits(keep, bitorder="little"))
    return cells.filter(pa.Array.from_buffers(pa.bool_(), len(keep), [None, bits]))


def any_contains(cells: pa.ChunkedArray, text: str) -> bool:
    return bool(pc.any(pc.match_substring(cells, text)).as_py())


def matches(cells: pa.ChunkedArray, pattern: str) -> Flags:
    pause()
    return _to_flags(pc.match_substring_regex(cells, pattern))


def _to_flags(flags: pa.Array | pa.ChunkedArray) -> Flags:
    if flags.null_count:
        flags = pc.and_kleene(flags, flags.is_valid())
    chunks = flags.chunks if isinstance(flags, pa.ChunkedArray) else [flags]
    parts = [np.from_dlpack(pc.cast(chunk, pa.uint8())) for chunk in chunks if len(chunk)]
    return np.concatenate([np.empty(0, np.uint8), *parts]).view(np.bool_)
