"""A large body's arrays straight into NumPy, without making a Python float of each number."""

from contextlib import suppress
from typing import Any

import numpy as np

try:
    import simdjson
except ImportError:  # It has no wheel for the newest Pythons.
    simdjson = None  # type: ignore[assignment]

_SERIES = {"losses", "weights", "values", "new_losses"}
_MOST_FIELDS = 32  # No request has more, and each look-up is a scan.


def ordinary_request(content: bytearray) -> dict[str, Any] | None:
    """Its fields. None for any other body, which the general parser reads or explains."""
    if simdjson is None:
        return None
    with suppress(KeyError, ValueError, TypeError, RuntimeError):
        reader = _Reader()
        fields = reader.fields(simdjson.Parser().parse(content))
        # `as_buffer` flattens nested arrays in silence, but their brackets give them away.
        if not _has_more_brackets(content, reader.arrays):
            return fields
    return None


class _Reader:
    def __init__(self) -> None:
        self.arrays = 0

    def fields(self, element: Any) -> dict[str, Any]:
        if not isinstance(element, simdjson.Object) or len(element) > _MOST_FIELDS:
            raise TypeError
        fields = {name: self._member(name, element[name]) for name in element}
        if len(fields) < len(element):  # A repeated name gave its first value, not its last.
            raise KeyError
        return fields

    def _member(self, name: str, member: Any) -> Any:
        if not isinstance(member, simdjson.Array):
            return self.fields(member) if isinstance(member, simdjson.Object) else member
        self.arrays += 1
        if name in _SERIES and len(member):
            return np.frombuffer(member.as_buffer(of_type="d"))
        return list(map(self.fields, member)) if name == "rows" else member.as_list()


def _has_more_brackets(content: bytearray, count: int) -> bool:
    """`find` is ten times as fast as `count`."""
    position = -1
    for _ in range(count + 1):
        position = content.find(b"[", position + 1)
        if position < 0:
            return False
    return True
