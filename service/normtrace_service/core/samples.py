"""The samples that a request names, in the form that the solver is quickest on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

import normtrace as nt
from normtrace._data import checks
from normtrace.errors import InvalidLossesError
from normtrace_service.bodies import Floats
from normtrace_service.core.cache import Dataset
from normtrace_service.core.datasets import Datasets
from normtrace_service.schemas.common import Sense
from normtrace_service.schemas.requests import CurveRequest, Data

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
    values, weights = data.losses, data.weights
    if data.masked:
        if max(data.masked) >= len(values):
            raise InvalidLossesError(f"`masked` has an index past the {len(values)} losses")
        values = values.copy()
        values[data.masked] = np.inf if sense == "min" else -np.inf
    if weights is not None:  # Here, because a batch's padding would hide it.
        checks.require_vectors(values.shape, weights.shape)
    return values, weights
