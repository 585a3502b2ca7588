"""What Parquet and Arrow files share: columns that know their type."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from normtrace.readers.cells import to_floats
from normtrace.readers.columns import label
from normtrace.readers.errors import ReadError, damaged, quote
from normtrace.readers.table import Floats, Table


@contextmanager
def reporting_damage(kind: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise damaged(kind, error) from error


class TypedTable(Table):
    def __init__(self, schema: pa.Schema) -> None:
        super().__init__(schema.names)
        self._schema = schema

    @abstractmethod
    def _load(self, column: int, rows: int | None) -> pa.ChunkedArray:
        """The column's first `rows` values, or all of them."""

    def head(self, column: int, rows: int) -> list[str]:
        if not _is_numeric(self._schema.field(column).type):
            return []
        return list(map(str, self._load(column, rows).to_pylist()))

    def numbers(self, column: int) -> Floats:
        kind = self._schema.field(column).type
        if not (_is_numeric(kind) or pa.types.is_boolean(kind) or pa.types.is_null(kind)):
            raise ReadError(
                f"column {quote(label(self, column))} holds {quote(str(kind))}, not numbers: "
                "choose another with `column`, or save it as floats"
            )
        values = self._load(column, None)
        # Arrow's direct cast from decimal is not correctly rounded.
        return to_floats(values.cast(pa.string()) if pa.types.is_decimal(kind) else values)

    def cell(self, column: int, row: int) -> str:
        return "NaN" if self._load(column, None)[row].is_valid else "null"


def _is_numeric(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)
    )
