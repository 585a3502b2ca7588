"""Raw floats and NumPy's .npy, as views of the file's own bytes."""

import ast
import io
import math
import re
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from normtrace.readers.errors import ReadError, check_size, damaged
from normtrace.readers.table import Bytes, Floats, Table, check_width

_NUMERIC_KINDS = "fiub"
_LONGEST_HEADER = 2**14
_DIVIDED_TIME = re.compile(r"(?:[Mm]8|datetime64|timedelta64)\[[^\]]*/")


class ArrayTable(Table):
    def __init__(self, names: list[str], columns: list[NDArray[Any]], keep_mapped: bool) -> None:
        super().__init__(names)
        self._keep_mapped = keep_mapped
        self._columns = columns

    def head(self, column: int, rows: int) -> list[str]:
        values = self._columns[column]
        return list(map(str, values[:rows].tolist())) if _is_numeric(values) else []

    def numbers(self, column: int) -> Floats:
        values = self._columns[column]
        if not _is_numeric(values):
            raise ReadError(f"the array holds {values.dtype.name}, not one real number a row")
        if self._keep_mapped and isinstance(values, np.memmap):
            return values
        # A signalling NaN warns as it is widened, and is reported later like any other.
        with np.errstate(invalid="ignore"):
            if values.dtype != np.float64 or not (values.flags.aligned and values.flags.contiguous):
                return np.array(values, np.float64)
        return values


def open_array(data: Bytes, format: str, max_bytes: int | None, *, keep_mapped: bool) -> ArrayTable:
    array = _view_npy(data) if format == "npy" else _view_raw(data, format)
    if array.ndim > 2 or (array.dtype.names and array.ndim != 1):
        raise ReadError(f"the array has {array.ndim} dimensions: save one sample on each row")
    if array.dtype.names:
        names = list(array.dtype.names)
        columns = [array[name] for name in names]
    elif array.ndim < 2 or len(array) < 2:
        names, columns = [""], [array.reshape(-1)]
    else:
        check_width(array.shape[1])
        names, columns = [""] * array.shape[1], list(array.T)
    check_size(8 * len(columns[0]), max_bytes)
    return ArrayTable(names, columns, keep_mapped)


def _is_numeric(values: NDArray[Any]) -> bool:
    return values.dtype.kind in _NUMERIC_KINDS and values.ndim == 1


def _view_raw(data: Bytes, format: str) -> NDArray[Any]:
    dtype = np.dtype("<f8" if format == "f64" else "<f4")
    if len(data) % dtype.itemsize:
        raise ReadError(
            f"{len(data):,} bytes are not a whole number of {dtype.itemsize}-byte floats: "
            f"the file is cut short, or is not raw {format}"
        )
    return data.view(dtype)


def _view_npy(data: Bytes) -> NDArray[Any]:
    header = io.BytesIO(data[:_LONGEST_HEADER].tobytes())
    try:
        old = npy.read_magic(header) == (1, 0)
        _refuse_divided_time(header.getvalue()[header.tell() :], 2 if old else 4)
        read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(header)
        if dtype.hasobject:
            raise ValueError("it holds pickled objects, which are never loaded")
        body, size = data[header.tell() :], math.prod(shape) * dtype.itemsize
        if size <= 0 or len(body) != size:
            raise ValueError(f"its header promises {size} bytes of numbers, and {len(body)} follow")
        return body.view(dtype).reshape(shape, order="F" if fortran_order else "C")
    except Exception as error:  # on a damaged header, NumPy raises half a dozen kinds
        raise damaged("npy", error) from error


def _refuse_divided_time(header: bytes, length_bytes: int) -> None:
    """NumPy divides by the 0 in a type such as M8[s/0], which kills the process."""
    text = header[length_bytes:][: int.from_bytes(header[:length_bytes], "little")].decode("latin1")
    if re.search(r"[/\\]", text) and _DIVIDED_TIME.search(repr(ast.literal_eval(text))):
        raise ValueError("its header has a unit of time that NumPy never writes")
