"""What the client takes and gives. The fields are those of the replies, under the same names."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from normtrace_service.bodies import Floats

Number = TypeVar("Number")
Flag = TypeVar("Flag")

_NULL_MEANS = {
    "standard_error": np.nan,
    "lambda_star": np.inf,
    "log_density": -np.inf,
    "log_probabilities": -np.inf,
}


@dataclass(frozen=True, kw_only=True)
class _Result:
    @classmethod
    def from_body(cls, body: dict[str, Any]) -> Self:
        present = (field.name for field in fields(cls) if field.name in body)
        return cls(**{name: _decoded(name, body[name]) for name in present})


def _decoded(name: str, value: Any) -> Any:
    if name in ("uploaded", "expires"):
        return value and datetime.fromisoformat(value)
    if name not in _NULL_MEANS:
        return np.array(value) if isinstance(value, list) else value
    numbers = np.array(value, np.float64)
    numbers[np.isnan(numbers)] = _NULL_MEANS[name]
    return numbers if numbers.ndim else float(numbers)


@dataclass(frozen=True, kw_only=True)
class _Quantities(_Result, Generic[Number, Flag]):
    normalization: Number
    slope: Number
    risk: Number
    tilted_risk: Number
    distance: Number
    objective: Number
    ess_fraction: Number
    effective_samples: Number
    admissible: Flag
    residual: Number
    standard_error: Number
    why_withheld: str | None = None
    pooled: int | None = None


@dataclass(frozen=True, kw_only=True)
class Curve(_Quantities[Floats, NDArray[np.bool_]]):
    dataset: str | None
    lambdas: Floats
    lambda_star: float
    cached: bool
    diagnostics: dict[str, float]
    expected: Floats | None = None


@dataclass(frozen=True, kw_only=True)
class Point(_Quantities[float, bool]):
    lam: float
    saturated: bool
    reached: bool
    probabilities: Floats | None = None
    log_probabilities: Floats | None = None
    indices: NDArray[np.int64] | None = None


@dataclass(frozen=True, kw_only=True)
class Density(Point):
    density: Floats | None = None
    log_density: Floats | None = None
    rejection_constant: float | None = None


@dataclass(frozen=True)
class Bounds:
    lower: Point
    upper: Point
    radius: float
    pooled: int | None = None


@dataclass(frozen=True, kw_only=True)
class Dataset(_Result):
    id: str
    size: int
    stored: bool
    expires: datetime | None
    summary: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Upload(_Result):
    id: str
    name: str | None
    size: int
    uploaded: datetime
    expires: datetime | None
    damaged: bool


@dataclass(frozen=True)
class Download:
    losses: Floats
    weights: Floats | None = None
    log_weights: Floats | None = None


@dataclass(frozen=True)
class Pool:
    """In place of `losses`: the samples of every upload whose name starts with `prefix`."""

    prefix: str


@dataclass(frozen=True)
class Row:
    """One problem of a batch. Give `lam` or one target."""

    losses: ArrayLike
    lam: float | None = None
    weights: ArrayLike | None = None
    distance: float | None = None
    ess_fraction: float | None = None
    risk: float | None = None
    normalization: float | None = None
    effective_samples: float | None = None
    log_weights: ArrayLike | None = None
