"""The samples that a request names, in the form that the solver is quickest on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

import normtrace as nt
from normtrace.errors import InvalidLossesError, InvalidWeightsError
from normtrace_service.core.cache import Dataset
from normtrace_service.core.datasets import Datasets
from normtrace_service.schemas.common import Sense
from normtrace_service.schemas.requests import CurveRequest, Data

Floats = NDArray[np.float64]

# Up to here, solving at one λ costs less than hashing and sketching.
SMALL = 1024


@dataclass(frozen=True)
class Samples:
    losses: nt.Losses | Floats
    weights: Floats | None = None
    dataset: Dataset | None = None

    @property
    def id(self) -> str | None:
        return self.dataset.losses.id if self.dataset else None

    @property
    def values(self) -> Floats:
        return self.losses if isinstance(self.losses, np.ndarray) else self.losses.values


@contextmanager
def samples_of(data: Data, sense: Sense, datasets: Datasets) -> Iterator[Samples]:
    if data.dataset is not None:
        dataset = datasets.get(data.dataset)
    else:
        values, weights = inline_arrays(data, sense)
        if len(values) <= SMALL and not isinstance(data, CurveRequest):
            yield Samples(values, weights)
            return
        dataset = datasets.hold(nt.Losses(values, weights, copy=False, sense=sense))
    try:
        yield Samples(dataset.losses, dataset=dataset)
    finally:
        datasets.cache.reweigh(dataset)


def inline_arrays(data: Data, sense: Sense) -> tuple[Floats, Floats | None]:
    assert data.losses is not None
    values = floats(data.losses)
    if data.masked:
        if max(data.masked) >= len(values):
            raise InvalidLossesError(f"`masked` has an index past the {len(values)} losses")
        values[data.masked] = np.inf if sense == "min" else -np.inf
    if data.weights is None:
        return values, None
    # The library would broadcast a lone weight, and padding would hide a short row.
    if len(data.weights) != len(values):
        raise InvalidWeightsError(
            f"there are {len(values)} losses but {len(data.weights)} weights; give one for each"
        )
    return values, floats(data.weights)


def floats(numbers: list[float]) -> Floats:
    return np.fromiter(numbers, np.float64, len(numbers))
