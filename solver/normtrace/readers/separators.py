"""What separates the numbers of a text: the fields of a table, or the items of a list."""

import re
from itertools import pairwise
from typing import NamedTuple

from normtrace.readers.errors import AmbiguousNumberError, Choice, ReadError, quote
from normtrace.readers.options import DECIMALS, SEPARATORS, ReadOptions
from normtrace.readers.records import Record, is_prose, leading_records, usual_width
from normtrace.readers.spelling import looks_numeric

NONE = SEPARATORS["none"]


def find_separator(opening: str, options: ReadOptions) -> str:
    """The mark that splits the lines with numbers evenly, and best of all the line above them."""
    splits = [_Split.of(opening, mark) for mark in SEPARATORS.values() if mark in opening]
    splits = [split for split in splits if split.width > 1 and split.rows]
    # A title or a note can add a few rows to the wrong separator's count, but cannot double it.
    most = max((split.rows for split in splits), default=0)
    splits = [split for split in splits if 2 * split.rows >= most]
    if not splits:
        return NONE
    best = next((split for split in splits if split.has_plain_header), splits[0])
    whole = [record for record in _Split.of(opening, NONE).head if record.has_number]
    if len(whole) < best.rows or (best.separator not in ", " and len(whole) == best.rows):
        return best.separator

    # Lines like "1,5" or "1 234" are one number or two. A header may tell which.
    if best.separator == "," and options.decimal == "comma":
        return NONE
    if best.separator == "," and (best.has_plain_header or whole[0].cells == [",0"]):
        return ","  # ",0" is pandas's header for a Series with no name
    above = [record for record in best.head if record.line < whole[0].line]
    titled = above and len(above[-1].cells) != best.width
    line, cell = whole[0].line, whole[0].cells[0]
    if (
        titled
        or len(whole) > best.rows
        or options.decimal
        or not re.search("[0-9][, ] ?[0-9]", cell)
    ):
        return NONE
    if options.column and not above:
        return best.separator
    name = "comma" if best.separator == "," else "space"
    raise _one_or_several(line, cell, ("separator", name) if best.head[1:] else ("format", "list"))


def _one_or_several(line: int, text: str, several: Choice) -> AmbiguousNumberError:
    return AmbiguousNumberError(
        f"line {line}: {quote(text)} could be one number or several: set `decimal` to point or "
        f"comma if it is one, or `{several[0]}` to {several[1]} if it is several"
    ).offering([*(("decimal", mark) for mark in DECIMALS), several])


class _Split(NamedTuple):
    """What one separator makes of the first lines."""

    separator: str
    head: list[Record]
    width: int
    rows: int

    @classmethod
    def of(cls, opening: str, separator: str) -> "_Split":
        try:
            head = leading_records(opening, separator)
        except ReadError:  # under the wrong separator, a wide line is one overlong field
            head = []
        width = usual_width(head)
        return cls(
            separator, head, width, sum(len(r.cells) == width and r.has_number for r in head)
        )

    @property
    def has_plain_header(self) -> bool:
        """Whether the line above the numbers splits as they do, and not as a sentence would."""
        pairs = pairwise(self.head)
        above = next((a for a, b in pairs if b.has_number and len(b.cells) == self.width), None)
        if not above or above.has_number or self.separator == " ":
            return False
        return len(above.cells) == self.width and not is_prose(above.cells)


def is_list_on_one_line(text: str) -> bool:
    if re.match(r"\s*+.*+\s*+\S", text):  # a second line
        return False
    items = [looks_numeric(item) for item in re.findall(r'[^,;\s"]+', text.lstrip()[:1000])[:3]]
    return (items[:1] == [True] or items[1:] == [True, True]) and not looks_numeric(text)


def one_number_a_line(text: str, decimal: str | None, *, certain: bool) -> str:
    """`certain` says that the user called it a list, so that 1,234 is two numbers by default."""
    if certain and re.search(r"(?:^|\s)(?:\.\.\.|…),?\s", text):
        raise ReadError("the list was cut short at '...' when it was printed: save all of it")
    if text.lstrip().startswith("[1] "):  # R prints the index of each line's first number
        text = re.sub(r"(?m)^ *\[[0-9]+\] ", "", text)
    text = text.strip().removeprefix("[").removesuffix("]").strip().rstrip(",;")
    # The first of these to occur is the separator, so that "1,5; 2,5" keeps its decimal commas.
    marks = (";", "\t", ", ", " ", "," if decimal != "comma" else "\n")
    separator = next((mark for mark in marks if mark in text), "\n")
    if separator == ", " and not decimal and (tight := re.search(r"[0-9],[0-9]", text)):
        if not certain:
            raise _one_or_several(1, tight[0], ("format", "list"))
        separator = ","
    if separator in " \n":
        return text.replace(" ", "\n")
    if "\n" in text:
        text = re.sub(rf"(?:{separator.strip(' ')})? *+\n\s*+", separator, text)
    lines = text.replace(f"{separator} ", separator).replace(separator, "\n")
    # An empty field is a missing value, which an empty line would hide. Twice, since they overlap.
    return lines.replace("\n\n", '\n""\n').replace("\n\n", '\n""\n')
