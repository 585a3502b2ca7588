"""What separates the fields of a text file, judged by where that leaves the numbers."""

import re
from itertools import takewhile
from typing import NamedTuple

from normtrace.readers.errors import AmbiguousNumberError, ReadError, quote
from normtrace.readers.records import Record, leading_records, opening, usual_width
from normtrace.readers.spelling import looks_numeric

# The parsers need a separator even for one column: this is ASCII's unit separator.
NONE = "\x1f"
_CANDIDATES = ("\t", ";", "|", ",", " ")
_JUDGED_LINES = 1000


def find_separator(text: str, *, column_chosen: bool, decimal: str | None) -> str:
    sample = "\n".join(opening(text).split("\n", _JUDGED_LINES)[:_JUDGED_LINES])
    splits = [_Split.of(sample, mark) for mark in _CANDIDATES if mark in sample]
    splits = [split for split in splits if split.width > 1]
    if not splits:
        return NONE
    # A title or a note can add a few rows to the wrong separator's count, but cannot double it.
    most = max(split.rows for split in splits)
    splits = [split for split in splits if 2 * split.rows >= most]
    best = next((split for split in splits if split.has_plain_header), splits[0])

    whole = [record for record in _Split.of(sample, NONE).head if record.has_number]
    if len(whole) < best.rows:
        return best.separator
    if best.separator not in ", ":
        return best.separator if len(whole) == best.rows else NONE

    # Lines like "1,5" or "1 234" are one number or two. A header tells which.
    if best.separator == "," and decimal == "comma":
        return NONE
    if whole[0].cells == [",0"]:  # pandas's header for a Series with no name
        return ","
    above = [record for record in best.head if record.line < whole[0].line]
    all_split = len(whole) == best.rows
    if above and len(above[-1].cells) == best.width and (best.separator == "," or all_split):
        return best.separator
    if above or not all_split or decimal:
        return NONE
    if column_chosen:
        return best.separator
    if not re.search(r"[0-9][, ][0-9]", whole[0].cells[0]):
        return NONE
    if_several = "choose among them with `column`" if len(whole) > 1 else "put one on each line"
    raise _one_or_several(whole[0].line, whole[0].cells[0], if_several)


class _Split(NamedTuple):
    """What one separator makes of the first lines."""

    separator: str
    head: list[Record]
    width: int
    rows: int

    @classmethod
    def of(cls, sample: str, separator: str) -> "_Split":
        try:
            head = leading_records(sample, separator)
        except ReadError:  # under the wrong separator, a wide line is one overlong field
            head = []
        return cls(separator, head, *usual_width(head))

    @property
    def has_plain_header(self) -> bool:
        """Whether the line above the numbers splits as they do, and not as a sentence would."""
        words = list(takewhile(lambda record: not record.has_number, self.head))
        cells = words[-1].cells if words and self.separator != " " else []
        return len(cells) == self.width and not any(cell.startswith(" ") for cell in cells)


def is_list_on_one_line(text: str) -> bool:
    if re.match(r"\s*+.*+\s*+\S", text):  # a second line
        return False
    first = re.match(r'\s*"?([^,;\s"]*)', text)
    return first is not None and looks_numeric(first[1]) and not looks_numeric(text)


def one_number_a_line(text: str, decimal: str | None) -> str:
    line = text.strip().rstrip(",;")
    # The first of these to occur is the separator, so that "1,5; 2,5" keeps its decimal commas.
    marks = (";", "\t", ", ", " ", "," if decimal != "comma" else NONE)
    separator = next((mark for mark in marks if mark in line), NONE)
    if separator == ", " and not decimal and (tight := re.search(r"[0-9],[0-9]", line)):
        raise _one_or_several(1, tight[0], "put a space after the comma")
    if separator == " ":
        return line.replace(" ", "\n")
    lines = line.replace(f"{separator} ", separator).replace(separator, "\n")
    # An empty field is a missing value, which an empty line would hide. Twice, since they overlap.
    return lines.replace("\n\n", '\n""\n').replace("\n\n", '\n""\n')


def _one_or_several(line: int, text: str, if_several: str) -> AmbiguousNumberError:
    return AmbiguousNumberError(
        f"line {line}: {quote(text)} could be one number or several: "
        f"set `decimal` to point or comma if it is one, or {if_several}"
    )
