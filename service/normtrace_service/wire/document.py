"""Strict JSON, read without making a Python object for each number of a long array."""

import json
from typing import Any

import numpy as np
import orjson
import simdjson

from normtrace._arrays import Floats, Ints
from normtrace._runtime import checkpoints
from normtrace_service.errors import InvalidRequestError, LimitExceededError, MalformedBodyError
from normtrace_service.settings import Settings
from normtrace_service.wire import kernels

_PIECE_BYTES = 1 << 17  # Its parser stays in the processor's cache, and soon frees the interpreter.
_OTHER_VALUES = 100_000
_VALUES_A_ROW = 16
_BYTES_A_VALUE = 24
_MOST_MEMBERS = 10_000


def loads(text: bytes | bytearray | memoryview) -> Any:
    """A small body, whole."""
    try:
        return _strictly(text)
    except orjson.JSONDecodeError as error:
        raise _malformed(error, error.pos) from None


class Document:
    """A body of any size, counted before anything is built. It overwrites `content`.

    `outline` is the parsed body, except that `[k]` stands for its k-th array of numbers.
    """

    def __init__(self, content: bytearray, settings: Settings, *, rows: bool = False) -> None:
        self._content = content
        self._all: tuple[Floats, Ints] | None = None
        self._values_left = most = _OTHER_VALUES + settings.max_lambdas
        most += _VALUES_A_ROW * settings.max_batch_rows * rows
        self._most_bytes = _BYTES_A_VALUE * most
        room = min(4 * len(content), self._most_bytes) + kernels.ROOM_FOR_A_STEP
        outline = np.empty(room, np.uint8)
        spans = np.empty((min(len(content) // 3, most) + 1, 3), np.int64)
        text = np.frombuffer(content, np.uint8)
        size, arrays, objects = kernels.lift_arrays(text, outline, spans, most)
        if rows:
            settings.enforce("max_batch_rows", objects - 1)
        if size < 0:
            raise _too_intricate()
        self._starts, self._stops, lengths = spans[:arrays].T
        self.lengths: Ints = lengths
        settings.enforce("max_json_numbers", int(lengths.sum()))
        try:
            self.outline = _strictly(outline[:size].data)
        except orjson.JSONDecodeError as error:
            raise _malformed(error, self._position(error.pos)) from None

    def resolve(self, value: Any, *, as_arrays: bool) -> Any:
        """A part of `outline`, with its arrays of numbers back in: NumPy's, or else lists."""
        if isinstance(value, dict):
            return {key: self.resolve(each, as_arrays=as_arrays) for key, each in value.items()}
        if not isinstance(value, list):
            return value
        if not is_placeholder(value):
            return [self.resolve(each, as_arrays=as_arrays) for each in value]
        (array,) = value
        if as_arrays:
            return self._array(array)
        self._values_left -= int(self.lengths[array])
        if self._values_left < 0 or self._stops[array] - self._starts[array] > self._most_bytes:
            raise _too_intricate()
        return self._items(self._starts[array], self._stops[array])

    def read_all(self) -> tuple[Floats, Ints]:
        """Every array end to end, and where each starts. `resolve` then gives views of these."""
        numbers = self._numbers(0, len(self.lengths) - 1) if len(self.lengths) else np.empty(0)
        self._all = numbers, np.cumsum(self.lengths) - self.lengths
        return self._all

    def _array(self, array: int) -> Floats:
        if self._all is None:
            return self._numbers(array, array)
        numbers, starts = self._all
        return numbers[starts[array] :][: self.lengths[array]]

    def _numbers(self, first: int, last: int) -> Floats:
        """The arrays `first` to `last`, end to end. An item that is no number becomes NaN."""
        numbers = np.empty(self.lengths[first : last + 1].sum())
        start, stop = int(self._starts[first]), int(self._stops[last])
        parser, filled = simdjson.Parser(), 0
        while start <= stop:
            checkpoints.pause()
            end = self._content.find(b",", min(start + _PIECE_BYTES, stop))
            if end - start > self._most_bytes:
                raise _too_intricate()
            piece = self._piece(parser, start, end)
            if not len(piece):
                raise MalformedBodyError(
                    f"the body is not JSON: a stray comma at character {start}"
                )
            numbers[filled : filled + len(piece)] = piece
            start, filled = end + 1, filled + len(piece)
        return numbers

    def _piece(self, parser: simdjson.Parser, start: int, stop: int) -> Floats:
        try:
            array: Any = parser.parse(self._bracketed(start, stop))
            return np.frombuffer(array.as_buffer(of_type="d"))
        except (ValueError, TypeError):  # Also for an integer past 64 bits, which is no fault.
            items = self._items(start, stop)
            return np.array([each if type(each) in (int, float) else np.nan for each in items], "d")

    def _items(self, start: int, stop: int) -> Any:
        try:
            return orjson.loads(self._bracketed(start, stop))
        except orjson.JSONDecodeError as error:
            raise _malformed(error, start - 1 + error.pos) from None

    def _bracketed(self, start: int, stop: int) -> bytes:
        return b"".join((b"[", memoryview(self._content)[start:stop], b"]"))

    def _position(self, in_outline: int) -> int:
        digits = np.char.str_len(np.arange(len(self.lengths)).astype("S7"))
        removed = np.concatenate([[0], np.cumsum(self._stops - self._starts - digits)])
        passed = np.searchsorted(self._stops - removed[1:], in_outline, side="right")
        return in_outline + int(removed[passed])


def is_placeholder(value: Any) -> bool:
    return type(value) is list and len(value) == 1 and type(value[0]) is int


def _strictly(text: bytes | bytearray | memoryview) -> Any:
    parsed, text = orjson.loads(text), bytes(text)
    try:
        # Each member has a colon. One too many is in a string, or belongs to a repeated name.
        if text.count(b":") != _members(parsed):
            json.loads(text, object_pairs_hook=_refuse_repeats)
    except RecursionError:
        raise MalformedBodyError("the body is nested too deeply") from None
    return parsed


def _members(value: Any) -> int:
    """Of an object, the objects in it, and those in its lists; never more than there are."""
    if type(value) is list and value and type(value[0]) is dict:
        alike = set(map(type, value)) == {dict}
        sizes = list(map(len, value if alike else (each for each in value if type(each) is dict)))
        largest, total = max(sizes), sum(sizes)
    elif type(value) is dict:
        largest, total = len(value), len(value) + sum(map(_members, value.values()))
    else:
        return 0
    if largest > _MOST_MEMBERS:
        raise _too_intricate()
    return total


def _refuse_repeats(members: list[tuple[str, Any]]) -> None:
    checkpoints.pause()
    seen = set()
    for name, _ in members:
        if name in seen:
            raise repeated(name)
        seen.add(name)


def repeated(name: str) -> InvalidRequestError:
    return InvalidRequestError(f"{quoted(name)} is given more than once")


def quoted(name: str) -> str:
    """A caller's own name for a field, cut short."""
    return f"`{name[:40].encode(errors='replace').decode()}{'…' * (len(name) > 40)}`"


def _malformed(error: orjson.JSONDecodeError, position: int) -> MalformedBodyError:
    hint = ""
    if "infinity" in error.msg or error.doc[error.pos :].lstrip("-").startswith(("Inf", "NaN")):
        hint = "; JSON has no ∞ or NaN: for +∞, put any number there and list its index in `masked`"
    return MalformedBodyError(f"the body is not JSON: {error.msg}, at character {position}{hint}")


def _too_intricate() -> LimitExceededError:
    return LimitExceededError(
        "apart from its samples, the body holds too many values or too much text; "
        "samples must be flat arrays of numbers, without quotes"
    )
