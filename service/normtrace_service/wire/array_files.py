"""Arrays as the bytes of a file, for the server and the client. None is ever copied whole."""

import io
from collections.abc import Iterator

import numpy as np

from normtrace._arrays import Floats

_PIECE_ROWS = 1 << 17


class ArrayFile:
    """`f64` is the columns end to end, after `header`. `npy` has a field for each, if several."""

    def __init__(self, columns: dict[str, Floats], format: str, header: bytes = b"") -> None:
        self._header, self._tables = header, [[column] for column in columns.values()]
        if format == "npy":
            self._tables = [list(columns.values())]
            fields = [(name, "<f8") for name in columns] if len(columns) > 1 else "<f8"
            file, shape = io.BytesIO(), self._tables[0][0].shape
            layout = {"descr": fields, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, layout)
            self._header = file.getvalue()
        self.nbytes = len(self._header) + sum(8 * len(column) for column in columns.values())

    def __iter__(self) -> Iterator[bytes]:
        if self._header:
            yield self._header
        for table in self._tables:
            for start in range(0, len(table[0]), _PIECE_ROWS):
                parts = [column[start : start + _PIECE_ROWS] for column in table]
                rows = np.column_stack(parts) if len(parts) > 1 else parts[0]
                yield rows.astype("<f8", copy=False).tobytes()
