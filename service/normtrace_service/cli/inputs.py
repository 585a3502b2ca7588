"""From the command's file arguments to `Losses`."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import normtrace as nt
from normtrace._arrays import Ints
from normtrace._data.checks import Sense
from normtrace.errors import InvalidLossesError, InvalidParameterError
from normtrace.readers import Columns, read_columns
from normtrace.readers.samples import spell_lines
from normtrace_service.cli.arguments import READING_FLAGS

_CONNECT_SECONDS = 10
_LISTED_RANGES = 20


class Origin(NamedTuple):
    """Where a run of samples came from: those of the `lines` that were not `dropped`."""

    file: str | None
    """Given only if there are several."""
    unit: str
    lines: Ints | range
    dropped: Ints


@dataclass(frozen=True)
class Input:
    losses: nt.Losses
    name: str
    """The file and the column, as a heading."""
    column: str | None
    origins: list[Origin]


def load(arguments: Namespace) -> list[Input]:
    """One input for each column."""
    files: list[str] = arguments.files or ["-"]
    sense: Sense = getattr(arguments, "sense", "min")
    if arguments.scheduler or len(files) > 1 or _stands_for_many(Path(files[0])):
        return [_load_parts(files, arguments, sense)]
    table = read_table(arguments, keep_mapped=True)
    origins = [origin_of(table)]
    name = "standard input" if files == ["-"] else files[0]
    return [
        Input(
            samples.losses(sense=sense),
            _heading(name, samples.column, samples.weight_column, arguments),
            samples.column,
            origins,
        )
        for samples in table.samples()
    ]


def read_table(arguments: Namespace, **extra: Any) -> Columns:
    """The columns of the one file that was given. `extra` goes to `read_columns`."""
    if len(arguments.files) > 1:
        raise InvalidParameterError("give one file: this command does not join several")
    if not arguments.files and sys.stdin.isatty():
        raise InvalidParameterError("give a file of losses, or pipe them in (see --help)")
    source = sys.stdin.buffer if arguments.files in ([], ["-"]) else arguments.files[0]
    extra.setdefault("columns", None if arguments.all_columns else arguments.column or [None])
    return read_columns(source, **_reading_options(arguments), **extra)


def origin_of(table: Columns) -> Origin:
    return Origin(None, table.unit, table.lines, table.dropped_lines)


def heading_of(table: Columns, arguments: Namespace) -> str:
    name = "standard input" if arguments.files in ([], ["-"]) else arguments.files[0]
    return _heading(name, None, table.weight_column, arguments)


def require_finite(table: Columns) -> None:
    for name, values in zip(table.names, table.arrays, strict=True):
        if (infinite := np.isinf(values)).any():
            place = f"{table.unit} {table.lines[int(infinite.argmax())]}"
            where = f"{place}, column {name!r}" if name else place
            raise InvalidLossesError(
                f"{where}: the value is infinite: correct it, or remove the row"
            )


def report_dropped(origins: list[Origin]) -> None:
    """On standard error, so that it is seen whatever becomes of the answer."""
    places = []
    for file, unit, _, dropped in origins:
        ranges = spell_lines(dropped).split(",")
        shown = ",".join(ranges[:_LISTED_RANGES]) + ",…" * (len(ranges) > _LISTED_RANGES)
        if len(dropped):
            places.append(f"{unit}{'s' * (len(dropped) > 1)} {shown}" + f" of {file}" * bool(file))
    if places:
        count = sum(len(origin.dropped) for origin in origins)
        where = printable("; ".join(places[:_LISTED_RANGES]))
        print(f"normtrace: rows left out by --drop-missing: {count:,} ({where})", file=sys.stderr)


def _load_parts(files: list[str], arguments: Namespace, sense: Sense) -> Input:
    if "-" in files:
        raise InvalidParameterError("--scheduler and several files need Parquet files by name")
    column, *others = arguments.column or [None]
    if others or arguments.all_columns:
        raise InvalidParameterError("several Parquet files are read one --column at a time")
    import dask

    from normtrace.readers.parts import find_parts, join_parts

    parts = find_parts(files, column=column, **_reading_options(arguments))
    losses = join_parts(parts, sense)
    dropped = [np.empty(0, np.int64)] * len(parts)
    if len(losses) < sum(len(part.rows) for part in parts):
        (dropped,) = dask.compute([dask.delayed(part.dropped_rows)() for part in parts])
    origins = [Origin(str(p.path), "row", p.rows, d) for p, d in zip(parts, dropped, strict=True)]
    name = files[0] + (f" and {len(files) - 1} more" if len(files) > 1 else "")
    used = parts[0].options
    heading = _heading(name, used.column, used.weight_column or used.log_weight_column, arguments)
    return Input(losses, heading, used.column, origins)


def _reading_options(arguments: Namespace) -> dict[str, Any]:
    return {
        name: getattr(arguments, flag[2:].replace("-", "_"))
        for name, flag in READING_FLAGS.items()
        if name != "column"
    }


def _heading(name: str, column: str | None, weights: str | None, arguments: Namespace) -> str:
    name += f", column {column}" if column else ""
    name += ", negated" if arguments.negate else ""
    return printable(name + (f", weights from {weights}" if weights else ""))


@contextmanager
def connected(scheduler: str | None) -> Iterator[None]:
    """Send Dask's work to that scheduler meanwhile. With none, it runs on local threads."""
    if scheduler is None:
        yield
        return
    from distributed import Client

    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InvalidParameterError(f"no Dask scheduler answers at {scheduler}: {error}") from error
    with client:
        yield


def _stands_for_many(path: Path) -> bool:
    return path.is_dir() or (not path.exists() and any(mark in str(path) for mark in "*?["))


def printable(name: str) -> str:
    """A name from a file must not reach the terminal as an escape sequence."""
    return "".join(letter if letter.isprintable() else "?" for letter in name)
