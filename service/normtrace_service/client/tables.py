"""The calls about a table's columns. Each is a method of both clients."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normtrace._data.axes import COLUMN, TAIL, WINDOW_END, Axes, require_time_order
from normtrace._data.labels import Labels, align, labels_of
from normtrace._data.table import Table
from normtrace._reweight.targets import MetTarget, Target, as_arguments, gather
from normtrace.errors import ConflictingTargetsError, InvalidParameterError, InvalidWeightsError
from normtrace_service.bodies import Body, Floats
from normtrace_service.client.arrays import Source, ask, given, json_of, question, vector, vectors
from normtrace_service.client.steps import Call, Send
from normtrace_service.schemas.common import BINARY
from normtrace_service.table_bodies import MEASURES
from normtrace_service.wire.array_files import ArrayFile


@dataclass(frozen=True)
class Columns:
    """In place of a table: the uploads under a prefix such as "book/", or a list of datasets."""

    datasets: str | Sequence[str]


@dataclass(frozen=True)
class TailRisk:
    """The measures are shaped and labelled as `nt.tail_risk` has them."""

    var: Any
    cvar: Any
    evar: Any
    columns: Any
    """The names along the last axis, or None for one set of losses."""
    window_ends: Any
    portfolio: TailRisk | None = None
    """With contributions: the measures that they sum to."""


@dataclass(frozen=True)
class Reweighting:
    probabilities: Any
    """The new weight of each row, with a data frame's row labels."""
    distance: float
    effective_samples: float
    targets: list[MetTarget]


def upload_table(
    table: Any,
    name: str,
    *,
    weights: ArrayLike | None = None,
    log_weights: ArrayLike | None = None,
    ttl: float | None = None,
) -> Call[Columns]:
    """Store each column of numbers as the dataset NAME/COLUMN, in one request."""
    own = Table(table)
    columns = _numbers(own, own.names)
    params = given({"format": "npy", "name": name, "ttl": ttl, "column": list(columns)})
    if len(columns) == 1:  # A lone column would be stored under the name itself.
        params["name"] = f"{name}/{own.names[0]}"
    for kind, array in _weighting(own.labels, weights, log_weights).items():
        if kind in columns or len(array) != own.size:
            raise InvalidWeightsError(f"give one weight a row, and name no column {kind!r}")
        params[f"{kind.removesuffix('s')}_column"], columns[kind] = kind, array
    if len(columns) == 1:
        del params["column"]
    yield Send("POST", "/v1/datasets", params, ArrayFile(columns, "npy"), BINARY)
    return Columns(f"{name}/")


def tail_risk(
    losses: Source | Columns | Mapping[Any, ArrayLike],
    tail: ArrayLike = 0.05,
    *,
    weights: ArrayLike | None = None,
    log_weights: ArrayLike | None = None,
    window: int | None = None,
    step: int = 1,
) -> Call[TailRisk]:
    """VaR, CVaR and EVaR of one set of losses, or of each column of a table."""
    fields = {"tail": vector(tail, "tail"), "window": window, "step": step}
    if isinstance(losses, Columns | Mapping) or np.ndim(losses) == 2:  # type: ignore[arg-type]
        return (yield from _ask_by_column(losses, tail, fields, weights, log_weights))
    labels = labels_of(losses)
    weighting = _weighting(labels, weights, log_weights)
    by_place = {
        name: weighting.pop(name) for name in list(weighting) if len(weighting[name]) == window
    }
    body = json_of((yield from ask("tail-risk", fields | by_place, losses, **weighting)))
    return _tail_risk(body["results"], body, tail, labels, None)


def tail_contributions(
    losses: ArrayLike | Columns | Mapping[Any, ArrayLike],
    tail: ArrayLike = 0.05,
    *,
    holdings: ArrayLike | Mapping[Any, float] | None = None,
    weights: ArrayLike | None = None,
    log_weights: ArrayLike | None = None,
    window: int | None = None,
    step: int = 1,
) -> Call[TailRisk]:
    """Each column's part of a portfolio's VaR, CVaR and EVaR."""
    fields = {"tail": vector(tail, "tail"), "window": window, "step": step, "contributions": True}
    return (yield from _ask_by_column(losses, tail, fields, weights, log_weights, holdings))


def reweight(
    features: Any,
    divergence: str = "kl",
    *,
    means: ArrayLike | Mapping[Any, float] | None = None,
    shares: Mapping[Any, Mapping[Any, float]] | None = None,
    at_least: ArrayLike | Mapping[Any, Any] | None = None,
    at_most: ArrayLike | Mapping[Any, Any] | None = None,
    bounds: tuple[float | None, float | None] | None = None,
    weights: ArrayLike | None = None,
    log_weights: ArrayLike | None = None,
    alpha: float | None = None,
) -> Call[Reweighting]:
    """The weights nearest to the present ones that meet the targets, as `nt.reweight`."""
    table = None if isinstance(features, Columns) else Table(features)
    targets = gather(table, means=means, shares=shares, at_least=at_least, at_most=at_most)
    fields: dict[str, Any] = {"divergence": divergence, "alpha": alpha}
    if bounds is not None:
        low, high = bounds
        fields["bounds"] = given({"low": low, "high": None if high == np.inf else high})
    labels = () if table is None else table.labels
    arrays = _weighting(labels, weights, log_weights)
    columns = list(dict.fromkeys(target.column for target in targets))
    if table is None:
        fields |= _stored(features)
    else:
        counted = {target.column for target in targets if target.category is not None}
        numbers, fields["category_names"] = _numbers(table, columns, counted), {}
        for column in counted:
            numbers[str(column)], fields["category_names"][str(column)] = _codes(table, column)
        arrays |= _inline(table, numbers, arrays)

    # JSON names everything by text.
    originals = {(str(t.column), _text(t.category)): (t.column, t.category) for t in targets}
    spelled = [Target(t.argument, str(t.column), _text(t.category), t.value) for t in targets]
    try:
        body = json_of((yield question("reweight", fields | as_arguments(spelled), arrays)))
    except ConflictingTargetsError as error:
        error.conflict, error.reachable = (
            as_arguments(
                [Target(t.argument, *originals[t.column, t.category], t.value) for t in own]  # type: ignore[index]
            )
            for own in (gather(None, **error.conflict), gather(None, **error.reachable))
        )
        raise
    lines = [
        MetTarget(*originals[line.pop("column"), line.pop("category")], **line)
        for line in body["targets"]
    ]
    found: Any = np.array(body["probabilities"])
    if labels:
        import pandas

        found = pandas.Series(found, labels[0], name="probability")
    return Reweighting(found, body["distance"], body["effective_samples"], lines)


