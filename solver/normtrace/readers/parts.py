"""Many Parquet files as one dataset, which Dask reads piece by piece and never gathers."""

from __future__ import annotations

import glob
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import dask

import normtrace as nt
from normtrace._data.checks import Sense
from normtrace.readers.columns import choose_columns, label
from normtrace.readers.errors import ReadError
from normtrace.readers.parquet import ParquetTable
from normtrace.readers.samples import take_samples
from normtrace.readers.table import Floats

_PART_ROWS = 2**22


def read_parts(
    sources: str | Path | Iterable[str | Path],
    *,
    column: str | None = None,
    weight_column: str | None = None,
    negate: bool = False,
    drop_missing: bool = False,
    sense: Sense = "min",
) -> nt.Losses:
    """Parquet files, folders of them or glob patterns, as `Losses` on the current Dask scheduler.

    The options are those of `read_samples`. Every worker must see the files at the same paths.
    """
    parts: list[Any] = []
    for path in _find_files([sources] if isinstance(sources, str | Path) else sources):
        with _naming(path):
            if path.suffix.lower() in (".csv", ".tsv", ".txt", ".json", ".npy"):
                raise ReadError("only Parquet files can be read together: join these into one")
            table = ParquetTable(path)
            groups = list(_batches(table.group_rows))
            if groups and not parts:
                # Named once, so that no two files can settle on different columns.
                loss_at, weight_at = choose_columns(table, column, weight_column)
                column = label(table, loss_at)
                weight_column = None if weight_at is None else label(table, weight_at)
        load = partial(_load, path, column, weight_column, negate, drop_missing)
        parts += [dask.delayed(partial(load, rows))() for rows in groups]
    if not parts:
        raise ReadError("the files have no rows")
    return nt.Losses.from_parts(parts, sense=sense)


def _find_files(sources: Iterable[str | Path]) -> list[Path]:
    """Each file once, in the order given, and by name within a folder or a pattern."""
    files: list[Path] = []
    for source in map(Path, sources):
        pattern = glob.escape(str(source)) if source.exists() else str(source)
        matches = glob.glob(pattern, recursive=True)  # noqa: PTH207, since the pattern may be absolute
        found = [file for match in sorted(matches) for file in _files_in(Path(match))]
        if not found:
            raise ReadError(f"{source}: no Parquet files are there")
        files += found
    return list(dict.fromkeys(file.resolve() for file in files))


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # Writers keep their notes and unfinished files under names that start with _ or a dot.
    return sorted(
        file
        for file in path.rglob("*")
        if file.is_file()
        and file.suffix.lower() in (".parquet", ".parq", ".pq", "")
        and not any(name.startswith(("_", ".")) for name in file.relative_to(path).parts)
    )


def _batches(group_rows: list[int]) -> Iterator[list[int]]:
    """Runs of row groups that are large enough to be worth a task."""
    batch, rows = [], 0
    for group, count in enumerate(group_rows):
        batch.append(group)
        rows += count
        if rows >= _PART_ROWS:
            yield batch
            batch, rows = [], 0
    if rows:
        yield batch


def _load(
    path: Path,
    column: str | None,
    weight_column: str | None,
    negate: bool,
    drop_missing: bool,
    row_groups: list[int],
) -> tuple[Floats, Floats | None]:
    with _naming(path):
        table = ParquetTable(path, row_groups=row_groups)
        part = take_samples(table, column, weight_column, negate=negate, drop_missing=drop_missing)
    return part.values, part.weights


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ReadError as error:
        raise type(error)(f"{path}: {error.cause}") from error
