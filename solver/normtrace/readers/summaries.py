"""The rows that a spreadsheet adds to sum up the others. They are told by their labels alone."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from normtrace._arrays import Flags, Floats
from normtrace.readers.cells import matches
from normtrace.readers.errors import InvalidCellError, quote
from normtrace.readers.spelling import NOTE, fits
from normtrace.readers.table import CLOSING_ROWS, HEAD_ROWS, Table

_SUFFIX = r"( \(.*\))?[:.]?"
_TOTAL = r"(.* )?(grand|sub)?-?totals?|gesamt\w*|summe|.* ergebnis"
_SUMMARY = rf"({_TOTAL}|sum|somme|suma|mean|median|average|avg|mittelwert|all|overall){_SUFFIX}"
# These mark a summary only beside one of the above: Max is also a name.
_STATISTIC = rf"(count|n|(min|max)(imum)?|range|st(an)?d[a-z]*\.?( [a-z]+)?|var(iance)?){_SUFFIX}"
# And these only below one: SE is also Sweden.
_SPREAD = rf"(sd|sem?|iqr|25%|50%|75%){_SUFFIX}"
_DOUBTFUL = rf"(totals?|sum|average)\b.*|{NOTE}"
_ANYWHERE = rf"(?i)^\s*({_TOTAL}){_SUFFIX}\s*$"


class _Summary(NamedTuple):
    label: str
    certain: bool
    """Whether the label says that this is no sample. Otherwise it only suggests so."""


def summaries_to_drop(
    table: Table, columns: list[pa.ChunkedArray], numbers: Floats | Flags, *, has_first: bool
) -> list[int]:
    """It asks about any that `drop_missing` does not cover. `columns` may hold the first column."""
    found: dict[int, _Summary] = {}
    for position, labels in enumerate(columns):
        if len(labels) == len(numbers) > 0:
            found |= _closing(labels, numbers, has_first and not position) if table.is_end else {}
            found |= _totals(labels)
    if has_first and table.commented_rows:
        found |= dict.fromkeys(
            table.commented_rows, _Summary(table.cell(0, table.commented_rows[0]), True)
        )
    asked = sorted(r for r, s in found.items() if not (s.certain and table.options.drop_missing))
    if not asked:
        return list(found)
    label, certain = found[asked[0]]
    advice, choices = table.leaving_out(asked)
    if certain and not table.options.drop_missing:
        advice, choices = "leave it out with `drop_missing`", [("drop_missing", "true")]
    row = f"the row {quote(label)}" if label.strip() else "the row with no label"
    raise InvalidCellError(
        f"{table.place(asked[0])}: {row} looks like a summary or a comment: {advice}, "
        "or set `keep_summaries` if it is a sample"
    ).offering([*choices, ("keep_summaries", "true")])


def may_have_summaries(first: pa.ChunkedArray, last: pa.ChunkedArray) -> bool:
    """By a column's two ends, for formats in which the rest is costly to unpack."""
    closing = rf"(?i)^\s*({_SUMMARY}|{_DOUBTFUL}|)\s*$"
    return bool(last.null_count or matches(last, closing).any() or matches(first, _ANYWHERE).any())


def _closing(
    labels: pa.ChunkedArray, numbers: Floats | Flags, is_first: bool
) -> dict[int, _Summary]:
    """Among the last rows, those from a label such as Mean to the end, with statistics above it."""
    start = max(1, len(labels) - CLOSING_ROWS)
    last = enumerate(labels[start:].to_pylist(), start)
    texts = {row: label or "" for row, label in last if not np.isnan(numbers[row])}
    marked = [row for row in texts if fits(f"{_SUMMARY}|{_DOUBTFUL}" + "|" * is_first, texts[row])]
    if not marked:
        return {}
    # A label that comes twice is a category, such as the grade "average".
    head = [label or "" for label in labels[:HEAD_ROWS].to_pylist()]
    single = [row for row in texts if texts[row] not in head[:row] + head[row + 1 :]]
    summaries = [row for row in single if fits(_SUMMARY, texts[row])]

    found: dict[int, _Summary] = {}
    for row in reversed(texts):
        known = f"{_SUMMARY}|{_STATISTIC}"
        known += f"|{_SPREAD}" if summaries and row > summaries[0] else ""
        is_known = fits(known, texts[row])
        if row not in single or not (is_known or row in marked):
            break
        if summaries or row in marked:
            found[row] = _Summary(texts[row], is_known)
    # A Mean above a label that is not known could be a summary, or the name of a model.
    if above := [row for row in summaries if row not in found and not fits(_TOTAL, texts[row])]:
        return {row: _Summary(texts[row], False) for row in texts if row >= above[0]}
    return found if marked[-1] in found else {}


def _totals(labels: pa.ChunkedArray) -> dict[int, _Summary]:
    # Subtotals show among the first rows or the last, so most files need no look at the rest.
    ends = pa.chunked_array(labels[:HEAD_ROWS].chunks + labels[-CLOSING_ROWS:].chunks, labels.type)
    if not matches(ends, _ANYWHERE).any():
        return {}
    rows = np.flatnonzero(matches(labels, _ANYWHERE)).tolist()
    if 2 * len(rows) > len(labels):  # that is how the samples are labelled
        return {}
    return dict.fromkeys(rows, _Summary(labels[rows[0]].as_py(), True))  # one is reported
