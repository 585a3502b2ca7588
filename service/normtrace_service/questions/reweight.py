"""/v1/reweight: the weights nearest to the present ones that meet several targets."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

import normtrace as nt
from normtrace._runtime import checkpoints
from normtrace.errors import InvalidFeaturesError
from normtrace_service.bodies import Body, Floats
from normtrace_service.core.context import Context
from normtrace_service.errors import LimitExceededError
from normtrace_service.questions import tables
from normtrace_service.questions.question import Question
from normtrace_service.questions.tables import TABLE_SOURCES, TableData
from normtrace_service.schemas.common import DivergenceName, Double
from normtrace_service.schemas.replies import GeneratorReply, Reply
from normtrace_service.schemas.requests import Finite, Series, Strict, example
from normtrace_service.table_bodies import reweighting_body

_Texts = Annotated[list[str], Field(min_length=1, fail_fast=True)]
_Limits = dict[str, Finite | dict[str, Finite]]
_TARGETS = ("means", "shares", "at_least", "at_most")
_PRODUCTS_A_STEP = 10  # times the cube of the number of targets, for Newton's equations
_MOST_CATEGORIES = 100_000


class DensityBounds(Strict):
    """The factors by which a sample's weight may change."""

    low: Finite | None = Field(None, description="The least: at least 0, and below 1.")
    high: Finite | None = Field(None, description="The greatest: above 1.")


class ReweightRequest(TableData):
    """A table, and targets for its columns. Columns that no target names are not read."""

    model_config = example(
        table={"age": [20, 30, 40, 50]},
        categories={"sex": ["f", "m", "m", "m"]},
        means={"age": 30},
        shares={"sex": {"f": 0.5}},
    )

    categories: dict[str, _Texts] | None = Field(
        None, description="Columns of text by name, each with one category a sample."
    )
    category_names: dict[str, _Texts] | None = Field(
        None,
        description="For a column that holds categories as the numbers 0, 1, …: their names. "
        "Without this, a category is named by its number, such as `3`.",
    )
    weights: Series | None = Field(
        None, description="The present weights, at any scale. Equal if left out."
    )
    log_weights: Series | None = Field(None, description="Their logs, in place of `weights`.")
    divergence: DivergenceName = Field("kl", description="What measures the change of weights.")
    alpha: Finite | None = Field(None, description="The order, for the divergence `alpha` only.")
    means: dict[str, Finite] | None = Field(None, description="The mean of each of these columns.")
    shares: dict[str, dict[str, Finite]] | None = Field(
        None, description="By column, the share of each category. Those left out divide the rest."
    )
    at_least: _Limits | None = Field(None, description="Lower limits, like `means` or `shares`.")
    at_most: _Limits | None = Field(None, description="Upper limits, like `means` or `shares`.")
    bounds: DensityBounds | None = None
    probabilities: bool = Field(True, description="Whether to give every sample's new weight.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        self.require_one(*TABLE_SOURCES, or_none=bool(self.categories))
        self.require_one("weights", "log_weights", or_none=True)
        if not any(getattr(self, name) for name in _TARGETS):
            raise ValueError("give a target, in `means`, `shares`, `at_least` or `at_most`")
        if both := (self.table or {}).keys() & (self.categories or {}).keys():
            raise ValueError(f"the column {min(both)!r:.60} is in both `table` and `categories`")
        return self


class MetTarget(Reply):
    """One target, before and after."""

    column: str
    category: str | None
    """Null if the target is on the column's mean."""
    relation: str
    """`=`, `>=` or `<=`."""
    target: Double
    before: Double
    after: Double
    multiplier: Double
    """How fast the distance falls as the target rises; 0 for an inequality that does not bind."""


class ReweightReply(GeneratorReply):
    """The new weights P, and how they differ from the old ones Q."""

    distance: Double
    """D_f(P‖Q)."""
    effective_samples: Double
    """1/ΣP²."""
    targets: list[MetTarget]
    probabilities: list[Double] | None = None
    """The new weight of each sample. They sum to 1."""


def reweight(request: ReweightRequest, context: Context) -> Body:
    """The weights nearest to the present ones that meet every target.

    If none do, the error `conflicting_targets` has the members `conflict`, `fraction` and
    `reachable`.
    """
    arguments = {name: getattr(request, name) for name in request.given(*_TARGETS)}
    entries = [entry for by_column in arguments.values() for entry in by_column.items()]
    texts = request.categories or {}
    numeric = list(dict.fromkeys(name for name, _ in entries if name not in texts))
    sent = {name: getattr(request, name) for name in request.given("weights", "log_weights")}
    columns, weighting = tables.gather(request, sent, context, numeric, also=list(texts))

    size = len(next(iter((columns | texts).values())))
    targets = sum(len(wanted) if isinstance(wanted, dict) else 1 for _, wanted in entries)
    work = max(size * len(dict(entries)) ** 2, _PRODUCTS_A_STEP * targets**3)
    context.settings.enforce("max_products", work, "too many targets; give fewer")
    tables.require_room(size, len(columns), context)
    if request.probabilities:
        advice = "the reply would list too many weights; set `probabilities` to false"
        context.settings.enforce("max_json_probabilities", size, advice)

    features: dict[str, Any] = columns | texts
    for name in {name for name, wanted in entries if isinstance(wanted, dict)} & columns.keys():
        features[name] = _as_categories(name, columns[name], request.category_names or {})
    found = nt.reweight(
        features,
        nt.divergence(request.divergence, request.alpha),
        bounds=(request.bounds.low, request.bounds.high) if request.bounds else None,
        **arguments,
        **weighting,
    )
    return reweighting_body(found, probabilities=request.probabilities)


def _as_categories(column: str, numbers: Floats, names: dict[str, list[str]]) -> Any:
    import pyarrow as pa

    if column not in names:
        _require_few_categories(column, numbers)
        coded = pa.array(numbers + 0.0).dictionary_encode()
        return pa.DictionaryArray.from_arrays(coded.indices, coded.dictionary.cast(pa.string()))
    own = names[column]
    codes = numbers.clip(0, len(own) - 1).astype(np.int64)
    if len(set(own)) < len(own) or (codes != numbers).any():
        raise InvalidFeaturesError(
            f"`category_names` needs distinct names for {column!r:.60}, and the column must hold "
            f"only their numbers, from 0 to {len(own) - 1}"
        )
    return pa.DictionaryArray.from_arrays(codes, own)


def _require_few_categories(column: str, numbers: Floats) -> None:
    """A piece at a time, since hashing many distinct numbers takes 30 times their size."""
    seen = numbers[:0]
    for start in range(0, len(numbers), _MOST_CATEGORIES):
        checkpoints.pause()
        seen = np.union1d(seen, numbers[start : start + _MOST_CATEGORIES])
        if len(seen) > _MOST_CATEGORIES:
            raise LimitExceededError(
                f"the column {column!r:.60} has more than {_MOST_CATEGORIES:,} categories; merge "
                "those without a target, or give its target in `means`"
            )


REWEIGHT = Question("/reweight", ReweightRequest, ReweightReply, reweight)
