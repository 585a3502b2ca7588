"""Where a text's header is, and where its rows begin. It is judged by the first lines."""

import re
from itertools import pairwise
from typing import NamedTuple

from normtrace.readers import spelling
from normtrace.readers.errors import AmbiguousHeaderError, ReadError, quote
from normtrace.readers.options import ReadOptions
from normtrace.readers.records import Record, is_prose, leading_records, usual_width
from normtrace.readers.spelling import DATE, MEASURE, fits, looks_missing, looks_numeric
from normtrace.readers.table import check_width


class Layout(NamedTuple):
    names: list[str]
    header_line: int | None
    first_line: int
    skipped: list[Record]
    """The lines above the table that hold a number, and cannot be passed over as a title."""


def find_layout(opening: str, separator: str, options: ReadOptions, is_csv: bool) -> Layout:
    head, lines = leading_records(opening, separator), opening.split("\n")
    positions = set(map(str, range(1, usual_width(head) + 1)))
    asked = set(map(spelling.fold_name, options.named_columns)) - positions
    head = head[_opening_lines(head, asked) :]
    check_width(width := usual_width(head))
    # Numbers may yet come further down, and if none do, the first cell is reported.
    fitting = [record for record in head if len(record.cells) == width]
    rows = [record for record in fitting if record.has_number] or fitting[1:][-1:]
    if not rows:
        raise ReadError("the file has no rows of numbers")
    above = [record for record in head if record.line < rows[0].line]

    if options.header is not False:
        words = _header_of_words(above, rows, lines, separator)
        top = words or rows[0]
        below = [record for record in rows if record.line > top.line]
        if (
            options.header
            or (below and _has_name(top.cells, asked))
            or _is_header(top, below, is_csv)
            or words
        ):
            skipped = [record for record in above if record.line < top.line and record.has_number]
            names = [top.cells[0].removeprefix("#") or top.cells[0], *top.cells[1:]]
            first = next((record.line for record in head if record.line > top.line), len(lines) + 1)
            # One such line is a title, unless it has a header of its own.
            shapes = {(record.line + 1, len(record.cells)) for record in above}
            is_title = len(skipped) == 1 and (skipped[0].line, len(skipped[0].cells)) not in shapes
            return Layout(names, top.line, first, [] if is_title else skipped)

    # Without a header, lines that lack their number are rows all the same, up to a gap.
    first = rows[0].line
    for record in reversed(above):
        if len(record.cells) == width and (record.line + 1 == first or options.header is False):
            first = record.line
    ranked = rf"# [0-9]+(?:{re.escape(separator)}[^{re.escape(separator)}]*){{{width - 1}}}"
    while first > 1 and separator in ",;|\t" and re.fullmatch(ranked, lines[first - 2]):
        first -= 1  # "# 1" is a label
    skipped = [record for record in above if record.line < first and record.has_number]
    # `numpy.savetxt` writes its header as a comment.
    comment = lines[first - 2] if first > 1 and options.header is None else ""
    for names in (comment[1:].split(separator), comment[1:].split()):
        is_header = _has_name(names, asked) or not any(map(looks_numeric, names))
        if comment.startswith("# ") and len(names) == width and is_header:
            return Layout(names, first - 1, first, skipped)
    return Layout([""] * width, None, first, skipped)


def _opening_lines(head: list[Record], asked: set[str]) -> int:
    """How many records stand above a line of words that is surely the header."""
    for at, record in enumerate(head[:-1]):
        follows_title = at == 1 and head[0].line + 1 < record.line and _names_measure(record.cells)
        if not record.has_number and (follows_title or _has_name(record.cells, asked)):
            return at
    return 0


