"""Parquet, of which only the columns that are used are unpacked."""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from normtrace._runtime.checkpoints import pause
from normtrace._runtime.lazy import lazy
from normtrace.readers.columnar import TypedTable, checked, flatten, is_text
from normtrace.readers.errors import ReadError, check_size, quote, reporting_damage
from normtrace.readers.options import ReadOptions
from normtrace.readers.table import CLOSING_ROWS

Stamp = tuple[int, int] | None

_BATCH_ROWS = 2**20
_LABEL_BATCH_ROWS = 2**14
_LONGEST_LABEL = 40


class ParquetTable(TypedTable):
    """A whole file, or some of its row groups."""

    def __init__(
        self,
        source: memoryview | Path,
        options: ReadOptions,
        max_bytes: int | None = None,
        row_groups: Sequence[int] | None = None,
    ) -> None:
        self._source, self._max_bytes, self.stamp = source, max_bytes, _stamp(source)
        with reporting_damage("Parquet"):
            self._file = _open(source)
            super().__init__(self._file.schema_arrow, options)
            footer = self._file.metadata
            self._groups = [footer.row_group(i) for i in range(footer.num_row_groups)]
            self.group_rows = [group.num_rows for group in self._groups]
            if max_bytes is not None:
                texts = _measurable_texts(self._groups, max_bytes)
                for at, field in enumerate(self._fields):
                    if is_text(field.type) and field.name not in texts:
                        self._fields[at] = field.with_type(pa.binary())  # which is never unpacked
        check_size(8 * sum(self.group_rows), max_bytes)
        self._row_groups = row_groups or range(len(self.group_rows))
        if row_groups:
            self.first_row = sum(self.group_rows[: row_groups[0]])
            self.is_end = not any(self.group_rows[row_groups[-1] + 1 :])

    def cells(self, column: int) -> pa.ChunkedArray:
        with unchanged(self._source, self.stamp):
            return super().cells(column)

    @lazy
    def _encoded(self) -> pq.ParquetFile:
        """The same file, which gives its text as indices into dictionaries."""
        texts = [field.name for field in self._fields if is_text(field.type)]
        return _open(self._source, metadata=self._file.metadata, read_dictionary=texts)

    def _last_labels(self, column: int) -> pa.ChunkedArray | None:
        """Arrow cannot start within a row group, so the footer is asked first."""
        field, groups = self._fields[column], [i for i in self._row_groups if self.group_rows[i]]
        with reporting_damage("Parquet"):
            leaf = [leaf.path for leaf in self._file.schema].index(field.name)
            chunks = [self._groups[i].column(leaf) for i in groups]
            if all(map(_are_codes, chunks)):
                return None
            if min(map(len, self.head(column, CLOSING_ROWS))) > _LONGEST_LABEL:
                return None
            last = chunks[-1]
            if last.total_uncompressed_size < 2 * last.num_values and not _is_delta(last):
                rows = flatten(self._encoded.read_row_group(groups[-1], [field.name]))  # categories
                labels = rows[field.name]
            else:
                batches = self._batches(field, groups[-1:], _LABEL_BATCH_ROWS)
                labels = pa.chunked_array(deque(batches, maxlen=2))
            return checked(labels[-CLOSING_ROWS:], "Parquet").cast(field.type)

    def _load(self, column: int, rows: int | None) -> pa.ChunkedArray:
        field, chunks = self._fields[column], []
        for batch in self._batches(field, self._row_groups, rows or _BATCH_ROWS):
            pause()
            chunks.append(batch)
            if rows and sum(map(len, chunks)) >= rows:
                break
        values = pa.chunked_array(chunks, field.type)
        if not rows and len(values) != sum(self.group_rows[i] for i in self._row_groups):
            raise ReadError("the Parquet file is damaged: it has not the rows that it declares")
        return checked(values[:rows], "Parquet")

    def _batches(self, field: pa.Field, groups: Sequence[int], rows: int) -> Iterator[pa.Array]:
        loaded = 0
        with reporting_damage("Parquet"):
            for group in groups:
                # A long entry in a dictionary is copied for each row that names it.
                if self._max_bytes and is_text(field.type):
                    for row in islice(self._encoded.iter_batches(1, [group], [field.name]), 1):
                        longest = pc.max(pc.binary_length(_only(row, field).dictionary)).as_py()
                        rows = max(1, min(rows, self._max_bytes // (8 * (longest or 1))))
                for batch in self._file.iter_batches(
                    rows, [group], [field.name], use_threads=False
                ):
                    # Counted as it comes, since the footer need not tell the truth.
                    loaded += max(batch.nbytes, 8 * len(batch))
                    check_size(loaded, self._max_bytes)
                    yield _only(batch, field)


@contextmanager
def unchanged(source: memoryview | Path, stamp: Stamp) -> Iterator[None]:
    """A change is reported in place of whatever error it caused."""
    try:
        yield
    finally:
        if _stamp(source) != stamp:
            raise ReadError("the file has changed since it was first read: read it again")


def _open(source: memoryview | Path, **options: Any) -> pq.ParquetFile:
    file = pa.OSFile(str(source)) if isinstance(source, Path) else pa.BufferReader(source)
    options |= {"page_checksum_verification": True, "buffer_size": 2**20, "pre_buffer": False}
    return pq.ParquetFile(file, **options)


def _stamp(source: memoryview | Path) -> Stamp:
    status = source.stat() if isinstance(source, Path) and source.exists() else None
    return (status.st_size, status.st_mtime_ns) if status else None


def _only(batch: pa.RecordBatch, field: pa.Field) -> pa.Array:
    table = flatten(pa.Table.from_batches([batch]))
    if table.column_names.count(field.name) != 1:
        raise ReadError(f"several columns are named {quote(field.name)}: rename them")
    return table[field.name].chunk(0)


def _are_codes(chunk: pq.ColumnChunkMetaData) -> bool:
    """Whether all its labels start alike, and not as a word does: with `run_`, say, or `20`."""
    known = chunk.statistics
    if not (known and known.has_min_max and known.null_count == 0):
        return False
    ends = known.min_raw + b"\0" + known.max_raw  # every label lies between these two
    is_alike = re.match(rb"([^\0]{0,40}[0-9_/])[^\0]*+\0\1", ends)
    return bool(is_alike) and b"total" not in ends.lower()


def _is_delta(chunk: pq.ColumnChunkMetaData) -> bool:
    return any(encoding.startswith("DELTA") for encoding in chunk.encodings)


def _measurable_texts(groups: list[pq.RowGroupMetaData], max_bytes: int) -> set[str]:
    """The columns of text that fit the limit, in encodings whose growth can be told beforehand."""
    sizes: Counter[str] = Counter()
    for chunk in (group.column(i) for group in groups for i in range(group.num_columns)):
        if chunk.physical_type == "BYTE_ARRAY":
            size = chunk.total_uncompressed_size + _is_delta(chunk) * max_bytes
            sizes[chunk.path_in_schema] += size
    return {name for name, size in sizes.items() if size <= max_bytes}
