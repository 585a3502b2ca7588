"""Parquet and Arrow, whose columns know their type. A struct's fields are named as in `a.b`."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

from normtrace._arrays import Floats
from normtrace._runtime.checkpoints import pause
from normtrace.readers.arrow_sizes import check_expansion
from normtrace.readers.cells import parse_cells, to_floats
from normtrace.readers.errors import ReadError, check_size, quote, reporting_damage
from normtrace.readers.options import ReadOptions
from normtrace.readers.table import LABEL_COLUMNS, Table

_BATCH_ROWS = 2**18
_LONGEST_LABEL = 40


class TypedTable(Table):
    def __init__(self, schema: pa.Schema, options: ReadOptions) -> None:
        flat = _flatten(pa.Table.from_batches([], schema)).schema
        super().__init__(flat.names, options)
        self._fields = list(flat)

    @abstractmethod
    def _load(self, column: int, rows: int | None, *, end: bool = False) -> pa.ChunkedArray:
        """The column's first `rows` values, or all of them; with `end`, its last ones may do."""

    def cells(self, column: int) -> pa.ChunkedArray:
        return self._load(column, None)

    def head(self, column: int, rows: int) -> list[str]:
        kind = self._fields[column].type
        if not (_is_numeric(kind) or _is_text(kind)):
            return [str(kind)]  # a word, whatever the column holds
        return list(map(str, self._load(column, rows).to_pylist()))

    def row_labels(self, read: Sequence[int]) -> Iterator[pa.ChunkedArray]:
        texts = [
            i for i, field in enumerate(self._fields) if _is_text(field.type) and i not in read
        ]
        for column in texts[:LABEL_COLUMNS]:
            if all(len(cell) <= _LONGEST_LABEL for cell in self.head(column, 16)):
                yield _as_text(self._load(column, None, end=True))

    def numbers(self, column: int) -> Floats:
        kind = self._fields[column].type
        if _is_text(kind):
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
            self._table = _flatten(table)

    def _load(self, column: int, rows: int | None, *, end: bool = False) -> pa.ChunkedArray:
        return _checked(self._table.column(column)[:rows], "Arrow")


class ParquetTable(TypedTable):
    """A whole file, or some of its row groups. Only the columns that are used are unpacked."""

    def __init__(
        self,
        source: memoryview | Path,
        options: ReadOptions,
        max_bytes: int | None = None,
        row_groups: Sequence[int] | None = None,
    ) -> None:
        with reporting_damage("Parquet"):
            self._file = pq.ParquetFile(
                source if isinstance(source, Path) else pa.BufferReader(source),
                page_checksum_verification=True,
            )
            super().__init__(self._file.schema_arrow, options)
            metadata = self._file.metadata
            self.group_rows = [
                metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)
            ]
        check_size(8 * sum(self.group_rows), max_bytes)
        self._max_bytes = max_bytes
        self._row_groups = row_groups or range(len(self.group_rows))
        self.first_row = sum(self.group_rows[: row_groups[0]]) if row_groups else 0

    def _load(self, column: int, rows: int | None, *, end: bool = False) -> pa.ChunkedArray:
        field, groups = self._fields[column], self._row_groups[-1:] if end else self._row_groups
        chunks, loaded = [], 0
        for batch in self._batches(field.name, groups, rows or _BATCH_ROWS):
            pause()
            if batch.column_names.count(field.name) != 1:
                raise ReadError(f"several columns are named {quote(field.name)}: rename them")
            chunks += batch.column(field.name).chunks
            # Counted as it comes, since the footer need not tell the truth.
            loaded += max(batch.nbytes, 8 * len(batch))
            check_size(loaded, self._max_bytes)
            if rows:
                break
        values = pa.chunked_array(chunks, field.type)
        if not rows and len(values) != sum(self.group_rows[i] for i in groups):
            raise ReadError("the Parquet file is damaged: it has not the rows that it declares")
        return _checked(values, "Parquet")

    def _batches(self, name: str, groups: Sequence[int], rows: int) -> Iterator[pa.Table]:
        with reporting_damage("Parquet"):
            for batch in self._file.iter_batches(rows, groups, [name], use_threads=False):
                yield _flatten(pa.Table.from_batches([batch]))


def _checked(cells: pa.ChunkedArray, kind: str) -> pa.ChunkedArray:
    with reporting_damage(kind):
        cells.validate(full=True)
    return cells


def _as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return cells if types.is_string(cells.type) else cells.cast(pa.large_string())


def _flatten(table: pa.Table) -> pa.Table:
    while any(types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def _is_numeric(kind: pa.DataType) -> bool:
    tests = (types.is_floating, types.is_integer, types.is_decimal, types.is_boolean, types.is_null)
    return any(test(kind.value_type if types.is_dictionary(kind) else kind) for test in tests)


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())