def _header_of_words(
    above: list[Record], rows: list[Record], lines: list[str], separator: str
) -> Record | None:
    """The header among the lines above the numbers. Any below it are rows, and are reported."""
    width = len(rows[0].cells)
    offers = [record for record in above if _fits_as_names(record, rows[0].cells)]
    if above and len(above[-1].cells) != width and not above[-1].has_number:
        line, cells = above[-1].line, above[-1].cells
        is_short, last_cells = len(cells) == width - 1, [record.cells[-1] for record in rows]
        if is_short and not "".join(last_cells).strip():
            return Record(line, [*cells, ""])  # a separator ends each row
        # Row labels have no name: R saves them in quotation marks, and pandas prints them so.
        top, row = lines[line - 1], lines[rows[0].line - 1]
        is_printed = top[0] == " " and separator == " " and rows[0].cells[0].isdecimal()
        if is_short and not offers and (is_printed or top[0] == row[0] == '"'):
            return Record(line, ["", *cells])
        ends_blank = len(cells) > width and not "".join(cells[width:]).strip()
        # A number in the last field could as well belong under the last name.
        has_notes = len(cells) > width or not any(map(looks_numeric, last_cells))
        if not offers and (
            ends_blank or (cells[1:] and has_notes and spelling.names_index(cells[0]))
        ):
            return Record(line, (cells + [""] * width)[:width])
    if not offers:
        return None
    if named := [record for record in offers if _names_measure(record.cells)]:
        return named[-1]
    # A title fills fewer fields than the header, reads as a sentence, or is set off by a gap.
    if width > 1:
        return max(offers, key=lambda r: (sum(map(bool, r.cells[1:])), not is_prose(r.cells)))
    after_titles = (
        b for a, b in pairwise(offers) if a.line + 1 < b.line or _is_sentence(a.cells[0])
    )
    return [offers[0], *after_titles][-1]


def _fits_as_names(record: Record, row: list[str]) -> bool:
    """Whether a line has words where the row has numbers, and is no title that was padded."""
    if len(record.cells) != len(row) or record.has_number:
        return False
    pairs = list(zip(record.cells, row, strict=True))
    is_padded = not "".join(record.cells[1:]).strip() and "".join(row[1:]).strip()
    is_dated = any(fits(DATE, name) and fits(DATE, cell) for name, cell in pairs)
    has_name = any(looks_numeric(cell) and not looks_missing(name) for name, cell in pairs)
    return has_name and not (is_padded or is_dated)


def _is_header(first: Record, rows: list[Record], is_csv: bool) -> bool:
    """Whether the table's first line names its columns. It asks if the line could be either."""
    cells = [cell.strip() for cell in first.cells]
    below = [cell.strip() for cell in rows[0].cells] if rows else cells
    numbers = [cell for cell in cells if looks_numeric(cell)]
    words = [
        cell
        for cell, datum in zip(cells, below, strict=True)
        if (looks_numeric(datum) or (fits(DATE, datum) and not fits(DATE, cell)))
        and not (looks_numeric(cell) or looks_missing(cell))
    ]
    counting = [str(i) for i in range(len(cells))]  # pandas's names for columns that have none
    is_indexed = any(map(spelling.names_index, words)) and not any("." in n for n in numbers)
    if is_indexed or (numbers and rows and cells == ["", *counting[:-1]]):
        return True
    is_labelled = spelling.names_index(cells[0]) and cells[0] != below[0]
    if numbers:
        is_counting = numbers == counting[: len(numbers)] and not fits(DATE, cells[0])
        are_years = _are_years(numbers) and not _are_years(list(filter(looks_numeric, below)))
        if not (
            rows and (words or is_labelled or are_years or (is_counting and (is_csv or cells[1:])))
        ):
            return False
    elif len(words) != 1 or is_labelled or not re.search("^[0-9]|[.,][0-9]", words[0]):  # as O.31
        return bool(words)

    cell = (numbers or words)[0]
    is_list = not numbers and all(map(looks_numeric, re.split(r"[,;]?\s+", cell)))
    raise AmbiguousHeaderError(
        f"line {first.line}: {quote(cell)} could be a sample or the name of its column: "
        "set `header` to true if it is a name, or to false if it is a sample"
        + "; if it is several samples, set `format` to list"
        * is_list
    ).offering([("header", "true"), ("header", "false")] + [("format", "list")] * is_list)


def _has_name(cells: list[str], asked: set[str]) -> bool:
    return bool(asked) and not asked.isdisjoint(map(spelling.fold_name, cells))


def _names_measure(cells: list[str]) -> bool:
    return any(fits(f"(.*_)?({MEASURE})", cell) for cell in cells)


def _is_sentence(text: str) -> bool:
    return len(text.split()) > 2 and not spelling.ends_in(f"{MEASURE}|errors?", text)


def _are_years(cells: list[str]) -> bool:
    return all(re.fullmatch("(19|20)[0-9]{2}", cell) for cell in cells)
