"""Many Parquet files as one dataset, which Dask reads piece by piece and never gathers."""

from __future__ import annotations

import glob
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import dask
from dask.utils import natural_sort_key

import normtrace as nt
from normtrace._arrays import Floats, Ints
from normtrace._data.checks import Sense
from normtrace.readers.columnar import ParquetTable
from normtrace.readers.columns import choose_losses, find, find_weights
from normtrace.readers.errors import ReadError
from normtrace.readers.formats import check_options
from normtrace.readers.options import ReadOptions
from normtrace.readers.samples import Columns, take_columns

Sources = str | Path | Iterable[str | Path]

_PART_ROWS = 2**22


class Part(NamedTuple):
    """Some row groups of one file: a task's worth."""

    path: Path
    stamp: tuple[int, int]
    options: ReadOptions
    row_groups: list[int]
    rows: range
    """The file's rows that it holds, from 1."""

    def read(self) -> Columns:
        with _naming(self.path):
            try:
                table = ParquetTable(self.path, self.options, row_groups=self.row_groups)
                return take_columns(
                    table, [find(table, str(self.options.column))], find_weights(table)
                )
            finally:
                if not self.path.exists() or _stamp(self.path) != self.stamp:
                    raise ReadError("the file has changed since it was first read: read it again")

    def samples(self) -> tuple[Floats, Floats | None]:
        columns = self.read()
        return columns.arrays[0], columns.weights

    def dropped_rows(self) -> Ints:
        return self.read().dropped_lines + self.rows.start - 1


def read_parts(sources: Sources, *, sense: Sense = "min", **options: Any) -> nt.Losses:
    """Parquet files, folders of them or glob patterns, as `Losses` on the current Dask scheduler.

    Args:
        sources: One or several. Every worker must see the files at the same paths.
        sense: As for `Losses`.
        **options: `column`, `weight_column`, `negate` and `drop_missing`, as for `nt.read`.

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
    return nt.Losses.from_parts([dask.delayed(part.samples)() for part in parts], sense=sense)


def find_parts(sources: Sources, **options: Any) -> list[Part]:
    reading = replace(ReadOptions(**options), keep_summaries=True)  # a part's last row is no total
    check_options(reading, "parquet")
    parts: list[Part] = []
    for path in _find_files([sources] if isinstance(sources, str | Path) else sources):
        with _naming(path):
            if not _is_parquet(path):
                raise ReadError("only Parquet files can be read together: join these into one")
            stamp, table = _stamp(path), ParquetTable(path, reading)
            if any(table.group_rows) and not parts:
                reading = _with_names(table)
        parts += [Part(path, stamp, reading, *batch) for batch in _batches(table.group_rows)]
    if not parts:
        raise ReadError("the files have no rows")
    return parts


def _with_names(table: ParquetTable) -> ReadOptions:
    """The columns are named once, so that no two files can settle on different ones."""
    weights, column = find_weights(table), table.options.column
    if "log_weights" in weights:
        raise ReadError("log-weights need a single file: join the files, or save the weights")
    at = find(table, column) if column else choose_losses(table, list(weights.values()))
    weight_column = table.selectors[weights["weights"]] if weights else ""
    return replace(table.options, column=table.selectors[at], weight_column=weight_column)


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


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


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
