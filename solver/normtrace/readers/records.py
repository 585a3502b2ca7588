"""Text as records of fields, for the first lines of a file and for finding a line at fault."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from normtrace.readers import spelling
from normtrace.readers.errors import FileTooLargeError, ReadError
from normtrace.readers.table import MAX_COLUMNS

LONGEST_LINE = 2**22
_JUDGED_RECORDS = 200
_BLOCK_CHARACTERS = 2**18


class Record(NamedTuple):
    line: int
    cells: list[str]

    @property
    def has_number(self) -> bool:
        return any(map(spelling.looks_numeric, self.cells[:MAX_COLUMNS]))


def parse_records(text: str, separator: str, *, strict: bool = False) -> Iterator[Record]:
    """The records that are not empty lines, each with the line on which it starts."""
    lines = chain.from_iterable(map(io.StringIO, _blocks(text)))
    reader = csv.reader(lines, delimiter=separator, strict=strict)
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


def tidy_blocks(text: str, separator: str) -> Iterator[str]:
    """Empty the lines that hold nothing, and drop padding. Every line keeps its number."""
    return (_tidy_block(block, separator) for block in _blocks(text))


def _tidy_block(text: str, separator: str) -> str:
    if separator == " ":
        text = re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", text))
    elif ' "' in text:
        text = re.sub(f'{re.escape(separator)} +"', f'{separator}"', text)
    # A line with a quotation mark may close a field, and one with a separator may be a row.
    mark = "" if separator == " " else re.escape(separator)
    blank = rf'[ \t\xa0{mark}]++|""(?:{mark}"")++'
    remark = rf'#[ \t][^"\n{mark}]*+|```\w*+'
    return re.sub(rf"\n(?:{blank}|{remark})(?=\n)", "\n", f"\n{text}\n")[1:-1]


def _blocks(text: str) -> Iterator[str]:
    """Whole lines, a few at a time: Python's text tools take many times the size of their input."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + _BLOCK_CHARACTERS) + 1 or len(text)
        if end - start > LONGEST_LINE:
            line = text.count("\n", 0, end - 1) + 1
            raise FileTooLargeError(f"line {line} is too long: put one sample on each row")
        yield text[start:end]
        start = end


def opening(text: str) -> str:
    """The first lines of a text, enough to judge it by."""
    return "".join(islice(_blocks(text), 2))


def leading_records(text: str, separator: str) -> list[Record]:
    tidied = "".join(tidy_blocks(opening(text), separator))
    return list(islice(parse_records(tidied, separator), _JUDGED_RECORDS))


def usual_width(head: list[Record]) -> tuple[int, int]:
    """The commonest width among records with a number, and how many have it."""
    widths = Counter(len(record.cells) for record in head if record.has_number)
    # A title with a number in it comes first, so a tie goes to the later width.
    return max(reversed(widths.items()), key=lambda item: item[1], default=(0, 0))


def is_broken_row(cells: list[str], width: int) -> bool:
    """Whether a record with no proper number is a row all the same."""
    filled = [cell for cell in cells if cell.strip()]
    return (
        all(map(spelling.looks_missing, filled))
        or any(map(spelling.looks_numeric, filled))
        or (
            width == 1 and all(map(spelling.looks_numeric, re.split(r"[,;]?\s+", cells[0].strip())))
        )
        or any(re.fullmatch(r"(\S++ )?\W*+[0-9]++[.,][0-9.,]++\W*+", cell) for cell in filled)
        or (len(cells) == width and any(map(spelling.looks_like_date, filled)))
        or (len(cells) == width and any(cell.lower() in ("na", "n/a", "null") for cell in filled))
    )
