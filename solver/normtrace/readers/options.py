"""The options for reading. The command's flags and the HTTP parameters are made from these."""

import codecs
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any

from normtrace.readers.errors import ReadError, quote

TEXT_FORMATS = ("csv", "tsv", "txt")
FORMATS = ("f64", "f32", "npy", "npz", *TEXT_FORMATS, "list", "json", "xlsx", "parquet", "arrow")
DECIMALS = ("point", "comma")
# The parsers need a separator even for one column: "none" stands for ASCII's unit separator.
SEPARATORS = {
    "tab": "\t",
    "semicolon": ";",
    "pipe": "|",
    "comma": ",",
    "space": " ",
    "none": "\x1f",
}
LAST_LINE = sys.maxsize

# Python has other codecs, such as punycode, which no file is saved in and which are very slow.
_FILE_ENCODINGS = "utf-(8|16|32)|ascii|cp|iso|mac|koi|tis|gb|big5|euc|shift"
_RANGE = re.compile(r"\s*(?=\S)([1-9][0-9]{0,14})?(-([1-9][0-9]{0,14})?)?\s*")


def _option(help: str, default: Any = None, choices: Iterable[str] = ()) -> Any:
    return field(default=default, metadata={"help": help, "choices": tuple(choices)})


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Each field's metadata has its `help` and any `choices`.

    Example:
        >>> nt.readers.ReadOptions(column=2, lines="3-").column
        '2'
    """

    format: str | None = _option("The file's format. Only raw floats need it.", choices=FORMATS)
    column: str | None = _option("The losses: a name, or a position from 1.")
    weight_column: str | None = _option("The reference weights: a name, or a position from 1.")
    log_weight_column: str | None = _option("The logarithms of the reference weights.")
    negate: bool = _option("The numbers are returns or rewards: change their sign.", False)
    drop_missing: bool = _option("Leave out rows with no number, and rows such as Total.", False)
    keep_summaries: bool = _option("Rows with a label such as Total or Mean are samples.", False)
    decimal: str | None = _option("Which mark sets off the decimals.", choices=DECIMALS)
    header: bool | None = _option("Whether the table's first line names its columns.")
    lines: str | None = _option("Read only these lines, header included, such as 3-20 or 1,4-.")
    separator: str | None = _option("What separates the fields of a line.", choices=SEPARATORS)
    encoding: str | None = _option("The encoding of text, such as cp1252. The default is UTF-8.")
    sheet: str | None = _option("The sheet of a workbook, or the array of an .npz file.")

    def __post_init__(self) -> None:
        for option in fields(self):
            value, choices = getattr(self, option.name), option.metadata["choices"]
            if value is None:
                continue
            if option.type in (bool, bool | None):
                # As text too, which is how an error's `choices` spell it.
                if value not in (True, False, "true", "false"):
                    raise ReadError(f"`{option.name}` is true or false, not {quote(str(value))}")
                object.__setattr__(self, option.name, value in (True, "true"))
            elif isinstance(value, list | tuple):
                raise ReadError(f"`{option.name}` takes one value; read_columns reads many columns")
            elif choices and value not in choices:
                known = ", ".join(choices)
                raise ReadError(f"`{option.name}` is one of {known}, not {quote(str(value))}")
            else:
                object.__setattr__(self, option.name, str(value))  # a position may be an int
        if self.weight_column and self.log_weight_column:
            raise ReadError("give `weight_column` or `log_weight_column`, not both")
        if self.encoding is not None and not _is_file_encoding(self.encoding):
            raise ReadError(f"`encoding` is a name such as cp1252, not {quote(self.encoding)}")

    @property
    def is_unweighted(self) -> bool:
        """An empty name says to do without weights."""
        return "" in (self.weight_column, self.log_weight_column)

    @property
    def named_columns(self) -> list[str]:
        """The values of `column` and of the options for weights, where they are set."""
        return [name for name in (self.column, self.weight_column, self.log_weight_column) if name]


def line_ranges(lines: str | None) -> list[tuple[int, int]]:
    """The first and last line of each range in `lines`."""
    ranges = [(0, 0)]
    for part in ("1-" if lines is None else lines).split(","):
        match = _RANGE.fullmatch(part)
        first = int(match[1] or 1) if match else 0
        last = int(match[3] or LAST_LINE) if match and match[2] else first
        if not ranges[-1][1] < first <= last:
            raise ReadError(f"`lines` takes rising ranges such as 1,4-20, not {quote(part)}")
        ranges.append((first, last))
    return ranges[1:]


def lines_without(lines: str | None, *unwanted: tuple[int, int]) -> str:
    """The value of `lines` that also leaves out these ranges."""
    ranges = line_ranges(lines)
    for start, stop in unwanted:
        pieces = [((a, min(b, start - 1)), (max(a, stop + 1), b)) for a, b in ranges]
        ranges = [(a, b) for pair in pieces for a, b in pair if a <= b]
    return spell_ranges(ranges)


def spell_ranges(ranges: Iterable[tuple[int, int]]) -> str:
    return ",".join(str(a) if a == b else f"{a}-{'' if b == LAST_LINE else b}" for a, b in ranges)


def _is_file_encoding(name: str) -> bool:
    try:
        return bool(re.match(_FILE_ENCODINGS, codecs.lookup(name).name))
    except (LookupError, ValueError):
        return False
