"""What can go wrong with a file.

Messages put an option's name in `backticks`, so that each interface can respell it as its own.
"""

from collections.abc import Sequence

from normtrace.errors import InputError

LONGEST_QUOTE = 40


class ReadError(InputError):
    """The file is damaged, empty or not of the format that it was said to be."""

    code = "unreadable_file"


class FileTooLargeError(ReadError):
    code = "file_too_large"


class InvalidCellError(ReadError):
    """A blank, a word or a garbled number stands among the numbers."""

    code = "invalid_cell"


class AmbiguousNumberError(ReadError):
    """A number such as 1,234 has two readings."""

    code = "ambiguous_number"


class ColumnError(ReadError):
    """A column must be chosen. `columns` holds values that the option would accept."""

    columns: Sequence[str] = ()

    def offering(self, columns: Sequence[str]) -> "ColumnError":
        self.columns = list(columns)
        return self


class AmbiguousColumnError(ColumnError):
    code = "ambiguous_column"


class UnknownColumnError(ColumnError):
    code = "unknown_column"


def shorten(text: str, length: int = LONGEST_QUOTE) -> str:
    return text if len(text) <= length else text[:length] + "…"


def quote(text: str) -> str:
    """A short piece of the input, with control characters escaped."""
    return repr(shorten(text.strip()))


def damaged(kind: str, error: Exception) -> ReadError:
    """Report a parser's own complaint, which may hold any amount of the input."""
    reason = repr(shorten(str(error).partition("\n")[0], 120))[1:-1]
    return ReadError(f"this is not a readable {kind} file: {reason}")


def check_size(decoded_bytes: int, max_bytes: int | None) -> None:
    if max_bytes is not None and decoded_bytes > max_bytes:
        raise FileTooLargeError(
            f"the file takes {decoded_bytes:,} bytes once decoded, past the limit of "
            f"{max_bytes:,}: send fewer rows, or only the columns that are needed"
        )
