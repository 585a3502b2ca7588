"""The rows that a spreadsheet adds to sum up the others, which must not pass for samples."""

import re

import numpy as np
import pyarrow as pa

from normtrace.readers import spelling
from normtrace.readers.cells import Mask, matches
from normtrace.readers.table import HEAD_ROWS, Floats

_SUMMARY = r"(grand ?)?(totals?|sum|summe|mean|average|avg)"
# These mark a summary only beside one of the above: Max is also a name.
_STATISTIC = r"count|n|(min|max)(imum)?|median|range|sd|st(an)?d\w*+\.? ?\w*+|var(iance)?"
_MAY_BE_TOTAL = r"(?i)total|\b(sum|summe|somme|suma)\b|gesamt|ergebnis|^\s*all\s*$"
_CLOSING_ROWS = 16
_CONVINCING_TERMS = 8
_ROUNDING = 1e-4  # a spreadsheet saves its cells as it shows them


def find_summaries(cells: pa.Table, numbers: Floats) -> dict[int, str]:
    """The label of each such row. `numbers` is the column that was chosen."""
    start = max(1, len(numbers) - _CLOSING_ROWS)
    closing = (start + np.flatnonzero(~np.isnan(numbers[start:]))).tolist()
    with np.errstate(over="ignore", invalid="ignore"):
        found = _closing_block(cells, closing) | _checked_totals(cells.column(0), numbers)
        return found or (_bare_total(cells.column(0), numbers, closing[-1]) if closing else {})


def find_comments(labels: pa.ChunkedArray) -> dict[int, str]:
    """Rows that begin with "#" and yet fit the table, unless that is how most are labelled."""
    rows = np.flatnonzero(matches(labels, "^#( |[a-z_]+$)")).tolist()
    return {row: labels[row].as_py() for row in rows} if 2 * len(rows) < len(labels) else {}


def _is(pattern: str, label: str) -> bool:
    return bool(re.fullmatch(f"(?:{pattern})[:.]?", spelling.fold(label)))


def _closing_block(cells: pa.Table, closing: list[int]) -> dict[int, str]:
    """Last rows with labels such as Total, Mean and Count."""
    block: dict[int, str] = {}
    for row in reversed(closing):
        texts = ((column, column[row].as_py()) for column in cells.columns)
        column, label = next(pair for pair in texts if pair[1].strip())
        # A word that other rows also have, such as the grade "average", is a category.
        if not _is(f"{_SUMMARY}|{_STATISTIC}", label) or (
            column[:HEAD_ROWS].to_pylist().count(label) > 1
        ):
            break
        block[row] = label
    return block if any(_is(_SUMMARY, label) for label in block.values()) else {}


def _checked_totals(labels: pa.ChunkedArray, numbers: Floats) -> dict[int, str]:
    """Rows such as "East Total", anywhere, if most do hold the sum of their group or of all."""
    ends = labels[:HEAD_ROWS], labels[max(0, len(labels) - _CLOSING_ROWS) :]
    if not any(matches(end, _MAY_BE_TOTAL).any() for end in ends):
        return {}
    marked = matches(labels, _MAY_BE_TOTAL)
    rows, terms = np.flatnonzero(marked), np.where(marked | ~np.isfinite(numbers), 0.0, numbers)
    sums, counts = (np.diff(np.cumsum(x)[rows], prepend=0) for x in (terms, terms != 0))
    of_group = _agree(sums, numbers[rows]) & (counts > 1)
    of_all = _agree(terms.sum(), numbers[rows]) & (np.count_nonzero(terms) > 1)
    if 2 * np.count_nonzero(of_group | of_all) < len(rows):
        return {}
    return {row: labels[row].as_py() for row in rows.tolist()}


def _bare_total(labels: pa.ChunkedArray, numbers: Floats, row: int) -> dict[int, str]:
    """The last number, if it is the sum of the others and that can hardly be chance."""
    last, others = numbers[row], numbers[:row]
    if not np.isfinite(total := others.sum()):
        others = others[np.isfinite(others)]
        total = others.sum()
    if len(others) < 2 or not _agree(total, last):
        return {}
    unlabelled = labels[row - 1].as_py().strip() and not labels[row].as_py().strip()
    towering = len(others) >= _CONVINCING_TERMS and abs(last) / 2 > abs(others).max()
    return {row: f"{last:.15g}"} if unlabelled or towering else {}


def _agree(sums: Floats | np.float64, shown: Floats) -> Mask:
    return abs(sums - shown) < _ROUNDING * abs(shown)
