"""Many Parquet files as one dataset, which Dask reads piece by piece and never gathers."""

from __future__ import annotations

import glob
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.utils import natural_sort_key

import normtrace as nt
from normtrace._arrays import Floats, Ints
from normtrace._data.checks import Sense
from normtrace.readers.columns import select
from normtrace.readers.errors import ReadError
from normtrace.readers.formats import check_options
from normtrace.readers.options import ReadOptions
from normtrace.readers.parquet import ParquetTable, Stamp, unchanged
from normtrace.readers.samples import Columns, take_columns

Sources = str | Path | Iterable[str | Path]

_PART_ROWS = 2**22


class Part(NamedTuple):
    """Some row groups of one file: a task's worth."""

    path: Path
    stamp: Stamp
    options: ReadOptions
    row_groups: list[int]
    rows: range
    """The file's rows that it holds, from 1."""

    @contextmanager
    def _open(self) -> Iterator[ParquetTable]:
        with _naming(self.path), unchanged(self.path, self.stamp):
            yield ParquetTable(self.path, self.options, row_groups=self.row_groups)

    def read(self) -> Columns:
        with self._open() as table:
            return take_columns(table, select(table, [self.options.column]))

    def searched(self) -> Part:
        """The same part, which need not look for summary rows on every pass if it has none."""
        with self._open() as table:
            has_labels = any(True for _ in table.row_labels([]))
        return (
            self
            if has_labels
            else self._replace(options=replace(self.options, keep_summaries=True))
        )

    def samples(self) -> tuple[Floats, Floats | None]:
        columns = self.read()
        return columns.arrays[
            0
        ], columns.weights if columns.log_weights is None else columns.log_weights

    def dropped_rows(self) -> Ints:
        return self.read().dropped_lines + self.rows.start - 1


def read_parts(sources: Sources, *, sense: Sense = "min", **options: Any) -> nt.Losses:
    """Parquet files, folders of them or glob patterns, as `Losses` on the current Dask scheduler.

    Args:
        sources: One or several. Every worker must see the files at the same paths.
        sense: As for `Losses`.
        **options: Those of `nt.read` that apply to Parquet.

    Returns:
        The rows of all the files, which stay on the workers.

    Raises:
        ReadError: With the file, the place and the cause.

    Example:
        >>> import pandas
        >>> from normtrace.readers.parts import read_parts
        >>> pandas.DataFrame({"loss": [0.5, 2.0]}).to_parquet("part.0.parquet")
        >>> len(read_parts("*.parquet"))
        2
    """
    return join_parts(find_parts(sources, **options), sense)


def join_parts(parts: list[Part], sense: Sense) -> nt.Losses:
    pairs = [dask.delayed(part.samples)() for part in parts]
    if not parts[0].options.log_weight_column:
        return nt.Losses.from_parts(pairs, sense=sense)
    # Logarithms are shifted by the largest of all the parts, which takes whole arrays.
    sizes = [np.nan if part.options.drop_missing else len(part.rows) for part in parts]
    values, logs = (
        da.concatenate(
            [da.from_delayed(p[i], (n,), float) for p, n in zip(pairs, sizes, strict=True)]
        )
        for i in (0, 1)
    )
    return nt.Losses(values, log_weights=logs, sense=sense)


def find_parts(sources: Sources, **options: Any) -> list[Part]:
    reading = ReadOptions(**options)
    check_options(reading, "parquet")
    parts: list[Part] = []
    for path in _find_files([sources] if isinstance(sources, str | Path) else sources):
        with _naming(path):
            if not _is_parquet(path):
                raise ReadError("only Parquet files can be read together: join these into one")
            table = ParquetTable(path, reading)
            if any(table.group_rows):
                named = _with_names(table)
                if parts and len(named.named_columns) != len(reading.named_columns):
                    raise ReadError(
                        'it has weights, and the first file has none: set `weight_column` to ""'
                    )
                reading = reading if parts else named
        parts += [Part(path, table.stamp, reading, *batch) for batch in _batches(table.group_rows)]
    if not parts:
        raise ReadError("the files have no rows")
    return list(dask.compute(*(dask.delayed(part.searched)() for part in parts)))


def _with_names(table: ParquetTable) -> ReadOptions:
    """The columns are named once, so that no two files can settle on different ones."""
    (losses,), _, weights, logarithmic = select(table, [table.options.column])
    options = replace(table.options, column=table.selectors[losses])
    if weights is None:
        return options
    name = table.selectors[weights]
    return (
        replace(options, log_weight_column=name)
        if logarithmic
        else replace(options, weight_column=name)
    )


def _find_files(sources: Iterable[str | Path]) -> list[Path]:
    """Each file once: in the order given, and in Dask's order within a folder or a pattern."""
    files: list[Path] = []
    for source in map(Path, sources):
        root, found = source, [source]
        if not source.exists():
            root = next(folder for folder in source.parents if folder.exists())
            found = [Path(match) for match in glob.glob(str(source), recursive=True)]  # noqa: PTH207
        inner = [file for folder in found for file in folder.rglob("*") if _is_parquet(file)]
        # Writers keep their notes and unfinished files under names that start with _ or a dot.
        found = [
            file
            for file in (*found, *inner)
            if file.is_file()
            and not any(n.startswith(("_", ".")) for n in file.relative_to(root).parts)
        ]
        if not found:
            raise ReadError(f"{source}: no Parquet files are there")
        files += sorted(found, key=lambda file: natural_sort_key(str(file)))
    return list(dict.fromkeys(file.resolve() for file in files))


def _is_parquet(path: Path) -> bool:
    """By its bytes, or else by its name, so that a damaged file is reported and not passed over."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1" or bool({".parquet", ".parq", ".pq"} & set(path.suffixes))


def _batches(group_rows: list[int]) -> Iterator[tuple[list[int], range]]:
    """Runs of row groups that are large enough to be worth a task, with their rows."""
    batch, rows = [], range(1, 1)
    for group, count in enumerate(group_rows):
        batch.append(group)
        rows = range(rows.start, rows.stop + count)
        if len(rows) >= _PART_ROWS:
            yield batch, rows
            batch, rows = [], range(rows.stop, rows.stop)
    if rows:
        yield batch, rows


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ReadError as error:
        raise type(error)(f"{path}: {error.cause}").offering(error.choices) from error
