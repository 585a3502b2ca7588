"""What a question can use: its samples, its team's datasets, and the limits."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

import normtrace as nt
from normtrace._data import checks
from normtrace.errors import InvalidLossesError, InvalidWeightsError
from normtrace_service.bodies import Floats
from normtrace_service.core.cache import Dataset
from normtrace_service.core.datasets import Datasets
from normtrace_service.errors import DatasetNotFoundError
from normtrace_service.schemas.common import Sense, is_id
from normtrace_service.schemas.requests import Data

T = TypeVar("T")

# Up to here, solving at one λ costs less than hashing and sketching.
_SMALL = 1024
_ATTEMPTS = 3


@dataclass(frozen=True)
class Samples:
    """In the form that the solver is quickest on: pass it `losses` and `**weighting`."""

    losses: nt.Losses | Floats
    weighting: dict[str, Any] = field(default_factory=dict)
    dataset: Dataset | None = None

    @property
    def id(self) -> str | None:
        return self.dataset.id if self.dataset else None

    @property
    def values(self) -> Floats:
        return self.losses if isinstance(self.losses, np.ndarray) else self.losses.values


class Context:
    """One request's. Its methods may block, and so belong on a worker."""

    def __init__(self, datasets: Datasets) -> None:
        self.datasets = datasets
        self.settings = datasets.settings
        self._began = time.time()
        self.used: list[Dataset] = []
        self._by_name = False

    def run(self, task: Callable[[], T]) -> T:
        """`task`, again if a name may have moved to new samples while the old were being read."""
        try:
            for _ in range(_ATTEMPTS - 1):
                try:
                    return task()
                except DatasetNotFoundError:
                    if not self._by_name:
                        raise
            return task()
        finally:
            self.reweigh()

    def dataset(self, id_or_name: str) -> Dataset:
        self._by_name |= not is_id(id_or_name)
        return self._use(self.datasets.get(id_or_name))

    def named(self, prefix: str) -> list[tuple[str, str]]:
        self._by_name = True
        return self.datasets.named(prefix)

    def resolve_all(self, members: list[str], field: str) -> list[str]:
        self._by_name |= not all(map(is_id, members))
        return self.datasets.resolve_all(members, field)

    def samples(self, data: Data, sense: Sense) -> Samples:
        """Inline, by id or name, or pooled."""
        weighting = data.weighting
        if data.losses is not None:
            values = masked(data.losses, data.masked, sense)
        elif data.dataset is not None and weighting:
            values = self._unweighted(data.dataset)
        else:
            return self._of(self._named_by(data))
        for weights in weighting.values():
            checks.require_vectors(values.shape, weights.shape)
        if len(values) <= _SMALL and not data.always_cached:
            return Samples(values, weighting)
        losses = nt.Losses(values, **weighting, copy=False, sense=sense)
        return self._of(self.datasets.hold(losses, self._began))

    def reweigh(self) -> None:
        """Tell the cache how much the datasets that were used have grown, and let them go."""
        while self.used:
            self.datasets.cache.reweigh(self.used.pop())

    def _named_by(self, data: Data) -> Dataset:
        self._by_name |= not all(map(is_id, data.datasets or [data.dataset or ""]))
        if data.dataset is not None:
            return self.datasets.get(data.dataset)
        if data.datasets is not None:
            return self.datasets.pool(data.datasets)
        assert data.prefix is not None
        return self.datasets.pool_prefix(data.prefix)

    def _unweighted(self, id_or_name: str) -> Floats:
        losses = self.dataset(id_or_name).losses
        if "-" in losses.id:
            raise InvalidWeightsError("this dataset has weights of its own; send no others")
        values: Floats = losses.values
        return values

    def _of(self, dataset: Dataset) -> Samples:
        return Samples(self._use(dataset).losses, dataset=dataset)

    def _use(self, dataset: Dataset) -> Dataset:
        self.used.append(dataset)
        return dataset


def masked(losses: Floats, indices: Floats | None, sense: Sense) -> Floats:
    """`losses`, changed in place: they are the request's own."""
    if indices is not None and len(indices):
        if indices.max() >= len(losses):
            raise InvalidLossesError(f"`masked` has an index past the {len(losses)} losses")
        losses[indices.astype(np.int64)] = np.inf if sense == "min" else -np.inf
    return losses
