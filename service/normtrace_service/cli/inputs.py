"""From the command's file arguments to `Losses`."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import normtrace as nt
from normtrace._data.checks import Sense
from normtrace.errors import InvalidParameterError
from normtrace.readers import read_samples

_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Input:
    losses: nt.Losses
    name: str
    """The file and the column, as a heading."""
    dropped: int = 0


def load(arguments: Namespace) -> Input:
    files: list[str] = arguments.files or ["-"]
    options = {
        "column": arguments.column,
        "weight_column": arguments.weight_column,
        "negate": arguments.negate,
        "drop_missing": arguments.drop_missing,
    }
    sense: Sense = getattr(arguments, "sense", "min")
    if arguments.scheduler or len(files) > 1 or _stands_for_many(Path(files[0])):
        if "-" in files:
            raise InvalidParameterError("--scheduler and several files need Parquet files by name")
        from normtrace.readers.parts import read_parts

        name = files[0] + (f" and {len(files) - 1} more" if len(files) > 1 else "")
        return Input(read_parts(files, sense=sense, **options), _printable(name))

    if not arguments.files and sys.stdin.isatty():
        raise InvalidParameterError("give a file of losses, or pipe them in (see --help)")
    samples = read_samples(
        sys.stdin.buffer if files == ["-"] else files[0],
        arguments.input_format,
        decimal=arguments.decimal,
        keep_mapped=True,
        **options,
    )
    name = "standard input" if files == ["-"] else files[0]
    name += f", column {samples.column}" if samples.column else ""
    name += ", negated" if arguments.negate else ""
    losses = nt.Losses(samples.values, samples.weights, copy=False, sense=sense)
    return Input(losses, _printable(name), samples.dropped)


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


def _printable(name: str) -> str:
    """A name from a file must not reach the terminal as an escape sequence."""
    return "".join(letter if letter.isprintable() else "?" for letter in name)
