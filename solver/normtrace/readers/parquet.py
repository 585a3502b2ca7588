"""Parquet. Only the columns that are asked for are decompressed."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from normtrace.readers.errors import ReadError, check_size, quote
from normtrace.readers.typed import TypedTable, reporting_damage

_BATCH_ROWS = 2**18


class ParquetTable(TypedTable):
    """A whole file, or some of its row groups."""

    def __init__(
        self,
        source: memoryview | Path,
        max_bytes: int | None = None,
        row_groups: Sequence[int] | None = None,
    ) -> None:
        with reporting_damage("Parquet"):
            self._file = pq.ParquetFile(
                source if isinstance(source, Path) else pa.BufferReader(source),
                page_checksum_verification=True,
            )
            super().__init__(self._file.schema_arrow)
            metadata = self._file.metadata
            groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
            self.group_rows = [group.num_rows for group in groups]
            check_size(8 * sum(self.group_rows), max_bytes)
        self._max_bytes = max_bytes
        self._row_groups = range(len(groups)) if row_groups is None else row_groups

    def place(self, row: int) -> str:
        return super().place(row + sum(self.group_rows[: self._row_groups[0]]))

    def _load(self, column: int, rows: int | None) -> pa.ChunkedArray:
        field = self._schema.field(column)
        chunks, loaded = [], 0
        with reporting_damage("Parquet"):
            for batch in self._file.iter_batches(
                rows or _BATCH_ROWS, self._row_groups, [field.name], use_threads=False
            ):
                if batch.num_columns != 1:
                    raise ReadError(f"several columns are named {quote(field.name)}: rename them")
                chunks.append(batch.column(0))
                # Counted as it comes, since the footer need not tell the truth.
                loaded += max(batch.nbytes, 8 * len(batch))
                check_size(loaded, self._max_bytes)
                if rows:
                    break
            values = pa.chunked_array(chunks, field.type)
        if not rows and len(values) != sum(self.group_rows[i] for i in self._row_groups):
            raise ReadError("the Parquet file is damaged: it has not the rows that it declares")
        return values
