"""From a table to the numbers that the solver takes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

import normtrace as nt
from normtrace._arrays import Flags, Floats, Ints
from normtrace._runtime.checkpoints import pause
from normtrace.readers.columns import Selection, find, is_candidate
from normtrace.readers.errors import InvalidCellError, ReadError, check_size, quote
from normtrace.readers.options import spell_ranges
from normtrace.readers.table import Table

if TYPE_CHECKING:
    import pyarrow as pa

    from normtrace._data.checks import Sense

_RANGES_A_PIECE = 2**14


@dataclass(frozen=True)
class Rows:
    """What the columns of one reading share.

    Attributes:
        weights, log_weights: At most one is given. `weight_column` names it.
        lines: The file's own line for each row that was kept, from 1. It is a range if it can be.
        dropped_lines: The lines that `drop_missing` left out.
        unit: What those count: "line", or "row" in a file that has no lines.
    """

    weights: Floats | None
    log_weights: Floats | None
    weight_column: str | None
    lines: Ints | range
    dropped_lines: Ints
    unit: str

    @property
    def dropped(self) -> int:
        return len(self.dropped_lines)


@dataclass(frozen=True)
class Samples(Rows):
    r"""One column, before the checks of `Losses`. The arrays may be views of the source.

    Example:
        >>> nt.readers.read_samples(b"x\n1\n2\n").values
        array([1., 2.])
    """

    values: Floats
    column: str | None
    """The column that the values came from, or None if the file has one and does not name it."""

    def losses(self, *, copy: bool = False, sense: Sense = "min") -> nt.Losses:
        r"""Check the samples.

        Args:
            copy: As for `Losses`. Set it if the source's bytes may change.
            sense: As for `Losses`.

        Returns:
            The losses, with their weights.

        Example:
            >>> nt.readers.read_samples(b"x\n1\n2\n").losses()
            <Losses: 2 losses from 1 to 2>
        """
        logs = self.log_weights
        return nt.Losses(self.values, self.weights, log_weights=logs, copy=copy, sense=sense)

    def report(self) -> dict[str, Any]:
        r"""How the file was read.

        Returns:
            The columns and lines, in JSON's types. Lines are spelled as the option `lines` is.

        Example:
            >>> nt.readers.read_samples(b"x\n1\n2\n").report()["lines"]
            '2-3'
        """
        plain = ("column", "weight_column", "dropped", "unit")
        lines = {"lines": spell_lines(self.lines), "dropped_lines": spell_lines(self.dropped_lines)}
        return {name: getattr(self, name) for name in plain} | lines


@dataclass(frozen=True)
class Columns(Rows):
    r"""Several columns with the same rows. `skipped` names those that were not read.

    Example:
        >>> nt.readers.read_columns(b"day,x\nMon,1\nTue,2\n").skipped
        ['day']
    """

    names: list[str]
    arrays: list[Floats]
    skipped: list[str]
    _table: Table = field(repr=False)
    _keep: Flags | None = field(repr=False)

    @property
    def values(self) -> Floats:
        """An array [row, column]."""
        return np.stack(self.arrays, dtype=np.float64).T

    def samples(self) -> list[Samples]:
        r"""Each column by itself.

        Returns:
            A `Samples` for each of `names`.

        Example:
            >>> nt.readers.read_columns(b"day,x\nMon,1\nTue,2\n").samples()[0].column
            'x'
        """
        shared = {name: getattr(self, name) for name in Rows.__dataclass_fields__}
        return [
            Samples(**shared, values=array, column=None if self._table.names == [""] else name)
            for name, array in zip(self.names, self.arrays, strict=True)
        ]

    def text(self, column: str | int) -> list[str]:
        r"""Any column of the file, as text.

        Args:
            column: A name, or a position from 1.

        Returns:
            A string for each row that was kept.

        Example:
            >>> nt.readers.read_columns(b"day,x\nMon,1\nTue,2\n").text("x")
            ['1', '2']
        """
        return self._as_text(self._table.cells(find(self._table, str(column))))

    def labels(self) -> list[str] | None:
        r"""What names the rows.

        Returns:
            The first column of dates, of words or with an index's name; or None.

        Example:
            >>> nt.readers.read_columns(b"day,x\nMon,1\nTue,2\n").labels()
            ['Mon', 'Tue']
        """
        table = self._table
        for at, name in enumerate(table.selectors):
            if name in self.skipped and name != self.weight_column and not is_candidate(table, at):
                return self._as_text(table.cells(at))
        keys = next(table.row_labels(range(len(table.names))), None)
        return None if keys is None else self._as_text(keys)

    def cells(self) -> pa.Table:
        r"""All the columns as the file has them.

        Returns:
            An Arrow table of the rows that were kept.

        Example:
            >>> nt.readers.read_columns(b"day,x\nMon,1\nTue,2\n").cells().column_names
            ['day', 'x']
        """
        import pyarrow as pa

        table = self._table
        return pa.table([self._kept(table.cells(i)) for i in range(len(table.names))], table.names)

    def _kept(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        from normtrace.readers.cells import keep_rows

        return cells if self._keep is None else keep_rows(cells, self._keep)

    def _as_text(self, cells: pa.ChunkedArray) -> list[str]:
        return ["" if cell is None else str(cell).strip() for cell in self._kept(cells).to_pylist()]


def take_columns(
    table: Table, selection: Selection, *, keep_gaps: bool = False, max_bytes: int | None = None
) -> Columns:
    """The selected columns, without the rows that `drop_missing` leaves out."""
    chosen, texts, weights, logarithmic = selection
    read = chosen if weights is None else [*chosen, weights]
    arrays = {}
    for at in read:
        pause()
        arrays[at] = table.numbers(at)
        check_size(8 * len(arrays[at]) * len(chosen), max_bytes)
    gaps = {at: _blanks(table, at) for at in texts}
    every_read: dict[int, Any] = arrays | gaps
    leader, numbers = next(iter(every_read.items()))
    rows = len(numbers)
    for at, array in every_read.items():
        if len(array) != rows:
            first, other = (quote(table.selectors[i]) for i in (leader, at))
            raise ReadError(f"{first} has {rows:,} values, but {other} has {len(array):,}")
    # The minimum is NaN if any value is, and needs no array of flags.
    strict = read[len(chosen) :] if keep_gaps else read
    gaps |= {at: np.isnan(arrays[at]) for at in strict if np.isnan(arrays[at].min(initial=0))}
    keep = _rows_to_keep(table, read, numbers, gaps)

    lines = range(1, rows + 1) if table.lines is None else table.lines
    dropped: Ints = np.empty(0, np.int64)
    if keep is not None:
        every = np.arange(lines.start, lines.stop) if isinstance(lines, range) else lines
        lines, dropped = every[keep], every[~keep]
        arrays = {at: array[keep] for at, array in arrays.items()}
    if table.options.negate:
        # Unlike -x, 0 - x turns 0 into 0 and not -0, which would change the dataset's id.
        arrays |= {at: np.subtract(0.0, np.asarray(arrays[at]), dtype=np.float64) for at in chosen}
    given = None if weights is None else arrays[weights]
    return Columns(
        weights=None if logarithmic else given,
        log_weights=given if logarithmic else None,
        weight_column=None if weights is None else table.selectors[weights],
        lines=lines,
        dropped_lines=dropped,
        unit="row" if table.lines is None else "line",
        names=[table.selectors[at] for at in chosen],
        arrays=[arrays[at] for at in chosen],
        skipped=[table.selectors[at] for at in range(len(table.names)) if at not in arrays],
        _table=table,
        _keep=keep,
    )


def _rows_to_keep(
    table: Table, read: list[int], numbers: Floats | Flags, gaps: dict[int, Flags]
) -> Flags | None:
    """None if all are kept."""
    options = table.options
    summaries: list[int] = []
    if not options.keep_summaries and (labels := list(table.row_labels(read))):
        from normtrace.readers.summaries import summaries_to_drop  # arrays need no Arrow

        summaries = summaries_to_drop(table, labels, numbers, has_first=0 not in read)
    gaps = {at: flags for at, flags in gaps.items() if flags.any()}
    if gaps and not options.drop_missing:
        raise _gap_error(table, *next(iter(gaps.items())))
    if not (gaps or summaries):
        return None
    keep = np.ones(len(numbers), bool)
    keep[summaries] = False
    for flags in gaps.values():
        keep &= ~flags
    return keep


def _blanks(table: Table, column: int) -> Flags:
    """In a column of categories, where "none" and "NA" may well be two of them."""
    from normtrace.readers.cells import matches

    return ~matches(table.cells(column).cast("string"), r"\S")


def _gap_error(table: Table, column: int, gaps: Flags) -> InvalidCellError:
    row, others = int(gaps.argmax()), int(gaps.sum()) - 1
    cell = table.cell(column, row)
    found = f"{quote(cell)} is not a number" if cell.strip() else "the cell is blank"
    where = "" if table.names == [""] else f", column {quote(table.selectors[column])}"
    more = f" ({others:,} more like it)" if others else ""
    problem = f"{table.place(row)}{where}: {found}{more}: correct it, or"
    if gaps.all():  # `drop_missing` would leave nothing
        return InvalidCellError(f"{problem} choose another `column`")
    message = f"{problem} leave such rows out with `drop_missing`"
    return InvalidCellError(message).offering([("drop_missing", "true")])


def spell_lines(lines: Ints | range) -> str:
    if isinstance(lines, range) or not len(lines):
        return spell_ranges([(lines[0], lines[-1])] if len(lines) else [])
    breaks = np.flatnonzero(np.diff(lines) != 1)
    firsts, lasts = lines[np.r_[0, breaks + 1]], lines[np.r_[breaks, -1]]
    pieces = []
    for start in range(0, len(firsts), _RANGES_A_PIECE):
        pause()
        part = slice(start, start + _RANGES_A_PIECE)
        pieces.append(spell_ranges(zip(firsts[part].tolist(), lasts[part].tolist(), strict=True)))
    return ",".join(pieces)
