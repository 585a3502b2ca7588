"""What one look at the samples tells: their range, their masks and their first fault."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from normtrace._arrays import Floats
from normtrace._data.weights import FLOOR
from normtrace.errors import (
    InvalidLossesError,
    InvalidWeightsError,
    NoSolutionError,
    PrecisionError,
)

RowIndex = int | tuple[int, ...] | None


@dataclass(frozen=True)
class Statistics:
    """Samples of weight 0 count for nothing here."""

    sizes: list[int]  # of each shard
    minimum: float = math.inf  # of the finite losses
    maximum: float = -math.inf
    heaviest: float = 0.0
    weighted: bool = False
    masked: int = 0  # how many losses are infinite,
    masked_weight: float = 0.0  # their Σ w
    masked_square: float = 0.0  # and their Σ w²
    first: dict[str, int] = field(default_factory=dict)  # the first index of each oddity
    lightest: float = math.inf  # of the positive weights
    rescaled: bool = False  # whether these weights are in another scale than the caller's

    @property
    def size(self) -> int:
        return sum(self.sizes)

    @property
    def clean(self) -> bool:
        """Whether every sample is finite and has weight."""
        return not self.first

    @property
    def faulty(self) -> bool:
        return bool(self.first.keys() & {"nan", "weight"}) or self.spread == math.inf

    @property
    def underflows(self) -> bool:
        """Whether float64 cannot hold some weight beside the heaviest."""
        return self.lightest <= FLOOR * self.heaviest

    @property
    def spread(self) -> float:
        return self.maximum - self.minimum

    def least(self, sign: float) -> float:
        return (self.minimum if sign > 0 else -self.maximum) + 0.0

    def require(self, sign: float, row: RowIndex = None) -> None:
        """Raises unless these samples make a problem."""
        mask, endless = ("+inf", "-inf") if sign > 0 else ("-inf", "+inf")
        if not self.size:
            raise InvalidLossesError("losses are empty: give at least one", row)
        if "nan" in self.first:
            cause = f"the loss at index {self.first['nan']} is NaN"
            raise InvalidLossesError(f"{cause}: remove it, or give it weight 0", row)
        if "weight" in self.first:
            cause = f"the weight at index {self.first['weight']} is negative, infinite or NaN"
            raise InvalidWeightsError(f"{cause}: use 0 to leave a sample out", row)
        if not self.heaviest:
            raise InvalidWeightsError("all weights are zero: give some sample a weight", row)
        if endless in self.first:
            cause = f"the loss at index {self.first[endless]} is {endless}"
            effect = f"so the {'least' if sign > 0 else 'greatest'} risk is infinite"
            other = f'sense="{"max" if sign > 0 else "min"}"'
            remedy = f"remove it, or give it weight 0. Except for bounds, {other} makes it a mask"
            raise InvalidLossesError(f"{cause}, {effect}: {remedy}", row)
        if self.minimum > self.maximum:
            cause = f"every loss is masked ({mask}) or has weight 0"
            raise InvalidLossesError(f"{cause}: give at least one finite loss some weight", row)
        if self.spread == math.inf:
            cause = f"losses from {self.minimum:g} to {self.maximum:g} differ by more than 1.8e308"
            raise PrecisionError(f"{cause}: scale the losses and λ down together", row)

    def require_no_mask(self, divergence: str, row: RowIndex = None) -> None:
        """For a generator that is infinite at 0."""
        for mask in self.first.keys() & {"+inf", "-inf"}:
            cause = f"the loss at index {self.first[mask]} is {mask}"
            effect = f"{divergence} is infinite where P is 0, so there is no finite solution"
            raise NoSolutionError(f"{cause}, and {effect}: give that sample weight 0 instead", row)


def statistics_of(values: Floats, weights: Floats | None) -> Statistics:
    if not len(values):
        return Statistics([0])
    low, high = float(values.min()), float(values.max())
    lightest, heaviest = (
        (1.0, 1.0) if weights is None else (float(weights.min()), float(weights.max()))
    )
    weighted = weights is not None
    if math.isfinite(low) and math.isfinite(high) and lightest > 0 and heaviest < math.inf:
        return Statistics([len(values)], low, high, heaviest, weighted, lightest=lightest)

    weights = np.broadcast_to(1.0, values.shape) if weights is None else weights
    present = weights > 0
    oddities = {
        "nan": np.isnan(values) & present,
        "weight": ~(weights >= 0) | (weights == np.inf),
        "weightless": ~present,
        "+inf": (values == np.inf) & present,
        "-inf": (values == -np.inf) & present,
    }
    masked = weights[oddities["+inf"] | oddities["-inf"]]
    finite = values[usable(values, weights)]
    with np.errstate(over="ignore"):
        return Statistics(
            [len(values)],
            float(finite.min(initial=np.inf)),
            float(finite.max(initial=-np.inf)),
            heaviest,
            weighted,
            len(masked),
            float(masked.sum()),
            float(np.square(masked).sum()),
            {name: int(where.argmax()) for name, where in oddities.items() if where.any()},
            float(weights.min(where=present, initial=np.inf)),
        )


def usable(values: Floats, weights: Floats | None) -> NDArray[np.bool_]:
    return np.isfinite(values) if weights is None else np.isfinite(values) & (weights > 0)


def merge_statistics(parts: Sequence[Statistics]) -> Statistics:
    """The statistics of consecutive shards."""
    first: dict[str, int] = {}
    offset = 0
    for part in parts:
        first = {name: offset + index for name, index in part.first.items()} | first
        offset += part.size
    return Statistics(
        [size for part in parts for size in part.sizes],
        min(part.minimum for part in parts),
        max(part.maximum for part in parts),
        max(part.heaviest for part in parts),
        any(part.weighted for part in parts),
        sum(part.masked for part in parts),
        float(np.sum([part.masked_weight for part in parts])),
        float(np.sum([part.masked_square for part in parts])),
        first,
        min(part.lightest for part in parts),
        any(part.rescaled for part in parts),
    )
