"""How a question names several columns: inline, or as the datasets of one upload."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

import normtrace as nt
from normtrace._data.table import listing
from normtrace.errors import InvalidParameterError, InvalidWeightsError
from normtrace_service.bodies import Floats
from normtrace_service.core.context import Context
from normtrace_service.errors import LimitExceededError
from normtrace_service.schemas.common import IdOrName, Prefix
from normtrace_service.schemas.requests import Series, Strict

TABLE_SOURCES = ("table", "columns", "columns_prefix")
_WORKING_COLUMNS = 14


class TableData(Strict):
    table: Annotated[dict[str, Series], Field(min_length=1)] | None = Field(
        None, description="Columns of numbers by name, each with one value a sample."
    )
    columns: Annotated[list[IdOrName], Field(min_length=1, fail_fast=True)] | None = Field(
        None, description="Ids or names of datasets, each of which is a column of that name."
    )
    columns_prefix: Prefix | None = Field(
        None,
        description="Each upload whose name starts with this is a column, named by the rest. For "
        "a table that was uploaded as `book` with `all_columns`, give `book/`.",
    )


def stored_names(request: TableData, context: Context) -> dict[str, str]:
    """The id of each column's dataset."""
    if (names := request.columns) is not None:
        if len(set(names)) < len(names):
            raise InvalidParameterError("`columns` names a dataset twice: give each once")
        return dict(zip(names, context.resolve_all(names, "columns"), strict=True))
    if (prefix := request.columns_prefix) is not None:
        return {name.removeprefix(prefix): own for name, own in context.named(prefix)}
    return {}


def each_stored(datasets: dict[str, str], context: Context) -> Iterator[tuple[str, nt.Losses]]:
    """One at a time, so that the cache can let go of those that are done with."""
    for name, dataset in datasets.items():
        yield name, context.dataset(dataset).losses
        context.reweigh()


def gather(
    request: TableData,
    weighting: dict[str, Any],
    context: Context,
    wanted: list[str] | None,
    also: Sequence[str] = (),
) -> tuple[dict[str, Floats], dict[str, Any]]:
    """The columns, or only those wanted, and their common weights as the library's keyword.

    `also` names the request's other columns, for an error to list.
    """
    datasets = stored_names(request, context)
    known = request.table or datasets
    if unknown := [name for name in wanted or () if name not in known]:
        raise InvalidParameterError(
            f"there is no column {unknown[0]!r:.60}: the columns are {listing([*known, *also])}"
        )
    names = list(known) if wanted is None else wanted
    if request.table is not None:
        return {name: request.table[name] for name in names}, weighting

    columns: dict[str, Floats] = {}
    shared: dict[str, Any] = {}
    for name, losses in each_stored({name: datasets[name] for name in names}, context):
        if 8 * len(losses) * len(names) > context.settings.max_upload_bytes:
            limit = context.settings.cite("max_upload_bytes")
            raise LimitExceededError(f"the table is too large; use fewer columns ({limit})")
        own = weighting_of(losses, weighting)
        same = own.keys() == shared.keys() and all(np.array_equal(own[k], shared[k]) for k in own)
        if columns and not same:
            raise InvalidWeightsError(
                f"the columns {names[0]!r} and {name!r} differ in weights: upload them together"
            )
        columns[name], shared = losses.values, own
    return columns, shared or weighting


def require_room(size: int, columns: int, context: Context) -> None:
    """For work on a whole table, which takes a copy of it and several numbers for each sample."""
    context.settings.enforce("max_work_bytes", 8 * size * (2 * columns + _WORKING_COLUMNS))


def weighting_of(losses: nt.Losses, sent: dict[str, Any]) -> dict[str, Any]:
    """A dataset's own weights, or else those of the request."""
    kinds = {"weights": losses.weights, "log_weights": losses.log_weights}
    own = {name: array for name, array in kinds.items() if array is not None}
    if own and sent:
        raise InvalidWeightsError("these datasets have weights of their own; send no others")
    return own or sent
