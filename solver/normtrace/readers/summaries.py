"""The rows that a spreadsheet adds to sum up the others. They are told by their labels alone."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normtrace._arrays import Flags, Floats
from normtrace.readers.cells import matches
from normtrace.readers.spelling import NOTE, fits
from normtrace.readers.table import HEAD_ROWS

_TOTAL = r"(.* )?(grand|sub)?-?totals?|gesamt\w*|summe|.* ergebnis"
_SUMMARY = rf"{_TOTAL}|sum|somme|suma|mean|median|average|avg|mittelwert|all|overall"
# These mark a summary only beside one of the above: Max is also a name.
_STATISTIC = r"count|n|(min|max)(imum)?|range|sd|st(an)?d[a-z]*\.?( [a-z]+)?|var(iance)?"
_SUFFIX = r"( \(.*\))?[:.]?"
_ANYWHERE = rf"(?i)^\s*({_TOTAL}){_SUFFIX}\s*$"
_CLOSING_ROWS = 16


class Summary(NamedTuple):
    label: str
    certain: bool
    """Whether the label says that this is no sample. Otherwise it only suggests so."""


def find_summaries(
    labels: pa.ChunkedArray, numbers: Floats | Flags, *, first: bool
) -> dict[int, Summary]:
    """By row. `labels` is a column of text, or its last rows, and may be the table's `first`."""
    if (offset := len(numbers) - len(labels)) < 0 or not len(labels):
        return {}
    numbers = numbers[offset:]
    start = max(1, len(labels) - _CLOSING_ROWS)
    closing = (start + np.flatnonzero(~np.isnan(numbers[start:]))).tolist()

    found: dict[int, Summary] = {}
    for row in reversed(closing):
        label = labels[row].as_py() or ""
        certain = fits(f"({_SUMMARY}|{_STATISTIC}){_SUFFIX}", label)
        if not (certain or fits(rf"(totals?|sum|average)\b.*|{NOTE}" + "|" * first, label)):
            break
        if labels[row].as_py() in labels[: min(HEAD_ROWS, row)].to_pylist():
            break  # a category, such as the grade "average"
        found[row] = Summary(label, certain)
    if not any(fits(f"({_SUMMARY}){_SUFFIX}", summary.label) for summary in found.values()):
        found = {row: summary for row, summary in found.items() if not summary.certain}

    # Subtotals show among the first rows or the last, so most files need no look at the rest.
    ends = matches(labels[:HEAD_ROWS], _ANYWHERE).any() or matches(labels[start:], _ANYWHERE).any()
    marked = matches(labels, _ANYWHERE) if ends else np.zeros(len(labels), bool)
    if first and pc.any(pc.starts_with(labels, "#")).as_py():
        marked |= matches(labels, "^#( |[a-z_]+$)")  # a row that was commented out
    if 0 < 2 * marked.sum() <= len(labels):  # if it is most, that is how the samples are labelled
        rows = np.flatnonzero(marked).tolist()
        found |= dict.fromkeys(rows, Summary(labels[rows[0]].as_py(), True))  # one is reported
    return {offset + row: summary for row, summary in found.items()}
