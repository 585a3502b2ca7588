"""JSON and JSON Lines, in the shapes that people and pandas write."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import from_json

from normtrace.readers import spelling
from normtrace.readers.cells import parse_cells
from normtrace.readers.errors import ReadError, check_size, damaged
from normtrace.readers.table import HEAD_ROWS, Floats, Table, check_width

# A Python float and its place in a list.
_BYTES_PER_VALUE = 32
_LONGEST_PREFIX = 60  # it is copied into every name beneath it


class JsonTable(Table):
    def __init__(
        self, text: str, column: str | None, decimal: str | None, max_bytes: int | None
    ) -> None:
        check_size(_BYTES_PER_VALUE * sum(map(text.count, ",[{\n")), max_bytes)
        self._column, self._decimal = column, decimal
        self._rows: list[Any] = []
        self._keys: list[str] = []
        self._columns: list[list[Any]] = []
        super().__init__(self._arrange(_parse(text)))

    def head(self, column: int, rows: int) -> list[str]:
        return list(map(_as_text, self._values(column, rows)))

    def numbers(self, column: int) -> Floats:
        values = self._values(column)
        kinds = set(map(type, values))
        if kinds <= {float, int}:
            with suppress(OverflowError):  # reported below, with its place
                return np.array(values, np.float64)
        if kinds & {list, dict}:
            row = next(i for i, value in enumerate(values) if isinstance(value, list | dict))
            raise ReadError(f"{self.place(row)}: expected a number, found a list or an object")
        cells = pa.chunked_array([list(map(_as_text, values))], pa.string())
        return parse_cells(cells, self.place, self._decimal)

    def cell(self, column: int, row: int) -> str:
        return _as_text(self._values(column)[row])

    def _values(self, column: int, rows: int | None = None) -> list[Any]:
        if self._columns:
            return self._columns[column][:rows]
        if isinstance(self._rows[0], list):
            return [row[column] for row in self._rows[:rows]]
        return [row.get(self._keys[column]) for row in self._rows[:rows]]

    def _arrange(self, document: Any) -> list[str]:
        """Keep the document as columns or as rows, and return the columns' names."""
        if isinstance(document, dict):
            return self._arrange_object(document)
        items = document if isinstance(document, list) else [document]
        if len(items) == 1 and isinstance(items[0], list):
            items = items[0]
        if not items or not isinstance(items[0], list | dict):
            self._columns = [items]
            return [""]
        return self._arrange_rows(items)

    def _arrange_rows(self, rows: list[Any]) -> list[str]:
        self._rows = rows
        first = rows[0]
        for index, row in enumerate(rows):
            if type(row) is not type(first) or (isinstance(row, list) and len(row) != len(first)):
                raise ReadError(f"{self.place(index)}: this row is not shaped like the first")
        if isinstance(first, list):
            return [""] * len(first)
        self._keys = _keys_of(rows)
        inner = (value for row in rows[:HEAD_ROWS] for value in row.values())
        if not self._name_losses(self._keys) and any(isinstance(value, dict) for value in inner):
            self._rows = [dict(_flattened(row)) for row in rows]
            self._keys = _keys_of(self._rows)
        return self._keys

    def _arrange_object(self, document: dict[str, Any]) -> list[str]:
        lists = {key: value for key, value in document.items() if isinstance(value, list)}
        tables = [rows for rows in lists.values() if rows and isinstance(rows[0], list | dict)]
        if len(tables) == 1 and (len(lists) == 1 or tables[0] is lists.get("data")):
            names = self._arrange_rows(tables[0])
            given = lists.get("columns", [])
            return list(map(str, given)) if len(given) == len(names) and not any(names) else names
        # A pandas file has a key for each row, so names are judged only where they decide.
        objects = {key: value for key, value in document.items() if isinstance(value, dict)}
        numbered = _are_row_labels(document)
        if objects and (lists or not numbered) and not self._name_losses(document):
            inner = {key: value for key, value in _flattened(objects) if _holds_floats(value)}
            if lists or self._name_losses(inner):
                lists |= inner
        if lists:
            self._columns = list(lists.values())
            return list(lists)
        if document and len(objects) == len(document):
            labels = next(iter(document.values())).keys()
            if (numbered and not _are_row_labels(labels)) or (
                len(document) > 1 and not self._name_losses(document) and self._name_losses(labels)
            ):
                return self._arrange_rows(list(document.values()))
            check_width(len(document))
            if any(column.keys() != labels for column in document.values()):
                raise ReadError("the objects in the JSON file do not have the same keys")
            self._columns = [[column[key] for key in labels] for column in document.values()]
            return list(document)
        if numbered:
            self._columns = [list(document.values())]
            return [""]
        return self._arrange_rows([document])

    def _name_losses(self, keys: Iterable[str]) -> bool:
        if self._column is None or self._column.strip().isdigit():
            return any(spelling.names_loss(key) for key in keys if not key.isdigit())
        return spelling.fold_name(self._column) in map(spelling.fold_name, keys)


def _parse(text: str) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        if not str(error).startswith("trailing characters"):
            remedy = "if it is a printed list or array, save one number on each line instead"
            raise ReadError(f"{damaged('JSON', error)}; {remedy}") from error
    documents = []
    for number, line in enumerate(text.split("\n"), start=1):
        try:
            if line.strip():
                documents.append(from_json(line))
        except ValueError as error:
            raise ReadError(f"line {number} is not JSON, or text follows the JSON") from error
    return documents


def _are_row_labels(keys: Iterable[str]) -> bool:
    """pandas keys a row by its number or date, and a column by its name."""
    return all(key[:1].isdigit() for key in keys)


def _keys_of(rows: list[dict[str, Any]]) -> list[str]:
    return list({key: None for row in rows for key in row})


def _holds_floats(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, float) for item in value[:HEAD_ROWS])


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """With the fields of inner objects under names such as "metrics.loss"."""
    for key, value in record.items():
        if isinstance(value, dict) and len(prefix + key) <= _LONGEST_PREFIX:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
