"""What the caller asks of the new weights, as one list."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from normtrace._data import checks
from normtrace._data.table import Table
from normtrace.errors import InvalidParameterError

Relation = Literal["=", ">=", "<="]
_RELATIONS: dict[str, Relation] = {"means": "=", "shares": "=", "at_least": ">=", "at_most": "<="}
_NO_LIMIT = {"at_least": -np.inf, "at_most": np.inf}


@dataclass(frozen=True)
class Target:
    """On the mean of a column, or on the share of one of its categories."""

    argument: str  # of `reweight`, in which it was given
    column: Hashable
    category: Hashable | None
    value: float

    @property
    def relation(self) -> Relation:
        return _RELATIONS[self.argument]

    @property
    def subject(self) -> str:
        column = repr(self.column) if isinstance(self.column, str) else f"column {self.column}"
        if self.category is None:
            return f"the mean of {column}"
        return f"the share of {self.category!r} in {column}"

    def __str__(self) -> str:
        return f"{self.subject} {self.relation} {self.value:.10g}"


@dataclass(frozen=True)
class MetTarget:
    """One line of `Reweighting.targets`.

    Attributes:
        column: The column's name, or its number in an array.
        category: The category whose share this is, or None for the column's mean.
        relation: "=", ">=" or "<=".
        target: The value that was asked for.
        before: The mean or share under Q.
        after: The same under the new weights.
        multiplier: How fast the distance falls as the target rises. It is 0 for an inequality
            that does not bind.

    Example:
        >>> line = nt.reweight({"x": [0.0, 1.0]}, at_least={"x": 0.75}).targets[0]
        >>> line.column, line.relation, line.before, round(line.after, 9)
        ('x', '>=', 0.5, 0.75)
    """

    column: Hashable
    category: Hashable | None
    relation: Relation
    target: float
    before: float
    after: float
    multiplier: float


def gather(table: Table | None, **arguments: Any) -> list[Target]:
    """The targets in `reweight`'s arguments, without those that leave a column free.

    With no table, the columns' names are not checked.
    """
    targets = [
        target
        for argument, given in arguments.items()
        if given is not None
        for target in _parse(table, argument, given)
        if target.value != _NO_LIMIT.get(argument)
    ]
    if all(given is None for given in arguments.values()):
        raise InvalidParameterError(f"give a target, in one or more of {', '.join(arguments)}")
    for target in targets:
        if not np.isfinite(target.value):
            raise InvalidParameterError(f"{target} is not finite: correct it, or leave it out")
        if target.category is not None and not 0 <= target.value <= 1:
            raise InvalidParameterError(
                f"{target} is not between 0 and 1: divide counts or percentages by their total"
            )
    return targets


def as_arguments(targets: list[Target]) -> dict[str, dict[Hashable, Any]]:
    """The inverse of `gather`."""
    arguments: dict[str, dict[Hashable, Any]] = {}
    for target in targets:
        columns = arguments.setdefault(target.argument, {})
        if target.category is None:
            columns[target.column] = target.value
        else:
            columns.setdefault(target.column, {})[target.category] = target.value
    return arguments


def _parse(table: Table | None, argument: str, given: Any) -> Iterator[Target]:
    by_column = given if hasattr(given, "items") else _by_position(table, argument, given)
    for column, wanted in by_column.items():
        if table is not None:
            table.require(column)
        name = f"{argument}[{column!r}]"
        if hasattr(wanted, "items") and argument != "means":
            for category, share in wanted.items():
                if category is None:
                    raise InvalidParameterError(f"{name} has the category None: give it a name")
                yield Target(argument, column, category, _number(share, f"{name}[{category!r}]"))
        elif argument == "shares":
            raise InvalidParameterError(
                f"{name} must map each category to its share, as in {{'north': 0.4, 'south': 0.6}}"
            )
        else:
            yield Target(argument, column, None, _number(wanted, name))


def _by_position(table: Table | None, argument: str, given: Any) -> Mapping[Hashable, float]:
    if argument == "shares":
        raise InvalidParameterError(
            "shares must map each column to its categories' shares, as in {'sex': {'f': 0.51}}"
        )
    if table is None:
        raise InvalidParameterError(f"{argument} must be a dict by column")
    values, count = checks.as_floats(given, argument), len(table.names)
    if values.shape not in ((), (count,)):
        raise InvalidParameterError(
            f"{argument} has shape {values.shape}, but the features have {count} columns: "
            "give a value for each, with NaN for a free one, or a dict by column"
        )
    pairs = zip(table.names, np.broadcast_to(values, count).tolist(), strict=True)
    return {name: value for name, value in pairs if not np.isnan(value)}


def _number(value: Any, name: str) -> float:
    if isinstance(value, float):
        return float(value)
    array = checks.as_floats(value, name)
    if array.ndim:
        raise InvalidParameterError(f"{name} must be one number, not of shape {array.shape}")
    return float(array)
