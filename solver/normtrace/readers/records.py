"""Text as records of fields, for the first lines of a file and for finding a line at fault."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from normtrace.readers.errors import ReadError
from normtrace.readers.spelling import COMMENT, DATE, MISSING, NOTE, fits, looks_numeric
from normtrace.readers.table import MAX_COLUMNS

JUDGED_RECORDS = 200
_JUDGED_CELLS = 20_000
_NOTE = re.compile(rf"\s*(?:{NOTE})", re.IGNORECASE)


@dataclass
class Record:
    line: int
    cells: list[str]
    has_number: bool = field(init=False)

    def __post_init__(self) -> None:
        self.has_number = any(map(looks_numeric, self.cells[:MAX_COLUMNS])) and not self.is_note

    @property
    def is_note(self) -> bool:
        return bool(_NOTE.match(" ".join(self.cells[:2])))

    @property
    def could_be_data(self) -> bool:
        """Whether it has a number, even a garbled one, a date, or a mark for a missing value."""
        signs = rf"{DATE}|{MISSING}|\S*[0-9]\S*|.*[0-9][.,][0-9].*"
        return self.has_number or (not self.is_note and any(fits(signs, c) for c in self.cells))


def parse_records(
    lines: Iterable[str], separator: str, first: int = 1, *, strict: bool = False
) -> Iterator[Record]:
    """The records that are not empty lines, each with the line on which it starts."""
    reader = csv.reader(lines, delimiter=separator, strict=strict)
    line = first
    try:
        for cells in reader:
            if cells:
                yield Record(line, cells)
            line = reader.line_num + first
    except csv.Error as error:
        raise ReadError(
            f"line {line}: a quotation mark is not closed, or a field is far too long"
        ) from error


def tidy(text: str, separator: str) -> str:
    """Drop padding, and empty the lines that hold nothing. Every line keeps its number."""
    if separator == " ":
        text = re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", text))
    elif '"' in text and ' "' in text:  # one character is found ten times faster
        text = re.sub(f'{re.escape(separator)} +"', f'{separator}"', text)
    mark = re.escape(separator)
    return re.sub(rf'\n(?:[ \t\xa0{mark}]++|""(?:{mark}"")++)(?=\n)', "\n", f"\n{text}\n")[1:-1]


def leading_records(opening: str, separator: str) -> list[Record]:
    """Without the comments."""
    first = 1 + len(opening) - len(text := opening.lstrip("\n"))
    text = re.sub(f"(?m)^(?:{COMMENT})$", "", text)
    lines = (line + "\n" for line in tidy(text, separator).split("\n"))
    head: list[Record] = []
    for record in parse_records(lines, separator, first):
        head.append(record)
        # A very wide table is judged by fewer rows, so that the work stays bounded.
        if len(head) >= max(10, min(JUDGED_RECORDS, _JUDGED_CELLS // len(record.cells))):
            break
    return head


def is_prose(cells: list[str]) -> bool:
    return any(cell.startswith(" ") or cell.endswith(":") or fits(DATE, cell) for cell in cells)


def usual_width(head: list[Record]) -> int:
    """The commonest width among the records with a number."""
    widths = Counter(len(record.cells) for record in head if record.has_number)
    # A title with a number in it comes first, so a tie goes to the later width.
    return max(reversed(widths), key=widths.__getitem__, default=len(head[-1].cells) if head else 0)
