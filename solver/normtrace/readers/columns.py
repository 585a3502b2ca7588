"""Which columns hold the losses and the weights."""

from itertools import pairwise

from normtrace.readers import spelling
from normtrace.readers.errors import AmbiguousColumnError, ReadError, UnknownColumnError, quote
from normtrace.readers.table import HEAD_ROWS, Table

_JUDGED_CELLS = 200_000
_JUDGED_WRAPPERS = 5
_LISTED = 8
_OFFERED = 100
_LONGEST_OFFER = 80
# Fewer whole numbers than this, under a name that says nothing, may well be the losses.
_CONVINCING_COUNT = 20


def choose_columns(
    table: Table, column: str | None, weight_column: str | None
) -> tuple[int, int | None]:
    weights = None if weight_column is None else _find(table, weight_column, "weight_column")
    losses = _only_measure(table, weights) if column is None else _find(table, column, "column")
    if losses == weights:
        raise ReadError("`column` and `weight_column` name the same column: change one")
    return losses, weights


def label(table: Table, column: int) -> str:
    """The value of `column=` that selects this column."""
    name = table.names[column]
    usable = 0 < len(name) <= _LONGEST_OFFER and table.names.count(name) == 1
    return name if usable else str(column + 1)


def _find(table: Table, wanted: str, option: str) -> int:
    """By name, then by name in any case and spacing, then by position from 1."""
    everything = list(range(len(table.names)))
    for fold in (str.strip, spelling.fold_name):
        name = fold(wanted)
        found = [i for i in everything if fold(table.names[i]) == name]
        if len(found) == 1:
            return found[0]
        if found:
            positions = [str(i + 1) for i in found[:_OFFERED]]
            raise AmbiguousColumnError(
                f"{table.heading()} has {len(found)} columns named {quote(wanted)}: "
                f"set `{option}` to a position, such as {positions[0]} or {positions[1]}"
            ).offering(positions)
    if is_position(wanted, len(everything)):
        return int(wanted) - 1
    raise UnknownColumnError(
        f"{table.heading()} has no column {quote(wanted)}: "
        f"set `{option}` to one of {_listing(table, everything)}"
    ).offering(_offers(table, everything))


def is_position(wanted: str, width: int) -> bool:
    return wanted.strip() in map(str, range(1, width + 1))


def _only_measure(table: Table, weights: int | None) -> int:
    others = [i for i in range(len(table.names)) if i != weights]
    if len(others) == 1:
        return others[0]
    if not others:
        raise ReadError("the file has no column for the losses besides `weight_column`")
    measures = [i for i in others if _is_measure(table, i)]
    if len(measures) == 1 and not spelling.names_measure(table.names[measures[0]]):
        measures = [i for i in others if i in measures or _wraps_numbers(table, i)]
    if len(measures) == 1:
        named = [i for i in others if spelling.names_loss(table.names[i])]
        if not named or measures[0] in named:
            return measures[0]
        raise AmbiguousColumnError(
            f"{table.heading()}: column {_listing(table, named[:1])} holds words, not numbers: "
            f"correct it, or set `column` if the losses are in {_listing(table, measures)}"
        ).offering(_offers(table, measures))
    if not measures:
        raise UnknownColumnError(
            f"{table.heading()} has no column that looks like losses: "
            f"set `column` to one of {_listing(table, others)}"
        ).offering(_offers(table, others))
    hint = ", and any weights with `weight_column`" if weights is None else ""
    raise AmbiguousColumnError(
        f"{table.heading()} has {len(measures)} columns of numbers "
        f"({_listing(table, measures)}): choose the losses with `column`{hint}"
    ).offering(_offers(table, measures))


def _is_measure(table: Table, column: int) -> bool:
    """Whether the losses could be here. When in doubt they could: the user is then asked."""
    name = table.names[column]
    # A very wide table is judged by fewer rows, so that the work stays bounded.
    head = table.head(column, min(HEAD_ROWS, _JUDGED_CELLS // len(table.names)))
    filled = [cell for cell in head if not spelling.looks_missing(cell)]
    if spelling.names_measure(name) and not filled:
        return True
    numeric = [cell for cell in filled if spelling.looks_numeric(cell)]
    if not numeric or 4 * len(numeric) < len(filled):
        return False
    return spelling.names_measure(name) or not _is_index(table, column, numeric)


def _wraps_numbers(table: Table, column: int) -> bool:
    """Losses written as "loss=0.5" or "tensor(0.5)" must not be passed over for another column."""
    head = table.head(column, _JUDGED_WRAPPERS)
    return bool(head) and all(map(spelling.wraps_number, head))


def _is_index(table: Table, column: int, cells: list[str]) -> bool:
    name = table.names[column]
    leads_unnamed = column == 0 and not name
    try:
        values = [float(cell) for cell in cells]
    except ValueError:
        return False
    steps = {later - earlier for earlier, later in pairwise(values)} or {1.0}
    whole = all(value.is_integer() for value in values)
    # pandas and R leave the name of their row labels blank.
    if spelling.names_identifier(name) or (leads_unnamed and any(table.names)):
        return whole
    if spelling.names_sequence(name):
        return (min(steps) >= 0 or max(steps) <= 0) and (whole or "stamp" in name.lower())
    counts = values[0] in (0, 1) and steps == {1} and all(c.strip().isdigit() for c in cells)
    return counts and (leads_unnamed or len(values) >= _CONVINCING_COUNT)


def _offers(table: Table, columns: list[int]) -> list[str]:
    return [label(table, i) for i in columns[:_OFFERED]]


def _listing(table: Table, columns: list[int]) -> str:
    shown = [quote(table.names[i]) if table.names[i] else str(i + 1) for i in columns[:_LISTED]]
    return ", ".join(shown) + (", …" if len(columns) > _LISTED else "")
