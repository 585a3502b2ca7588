"""Headers that leave a column unnamed, like R's, or that name it by a number, like pandas's."""

import re
from itertools import pairwise

from normtrace.readers import spelling
from normtrace.readers.errors import AmbiguousColumnError, ReadError, quote
from normtrace.readers.records import Record, is_broken_row

# After this many rows of decimals, a first row of 0, 1, 2 is no longer a likely sample.
_CONVINCING_ROWS = 10


def is_one_name_short(header: Record, rows: list[list[str]]) -> bool:
    width = len(header.cells)
    is_filled = any(row[-1].strip() for row in rows)
    return width == len(rows[0]) - 1 and is_filled and not is_broken_row(header.cells, width)


def has_row_labels(
    header: Record, rows: list[list[str]], asked: set[str], quoted: bool, only_header: bool
) -> bool:
    """Whether the column with no name is the first, as R writes it, and not the last."""
    names, labels = header.cells, [row[0] for row in rows]
    words = not any(map(spelling.looks_numeric, labels))
    if only_header and (words or labels[0] == "1"):
        return True
    is_unique = len(set(labels)) == len(labels) and (words or all(map(str.isdigit, labels)))
    if not is_unique or (spelling.names_labels(names[0]) and not quoted):
        return False
    for name, left, right in zip(names, rows[0], rows[0][1:], strict=False):
        either = spelling.looks_numeric(left) and spelling.looks_numeric(right)
        if either and spelling.has_name([name], asked) and not quoted:
            raise ReadError(
                f"line {header.line} has one name too few, so {quote(name)} could be either of "
                "two columns: name the first column, or the last"
            )
    return quoted


def is_header_of_numbers(rows: list[list[str]], line: int, asked: set[str], chosen: bool) -> bool:
    """Whether the first record with a number is a header, like "date,2024" or pandas's ",0"."""
    first, rest = [cell.strip() for cell in rows[0]], rows[1:]
    if not rest:
        return False
    if spelling.has_name(first, asked):
        return True
    corner, below = first[0], rest[0][0].strip()
    if spelling.looks_like_date(below) and corner.replace(" ", "").isalpha():
        return not spelling.looks_missing(corner)
    if spelling.names_labels(corner) and corner != below:
        # Years and stock codes make names, but decimals do not.
        names_are_whole = not any("." in cell for cell in first)
        rows_are_not = any(re.search("[.,]", cell) for row in rest for cell in row[1:])
        return spelling.looks_numeric(below) or (names_are_whole and rows_are_not)
    if first == ["", *_counting(len(first) - 1)]:
        return len(first) > 1

    labels = next(i for i, cell in enumerate(first) if spelling.looks_numeric(cell))
    names, cells = first[labels:], [cell.strip() for row in rest for cell in row[labels:]]
    years = labels > 0 and _are_years(names)
    if not (years or names == _counting(len(names))) or re.search("[0-9]", "".join(first[:labels])):
        return False
    if not all(re.search("[.,e]", cell) for cell in cells):
        return False
    if len(names) > 1:
        return years or len(rest) >= _CONVINCING_ROWS
    # A program that writes 2.0 or 0.8414709848 would have written a loss of 0 as 0.0.
    printed = len(rest) > 2 and any(len(cell) > 9 or cell.endswith(".0") for cell in cells)
    if not chosen and (labels or printed or len(rest) >= _CONVINCING_ROWS):
        raise AmbiguousColumnError(
            f"line {line}: {quote(names[0])} could be a loss, or the name of its column: "
            f"set `column` to {names[0]} if it is a name, or to {len(first)} if it is a loss"
        ).offering([names[0], str(len(first))])
    return False


def _are_years(names: list[str]) -> bool:
    if not all(re.fullmatch("(19|20)[0-9]{2}", name) for name in names):
        return False
    return {int(b) - int(a) for a, b in pairwise(names)} in (set(), {1}, {-1})


def _counting(count: int) -> list[str]:
    """The names that pandas gives to columns that have none."""
    return [str(i) for i in range(count)]
