"""The one reader: a file's bytes in, losses and weights out.

`formats` tells what a file is. One module for each family of formats opens it as a `table.Table`,
`columns` picks the columns, and `samples` takes the numbers from them. Text has the most steps:
`separators`, then `header`, then `delimited`, then `cells`.
"""

from normtrace.readers.errors import (
    AmbiguousColumnError,
    AmbiguousNumberError,
    ColumnError,
    FileTooLargeError,
    InvalidCellError,
    ReadError,
    UnknownColumnError,
)
from normtrace.readers.formats import FORMATS
from normtrace.readers.reader import read, read_samples
from normtrace.readers.samples import Samples
from normtrace.readers.spelling import DECIMALS

__all__ = [
    "DECIMALS",
    "FORMATS",
    "AmbiguousColumnError",
    "AmbiguousNumberError",
    "ColumnError",
    "FileTooLargeError",
    "InvalidCellError",
    "ReadError",
    "Samples",
    "UnknownColumnError",
    "read",
    "read_samples",
]
