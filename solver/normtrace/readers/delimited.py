"""CSV, TSV and plain text. Python finds the table's two ends, and Arrow reads what is between."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
from pyarrow import csv

from normtrace._arrays import Flags, Floats
from normtrace._runtime.checkpoints import pause
from normtrace.readers import spelling
from normtrace.readers.cells import keep_rows, matches, parse_cells
from normtrace.readers.errors import (
    AmbiguousTableError,
    FileTooLargeError,
    ReadError,
    check_size,
    quote,
)
from normtrace.readers.layout import Layout, find_layout
from normtrace.readers.options import LAST_LINE, SEPARATORS, ReadOptions, lines_without
from normtrace.readers.records import JUDGED_RECORDS, Record, parse_records, tidy
from normtrace.readers.separators import (
    NONE,
    find_separator,
    is_list_on_one_line,
    one_number_a_line,
)
from normtrace.readers.spelling import positions_of
from normtrace.readers.table import LABEL_COLUMNS, Table

_LONGEST_LINE = 2**22
_BLOCK_CHARACTERS = 2**18
_LONGEST_FOOTER = 200
_ENOUGH_LINES = re.compile(rf"(?:(?:#.*+\n|[\s,;|]++)*+.*+\n){{{2 * JUDGED_RECORDS}}}")
_DATA = rf"(?i)^\s*(?:{spelling.NUMBER_LIKE}|{spelling.DATE}|{spelling.MISSING})\s*$"


def open_text(text: str, format: str, options: ReadOptions, max_bytes: int | None) -> Table:
    if 20 * len(re.findall("[\0-\x08\x0e-\x1a]", text[:1024])) > len(text[:1024]) + 20:
        raise ReadError("the file is not text: if it is raw floats, set `format` to f64 or f32")
    is_plain = (options.column, options.weight_column, options.header) == (None, None, None)
    is_list = format == "list" or (
        is_plain and format != "xlsx" and not options.separator and is_list_on_one_line(text)
    )
    if is_list:
        text = one_number_a_line(text, options.decimal, certain=format == "list")
    if max_bytes is not None:
        check_size(8 * text.count("\n"), max_bytes)
    if is_list:
        return DelimitedTable(text, NONE, Layout([""], None, 1, []), options, is_list=True)

    separator = "\t" if format == "xlsx" else SEPARATORS.get(options.separator or "")
    if hint := re.match(r'"?sep=([,;|\t])"?(?=\n)', text):  # Excel's own first line
        separator, text = separator or hint[1], text[hint.end() :]
    opening = _opening(text)
    separator = separator or find_separator(opening, options)
    layout = find_layout(opening, separator, options, is_csv=format != "txt")
    return DelimitedTable(text, separator, layout, options)


class DelimitedTable(Table):
    def __init__(
        self, text: str, separator: str, layout: Layout, options: ReadOptions, is_list: bool = False
    ) -> None:
        super().__init__(layout.names, options)
        self._separator, self._layout = separator, layout
        self.heading = f"line {layout.header_line or layout.first_line}"
        if layout.skipped:
            if layout.header_line:
                raise self._second_table([layout.header_line])
            raise self._ragged(layout.skipped[0])

        above = re.compile(rf"(?:.*+\n){{{layout.first_line - 1}}}+").match(text)
        start = above.end() if above else len(text)
        self._take_body(text, start, len(text) if is_list else self._footer_start(text, start))
        # Most of a wide table is never looked at, so at first only the likely columns are kept.
        likely = [i for name in options.named_columns for i in positions_of(name, self.names)]
        likely += [i for i, name in enumerate(self.names) if i < LABEL_COLUMNS or name == "loss"]
        is_known = options.column or "loss" in self.names
        self._cells = self._split(likely if is_known else range(len(self.names)))
        if not is_list:
            self._check_one_table(self._number_lines())
        if "#" in text and len(self.names) > 1:
            rows = np.flatnonzero(matches(self.cells(0), "^#( |[a-z_]+$)")).tolist()
            self.commented_rows = rows if 2 * len(rows) <= len(self._cells) else []

    def cells(self, column: int) -> pa.ChunkedArray:
        if self._cells.schema.get_field_index(str(column)) < 0:
            self._cells = self._split(range(len(self.names)))
        return self._cells.column(str(column))

    def head(self, column: int, rows: int) -> list[str]:
        return list(self.cells(column)[:rows].to_pylist())

    def row_labels(self, read: Sequence[int]) -> Iterator[pa.ChunkedArray]:
        columns = range(min(len(self.names), LABEL_COLUMNS))
        return (self.cells(column) for column in columns if column not in read)

    def numbers(self, column: int) -> Floats:
        cells = self.cells(column)
        numbers = parse_cells(cells, self, points_may_group=self._separator == ";")
        if (gaps := np.isnan(numbers)).any():
            # A column's name among its numbers is a header, even if no gap sets it off.
            names = f"{spelling.MEASURE}|{re.escape(self.names[column]) or 'loss'}"
            gaps[gaps] = matches(keep_rows(cells, gaps), rf"(?i)^\s*(?:{names})\s*$")
            self._refuse_headers(gaps)
        return numbers

    def _take_body(self, text: str, start: int, end: int) -> None:
        """The rows, as the tidy UTF-8 that Arrow reads."""
        # NumPy's memory is the quickest to fill, and what is not filled costs nothing.
        body, size = np.empty((end - start) * (1 if text.isascii() else 4) + 1, np.uint8), 0
        self._is_quoted = '"' in text
        # Arrow is quickest on small blocks, but each must hold any row whole.
        self._block_size = _LONGEST_LINE if self._is_quoted else 2**20
        for block in map(self._tidied, _blocks(text, start, end)):
            body[size : (size := size + len(block))] = np.frombuffer(block, np.uint8)
            self._block_size = max(self._block_size, len(block) + 1)
        body[size] = ord("\n")
        self._body = body[: size if size and body[size - 1] == body[size] else size + 1]

    def _tidied(self, block: str) -> bytes:
        """With its comments emptied too. Most blocks need nothing, which is quick to see."""
        codes = np.frombuffer(encoded := block.encode(), np.uint8)
        last_letters = codes[np.flatnonzero(codes[1:] == ord("\n"))].tobytes() + encoded[-1:]
        is_padded = any(code in last_letters for code in b" \t\xa0" + self._separator.encode())
        if is_padded or self._separator == " " or '"' in block:
            encoded = (block := tidy(block, self._separator)).encode()
        if "#" in block or "`" in block:
            return re.sub(f"(?m)^(?:{spelling.COMMENT})$", self._unless_comment, block).encode()
        return encoded

    def _unless_comment(self, match: re.Match[str]) -> str:
        """A line that fits the table stays, to be reported as a row that was commented out."""
        cells = match[0].split(self._separator)
        fits = len(cells) == len(self.names) > 1 and self._separator != " "
        # A lone quotation mark may close a field that began on a line above.
        closes = match[0].count('"') == 1 and cells[0].endswith('"')
        return match[0] if closes or (fits and any(map(spelling.looks_numeric, cells[1:]))) else ""

    def _footer_start(self, text: str, top: int) -> int:
        """Closing lines with no data, from a gap, a note or a line of words that does not fit."""
        cut = end = len(text)
        for _ in range(_LONGEST_FOOTER):
            if not (start := text.rfind("\n", top, end) + 1):
                break
            line = self._tidied(text[start : min(end, start + _BLOCK_CHARACTERS)]).decode()
            record = next(parse_records([line[:10_000]], self._separator), None)
            if line.count('"') % 2 or (record and record.could_be_data):
                break
            is_short = record and len(record.cells) != len(self.names)
            if not record or record.is_note or (is_short and not re.search("[0-9]", line)):
                cut = start
            end = start - 1
        return cut

    def _split(self, columns: Iterable[int]) -> pa.Table:
        keys, kept = list(map(str, range(len(self.names)))), list(map(str, set(columns)))
        pause()
        try:
            return csv.read_csv(
                pa.BufferReader(self._body.data),
                csv.ReadOptions(column_names=keys, block_size=self._block_size),
                csv.ParseOptions(delimiter=self._separator, newlines_in_values=self._is_quoted),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(kept, pa.string()),
                    include_columns=kept,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid as error:
            self._check_records()
            raise ReadError("the file has no rows of numbers") from error

    def _number_lines(self) -> Flags:
        """Find each row's line, and return which rows follow an empty line."""
        first, rows = self._layout.first_line, len(self._cells)
        pieces = np.array_split(self._body, 1 + len(self._body) // 2**18)  # which fit the cache
        if sum(np.count_nonzero(piece == ord("\n")) for piece in pieces) == rows:
            self.lines = range(first, first + rows)
            after_gap = np.zeros(rows, bool)
        else:
            filled = np.diff(np.flatnonzero(self._body == ord("\n")), prepend=-1) > 1
            # Otherwise a field spans lines, or Arrow let an unclosed quotation mark swallow some.
            is_plain = filled.sum() == rows
            lines = first + np.flatnonzero(filled) if is_plain else np.array(self._check_records())
            self.lines, after_gap = lines, ~np.r_[True, filled][lines - first]
        return after_gap

    def _check_one_table(self, after_gap: Flags) -> None:
        """Another table begins with a line of words after a gap, or with the header once more."""
        named = self._layout.header_line is not None
        is_double_spaced = len(after_gap) > 4 and after_gap[1:].all()
        opens = after_gap & ~np.bool_(is_double_spaced)
        if not named and len(self.names) > 1:  # the header, below lines such as "Account,12345"
            opens[1:20] = True
        # A header with a number in it, like pandas's ",0", would otherwise pass for a row.
        repeats = np.full(len(opens), named and any(map(re.compile("[0-9]").search, self.names)))
        for column, name in enumerate(self.names):
            if not (opens.any() or repeats.any()):
                break
            cells = self.cells(column)
            opens[opens] = ~matches(keep_rows(cells, opens), _DATA)
            repeats[repeats] = matches(keep_rows(cells, repeats), rf"^\s*{re.escape(name)}\s*$")
        self._refuse_headers(opens | repeats)

    def _refuse_headers(self, rows: Flags) -> None:
        if self.lines is not None and rows.any():
            raise self._second_table([int(self.lines[row]) for row in np.flatnonzero(rows)[:100]])

    def _check_records(self) -> list[int]:
        """The slow way through the rows, which finds a faulty one or else the line of each."""
        lines, text = [0], io.TextIOWrapper(io.BytesIO(self._body.data), "utf-8")
        for record in parse_records(text, self._separator, self._layout.first_line, strict=True):
            if len(record.cells) != len(self.names):
                after_gap = len(lines) > 1 and lines[-1] + 1 < record.line
                is_row = record.has_number and not after_gap
                raise self._ragged(record) if is_row else self._second_table([record.line])
            lines.append(record.line)
            if not len(lines) % 10_000:
                pause()
        return lines[1:]

    def _ragged(self, record: Record) -> ReadError:
        line, cells = record.line, record.cells
        without = lines_without(self.options.lines, (line, line))
        is_list = not any(self.names) and all(map(spelling.looks_numeric, filter(str.strip, cells)))
        return ReadError(
            f"line {line}: {quote(self._separator.join(cells))} has {len(cells)} "
            f"field{'s' * (len(cells) != 1)}, but the table has {len(self.names)}: correct it, or "
            f"leave it out by setting `lines` to {without}"
            + ("; if every number is a sample, set `format` to list" if is_list else "")
        ).offering([("format", "list")] * is_list + [("lines", without)])

    def _second_table(self, lines: list[int]) -> AmbiguousTableError:
        line, without = lines[0], partial(lines_without, self.options.lines)
        above, below = without((line, LAST_LINE)), without((1, line - 1))
        both = without(*((each, each) for each in lines))
        return AmbiguousTableError(
            f"line {line} looks like the start of another table: set `lines` to {above} for "
            f"what is above it, to {below} for the rest, or to {both} for both as one"
        ).offering([("lines", choice) for choice in (above, below, both)])


def _opening(text: str) -> str:
    """The first lines that hold anything, however many comments and empty lines are above them."""
    preamble = re.match(rf"(?:\n++|(?:{spelling.COMMENT})\n)*+", text)
    start = preamble.end() if preamble else 0
    # The last of the comments stay, since they may name the columns.
    kept = text.rfind("\n", 0, max(0, start - _BLOCK_CHARACTERS)) + 1
    rows = "".join(islice(_blocks(text, start, len(text)), 2))
    enough = _ENOUGH_LINES.match(rows)
    return "\n" * text.count("\n", 0, kept) + text[kept:start] + (enough[0] if enough else rows)


def _blocks(text: str, start: int, stop: int) -> Iterator[str]:
    """Whole lines, a few at a time: Python's text tools take many times the size of their input."""
    while start < stop:
        pause()
        end = text.find("\n", start + _BLOCK_CHARACTERS, stop) + 1 or stop
        if end - start > _LONGEST_LINE:
            line = text.count("\n", 0, end - 1) + 1
            raise FileTooLargeError(f"line {line} is too long: put one sample on each row")
        yield text[start:end]
        start = end
