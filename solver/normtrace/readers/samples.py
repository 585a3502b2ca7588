"""From a table to the numbers that the solver takes."""

from dataclasses import dataclass

import numpy as np

from normtrace.readers.columns import choose_columns, label
from normtrace.readers.errors import InvalidCellError, ReadError, quote
from normtrace.readers.table import Floats, Table


@dataclass(frozen=True)
class Samples:
    """What a file holds, before the checks of `Losses`. The arrays may be views of the source."""

    values: Floats
    weights: Floats | None
    column: str | None
    """The column that the values came from, or None if the file has one and does not name it."""
    dropped: int
    """How many rows `drop_missing` left out."""


def take_samples(
    table: Table, column: str | None, weight_column: str | None, *, negate: bool, drop_missing: bool
) -> Samples:
    loss_at, weight_at = choose_columns(table, column, weight_column)
    arrays = {at: table.numbers(at) for at in (loss_at, weight_at) if at is not None}
    rows = len(arrays[loss_at])
    if weight_at is not None and len(arrays[weight_at]) != rows:
        raise ReadError(f"the file has {rows:,} losses but {len(arrays[weight_at]):,} weights")
    summaries = table.summaries(arrays[loss_at])
    # The minimum is NaN if any value is, and needs no array of flags.
    with_gaps = [at for at, numbers in arrays.items() if np.isnan(numbers.min(initial=0))]

    if (with_gaps or summaries) and drop_missing:
        keep = np.ones(rows, dtype=bool)
        keep[list(summaries)] = False
        for at in with_gaps:
            keep &= ~np.isnan(arrays[at])
        arrays = {at: numbers[keep] for at, numbers in arrays.items()}
    elif with_gaps:
        raise _gap_error(table, with_gaps[0], arrays[with_gaps[0]])
    elif summaries:
        row = min(summaries)
        raise InvalidCellError(
            f"{table.place(row)}: {quote(summaries[row])} looks like a summary, a comment or a "
            "header, not a sample: delete the row, or leave it out with `drop_missing`; "
            "if it is a sample, rename or move it"
        )

    values = arrays[loss_at]
    return Samples(
        # Unlike -x, 0 - x turns 0 into 0 and not -0, which would change the dataset's id.
        values=np.subtract(0.0, np.asarray(values), dtype=np.float64) if negate else values,
        weights=None if weight_at is None else arrays[weight_at],
        column=None if table.names == [""] else label(table, loss_at),
        dropped=rows - len(values),
    )


def _gap_error(table: Table, column: int, numbers: Floats) -> InvalidCellError:
    gaps = np.isnan(numbers)
    row, others = int(gaps.argmax()), int(gaps.sum()) - 1
    cell = table.cell(column, row)
    found = f"{quote(cell)} is not a number" if cell.strip() else "the cell is blank"
    where = "" if table.names == [""] else f", column {quote(label(table, column))}"
    more = f" ({others:,} more like it)" if others else ""
    return InvalidCellError(
        f"{table.place(row)}{where}: {found}{more}: "
        "correct it, or leave such rows out with `drop_missing`"
    )
