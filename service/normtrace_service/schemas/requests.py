"""The parts that requests share. Unknown fields are refused, and `true` is no number."""

from functools import cache
from typing import Annotated, Any, ClassVar, Self, get_args

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetPydanticSchema,
    JsonValue,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from normtrace_service.bodies import Floats
from normtrace_service.schemas.common import (
    Count,
    DivergenceName,
    Double,
    IdOrName,
    PositiveCount,
    Prefix,
    Sense,
    Unreachable,
)

_PIECE = 1 << 16

Finite = Annotated[Double, Field(allow_inf_nan=False)]
Positive = Annotated[Finite, Field(gt=0)]


def _numbers(value: Any, check_list: ValidatorFunctionWrapHandler) -> Floats:
    """A long array comes already as NumPy's, with NaN for any item that was no number."""
    if not isinstance(value, np.ndarray):
        return np.array(check_list(value), np.float64)
    if np.isnan(value.min()):
        index = {"index": int(value.argmin())}
        raise PydanticCustomError("float_type", "input should be a valid number", index)
    return value


def _indices(value: Any, check_list: ValidatorFunctionWrapHandler) -> Floats:
    if isinstance(value, list):
        value = np.array([each if type(each) in (int, float) else np.nan for each in value], "d")
    array: Floats = value if isinstance(value, np.ndarray) else check_list(value)
    for start in range(0, len(array), _PIECE):
        piece = array[start : start + _PIECE]
        if not (valid := (piece >= 0) & (piece == np.floor(piece))).all():
            index = {"index": start + int(valid.argmin())}
            raise PydanticCustomError("int_type", "input should be a whole number from 0", index)
    return array


# Failing fast keeps a million wrong items from making a million errors.
_Numbers = Annotated[list[Double], Field(min_length=1, fail_fast=True), WrapValidator(_numbers)]
_Indices = Annotated[
    list[Annotated[Count, Field(ge=0)]], Field(fail_fast=True), WrapValidator(_indices)
]
Series = Annotated[Floats, GetPydanticSchema(lambda _, schema_of: schema_of(_Numbers))]
"""A field that may be long. It is parsed straight into NumPy, also inside a list or a dict."""
Indices = Annotated[Floats, GetPydanticSchema(lambda _, schema_of: schema_of(_Indices))]

TARGETS = ("distance", "ess_fraction", "effective_samples", "risk", "normalization")
WEIGHTINGS = ("weights", "log_weights")
SAMPLE_FIELDS = {"losses", *WEIGHTINGS}


def _has_arrays(annotation: Any) -> bool:
    return annotation == np.dtype[np.float64] or any(map(_has_arrays, get_args(annotation)))


def example(**fields: JsonValue) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [fields]})


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, ser_json_inf_nan="constants")

    @classmethod
    @cache
    def array_fields(cls) -> set[str]:
        """Those that are, or hold, a `Series`."""
        return {name for name, field in cls.model_fields.items() if _has_arrays(field.annotation)}

    def given(self, *names: str) -> list[str]:
        fields = self.__dict__
        return [name for name in names if fields[name] is not None]

    def require_one(self, *names: str, or_none: bool = False) -> None:
        count = len(self.given(*names))
        if count > 1 or not (count or or_none):
            listed = ", ".join(f"`{name}`" for name in names)
            raise ValueError(f"give {'at most' if or_none else 'exactly'} one of {listed}")


class Data(Strict):
    """The samples: inline, by id or name, or pooled."""

    always_cached: ClassVar[bool] = False
    """Whether even a few inline losses get an id."""

    losses: Series | None = Field(
        None,
        description="One loss a sample. For +∞, see `masked`. Give exactly one of this, "
        "`dataset`, `datasets` and `prefix`.",
    )
    weights: Series | None = Field(
        None, description="Reference weights, one a loss, at any scale. Equal if left out."
    )
    log_weights: Series | None = Field(
        None, description="The logarithms of the weights, in their place. They may span any range."
    )
    masked: Indices | None = Field(
        None,
        description="Indices of `losses` to take as +∞ (−∞ with sense `max`), which JSON cannot "
        "spell. Such a sample keeps its weight and gets probability 0.",
    )
    dataset: IdOrName | None = Field(
        None,
        description="The id or name of an upload, or the id of losses that were sent inline "
        "before. `LOSSES-WEIGHTS` pairs two uploads.",
    )
    datasets: Annotated[list[IdOrName], Field(min_length=1, fail_fast=True)] | None = Field(
        None, description="Ids or names, whose samples are pooled in this order."
    )
    prefix: Prefix | None = Field(
        None, description="Pool every upload whose name starts with this, in order of name."
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self.require_one("losses", "dataset", "datasets", "prefix")
        self.require_one(*WEIGHTINGS, or_none=True)
        if self.losses is None:
            if self.masked is not None:
                raise ValueError("`masked` goes with inline `losses`")
            if self.dataset is None and self.weighting:
                raise ValueError("a pool takes its weights from its datasets; upload them there")
        return self

    @property
    def weighting(self) -> dict[str, Any]:
        """The weights, as the library's keyword."""
        return {name: getattr(self, name) for name in self.given(*WEIGHTINGS)}


class Generator(Strict):
    divergence: DivergenceName = Field(description="The generator f: see /v1/divergences.")
    alpha: Finite | None = Field(None, description="The order, for the divergence `alpha` only.")
    sense: Sense = Field("min", description="`max` solves the same problem on the negated losses.")


class Solver(Generator):
    unreachable: Unreachable = Field(
        "raise",
        description="With `nearest`, a target that no λ meets gets the nearest solution, whose "
        "`reached` is false.",
    )


class Target(Strict):
    """What λ should achieve."""

    distance: Finite | None = Field(None, description="Find the λ with this D_f(P‖Q).")
    ess_fraction: Finite | None = Field(
        None, description="Find the λ with this effective share of the samples."
    )
    effective_samples: Finite | None = Field(
        None, description="Find the λ with this effective number of samples, 1 / Σ P²."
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


class Listing(Strict):
    """Which probabilities to list."""

    top_k: PositiveCount | None = Field(
        None, description="Give only this many probabilities, largest first, with their `indices`."
    )
    log_probabilities: bool = Field(
        False, description="Also give their logarithms, which are right where they underflow."
    )

    def count(self, samples: Any) -> Any:
        """How many a reply will list, of so many samples."""
        return np.minimum(samples, self.top_k or samples) * (1 + self.log_probabilities)


class OptionalListing(Listing):
    probabilities: bool = Field(False, description="Also give every sample's probability.")

    @property
    def wants_distribution(self) -> bool:
        return self.probabilities or self.log_probabilities or self.top_k is not None
