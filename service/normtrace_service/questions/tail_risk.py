"""/v1/tail-risk: VaR, CVaR and EVaR by column, tail and window."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

import normtrace as nt
from normtrace.errors import InputError, InvalidLossesError
from normtrace_service.bodies import Body
from normtrace_service.core.context import Context
from normtrace_service.questions import tables
from normtrace_service.questions.question import Question
from normtrace_service.questions.tables import TABLE_SOURCES, TableData
from normtrace_service.schemas.common import Count, Double, PositiveCount
from normtrace_service.schemas.replies import Reply
from normtrace_service.schemas.requests import Data, Finite, example
from normtrace_service.table_bodies import MEASURES, tail_risk_body

_Tail = Annotated[Finite, Field(gt=0, le=1)]
_FEWER = "use a larger `step`, or ask for fewer columns or tails at a time"


class TailRiskRequest(TableData, Data):
    """One set of losses as in any question, or a column of losses for each of several assets."""

    model_config = example(table={"a": [1, 2, 3, 10], "b": [0, 4, 1, 1]}, tail=[0.5, 0.25])

    tail: _Tail | Annotated[list[_Tail], Field(min_length=1, max_length=1000)] = Field(
        0.05, description="The probability of the tail, or a list of them."
    )
    window: PositiveCount | None = Field(
        None,
        description="The number of consecutive samples in each rolling window. Inline `weights` "
        "can then be those of the places in a window, from the oldest to the newest.",
    )
    step: PositiveCount = Field(
        1, description="How far apart the windows are. The last ends with the last sample."
    )
    contributions: bool = Field(
        False, description="Give each column's part of the measures of the columns' sum."
    )
    holdings: Annotated[dict[str, Finite], Field(min_length=1)] | None = Field(
        None,
        description="Give the contributions to a portfolio with this much of these columns.",
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self.require_one("losses", "dataset", "datasets", "prefix", *TABLE_SOURCES)
        if self.masked is not None:
            raise ValueError("tail risk takes no `masked`: give those samples weight 0")
        if self.given("datasets", "prefix") and self.weighting:
            raise ValueError("a pool takes its weights from its datasets; upload them there")
        if (self.contributions or self.holdings) and not self.given(*TABLE_SOURCES):
            raise ValueError("contributions need `table`, `columns` or `columns_prefix`")
        return self

    @property
    def tails(self) -> list[float]:
        return self.tail if isinstance(self.tail, list) else [self.tail]


class TailWindows(Reply):
    """Each measure in every window, in the order of `window_ends`."""

    var: list[Double]
    cvar: list[Double]
    evar: list[Double]


class TailResult(Reply):
    """The measures of one column at one tail. With `window`, they are the last window's."""

    column: str | None
    """Null for one set of losses, and for a portfolio."""
    tail: Double
    var: Double
    """Value at risk: the least loss that is exceeded with a probability of at most `tail`."""
    cvar: Double
    """Conditional value at risk, or expected shortfall: the mean of the worst `tail`."""
    evar: Double
    """Entropic value at risk: the greatest mean within a KL distance of −log(tail)."""
    windows: TailWindows | None = None


class TailRiskReply(Reply):
    """The three measures, or each column's contribution to them."""

    results: list[TailResult]
    """For each column in turn, one for each tail."""
    portfolio: list[TailResult] | None = None
    """With contributions: the measures that they sum to, one for each tail."""
    window_ends: list[Count] | None = None
    """With `window`: the index of each window's last sample, from 0."""


def get_tail_risk(request: TailRiskRequest, context: Context) -> Body:
    """VaR, CVaR and EVaR of each column, at each tail and in each rolling window."""
    if request.contributions or request.holdings:
        return _contributions(request, context)
    body: Body = {"results": []}
    first_size = None
    for name, losses, weighting, columns in _each_column(request, context):
        first_size = first_size or len(losses)
        _enforce_limits(request, len(losses), columns, context)
        try:
            if request.window and len(losses) != first_size:
                raise InvalidLossesError("windows need columns of one length: ask for it apart")
            risk = nt.tail_risk(losses, request.tails, **weighting, **_windows(request))
            own = tail_risk_body(risk, [name])
        except InputError as error:
            if name is None:
                raise
            raise type(error)(f"column {name!r:.60}: {error}") from error
        body["results"] += own.pop("results")
        body |= own
    return body


def _each_column(
    request: TailRiskRequest, context: Context
) -> Iterator[tuple[str | None, Any, dict[str, Any], int]]:
    """Its name, losses and weights, and how many columns there are."""
    weighting = request.weighting
    if request.table is not None:
        for name, values in request.table.items():
            yield name, values, weighting, len(request.table)
    elif datasets := tables.stored_names(request, context):
        for name, losses in tables.each_stored(datasets, context):
            own = tables.weighting_of(losses, weighting) if weighting else {}
            yield name, losses.values if own else losses, own, len(datasets)
    elif request.losses is not None:
        yield None, request.losses, weighting, 1
    elif request.dataset is not None and weighting:
        losses = context.dataset(request.dataset).losses
        yield None, losses.values, tables.weighting_of(losses, weighting), 1
    else:
        yield None, context.samples(request, "max").losses, {}, 1


def _contributions(request: TailRiskRequest, context: Context) -> Body:
    held = request.holdings
    columns, weighting = tables.gather(
        request, request.weighting, context, list(held) if held else None
    )
    lengths = {len(values) for values in columns.values()}
    if len(lengths) > 1:
        raise InvalidLossesError("lengths differ: a portfolio's columns need one value a sample")
    (size,) = lengths
    _enforce_limits(request, size, len(columns) + 1, context)
    tables.require_room(size, len(columns), context)
    parts = nt.tail_contributions(
        np.stack(list(columns.values())).T,
        request.tails,
        holdings=list(held.values()) if held else None,
        **weighting,
        **_windows(request),
    )
    return tail_risk_body(parts, list(columns))


def _windows(request: TailRiskRequest) -> dict[str, Any]:
    return {"window": request.window, "step": request.step}


def _enforce_limits(request: TailRiskRequest, size: int, columns: int, context: Context) -> None:
    window = min(request.window or size, size)
    results = columns * len(request.tails)
    sets = results * ((size - window) // request.step + 1)
    context.settings.enforce("max_batch_rows", results, "too many columns × tails; ask in parts")
    too_long = f"the reply would list too many numbers; {_FEWER}"
    context.settings.enforce("max_json_probabilities", len(MEASURES) * sets, too_long)
    context.settings.enforce("max_products", sets * window, f"too much work at once; {_FEWER}")


TAIL_RISK = Question("/tail-risk", TailRiskRequest, TailRiskReply, get_tail_risk)
