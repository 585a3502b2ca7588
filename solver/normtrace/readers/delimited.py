"""CSV, TSV and plain text. Python reads the first lines, to find the table; Arrow reads it."""

import re
from collections.abc import Iterator
from itertools import islice

import pyarrow as pa
from pyarrow import csv

from normtrace.readers import separators
from normtrace.readers.cells import any_contains, parse_cells
from normtrace.readers.errors import ReadError, check_size, damaged, quote
from normtrace.readers.header import find_layout
from normtrace.readers.records import LONGEST_LINE, Record, parse_records, tidy_blocks
from normtrace.readers.spelling import looks_numeric
from normtrace.readers.summaries import find_comments, find_summaries
from normtrace.readers.table import Floats, Table


class DelimitedTable(Table):
    def __init__(
        self,
        text: str,
        column: str | None,
        weight_column: str | None,
        decimal: str | None,
        max_bytes: int | None,
    ) -> None:
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        if _is_binary(text[:1024]):
            raise ReadError(
                "the file is not text: if it is raw floats, set the format to f64 or f32"
            )
        wanted = [name for name in (column, weight_column) if name is not None]
        self._decimal = decimal
        self._one_line = not wanted and separators.is_list_on_one_line(text)
        if self._one_line:
            text = separators.one_number_a_line(text, decimal)
        if max_bytes is not None:
            check_size(8 * text.count("\n"), max_bytes)

        if hint := re.match(r'"?sep=([,;|\t])"?(?=\n)', text):  # Excel's own first line
            self._separator, text = hint[1], text[hint.end() :]
        else:
            self._separator = separators.find_separator(
                text, column_chosen=bool(wanted), decimal=decimal
            )
        self._layout = find_layout(text, wanted, self._separator)
        super().__init__(self._layout.names)

        self._body = bytearray()
        for block in tidy_blocks(text, self._separator):
            self._body += block.encode()
        for _ in range(self._layout.first_line - 1):
            del self._body[: self._body.find(b"\n") + 1]  # which moves nothing
        del text  # before Arrow makes its own copy
        self._cells = self._split()

    def head(self, column: int, rows: int) -> list[str]:
        return list(self._cells.column(column)[:rows].to_pylist())

    def numbers(self, column: int) -> Floats:
        return parse_cells(
            self._cells.column(column),
            self.place,
            self._decimal,
            points_may_group=self._separator == ";",
        )

    def cell(self, column: int, row: int) -> str:
        return str(self._cells.column(column)[row].as_py())

    def place(self, row: int) -> str:
        if self._one_line:
            return super().place(row)
        record = next(islice(self._records(), row, None))
        return f"line {record.line} ({super().place(row)})"

    def heading(self) -> str:
        return f"line {self._layout.header_line}"

    def summaries(self, numbers: Floats) -> dict[int, str]:
        comments = find_comments(self._cells.column(0)) if b"#" in self._body else {}
        return comments | self._repeated_headers() | find_summaries(self._cells, numbers)

    def _repeated_headers(self) -> dict[int, str]:
        """Appending to a file repeats its header, and one like ",0" would pass for a sample."""
        names = self._layout.names
        line = self._separator.join(names)
        numeric = not looks_numeric(names[0]) and any(map(looks_numeric, names))
        if not (numeric and f"\n{line}\n".encode() in self._body):
            return {}
        return {row: line for row, record in enumerate(self._records()) if record.cells == names}

    def _records(self, *, strict: bool = False) -> Iterator[Record]:
        text = "\n" * (self._layout.first_line - 1) + self._body.decode()
        return parse_records(text, self._separator, strict=strict)

    def _split(self) -> pa.Table:
        keys = [str(i) for i in range(len(self.names))]
        quoted = b'"' in self._body
        try:
            cells = csv.read_csv(
                pa.BufferReader(self._body),
                csv.ReadOptions(column_names=keys, block_size=LONGEST_LINE),
                csv.ParseOptions(delimiter=self._separator, newlines_in_values=quoted),
                csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
            )
        except pa.ArrowInvalid as error:
            self._check_rows()
            raise damaged("text", error) from error
        # Arrow lets a quotation mark that is never closed swallow the rows after it.
        if quoted and any(any_contains(column, "\n") for column in cells.columns):
            self._check_rows()
        return cells

    def _check_rows(self) -> None:
        for line, cells in self._records(strict=True):
            if len(cells) != len(self.names):
                raise ReadError(
                    f"line {line}: {quote(self._separator.join(cells))} has {len(cells)} "
                    f"field{'s' * (len(cells) != 1)}, but the table has {len(self.names)}: "
                    "correct or delete the line"
                )


def _is_binary(start: str) -> bool:
    """A few control or undecodable characters are labels in a legacy encoding. Many are not."""
    return 10 * len(re.findall("[\0-\x08\x0e-\x1a\ufffd]", start)) > len(start) + 50
