"""What every format is opened as."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from normtrace.readers.errors import FileTooLargeError

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float64]

HEAD_ROWS = 1000
MAX_COLUMNS = 10_000


class Table(ABC):
    """Columns, counted from 0. A column with no name has the name ""."""

    def __init__(self, names: Sequence[str]) -> None:
        check_width(len(names))
        self.names = [name.strip() for name in names]

    @abstractmethod
    def head(self, column: int, rows: int) -> list[str]:
        """Up to `rows` leading cells as text, from which a column's kind is judged."""

    @abstractmethod
    def numbers(self, column: int) -> Floats:
        """The whole column, with NaN for each cell that holds no number."""

    def cell(self, column: int, row: int) -> str:
        """What the file has in a cell that holds no number."""
        return "NaN"

    def place(self, row: int) -> str:
        """Where a person would look for a row."""
        return f"index {row}"

    def heading(self) -> str:
        """Where a person would look for the columns."""
        return "the file"

    def summaries(self, numbers: Floats) -> dict[int, str]:
        """The rows that have a number but are no samples, with labels such as "Total"."""
        return {}


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise FileTooLargeError(
            f"the file has {columns:,} columns, past the limit of {MAX_COLUMNS:,}: "
            "put one sample on each row"
        )
