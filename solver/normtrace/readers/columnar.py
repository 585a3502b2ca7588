"""Parquet and Arrow, whose columns know their type. A struct's fields are named as in `a.b`."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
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
            file = source if isinstance(source, Path) else pa.BufferReader(source)
            self._file = pq.ParquetFile(file, page_checksum_verification=True)
            super().__init__(self._file.schema_arrow, options)
            groups = [self._file.metadata.row_group(i) for i in range(self._file.num_row_groups)]
            self.group_rows = [group.num_rows for group in groups]
            if max_bytes is not None:
                texts = _measurable_texts(groups, max_bytes)
                self._dictionaries = pq.ParquetFile(file, read_dictionary=texts)
                for at, field in enumerate(self._fields):
                    if _is_text(field.type) and field.name not in texts:
                        self._fields[at] = field.with_type(pa.binary())  # which is never unpacked
        check_size(8 * sum(self.group_rows), max_bytes)
        self._max_bytes = max_bytes
        self._row_groups = row_groups or range(len(self.group_rows))
        self.first_row = sum(self.group_rows[: row_groups[0]]) if row_groups else 0

    def _load(self, column: int, rows: int | None, *, end: bool = False) -> pa.ChunkedArray:
        field, groups = self._fields[column], self._row_groups[-1:] if end else self._row_groups
        chunks, loaded = [], 0
        for batch in self._batches(field, groups, rows or _BATCH_ROWS):
            pause()
            if batch.column_names.count(field.name) != 1:
                raise ReadError(f"several columns are named {quote(field.name)}: rename them")
            chunks += batch.column(field.name).chunks
            # Counted as it comes, since the footer need not tell the truth.
            loaded += max(batch.nbytes, 8 * len(batch))
            check_size(loaded, self._max_bytes)
            if rows and sum(map(len, chunks)) >= rows:
                break
        values = pa.chunked_array(chunks, field.type)
        if not rows and len(values) != sum(self.group_rows[i] for i in groups):
            raise ReadError("the Parquet file is damaged: it has not the rows that it declares")
        return _checked(values[:rows], "Parquet")

    def _batches(self, field: pa.Field, groups: Sequence[int], rows: int) -> Iterator[pa.Table]:
        with reporting_damage("Parquet"):
            for group in groups:
                # A long entry in a dictionary is copied for each row that names it.
                if self._max_bytes and _is_text(field.type):
                    for row in islice(self._dictionaries.iter_batches(1, [group], [field.name]), 1):
                        entries = (
                            _flatten(pa.Table.from_batches([row]))[field.name].chunk(0).dictionary
                        )
                        longest = pc.max(pc.binary_length(entries)).as_py() or 1
                        rows = max(1, min(rows, self._max_bytes // (8 * longest)))
                for batch in self._file.iter_batches(
                    rows, [group], [field.name], use_threads=False
                ):
                    yield _flatten(pa.Table.from_batches([batch]))


def _measurable_texts(groups: list[pq.RowGroupMetaData], max_bytes: int) -> list[str]:
    """The columns of text that fit the limit, in encodings whose growth can be told beforehand."""
    sizes: Counter[str] = Counter()
    for chunk in (group.column(i) for group in groups for i in range(group.num_columns)):
        if chunk.physical_type == "BYTE_ARRAY":
            is_delta = any(encoding.startswith("DELTA") for encoding in chunk.encodings)
            sizes[chunk.path_in_schema] += chunk.total_uncompressed_size + is_delta * max_bytes
    return [name for name, size in sizes.items() if size <= max_bytes]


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
    return kind in (pa.string(), pa.large_string())
