"""Which columns hold the losses and the weights."""

import re
from collections.abc import Sequence

from normtrace._runtime.checkpoints import pause
from normtrace.readers import spelling
from normtrace.readers.errors import (
    AmbiguousColumnError,
    Choice,
    UnknownColumnError,
    encoding_advice,
    listing,
    quote,
)
from normtrace.readers.table import HEAD_ROWS, Table

_JUDGED_CELLS = 200_000
_WRAPPED_NUMBER = re.compile(r"(?:[=(\[]|[a-z\"]: ?) ?[+-]?[0-9]+[.e][0-9+-]")  # tensor(0.5)
_FRACTION = re.compile(r"[.,]0*[1-9]")


def is_position(wanted: str, width: int) -> bool:
    return wanted.strip() in map(str, range(1, width + 1))


def find(table: Table, wanted: str, option: str = "column") -> int:
    """By name, then by name in any case and spacing, then by position from 1."""
    for fold in (str.strip, spelling.fold_name):
        found = [i for i, name in enumerate(table.names) if fold(name) == fold(wanted)]
        if len(found) == 1:
            return found[0]
        if found:
            raise AmbiguousColumnError(
                f"{table.heading} has {len(found)} columns named {quote(wanted)}: "
                f"set `{option}` to a position, such as {found[0] + 1} or {found[1] + 1}"
            ).offering([(option, str(i + 1)) for i in found[:100]])
    if is_position(wanted, len(table.names)):
        return int(wanted) - 1
    names, choices = _offer(table, range(len(table.names)), option)
    undecoded = encoding_advice("".join(table.names))
    raise UnknownColumnError(
        f"{table.heading} has no column {quote(wanted)}: "
        f"set `{option}` to one of {names}{undecoded}"
    ).offering([("encoding", "cp1252")] * bool(undecoded) + choices)


def find_weights(table: Table) -> dict[str, int]:
    """The column of weights, if there is one, under the key "weights" or "log_weights"."""
    options = table.options
    if options.weight_column:
        return {"weights": find(table, options.weight_column, "weight_column")}
    if options.log_weight_column:
        return {"log_weights": find(table, options.log_weight_column, "log_weight_column")}
    # The names of a request's fields need no option. An empty one says to do without weights.
    if "losses" not in table.names or "" in (options.weight_column, options.log_weight_column):
        return {}
    if options.column and table.names[find(table, options.column)] != "losses":
        return {}
    return {key: find(table, key) for key in ("weights", "log_weights") if key in table.names}


def candidates(table: Table, taken: Sequence[int]) -> list[int]:
    """The columns that could hold losses. When in doubt they could, and the user is asked."""
    return [i for i in range(len(table.names)) if i not in taken and is_candidate(table, i)]


def choose_losses(table: Table, weights: Sequence[int]) -> int:
    others = [i for i in range(len(table.names)) if i not in weights]
    found = others if len(others) == 1 else candidates(table, weights)
    named = [i for i in found if spelling.fits("loss|losses", table.names[i])]
    weighty = [i for i in found if spelling.names_weight(table.names[i])]
    counts = [i for i in found if spelling.ends_in("n|counts?|freq|frequency", table.names[i])]
    if len(found) == 1 and not weighty:
        return found[0]
    if len(named) == 1 and (weights or not (weighty or counts)):
        return named[0]

    names, choices = _offer(table, found or range(len(table.names)))
    choices += table.other_readings
    if not found:
        raise UnknownColumnError(
            f"{table.heading} has no column that looks like losses: set `column` to one of {names}"
        ).offering(choices)
    problem = (
        f"{len(found)} columns of numbers" if len(found) > 1 else "only weights, by their name"
    )
    advice = "" if weights else ", and any weights with `weight_column`"
    advice += "; if each is one sample, set `header` to false" * bool(table.other_readings)
    raise AmbiguousColumnError(
        f"{table.heading} has {problem} ({names}): choose the losses with `column`{advice}"
    ).offering(choices)


def is_candidate(table: Table, column: int) -> bool:
    pause()
    name = table.names[column]
    if spelling.ends_in("loss|losses", name):
        return True
    # A very wide table is judged by fewer rows, so that the work stays bounded.
    rows = min(HEAD_ROWS, _JUDGED_CELLS // len(table.names))
    head = table.head(column, rows)
    # pandas and R leave the name of their row labels blank.
    if spelling.names_index(name) or (column == 0 and not name and any(table.names)):
        fractions = filter(_FRACTION.search, head)
        return not re.search("stamp|date", name.lower()) and any(
            map(spelling.looks_numeric, fractions)
        )
    if all(map(spelling.looks_missing, head)):
        return bool(name) and (len(head) == rows or spelling.ends_in(spelling.MEASURE, name))
    return any(
        spelling.looks_numeric(cell) or _WRAPPED_NUMBER.search(cell[:400]) for cell in set(head)
    )


def _offer(
    table: Table, columns: Sequence[int], option: str = "column"
) -> tuple[str, list[Choice]]:
    labels = [table.selectors[i] for i in columns[:100]]
    return listing(labels), [(option, name) for name in labels]
