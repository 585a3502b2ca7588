"""Which columns hold the losses and the weights."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from normtrace._runtime.checkpoints import pause
from normtrace.readers import spelling
from normtrace.readers.errors import (
    AmbiguousColumnError,
    Choice,
    ReadError,
    UnknownColumnError,
    encoding_advice,
    listing,
    quote,
)
from normtrace.readers.table import HEAD_ROWS, Table

_JUDGED_CELLS = 200_000
_COUNT = "n|counts?|freq|frequency"
_WRAPPED_NUMBER = re.compile(r"(?:[=(\[]|[a-z\"]: ?) ?[+-]?[0-9]+[.e][0-9+-]")  # tensor(0.5)
_FRACTION = re.compile(r"[.,]0*[1-9]")


class Selection(NamedTuple):
    """The positions of the columns to read."""

    losses: list[int]
    texts: list[int]
    weights: int | None
    logarithmic: bool


def select(
    table: Table, wanted: Sequence[str | None] | None, texts: Sequence[str] = ()
) -> Selection:
    """In `wanted`, None stands for the reader's own choice. Without it, all columns of numbers."""
    weights, logarithmic = _find_weights(table)
    text_positions = [find(table, name) for name in texts]
    taken = text_positions + ([] if weights is None else [weights])
    if wanted is None:
        losses = [i for i in _candidates(table, taken) if not spelling.names_weight(table.names[i])]
        losses = losses or [_choose_losses(table, taken)]
    else:
        losses = [find(table, name) if name else _choose_losses(table, taken) for name in wanted]
    if len({*losses, weights}) <= len(losses):
        raise ReadError("a column is given twice, by `column` or `weight_column`: change one")
    if weights is None and not table.options.is_unweighted:
        _ask_about_weights(table, losses, taken, guessed=wanted is not None and not all(wanted))
    return Selection(losses, text_positions, weights, logarithmic)


def find(table: Table, wanted: str, option: str = "column") -> int:
    found = spelling.positions_of(wanted, table.names)
    if len(found) == 1:
        return found[0]
    if found:
        raise AmbiguousColumnError(
            f"{table.heading} has {len(found)} columns named {quote(wanted)}: "
            f"set `{option}` to a position, such as {found[0] + 1} or {found[1] + 1}"
        ).offering([(option, str(i + 1)) for i in found[:100]])
    names, choices = _offer(table, range(len(table.names)), option)
    undecoded = encoding_advice("".join(table.names))
    raise UnknownColumnError(
        f"{table.heading} has no column {quote(wanted)}: "
        f"set `{option}` to one of {names}{undecoded}"
    ).offering([("encoding", "cp1252")] * bool(undecoded) + choices)


def _find_weights(table: Table) -> tuple[int | None, bool]:
    """The column of weights, if there is one, and whether it holds their logarithms."""
    options = table.options
    if options.weight_column:
        return find(table, options.weight_column, "weight_column"), False
    if options.log_weight_column:
        return find(table, options.log_weight_column, "log_weight_column"), True
    # The names of a request's fields need no option.
    fields = [name for name in ("weights", "log_weights") if name in table.names]
    if len(fields) != 1 or "losses" not in table.names or options.is_unweighted:
        return None, False
    if options.column and table.names[find(table, options.column)] != "losses":
        return None, False
    return find(table, fields[0]), fields == ["log_weights"]


def _ask_about_weights(table: Table, losses: list[int], taken: list[int], guessed: bool) -> None:
    """The less that the user has said of the columns, the more names get the question."""
    beside_loss = any(spelling.names_loss(table.names[i]) for i in losses)
    used = {*losses, *taken}
    for at, name in enumerate(table.names):
        if guessed:
            is_suspect = spelling.names_weight(name) or spelling.ends_in(_COUNT, name)
        else:
            is_suspect = spelling.names_reference_weight(name) or (
                beside_loss and name.lower() == "weight"
            )
        if is_suspect and at not in used and is_candidate(table, at):
            option = "log_" * spelling.names_logarithm(name) + "weight_column"
            raise AmbiguousColumnError(
                f"{table.heading} also has a column {quote(name)}: set `{option}` to "
                f'{listing([table.selectors[at]])} to use it as weights, or to "" for equal weights'
            ).offering([(option, table.selectors[at]), (option, "")])


def _candidates(table: Table, taken: Sequence[int]) -> list[int]:
    """The columns that could hold losses. When in doubt they could, and the user is asked."""
    return [i for i in range(len(table.names)) if i not in taken and is_candidate(table, i)]


def _choose_losses(table: Table, taken: Sequence[int]) -> int:
    others = [i for i in range(len(table.names)) if i not in taken]
    named = [i for i in others if spelling.names_loss(table.names[i])]
    if len(named) == 1:
        return named[0]
    found = others if len(others) == 1 else _candidates(table, taken)
    if len(found) == 1 and not spelling.names_weight(table.names[found[0]]):
        return found[0]

    names, choices = _offer(table, found or range(len(table.names)))
    choices += table.other_readings
    if not found:
        raise UnknownColumnError(
            f"{table.heading} has no column that looks like losses: set `column` to one of {names}"
        ).offering(choices)
    problem = (
        f"{len(found)} columns of numbers" if len(found) > 1 else "only weights, by their name"
    )
    logs = any(spelling.names_logarithm(n) and spelling.names_weight(n) for n in table.names)
    advice = "" if taken else f", and any weights with `{'log_' * logs}weight_column`"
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
        is_marked = any(spelling.fits("na|n/a|#.*", cell) for cell in head)  # as R and Excel do
        return bool(name) and (
            len(head) == rows or is_marked or spelling.ends_in(spelling.MEASURE, name)
        )
    return any(
        spelling.looks_numeric(cell) or _WRAPPED_NUMBER.search(cell[:400]) for cell in set(head)
    )


def _offer(
    table: Table, columns: Sequence[int], option: str = "column"
) -> tuple[str, list[Choice]]:
    labels = [table.selectors[i] for i in columns[:100]]
    return listing(labels), [(option, name) for name in labels]
