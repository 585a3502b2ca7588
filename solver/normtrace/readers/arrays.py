"""Raw floats and NumPy's .npy and .npz, as views of the file's own bytes."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import index
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.format import descr_to_dtype
from numpy.typing import NDArray

from normtrace._arrays import Floats
from normtrace.readers.archives import Bytes, choose_sheet, open_zip
from normtrace.readers.errors import ReadError, check_size, reporting_damage
from normtrace.readers.options import ReadOptions
from normtrace.readers.table import LABEL_COLUMNS, Table, check_width

if TYPE_CHECKING:
    import pyarrow as pa

_LONGEST_HEADER = 2**14
_DIVIDED_TIME = re.compile(r"(?:[Mm]8|datetime64|timedelta64)\[[^\]]*/")


class ArrayTable(Table):
    def __init__(
        self, names: list[str], columns: list[NDArray[Any]], options: ReadOptions, keep_mapped: bool
    ) -> None:
        super().__init__(names, options)
        self._columns, self._keep_mapped = columns, keep_mapped

    def cells(self, column: int) -> pa.ChunkedArray:
        import pyarrow as pa

        with reporting_damage("npy"):
            return pa.chunked_array([self._columns[column].tolist()])

    def head(self, column: int, rows: int) -> list[str]:
        with reporting_damage("npy"):
            return list(map(str, self._columns[column][:rows].tolist()))

    def cell(self, column: int, row: int) -> str:
        return "NaN"

    def row_labels(self, read: Sequence[int]) -> Iterator[pa.ChunkedArray]:
        texts = (i for i, array in enumerate(self._columns) if array.dtype.kind == "U")
        return map(
            self.cells, islice((i for i in texts if self._columns[i].ndim == 1), LABEL_COLUMNS)
        )

    def numbers(self, column: int) -> Floats:
        values = self._columns[column]
        if values.dtype.kind not in "fiub" or values.ndim != 1:
            kind = values.dtype.name if values.ndim == 1 else "several values"
            raise ReadError(f"the array holds {kind}, not one real number, on each row")
        if self._keep_mapped and isinstance(values, np.memmap):
            return values
        # A signalling NaN warns as it is widened, and is reported later like any other.
        with np.errstate(invalid="ignore"):
            if values.dtype != np.float64 or not (values.flags.aligned and values.flags.contiguous):
                return np.array(values, np.float64)
        return values


def open_arrays(
    data: Bytes, format: str, options: ReadOptions, max_bytes: int | None, keep_mapped: bool
) -> ArrayTable:
    if format == "npz":
        names, columns = _columns_of_npz(data, options, max_bytes)
    else:
        names, columns = _columns_of(
            _view_npy(data) if format == "npy" else _view_raw(data, format)
        )
    check_size(8 * max(map(len, columns)), max_bytes)
    return ArrayTable(names, columns, options, keep_mapped)


def _columns_of(array: NDArray[Any]) -> tuple[list[str], list[NDArray[Any]]]:
    if array.ndim > 2 or (array.dtype.names and array.ndim != 1):
        raise ReadError(f"the array has {array.ndim} dimensions: save one sample on each row")
    if array.dtype.names:
        return list(array.dtype.names), [array[name] for name in array.dtype.names]
    if array.ndim < 2 or min(array.shape) < 2:
        return [""], [array.reshape(-1)]
    check_width(array.shape[1])
    return [""] * array.shape[1], list(array.T)


def _columns_of_npz(
    data: Bytes, options: ReadOptions, max_bytes: int | None
) -> tuple[list[str], list[NDArray[Any]]]:
    """Vectors are the columns of one table. Any other array is a table of its own."""
    archive = open_zip(data, max_bytes)
    members = {name.removesuffix(".npy"): name for name in archive.namelist()}
    check_width(len(members))

    def load(name: str) -> NDArray[Any]:
        with reporting_damage("npz"):
            return _view_npy(np.frombuffer(archive.read(members[name]), np.uint8))

    if options.sheet is None:
        arrays = {name: load(name) for name in members}
        vectors = {
            name: array.reshape(-1)
            for name, array in arrays.items()
            if array.ndim and array.size == max(array.shape) and not array.dtype.names
        }
        if vectors and (
            options.column in vectors or len(vectors) == sum(a.ndim > 0 for a in arrays.values())
        ):
            return list(vectors), list(vectors.values())
    return _columns_of(load(choose_sheet(list(members), options.sheet)))


def _view_raw(data: Bytes, format: str) -> NDArray[Any]:
    dtype = np.dtype("<f8" if format == "f64" else "<f4")
    if len(data) % dtype.itemsize:
        raise ReadError(
            f"{len(data):,} bytes are not a whole number of {dtype.itemsize}-byte floats: "
            f"the file is cut short, or is not raw {format}"
        )
    return data.view(dtype)


def _view_npy(data: Bytes) -> NDArray[Any]:
    """NumPy has no public parser for the header of version 3, and `np.load` would copy bytes."""
    with reporting_damage("npy"):
        lead = data[:_LONGEST_HEADER].tobytes()
        if not lead.startswith(b"\x93NUMPY"):
            raise ValueError("it does not begin as one")
        start = 10 if lead[6] == 1 else 12
        end = start + int.from_bytes(lead[8:start], "little")
        header = ast.literal_eval(lead[start:end].decode("utf-8" if lead[6] == 3 else "latin1"))
        # NumPy divides by the 0 in a type such as M8[s/0], which kills the process.
        if _DIVIDED_TIME.search(repr(header)):
            raise ValueError("its header has a unit of time that NumPy never writes")
        dtype, shape = descr_to_dtype(header["descr"]), [*map(index, header["shape"])]
        if dtype.hasobject:
            raise ValueError("it holds pickled objects, which are never loaded")
        body, size = data[end:], math.prod(shape) * dtype.itemsize
        if len(body) != size:
            raise ValueError(f"its header promises {size} bytes of numbers, and {len(body)} follow")
        return body.view(dtype).reshape(shape, order="F" if header["fortran_order"] else "C")
