"""What separates the fields of a text file, judged by where that leaves the numbers."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from normtrace.readers.errors import AmbiguousNumberError, ReadError, quote
from normtrace.readers.spelling import looks_numeric

# The parsers need a separator even for one column: this is ASCII's unit separator.
NONE = "\x1f"
_CANDIDATES = ("\t", ";", "|", ",", " ")
_JUDGED_RECORDS = 200
_JUDGED_CHARACTERS = 2**20


class Record(NamedTuple):
    line: int
    cells: list[str]

    @property
    def has_number(self) -> bool:
        return any(map(looks_numeric, self.cells))


def records(text: str, separator: str, *, strict: bool = False) -> Iterator[Record]:
    """The records that are not empty lines, each with the line on which it starts."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, strict=strict)
    line = 1
    try:
        for cells in reader:
            if cells:
                yield Record(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise ReadError(
            f"line {line}: a quotation mark is not closed, or a field is far too long"
        ) from error


def tidy(text: str, separator: str) -> str:
    """Empty the lines that hold nothing, and drop padding. Every line keeps its number."""
    if separator == " ":
        text = re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", text))
    elif ' "' in text:
        text = re.sub(f'{re.escape(separator)} +"', f'{separator}"', text)
    # A line with a quotation mark may close a field, and one with a separator may be a row.
    mark = "" if separator == " " else re.escape(separator)
    blank = rf'[ \t\xa0{mark}]++|""(?:{mark}"")++'
    remark = rf'#[ \t][^"\n{mark}]*+|```\w*+'
    return re.sub(rf"\n(?:{blank}|{remark})(?=\n)", "\n", f"\n{text}\n")[1:]


def opening(text: str) -> str:
    """The first whole lines of a text, enough to judge it by."""
    end = text.find("\n", _JUDGED_CHARACTERS)
    return text if end < 0 else text[:end]


def leading_records(text: str, separator: str) -> list[Record]:
    return list(islice(records(tidy(opening(text), separator), separator), _JUDGED_RECORDS))


def usual_width(head: list[Record]) -> tuple[int, int]:
    """The commonest width among records with a number, and how many have it."""
    widths = Counter(len(record.cells) for record in head if record.has_number)
    # A title with a number in it comes first, so a tie goes to the later width.
    return max(reversed(widths.items()), key=lambda item: item[1], default=(0, 0))


def find_separator(text: str, *, column_chosen: bool, decimal: str | None) -> str:
    sample = "\n".join(opening(text).split("\n", _JUDGED_RECORDS)[:_JUDGED_RECORDS])
    best, best_count, best_width = NONE, 0, 1
    for separator in _CANDIDATES:
        if separator in sample:
            width, count = usual_width(_trial(sample, separator))
            if width > 1 and count > best_count:
                best, best_count, best_width = separator, count, width

    lines = _trial(sample, NONE)
    whole = [record for record in lines if record.has_number]
    if len(whole) < best_count or best == NONE:
        return best
    if best not in ", ":
        return best if len(whole) == best_count else NONE

    # Lines like "1,5" or "1 234" are one number or two. A header tells which.
    split = _trial(sample, best)
    above = [record for record in split if record.line < whole[0].line]
    if best == "," and decimal == "comma":
        return NONE
    if above and len(above[-1].cells) == best_width and (best == "," or len(whole) == best_count):
        return best
    if above or len(whole) > best_count or decimal:
        return NONE
    if column_chosen or not re.search(r"[0-9][, ][0-9]", whole[0].cells[0]):
        return best if column_chosen else NONE
    raise AmbiguousNumberError(
        f"line {whole[0].line}: {quote(whole[0].cells[0])} could be one number or several: "
        "set `decimal` to point or comma if it is one, or choose among them with `column`"
    )


def _trial(sample: str, separator: str) -> list[Record]:
    try:
        return leading_records(sample, separator)
    except ReadError:  # under the wrong separator, a wide line is one overlong field
        return []
