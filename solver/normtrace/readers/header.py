"""Where a text file's header is, and where its rows begin."""

import re
from typing import NamedTuple

from normtrace.readers import spelling
from normtrace.readers.columns import is_position
from normtrace.readers.errors import AmbiguousColumnError, ReadError, quote
from normtrace.readers.records import Record, is_broken_row, leading_records, opening, usual_width
from normtrace.readers.table import check_width
from normtrace.readers.unnamed import has_row_labels, is_header_of_numbers, is_one_name_short


class Layout(NamedTuple):
    names: list[str]
    header_line: int
    """The header's line, or the first row's if there is no header."""
    first_line: int


def find_layout(text: str, wanted: list[str], separator: str) -> Layout:
    """`wanted` holds the columns that the caller asked for."""
    lines = opening(text).split("\n")
    head = _without_opening_comments(leading_records(text, separator), wanted)
    return _name_from_comment(_layout_of(head, lines, wanted, separator), lines)


def _layout_of(head: list[Record], lines: list[str], wanted: list[str], separator: str) -> Layout:
    width, _ = usual_width(head)
    if not width:
        # Numbers may yet come further down, and if none do, the first cell is reported.
        if len(head) < 2:
            raise ReadError("the file has no rows of numbers")
        width = len(head[-1].cells)
    check_width(width)
    asked = {spelling.fold_name(name) for name in wanted if not is_position(name, width)}
    head = _without_preamble(head, width, asked)
    start = next(
        (i for i, record in enumerate(head) if record.has_number and len(record.cells) == width),
        len(head) - 1,
    )
    rows = [record.cells for record in head[start:] if len(record.cells) == width]

    offers = [
        (record, names)
        for record in head[:start]
        if (names := _as_names(record.cells, rows[0], separator, asked))
    ]
    if not offers and is_header_of_numbers(rows, head[start].line, asked, bool(wanted)):
        offers = [(head[start], rows[0])]
    if start and is_one_name_short(last := head[start - 1], rows):
        quoted = all(lines[record.line - 1].startswith('"') for record in (last, head[start]))
        if has_row_labels(last, rows, asked, quoted, not offers and separator in " \t"):
            offers = [*(offer for offer in offers if offer[0] != last), (last, ["", *last.cells])]
    if offers:
        header, names = _likeliest(offers, asked)
        return Layout(names, header.line, head[head.index(header) + 1].line)

    # Without a header, rows that lack their number are still rows.
    while start:
        above = head[start - 1]
        adjoins = len(above.cells) == width and above.line + 1 == head[start].line
        if not (adjoins or is_broken_row(above.cells, width)):
            break
        start -= 1
    return Layout([""] * width, head[start].line, head[start].line)


def _without_opening_comments(head: list[Record], wanted: list[str]) -> list[Record]:
    """A line such as "# seed,42" would pass for the first row. Others may be the header."""
    count = next((i for i, row in enumerate(head) if not re.match(r"# [^\W\d]", row.cells[0])), 0)
    asked = {spelling.fold_name(name) for name in wanted if not is_position(name, 9)}
    kept = [
        row for row in head[:count] if not row.has_number or spelling.has_name(row.cells, asked)
    ]
    return kept + head[count:]


def _without_preamble(head: list[Record], width: int, asked: set[str]) -> list[Record]:
    """Lines such as "Account,12345" above the header would pass for the first rows."""

    def is_wanted(name: str) -> bool:
        return spelling.has_name([name], asked) if asked else spelling.names_measure(name)

    at = next((i for i, record in enumerate(head[:-1]) if any(map(is_wanted, record.cells))), 0)
    header, above = head[at], head[:at]
    passes_for_row = any(len(record.cells) == width and record.has_number for record in above)
    if not passes_for_row or header.has_number or len(header.cells) != width:
        return head
    columns = zip(header.cells, head[at + 1].cells, strict=False)
    names = [
        name.strip() for name, cell in columns if is_wanted(name) and spelling.looks_numeric(cell)
    ]
    if not names:
        return head
    # One line before a gap is a title. More could be a table, which must not be dropped unasked.
    if asked or (len(above) == 1 and above[0].line + 1 < header.line):
        return head[at:]
    raise AmbiguousColumnError(
        f"line {header.line} looks like the header, but has numbers above it: set `column` to "
        f"{quote(names[0])} to read from there on, or delete the line"
    ).offering(names)


def _name_from_comment(layout: Layout, lines: list[str]) -> Layout:
    """`numpy.savetxt` writes its header as a comment."""
    line = layout.header_line
    if not any(layout.names) and line > 1:
        above = lines[line - 2]
        names = above[1:].split()
        if above.startswith("# ") and len(names) == len(layout.names):
            return Layout(names, line - 1, layout.first_line)
    return layout._replace(names=[layout.names[0].removeprefix("# "), *layout.names[1:]])


def _as_names(
    cells: list[str], row: list[str], separator: str, asked: set[str]
) -> list[str] | None:
    """The cells as one name for each column, or None if they are a title or a row."""
    width = len(row)
    if len(cells) > width and separator == " ":
        return None
    names = (cells + [""] * width)[:width]
    if is_broken_row(names, width) and not spelling.has_name(names, asked):
        return None
    # A spreadsheet pads a title with empty fields, so only the first column may lack a name.
    below_blanks = [cell for name, cell in zip(names[1:], row[1:], strict=True) if not name.strip()]
    only_first = len(below_blanks) == width - 1 and any(map(str.strip, below_blanks))
    return None if only_first or any(map(spelling.looks_numeric, below_blanks)) else names


def _likeliest(offers: list[tuple[Record, list[str]]], asked: set[str]) -> tuple[Record, list[str]]:
    """The header among lines of words. Those below it become rows, and are reported as such."""
    for offer in reversed(offers):
        if spelling.has_name(offer[1], asked):
            return offer
    # A gap sets a title off from the table.
    block = offers[-1:]
    for offer in reversed(offers[:-1]):
        if offer[0].line + 1 < block[0][0].line:
            break
        block.insert(0, offer)
    # Only in a lone column can a title fill every field.
    for offer in reversed(offers if len(offers[0][1]) > 1 else block):
        if any(map(spelling.names_measure, offer[1])):
            return offer
    # A title is a phrase, and a name is more often one word.
    return next((offer for offer in block if " " not in offer[1][0].strip()), block[-1])
