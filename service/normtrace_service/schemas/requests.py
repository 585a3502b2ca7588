"""What callers send. Unknown fields are refused, and nothing is coerced: `true` is no number."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    GetPydanticSchema,
    JsonValue,
    ValidationInfo,
    field_validator,
    model_validator,
)

from normtrace.readers import DECIMALS, FORMATS
from normtrace_service.bodies import Floats
from normtrace_service.schemas.common import Count, DatasetId, DivergenceName, Double, Sense
from normtrace_service.settings import Settings

Finite = Annotated[Double, Field(allow_inf_nan=False)]
Positive = Annotated[Finite, Field(gt=0)]


def _as_array(numbers: list[float]) -> Floats:
    return np.fromiter(numbers, np.float64, len(numbers))


# Failing fast keeps a million wrong items from making a million errors.
_Numbers = Annotated[list[Double], Field(min_length=1, fail_fast=True), AfterValidator(_as_array)]
Series = Annotated[Floats, GetPydanticSchema(lambda _, schema_of: schema_of(_Numbers))]
TopK = Annotated[
    Annotated[Count, Field(ge=1, le=2**53)] | None,
    Field(description="Give only this many probabilities, largest first, with their `indices`."),
]

if TYPE_CHECKING:
    FileFormat = str
    DecimalMark = str
else:
    FileFormat = Literal[tuple(FORMATS)]
    DecimalMark = Literal[tuple(DECIMALS)]

TARGETS = ("distance", "ess_fraction", "risk", "normalization")


def _example(**fields: JsonValue) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [fields]})


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, ser_json_inf_nan="constants")

    def given(self, *names: str) -> list[str]:
        fields = self.__dict__
        return [name for name in names if fields[name] is not None]

    def require_one(self, *names: str, or_none: bool = False) -> None:
        count = len(self.given(*names))
        if count > 1 or not (count or or_none):
            listed = ", ".join(f"`{name}`" for name in names)
            raise ValueError(f"give {'at most' if or_none else 'exactly'} one of {listed}")


class Data(Strict):
    """The samples: inline, or by id."""

    losses: Series | None = Field(
        None, description="One loss a sample. For +∞, see `masked`. Give this or `dataset`."
    )
    weights: Series | None = Field(
        None, description="Reference weights, one a loss, at any scale. Equal if left out."
    )
    masked: Annotated[list[Annotated[Count, Field(ge=0)]], Field(fail_fast=True)] | None = Field(
        None,
        description="Indices of `losses` to take as +∞ (−∞ with sense `max`), which JSON cannot "
        "spell. Such a sample keeps its weight and gets probability 0.",
    )
    dataset: DatasetId | None = Field(
        None,
        description="The id of an upload, or of losses sent inline before. `LOSSES-WEIGHTS` "
        "pairs two uploads.",
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self.require_one("losses", "dataset")
        if self.dataset is not None and self.given("weights", "masked"):
            raise ValueError(
                "`weights` and `masked` go with inline `losses`; to weight a dataset, upload "
                "the weights and join the two ids with a hyphen"
            )
        return self


class Generator(Strict):
    divergence: DivergenceName = Field(description="The generator f: see /v1/divergences.")
    alpha: Finite | None = Field(None, description="The order, for the divergence `alpha` only.")
    sense: Sense = Field("min", description="`max` solves the same problem on the negated losses.")


class Target(Strict):
    """What λ should achieve."""

    distance: Finite | None = Field(None, description="Find the λ with this D_f(P‖Q).")
    ess_fraction: Finite | None = Field(
        None, description="Find the λ with this effective share of the samples."
    )
    risk: Finite | None = Field(None, description="Find the λ with this mean loss under P.")
    normalization: Finite | None = Field(
        None, description="Find the λ with this N. Refused where N is not monotone."
    )

    @model_validator(mode="after")
    def _one_choice(self) -> Self:
        self.require_one(*TARGETS)
        return self

    @property
    def choice(self) -> tuple[str, float]:
        """The name and value of the one field that decides λ."""
        (name,) = self.given(*TARGETS)
        return name, getattr(self, name)


class Factor(Target):
    """λ itself, or a target for it."""

    lam: Positive | None = Field(None, description="The factor λ. Give this or one target.")

    @model_validator(mode="after")
    def _one_choice(self) -> Self:
        self.require_one("lam", *TARGETS)
        return self

    @property
    def choice(self) -> tuple[str, float]:
        return super().choice if self.lam is None else ("lam", self.lam)


class OptionalDistribution(Strict):
    probabilities: bool = Field(False, description="Also give every sample's probability.")
    top_k: TopK = None

    @property
    def wants_distribution(self) -> bool:
        return self.probabilities or self.top_k is not None


class Range(Strict):
    """Evenly spaced λ. An end that is left out is that of the span over which P changes."""

    start: Positive | None = Field(default=None, description="The first λ.")
    stop: Positive | None = Field(default=None, description="The last λ.")
    num: Count = Field(default=256, ge=1, description="How many λ.")
    scale: Literal["log", "linear"] = Field(default="log", description="The spacing.")


class CurveRequest(Generator, Data):
    """With neither `lambdas` nor `range`: 256 λ across the span over which P changes."""

    model_config = _example(losses=[0, 1, 3], divergence="hellinger", lambdas=[0.1, 1, 10])

    lambdas: Annotated[list[Positive], Field(min_length=1, fail_fast=True)] | None = Field(
        None, description="The λ to report, in any order."
    )
    range: Range | None = None
    values: Series | None = Field(
        None,
        description="One number a sample, such as its held-out loss. The reply's `expected` is "
        "their mean under P at each λ.",
    )
    values_dataset: DatasetId | None = Field(None, description="An upload to use as `values`.")

    @model_validator(mode="after")
    def _no_rivals(self) -> Self:
        self.require_one("lambdas", "range", or_none=True)
        self.require_one("values", "values_dataset", or_none=True)
        return self


class BinaryPosteriorRequest(Factor, Generator, Data):
    """One problem, and its λ or a target."""

    model_config = _example(losses=[0, 1, 3], divergence="kl", lam=1)


class PosteriorRequest(Factor, Generator, Data):
    """One problem, and its λ or a target."""

    model_config = _example(losses=[2, 0, -0.5], divergence="alpha", alpha=1.5, lam=0.5, top_k=2)

    top_k: TopK = None


class BatchRow(Factor, Data):
    """One problem of a batch, and its λ or a target."""


class BatchRequest(Generator):
    """Many problems under one divergence. Rows may differ in length."""

    model_config = _example(
        divergence="kl",
        rows=[{"losses": [0, 1, 3], "lam": 1}, {"losses": [0, 1, 2, 50], "ess_fraction": 0.5}],
    )

    rows: list[BatchRow] = Field(min_length=1, fail_fast=True, description="The problems.")
    top_k: TopK = None

    @field_validator("rows", mode="before")
    @classmethod
    def _count_before_building(cls, rows: Any, info: ValidationInfo) -> Any:
        if isinstance(rows, list) and isinstance(info.context, Settings):
            info.context.enforce("max_batch_rows", len(rows))
        return rows


class DensityRequest(Factor, Generator, Data):
    """Give `new_losses`, `floor`, or both."""

    model_config = _example(
        losses=[0, 1, 3], divergence="kl", lam=1, new_losses=[-0.5, 2], floor=-1
    )

    new_losses: Series | None = Field(None, description="The losses at which to give dP/dQ.")
    floor: Finite | None = Field(
        None,
        description="A loss that no model can go below (above, with sense `max`), from which "
        "to give `rejection_constant`.",
    )

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if not self.given("new_losses", "floor"):
            raise ValueError("give `new_losses`, `floor`, or both")
        return self


class CalibrateRequest(OptionalDistribution, Target, Generator, Data):
    """One problem, and exactly one target."""

    model_config = _example(losses=[0, 1, 2, 50], divergence="kl", ess_fraction=0.5)


class BoundsRequest(OptionalDistribution, Data):
    """The ball is set by exactly one of `radius`, `tail` and `confidence`."""

    model_config = _example(losses=[1, 2, 3, 4, 10], divergence="kl", radius=0.1)

    divergence: DivergenceName | None = Field(
        None, description="Implied by `tail` (kl) and by `confidence` (reverse_kl)."
    )
    alpha: Finite | None = Field(None, description="The order, for the divergence `alpha` only.")
    radius: Finite | None = Field(None, description="The largest D_f(P‖Q).")
    tail: Finite | None = Field(None, description="The tail share of an entropic value at risk.")
    confidence: Finite | None = Field(
        None, description="The level of an empirical-likelihood interval for the mean."
    )

    @model_validator(mode="after")
    def _one_ball(self) -> Self:
        self.require_one("radius", "tail", "confidence")
        if self.alpha is not None and self.divergence is None:
            raise ValueError("`alpha` goes with the divergence `alpha`")
        return self


class UploadOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: FileFormat = Field(description="`f64` and `f32` are raw little-endian floats.")
    column: str | None = Field(None, description="The losses: a name, or a position from 1.")
    weight_column: str | None = Field(None, description="The weights: a name, or a position.")
    negate: bool = Field(False, description="The numbers are returns or rewards: negate them.")
    drop_missing: bool = Field(False, description="Leave out rows that lack a number.")
    decimal: DecimalMark | None = Field(None, description="Settles whether 1,234 has a fraction.")
    sense: Sense = Field("min", description="Which infinity is a mask: +∞, or −∞ for `max`.")
    keep: bool = Field(True, description="False only caches the dataset, like inline losses.")


class PageOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    after: DatasetId | None = Field(None, description="The `next` of the page before.")
    limit: int = Field(1000, ge=1, le=10_000, description="The most datasets to list.")
