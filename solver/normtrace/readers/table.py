"""What every format is opened as."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from normtrace._arrays import Floats, Ints
from normtrace.readers.errors import Choice, FileTooLargeError
from normtrace.readers.options import ReadOptions, lines_without

if TYPE_CHECKING:
    import pyarrow as pa

HEAD_ROWS = 1000
MAX_COLUMNS = 10_000
LABEL_COLUMNS = 3
CLOSING_ROWS = 16


class Table(ABC):
    """Columns and rows, both counted from 0. A column with no name has the name ""."""

    heading = "the file"
    """Where a person would look for the columns."""
    lines: Ints | range | None = None
    """The line of each row, if the file has lines."""
    first_row = 0
    """How many of the file's rows come before these."""
    is_end = True
    """Whether the file ends with these rows."""
    commented_rows: Sequence[int] = ()
    """Those that start with #, among rows that mostly do not."""
    other_readings: Sequence[Choice] = ()
    """What else to offer when the user must choose a column."""

    def __init__(self, names: Sequence[str], options: ReadOptions) -> None:
        check_width(len(names))
        self.names, self.options = [name.strip() for name in names], options
        counts = Counter(self.names)
        self.selectors = [
            name if 0 < len(name) <= 80 and counts[name] == 1 else str(position)
            for position, name in enumerate(self.names, start=1)
        ]
        """For each column, the value of `column` that selects it."""

    @abstractmethod
    def cells(self, column: int) -> pa.ChunkedArray:
        """The whole column, as the file has it."""

    @abstractmethod
    def head(self, column: int, rows: int) -> list[str]:
        """Up to `rows` leading cells as text, from which a column's kind is judged."""

    @abstractmethod
    def numbers(self, column: int) -> Floats:
        """The whole column, with NaN for each cell that holds no number."""

    @abstractmethod
    def row_labels(self, read: Sequence[int]) -> Iterator[pa.ChunkedArray]:
        """The first few columns of text, where a label such as "Total" would stand."""

    def cell(self, column: int, row: int) -> str:
        value = self.cells(column)[row].as_py()
        return "null" if value is None else str(value)

    def place(self, row: int) -> str:
        """Where a person would look for a row, and where a program would."""
        if self.lines is None:
            return f"row {self.first_row + row + 1} (index {self.first_row + row})"
        return f"line {self.lines[row]} (index {row})"

    def leaving_out(self, rows: Sequence[int]) -> tuple[str, list[Choice]]:
        """How to be rid of some rows, in words and as a choice."""
        if self.lines is None:
            return "delete the row", []
        lines = lines_without(
            self.options.lines, *((int(self.lines[row]),) * 2 for row in rows[:100])
        )
        return f"leave it out by setting `lines` to {lines}", [("lines", lines)]


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise FileTooLargeError(
            f"the file has {columns:,} columns, past the limit of {MAX_COLUMNS:,}: "
            "put one sample on each row"
        )
