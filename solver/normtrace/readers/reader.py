"""The ways in: one column as `Losses` or as arrays, or several columns together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import normtrace as nt
from normtrace.readers.columns import select
from normtrace.readers.errors import ReadError
from normtrace.readers.formats import Source, open_table
from normtrace.readers.options import ReadOptions
from normtrace.readers.samples import Columns, Samples, take_columns

if TYPE_CHECKING:
    from normtrace._data.checks import Sense


def read(
    source: Source, format: str | None = None, *, sense: Sense = "min", **options: Any
) -> nt.Losses:
    r"""Read a file of losses, and check them as `Losses` does.

    Args:
        source: A path, bytes or a binary file.
        format: One of `normtrace.readers.FORMATS`. Only raw floats need it.
        sense: With "max", a masked sample is −∞ and not +∞.
        **options: `column` and `weight_column`, by name or by position from 1; `negate`, for
            returns; `drop_missing`; and the other fields of `normtrace.readers.ReadOptions`.
            `max_bytes` refuses a file that would take more than that once decoded.

    Returns:
        The losses, with their weights. Later changes to the file do not change them.

    Raises:
        ReadError: With the place, the cause and the option that settles it.

    Example:
        >>> nt.read(b"day,return\nMon,1.5%\nTue,-2%\n", negate=True).values
        array([-0.015,  0.02 ])
    """
    samples = read_samples(source, format, keep_mapped=True, **options)
    return samples.losses(copy=isinstance(source, bytearray | memoryview), sense=sense)


def read_samples(source: Source, format: str | None = None, **options: Any) -> Samples:
    r"""Read one column as `read` does, but leave it unchecked and say where it came from.

    Args:
        source: A path, bytes or a binary file.
        format: One of `FORMATS`. Only raw floats need it.
        **options: As for `read`.

    Returns:
        The losses and any weights, with the file's line for each and the lines that were dropped.

    Raises:
        ReadError: With the place, the cause and the option that settles it.

    Example:
        >>> samples = nt.readers.read_samples(b"id,x\n1,0.5\n2,\n3,2\n", drop_missing=True)
        >>> samples.column, samples.lines.tolist(), samples.dropped_lines.tolist()
        ('x', [2, 4], [3])
    """
    column = options.pop("column", None)
    (samples,) = read_columns(source, [column], format=format, **options).samples()
    return samples


def read_columns(
    source: Source,
    columns: Sequence[str | int | None] | None = None,
    *,
    text_columns: Sequence[str | int] = (),
    keep_gaps: bool = False,
    keep_mapped: bool = False,
    max_bytes: int | None = None,
    max_work_bytes: int | None = None,
    **options: Any,
) -> Columns:
    r"""Read several columns. A row that is dropped from one is dropped from all.

    Args:
        source: A path, bytes or a binary file.
        columns: Names, or positions from 1; an entry of None is the column that `read` would take.
            The default is every column of numbers that is not named as an index or a weight.
        text_columns: Columns of categories, in which a blank is a missing value too.
        keep_gaps: Give NaN for a missing value in `columns`, and keep its row.
        keep_mapped: Leave a large array on disk even if it is not float64, for `Losses` to widen
            a piece at a time.
        max_bytes: Refuse a file that would take more than this once decoded.
        max_work_bytes: Refuse a text or JSON file that could take more memory than this to read.
        **options: As for `read`, but for `column`.

    Returns:
        The columns, with their names, weights and lines.

    Raises:
        ReadError: With the place, the cause and the option that settles it.

    Example:
        >>> table = nt.readers.read_columns(b"date,a,b\n2024-01-02,1,2\n2024-01-03,3,4\n")
        >>> table.names, table.values.tolist(), table.labels()
        (['a', 'b'], [[1.0, 2.0], [3.0, 4.0]], ['2024-01-02', '2024-01-03'])
    """
    if "column" in options or isinstance(columns, str | int):
        raise ReadError("read_columns takes a list of columns as its second argument")
    each = [ReadOptions(column=name, **options) for name in columns or [None]]  # type: ignore[arg-type]
    table = open_table(source, each[0], max_bytes, max_work_bytes, keep_mapped)
    wanted = [o.column for o in each] if columns or not text_columns else []
    selection = select(table, None if columns is None else wanted, list(map(str, text_columns)))
    found = take_columns(table, selection, keep_gaps=keep_gaps, max_bytes=max_bytes)
    if not len(found.lines):
        raise ReadError("the file has no rows of numbers")
    return found
