"""Where a text file's header is, and where its rows begin."""

import re
from typing import NamedTuple

from normtrace.readers import spelling
from normtrace.readers.columns import is_position
from normtrace.readers.errors import AmbiguousColumnError, ReadError, quote
from normtrace.readers.records import Record, usual_width
from normtrace.readers.table import check_width

# After this many rows of decimals, a first row of 0, 1, 2 is no longer a likely sample.
_CONVINCING_ROWS = 10


class Layout(NamedTuple):
    names: list[str]
    header_line: int
    """The header's line, or the first row's if there is no header."""
    first_line: int


def find_layout(head: list[Record], wanted: list[str], separator: str) -> Layout:
    """`head` is the file's first records, and `wanted` the columns that the caller asked for."""
    head = _without_opening_comments(head)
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
    if not offers and _is_header_of_numbers(rows, head[start].line, asked, bool(wanted)):
        offers = [(head[start], rows[0])]
    if start and _may_label_rows(last := head[start - 1], rows):
        named = _has_any(last.cells, asked) or (bool(offers) and offers[-1][0] == last)
        usual = separator in " \t" and (rows[0][0] == "1" or not rows[0][0].isdigit())
        if named or (usual and not offers):
            offers = [*(offer for offer in offers if offer[0] != last), (last, ["", *last.cells])]
    if offers:
        header, names = _likeliest(offers, asked)
        return Layout(names, header.line, head[head.index(header) + 1].line)

    # Without a header, rows that lack their number are still rows.
    while start:
        above = head[start - 1]
        adjoins = len(above.cells) == width and above.line + 1 == head[start].line
        if not (adjoins or _is_broken_row(above.cells, width)):
            break
        start -= 1
    return Layout([""] * width, head[start].line, head[start].line)


def _without_opening_comments(head: list[Record]) -> list[Record]:
    """A line such as "# seed,42" would pass for the first row. Others may be the header."""
    count = next((i for i, record in enumerate(head) if not record.cells[0].startswith("# ")), 0)
    return [record for record in head[:count] if not record.has_number] + head[count:]


def _without_preamble(head: list[Record], width: int, asked: set[str]) -> list[Record]:
    """Lines such as "Account,12345" above the header would pass for the first rows."""

    def is_wanted(name: str) -> bool:
        return _has_any([name], asked) if asked else spelling.names_measure(name)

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


def name_from_comment(layout: Layout, text: str) -> Layout:
    """`numpy.savetxt` writes its header as a comment."""
    line = layout.header_line
    if not any(layout.names) and line > 1:
        above = text.split("\n", line)[line - 2]
        names = above[1:].split()
        fits = len(names) == len(layout.names) and not any(map(spelling.looks_numeric, names))
        if above.startswith("# ") and fits:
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
    if _is_broken_row(names, width) and not _has_any(names, asked):
        return None
    # A spreadsheet pads a title with empty fields, so only the first column may lack a name.
    below_blanks = [cell for name, cell in zip(names[1:], row[1:], strict=True) if not name.strip()]
    only_first = len(below_blanks) == width - 1 and any(map(str.strip, below_blanks))
    return None if only_first or any(map(spelling.looks_numeric, below_blanks)) else names


def _has_any(names: list[str], asked: set[str]) -> bool:
    return not asked.isdisjoint(map(spelling.fold_name, names))


def _may_label_rows(header: Record, rows: list[list[str]]) -> bool:
    """R gives its row labels no field in the header."""
    cells, labels = header.cells, [row[0] for row in rows]
    if len(cells) != len(rows[0]) - 1 or _is_broken_row(cells, len(cells)):
        return False
    # Or else it is the last column that has no name, and holds notes.
    ends = [row[-1].strip() for row in rows]
    notes = spelling.names_measure(cells[-1]) and not any(map(spelling.looks_numeric, ends))
    if notes or not all(ends) or len(set(labels)) < len(labels):
        return False
    return all(map(str.isdigit, labels)) or not any(map(spelling.looks_numeric, labels))


def _is_broken_row(cells: list[str], width: int) -> bool:
    """Whether a record with no proper number is a row all the same."""
    filled = [cell for cell in cells if cell.strip()]
    return (
        all(map(spelling.looks_missing, filled))
        or any(map(spelling.looks_numeric, filled))
        or any(all(map(spelling.looks_numeric, re.split(r"[,;]?\s+", c.strip()))) for c in filled)
        or any(re.fullmatch(r"(\S++ )?\W*+[0-9]++[.,][0-9.,]++\W*+", cell) for cell in filled)
        or (len(cells) == width and any(map(spelling.looks_like_date, filled)))
        or (len(cells) == width and any(cell.lower() in ("na", "n/a", "null") for cell in filled))
    )


def _likeliest(offers: list[tuple[Record, list[str]]], asked: set[str]) -> tuple[Record, list[str]]:
    """The header among lines of words. Those below it become rows, and are reported as such."""
    for offer in reversed(offers):
        if _has_any(offer[1], asked):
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


def _is_header_of_numbers(rows: list[list[str]], line: int, asked: set[str], chosen: bool) -> bool:
    """Whether the first record with a number is a header, like "date,2024" or pandas's ",0"."""
    first, rest = [cell.strip() for cell in rows[0]], rows[1:]
    if not rest:
        return False
    if _has_any(first, asked):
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
    years = labels and all(re.fullmatch("(19|20)[0-9]{2}", name) for name in names)
    if not (years or names == _counting(len(names))):
        return False
    if not all(re.search("[.,e]", cell) for cell in cells):
        return False
    # A program that writes 2.0 or 0.8414709848 would have written a loss of 0 as 0.0.
    printed = len(rest) > 2 and any(len(cell) > 9 or cell.endswith(".0") for cell in cells)
    likely = bool(years or printed or len(rest) >= _CONVINCING_ROWS)
    if len(names) == 1 and not chosen and (likely or labels):
        raise AmbiguousColumnError(
            f"line {line}: {quote(names[0])} could be a loss, or the name of its column: "
            f"set `column` to {names[0]} if it is a name, or to {len(first)} if it is a loss"
        ).offering([names[0], str(len(first))])
    return likely and len(names) > 1


def _counting(count: int) -> list[str]:
    """The names that pandas gives to columns that have none."""
    return [str(i) for i in range(count)]
