"""pandas labels. Two labelled arguments are paired by label, or refused; never by position."""

import sys
from typing import Any, TypeAlias

from normtrace.errors import InputError, InvalidParameterError

Labels: TypeAlias = tuple[Any, ...]  # a pandas Index for each axis, or none at all


def labels_of(array: object) -> Labels:
    if not hasattr(array, "axes") or "pandas" not in sys.modules:
        return ()
    pandas = sys.modules["pandas"]
    return tuple(array.axes) if isinstance(array, pandas.Series | pandas.DataFrame) else ()


def align(
    array: Any,
    labels: Labels,
    axis: int,
    name: str,
    error: type[InputError] = InvalidParameterError,
    partner: str = "losses",
) -> Any:
    """`array` in the order of the losses, which have these labels. A Series runs along `axis`."""
    if not labels or not (own := labels_of(array)):
        return array
    wanted = (labels[axis],) if len(own) == 1 else labels
    for number, (given, expected) in enumerate(zip(own, wanted, strict=False)):
        if not given.equals(expected):
            array = array.take(_positions(given, expected, name, error, partner), axis=number)
    return array


def align_to_rows(array: Any, losses: object, axis: int | None, name: str) -> Any:
    """An argument that has a value for each problem of a data frame, in the frame's order."""
    if axis is None or len(labels := labels_of(losses)) != 2 or axis not in (0, 1, -1, -2):
        return array
    problems = (labels[1 - axis % 2],)
    if len(labels_of(array)) == 2:  # its columns are the problems, as in broadcasting
        return align(array.T, problems, 0, name).T
    return align(array, problems, 0, name)


def _positions(given: Any, expected: Any, name: str, error: type[InputError], partner: str) -> Any:
    if not (given.is_unique and expected.is_unique):
        cause = "their labels repeat, and are not in the same order"
    elif len(missing := expected[~expected.isin(given)]):
        cause = f"the label {missing[0]!s:.40} is only in the {partner}"
    elif len(extra := given[~given.isin(expected)]):
        cause = f"the label {extra[0]!s:.40} is not in the {partner}"
    else:
        return given.get_indexer(expected)
    raise error(
        f"{name} cannot be paired with the {partner}, since {cause}: "
        f"give both the same labels, or pass {name} with .to_numpy() to pair them by position"
    )
