"""JSON and JSON Lines, in the shapes that people and pandas write."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, compress
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from normtrace._arrays import Floats, Ints
from normtrace._runtime.checkpoints import pause
from normtrace.readers import spelling
from normtrace.readers.cells import parse_cells
from normtrace.readers.errors import ReadError, check_size, quote
from normtrace.readers.options import ReadOptions
from normtrace.readers.table import HEAD_ROWS, LABEL_COLUMNS, Table, check_width

# A Python float and its place in a list.
_BYTES_PER_VALUE = 32
_MOST_CONTAINERS_AT_ONCE = 500_000
_LONGEST_PREFIX = 60  # it is copied into every name beneath it


class JsonTable(Table):
    def __init__(self, text: str, options: ReadOptions, max_bytes: int | None) -> None:
        loads = _loads
        if max_bytes is not None:
            containers = text.count("[") + text.count("{")
            check_size(_BYTES_PER_VALUE * (containers + sum(map(text.count, ",\n"))), max_bytes)
            loads = _loads if containers <= _MOST_CONTAINERS_AT_ONCE else _loads_with_pauses
        self.options = options
        self._rows: list[Any] = []
        self._keys: list[str] = []
        self._columns: list[list[Any]] = []
        self._index: list[Any] = []
        document, self.lines = _parse(text, loads)
        super().__init__(self._arrange(document), options)
        if options.lines and self.lines is None and len(self._rows) != 1:
            raise ReadError("`lines` applies to JSON only if each line holds one row")

    def cells(self, column: int) -> pa.ChunkedArray:
        return _as_cells(self._values(column))

    def head(self, column: int, rows: int) -> list[str]:
        return list(map(_as_text, self._values(column, slice(rows))))

    def row_labels(self, read: Sequence[int]) -> Iterator[pa.ChunkedArray]:
        if self._index:
            yield _as_cells(self._index)
        for column in range(min(len(self.names), LABEL_COLUMNS)):
            if column not in read and str in map(type, self._values(column, slice(-16, None))):
                yield self.cells(column)

    def numbers(self, column: int) -> Floats:
        values = self._values(column)
        kinds = set(map(type, values))
        if kinds <= {float, int, bool, type(None)}:
            with suppress(OverflowError):  # reported below, with its place
                return np.array(values, np.float64)
        if kinds & {list, dict}:
            row = next(i for i, value in enumerate(values) if isinstance(value, list | dict))
            raise ReadError(f"{self.place(row)}: expected a number, found a list or an object")
        # A number's point is no mark of thousands, whatever `decimal` says of the text beside it.
        numbers = parse_cells(_as_cells([None if type(v) is float else v for v in values]), self)
        return np.array(
            [v if type(v) is float else x for v, x in zip(values, numbers, strict=True)]
        )

    def _values(self, column: int, rows: slice = slice(None)) -> list[Any]:
        if self._columns:
            return self._columns[column][rows]
        if isinstance(self._rows[0], list):
            return [row[column] for row in self._rows[rows]]
        key = self._keys[column]
        return [row.get(key) for row in self._rows[rows]]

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
        for index, row in enumerate(rows if set(map(type, rows)) != {dict} else []):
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
            given, self._index = lists.get("columns", []), lists.get("index", [])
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
                self._index = list(document)
                return self._arrange_rows(list(document.values()))
            check_width(len(document))
            if any(column.keys() != labels for column in document.values()):
                raise ReadError("the objects in the JSON file do not have the same keys")
            self._columns = [[column[key] for key in labels] for column in document.values()]
            self._index = list(labels)
            return list(document)
        if numbered or self.options.header is False:
            self._columns, self._index = [list(document.values())], list(document)
            return [""]
        self.other_readings = [("header", "false")]  # such as {"ridge": 0.5, "lasso": 0.2}
        return self._arrange_rows([document])

    def _name_losses(self, keys: Iterable[str]) -> bool:
        column = self.options.column
        if not column or column.strip().isdigit():
            return any(spelling.ends_in("loss|losses", key) for key in keys if not key.isdigit())
        return spelling.fold_name(column) in map(spelling.fold_name, keys)


def _parse(text: str, loads: Callable[[str], Any]) -> tuple[Any, Ints | None]:
    """The document; or for JSON Lines, the documents and their lines."""
    try:
        return loads(text), None
    except (ValueError, RecursionError) as error:
        is_printed_by_r = text.lstrip().startswith("[1] ")
        if is_printed_by_r or getattr(error, "msg", "") != "Extra data":
            is_list = is_printed_by_r or (text.count("[") == 1 and "{" not in text)
            raise ReadError(
                f"this is not readable JSON: {quote(str(error), 120)[1:-1]}"
                + ("; if it is a printed list or array, set `format` to list" if is_list else "")
            ).offering([("format", "list")] * is_list) from error
    lines = text.split("\n")
    filled = list(map(bool, map(str.strip, lines)))
    numbers = np.flatnonzero(filled) + 1
    with suppress(ValueError, RecursionError):  # all at once is twice as fast
        documents = loads(f"[{','.join(compress(lines, filled))}]")
        if len(documents) == len(numbers):
            return documents, numbers
    for number in numbers.tolist():
        pause()
        try:
            loads(lines[number - 1])
        except (ValueError, RecursionError):
            break
    raise ReadError(f"line {number} is not JSON, or text follows the JSON")


def _loads(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:  # it takes no NaN or Infinity, which Python writes
        return json.loads(text, parse_float=_float_or_text)


def _loads_with_pauses(text: str) -> Any:
    """Slower, but its calls back let other threads run: orjson would hold them up for seconds."""

    def paused(value: Any) -> Any:
        pause()
        return value

    return json.loads(
        text, object_hook=paused, parse_float=_float_or_text, parse_int=lambda x: paused(int(x))
    )


def _float_or_text(digits: str) -> float | str:
    """A number past the largest float stays text, to be refused with its place."""
    return digits if math.isinf(number := float(digits)) else number


def _are_row_labels(keys: Iterable[str]) -> bool:
    """pandas keys a row by its number or date, and a column by its name."""
    return all(key[:1].isdigit() for key in keys)


def _keys_of(rows: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(rows)))


def _holds_floats(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, float) for item in value[:HEAD_ROWS])


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """With the fields of inner objects under names such as "metrics.loss"."""
    for key, value in record.items():
        if isinstance(value, dict) and len(prefix + key) <= _LONGEST_PREFIX:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _as_cells(values: list[Any]) -> pa.ChunkedArray:
    """By way of one buffer, since `pa.array` would import pandas."""
    texts = values if set(map(type, values)) == {str} else list(map(_as_text, values))
    if (joined := "\0".join(texts)).count("\0") >= len(texts):
        joined = "\0".join(text.replace("\0", " ") for text in texts)
    data = joined.encode(errors="replace")
    buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int64)), pa.py_buffer(data)]
    cells = pc.split_pattern(pa.Array.from_buffers(pa.large_string(), 1, buffers), "\0")
    return pa.chunked_array([cells.flatten()[: len(values)]])


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)