def _ask_by_column(
    losses: Any,
    tail: ArrayLike,
    fields: dict[str, Any],
    weights: ArrayLike | None,
    log_weights: ArrayLike | None,
    holdings: Any = None,
) -> Call[TailRisk]:
    table = None if isinstance(losses, Columns) else Table(losses)
    labels = () if table is None else table.labels
    arrays, names = _weighting(labels, weights, log_weights), None if table is None else table.names
    if holdings is not None:
        if not hasattr(holdings, "items"):
            if names is None or len(amounts := vector(holdings, "holdings")) != len(names):
                raise InvalidParameterError("give a holding for each column, or a dict by column")
            holdings = dict(zip(names, amounts, strict=True))
        amounts_by_name = dict(holdings.items())
        if table is not None:
            names = table.in_order(amounts_by_name)
        fields["holdings"] = given(
            {str(name): amounts_by_name[name] for name in names or amounts_by_name}
        )
    if table is None:
        fields |= _stored(losses)
    else:
        arrays |= _inline(table, _numbers(table, names or []), arrays)
    body = json_of((yield question("tail-risk", fields, arrays)))
    found = list(dict.fromkeys(result["column"] for result in body["results"]))
    if names is not None:  # Columns that travel in binary come back last.
        order = {str(name): place for place, name in enumerate(names)}
        body["results"].sort(key=lambda result: order[result["column"]])
    return _tail_risk(body["results"], body, tail, labels, names or found)


def _tail_risk(
    results: list[Body], body: Body, tail: ArrayLike, labels: Labels, names: list[Any] | None
) -> TailRisk:
    ends = body.get("window_ends")
    if ends is not None:
        if labels:
            require_time_order(labels[0])
        ends = labels[0][ends] if labels else np.array(ends)
    axes = {
        TAIL: np.asarray(tail, float) if np.ndim(tail) else None,
        WINDOW_END: ends,
        COLUMN: names,
    }
    shaped = Axes({name: own for name, own in axes.items() if own is not None}, bool(labels))
    measures = []
    for measure in MEASURES:
        table = np.array([result.get("windows", result)[measure] for result in results])
        by_column = table.reshape(len(names or [None]), -1)
        measures.append(shaped.label(by_column.T, measure))
    portfolio = None
    if names is not None and "portfolio" in body:
        portfolio = _tail_risk(body["portfolio"], body, tail, labels, None)
    return TailRisk(measures[0], measures[1], measures[2], names, ends, portfolio)


def _stored(columns: Columns) -> dict[str, Any]:
    if isinstance(columns.datasets, str):
        return {"columns_prefix": columns.datasets}
    return {"columns": list(columns.datasets)}


def _weighting(labels: Labels, weights: Any, log_weights: Any) -> dict[str, Floats]:
    kinds = {"weights": weights, "log_weights": log_weights}
    return vectors(**{k: align(v, labels, 0, k, InvalidWeightsError) for k, v in kinds.items()})


def _numbers(table: Table, names: list[Hashable], but: Any = ()) -> dict[str, Floats]:
    if len({str(name) for name in names}) < len(names):
        raise InvalidParameterError("two columns have the same name as text: rename one")
    names = [name for name in names if name not in but]
    columns = zip(names, table.numbers(names).T, strict=True)
    return {str(name): np.ascontiguousarray(column) for name, column in columns}


def _inline(
    table: Table, columns: dict[str, Floats], weighting: dict[str, Floats]
) -> dict[str, Floats]:
    """The service takes no NaN, so one that has no weight goes as 0."""
    arrays = {}
    for name, column in columns.items():
        if (gaps := np.isnan(column)).any():
            column = np.where(gaps, 0.0, column)
            for kind, weights in weighting.items():
                if len(weights) == len(gaps):
                    gaps &= weights > (0 if kind == "weights" else -np.inf)
        if gaps.any():
            raise table.gap_error(name, int(gaps.argmax()), "missing")
        arrays[f"table.{name}"] = column
    return arrays


def _codes(table: Table, column: Hashable) -> tuple[Floats, list[str | None]]:
    """Each row's category as a number, which is NaN if it is missing; and the numbers' names."""
    codes, distinct = table.categories(column)
    return np.where(codes < 0, np.nan, codes), [_text(category) for category in distinct]


def _text(category: Any) -> str | None:
    """The categories 1, 1.0 and True are equal in Python, and so have one name."""
    is_whole = isinstance(category, Real | np.bool_) and float(category).is_integer()
    return None if category is None else str(int(category) if is_whole else category)
