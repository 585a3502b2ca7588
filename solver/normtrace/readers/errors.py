"""What can go wrong with a file.

Messages put an option's name in `backticks`, so that each interface can respell it as its own.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from normtrace.errors import InputError, NormtraceError

Choice = tuple[str, str]


class ReadError(InputError):
    """The file cannot be read as it stands.

    `choices` holds pairs of an option and a value, spelled as in a URL. Each answers the question.
    """

    code = "unreadable_file"
    choices: Sequence[Choice] = ()

    def offering(self, choices: Sequence[Choice]) -> Self:
        self.choices = list(choices)
        return self


class FileTooLargeError(ReadError):
    code = "file_too_large"


class InvalidCellError(ReadError):
    """A blank, a word, a garbled number or a summary stands among the numbers."""

    code = "invalid_cell"


class AmbiguousNumberError(ReadError):
    """A number such as 1,234 has two readings."""

    code = "ambiguous_number"


class AmbiguousHeaderError(ReadError):
    """The first line could be the header or a sample."""

    code = "ambiguous_header"


class AmbiguousTableError(ReadError):
    """The file holds several tables or sheets."""

    code = "ambiguous_table"


class ColumnError(ReadError):
    """A column must be chosen. `columns` holds values that the option would accept."""

    @property
    def columns(self) -> list[str]:
        return [value for option, value in self.choices if option.endswith("column") and value]


class AmbiguousColumnError(ColumnError):
    code = "ambiguous_column"


class UnknownColumnError(ColumnError):
    code = "unknown_column"


def quote(text: str, length: int = 40) -> str:
    """A short piece of the input, with control characters escaped."""
    text = text.strip()
    return repr(text if len(text) <= length else text[:length] + "…")


def listing(names: Sequence[str]) -> str:
    shown = [name if name.isdecimal() else quote(name) for name in names[:8]]
    return ", ".join(shown) + (", …" if len(names) > 8 else "")


def encoding_advice(text: str) -> str:
    advice = "; the file is not UTF-8, so set `encoding` to its own, such as cp1252"
    return advice if "\ufffd" in text else ""


@contextmanager
def reporting_damage(kind: str) -> Iterator[None]:
    """Parsers raise a dozen kinds of error on a damaged file, which may quote any amount of it."""
    try:
        yield
    except (NormtraceError, MemoryError):
        raise
    except Exception as error:
        reason = quote(str(error).partition("\n")[0], 120)[1:-1]
        raise ReadError(f"this is not a readable {kind} file: {reason}") from error


def check_size(decoded_bytes: int, max_bytes: int | None) -> None:
    if max_bytes is not None and decoded_bytes > max_bytes:
        raise FileTooLargeError(
            f"once decoded, the file is past the limit of {max_bytes:,} bytes: "
            "send fewer rows, or only the columns that are needed"
        )
