"""Arrow's typed columns, which Parquet shares. A struct's fields are named as in `a.b`."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence

import pyarrow as pa
from pyarrow import types

from normtrace._arrays import Floats
from normtrace.readers.arrow_sizes import check_expansion
from normtrace.readers.cells import parse_cells, to_floats
from normtrace.readers.errors import ReadError, quote, reporting_damage
from normtrace.readers.options import ReadOptions
from normtrace.readers.summaries import may_have_summaries
from normtrace.readers.table import CLOSING_ROWS, HEAD_ROWS, LABEL_COLUMNS, Table


class TypedTable(Table):
    def __init__(self, schema: pa.Schema, options: ReadOptions) -> None:
        flat = flatten(pa.Table.from_batches([], schema)).schema
        super().__init__(flat.names, options)
        self._fields = list(flat)

    @abstractmethod
    def _load(self, column: int, rows: int | None) -> pa.ChunkedArray:
        """The column's first `rows` values, or all of them."""

    @abstractmethod
    def _last_labels(self, column: int) -> pa.ChunkedArray | None:
        """The last few of a column of text. None if it holds no labels of summaries."""

    def cells(self, column: int) -> pa.ChunkedArray:
        return self._load(column, None)

    def head(self, column: int, rows: int) -> list[str]:
        kind = self._fields[column].type
        if not (_is_numeric(kind) or is_text(kind)):
            return [str(kind)]  # a word, whatever the column holds
        return list(map(str, self._load(column, rows).to_pylist()))

    def row_labels(self, read: Sequence[int]) -> Iterator[pa.ChunkedArray]:
        texts = [i for i, field in enumerate(self._fields) if is_text(field.type) and i not in read]
        for column in texts[:LABEL_COLUMNS]:
            last = self._last_labels(column)
            if last is not None and may_have_summaries(self._load(column, HEAD_ROWS), last):
                yield self.cells(column)

    def numbers(self, column: int) -> Floats:
        kind = self._fields[column].type
        if is_text(kind):
            return parse_cells(_as_text(self.cells(column)).fill_null(""), self)
        if not _is_numeric(kind):
            raise ReadError(
                f"column {quote(self.selectors[column])} holds {quote(str(kind))}, not numbers: "
                "choose another with `column`, or save it as floats"
            )
        # Arrow's direct cast from decimal is not correctly rounded.
        cells = self.cells(column)
        return to_floats(_as_text(cells) if types.is_decimal(kind) else cells)


class ArrowTable(TypedTable):
    """Arrow IPC: the file form, which Feather also uses, and the stream form."""

    def __init__(self, data: memoryview, options: ReadOptions, max_bytes: int | None) -> None:
        buffer, is_file = pa.py_buffer(data), bytes(data[:6]) == b"ARROW1"
        with reporting_damage("Arrow"):
            if max_bytes is not None:
                check_expansion(buffer, is_file, max_bytes)
            table = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(buffer).read_all()
            table.validate()
            super().__init__(table.schema, options)
            self._table = flatten(table)

    def _load(self, column: int, rows: int | None) -> pa.ChunkedArray:
        return checked(self._table.column(column)[:rows], "Arrow")

    def _last_labels(self, column: int) -> pa.ChunkedArray:
        return checked(self._table.column(column)[-CLOSING_ROWS:], "Arrow")


def checked(cells: pa.ChunkedArray, kind: str) -> pa.ChunkedArray:
    with reporting_damage(kind):
        cells.validate(full=True)
    return cells


def _as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return cells if types.is_string(cells.type) else cells.cast(pa.large_string())


def flatten(table: pa.Table) -> pa.Table:
    while any(types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def _is_numeric(kind: pa.DataType) -> bool:
    tests = (types.is_floating, types.is_integer, types.is_decimal, types.is_boolean, types.is_null)
    return any(test(kind.value_type if types.is_dictionary(kind) else kind) for test in tests)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string())
