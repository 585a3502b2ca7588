"""Typed faces for NumPy's structured arrays, which are all that numba can share with Python.

A subclass of `Record` declares its fields once. That gives the dtype, the attributes that mypy
checks inside kernels, and the same attributes for Python:

    class Interval(Record[Count]):
        low = real()

`Interval` is one record, whose `low` is a float. `Interval[Many]` is an array of them, whose `low`
is a view of that column. Either hands its `data` to a kernel.
"""

from typing import Any, ClassVar, Generic, Self, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from typing_extensions import TypeVar

from normtrace._arrays import Flags, Floats, Ints
from normtrace._runtime.lazy import lazy


class One:
    """Marks a single record."""


class Many:
    """Marks a one-dimensional array of records."""


Count = TypeVar("Count", default=One)
Value = TypeVar("Value")
Column = TypeVar("Column")


class Record(Generic[Count]):
    dtype: ClassVar[np.dtype[np.void]]

    def __init_subclass__(cls) -> None:
        own = vars(cls).items()
        if fields := [(name, field.dtype) for name, field in own if isinstance(field, _Field)]:
            cls.dtype = np.dtype(fields, align=True)

    def __init__(self, data: Any) -> None:
        self.data = data


class _Field(Generic[Value, Column]):
    def __init__(self, dtype: DTypeLike) -> None:
        self.dtype = dtype

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, record: Record[One], owner: type) -> Value: ...
    @overload
    def __get__(self, record: Record[Many], owner: type) -> Column: ...
    def __get__(self, record: Any, owner: type) -> Any:
        return self if record is None else record.data[self.name]

    def __set__(self, record: Record[Any], value: ArrayLike) -> None:
        record.data[self.name] = value


class _Part(_Field[Any, Any]):
    def __init__(self, kind: type[Record[Any]]) -> None:
        self.kind, self.dtype = kind, kind.dtype

    def __get__(self, record: Any, owner: type) -> Any:
        if record is None:
            return self
        return self.kind(record.data[self.name])


class RecordArray(Record[Many]):
    """What an array of records can do besides showing its columns."""

    @classmethod
    def zeros(cls, count: int) -> Self:
        return cls(np.zeros(count, cls.dtype))

    def __reduce__(self) -> tuple[type[Self], tuple[Any]]:
        return type(self), (self.data,)  # `_words` would come back as a copy, and no longer a view

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, part: slice) -> Self:
        return type(self)(self.data[part])

    def take(self, index: Ints) -> Self:
        return self._from_words(self._words.take(index, axis=0))

    def put(self, index: Ints, records: Self) -> None:
        self._words[index] = records._words

    def repeat(self, times: int) -> Self:
        return self._from_words(self._words.repeat(times, axis=0))

    def copy(self) -> Self:
        return self._from_words(self._words.copy())

    @lazy
    def _words(self) -> Any:
        """A row of plain numbers for each record, which NumPy copies far faster."""
        return self.data[:, None].view(np.float64)

    def _from_words(self, words: Any) -> Self:
        return type(self)(np.ndarray(len(words), self.dtype, words))


def real() -> _Field[float, Floats]:
    return _Field(np.float64)


def whole() -> _Field[int, Ints]:
    return _Field(np.int64)


def flag() -> _Field[bool, Flags]:
    return _Field(np.bool_)


def reals(count: int) -> _Field[Floats, Floats]:
    return _Field((np.float64, count))


def part(kind: type[Record[Any]]) -> Any:
    """A record within a record."""
    return _Part(kind)
