"""Loss samples that have been checked, and the sketches that are made from them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import methodcaller
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from normtrace._data import checks, identity, intake
from normtrace._data.checks import Sense
from normtrace._data.inputs import Inputs, accept
from normtrace._data.intake import Samples
from normtrace._data.labels import Labels
from normtrace._data.pool import PooledStorage
from normtrace._data.statistics import Statistics, merge_statistics
from normtrace._data.storage import Storage
from normtrace._data.weights import logs_of
from normtrace._runtime import threads
from normtrace._sketch import sketch_format
from normtrace._sketch.sketch import Sketch, merge_sketches
from normtrace.errors import InvalidLossesError


@dataclass(frozen=True)
class Summary:
    """A few figures of a `Losses`. The last four are over the finite losses that have weight.

    Attributes:
        size: The number of samples.
        masked: How many of them are infinite, and so get no probability.
        minimum: The least loss.
        maximum: The greatest loss.
        mean: The weighted mean.
        weighted: Whether weights or log-weights were given.

    Example:
        >>> nt.Losses([1.0, 3.0, np.inf]).summary.masked
        1
    """

    size: int
    masked: int
    minimum: float
    maximum: float
    mean: float
    weighted: bool


class Losses:
    """Loss samples and their weights, checked once. Make one to ask several questions of them.

    The first question condenses the samples into a sketch of a few hundred nodes, and later ones
    mostly need only that. A `Losses` never changes, and threads can share it.

    Args:
        values: One loss for each sample. +∞ is a mask: the sample keeps its weight in Q, and gets
            no probability. A memory map or a Dask array is read where it is.
        weights: The reference distribution Q, in any scale. By default it is uniform. A weight of
            0 removes its sample. Two pandas Series are paired by their labels.
        log_weights: The logs of the weights, in their place. They may span any range.
        copy: If false, arrays are not copied, and you must not change them afterwards.
        sense: "max" makes −∞ the mask, as for logits.

    Raises:
        InvalidLossesError: If there are no samples, or one is NaN or the wrong infinity.
        InvalidWeightsError: If a weight is negative or not finite, or the lengths differ.

    Example:
        >>> data = nt.Losses([0.0, 1.0, 3.0], weights=[2, 1, 1])
        >>> data
        <Losses: 3 weighted losses from 0 to 3>
        >>> round(nt.solve(data, "kl", 1.0).risk, 4)
        0.2139
    """

    def __init__(
        self,
        values: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        log_weights: ArrayLike | None = None,
        copy: bool = True,
        sense: Sense = "min",
    ) -> None:
        inputs = accept(values, weights, log_weights)
        self._start(*intake.read(inputs, checks.sign_of(sense), copy), inputs.labels)

    @classmethod
    def from_parts(cls, parts: Sequence[Any], *, sense: Sense = "min") -> Self:
        """Samples that Dask reads or computes piece by piece.

        Args:
            parts: `dask.delayed` objects that each give a pair: values, and weights or None.
            sense: As for `Losses`.

        Returns:
            The samples of all parts, in order. They stay on the workers.

        Raises:
            InputError: As `Losses` does.

        Example:
            >>> import dask
            >>> part = dask.delayed(lambda start: (np.arange(start, start + 3.0), None))
            >>> len(nt.Losses.from_parts([part(0), part(3)]))
            6
        """
        return cls._made(*intake.read_parts(parts, checks.sign_of(sense)))

    @classmethod
    def from_sketch(cls, blob: bytes, load: Callable[[], Losses]) -> Self:
        """A `Losses` that answers from a stored sketch, and fetches its samples only if it must.

        Args:
            blob: What `sketch_bytes` gave, in this release or an earlier one.
            load: Gives the original `Losses`. It is called at most once.

        Returns:
            The equal of the original.

        Raises:
            StaleSketchError: If the bytes are damaged, or from a later release.

        Example:
            >>> data = nt.Losses(np.arange(1000.0))
            >>> nt.Losses.from_sketch(data.sketch_bytes(), load=lambda: data).id == data.id
            True
        """
        return cls._unloaded(*sketch_format.load(blob), load)

    @staticmethod
    def from_distribution(distribution: Any) -> Losses:
        """The law of the loss itself, in place of samples from it.

        Answers come from quadrature, to about ten digits, and have no sampling error.

        Args:
            distribution: A univariate SciPy distribution with its parameters, continuous or
                discrete, such as `scipy.stats.chi2(5)` or `scipy.stats.Normal(mu=1, sigma=2)`.

        Returns:
            A `Losses` for every divergence and both senses.

        Raises:
            InvalidParameterError: If it is no such distribution.
            PrecisionError: If SciPy's density is too rough to integrate to ten digits.

        Example:
            >>> from scipy import stats
            >>> data = nt.Losses.from_distribution(stats.chi2(5))
            >>> round(nt.trace(data, "reverse_kl").lambda_star, 10)
            3.0
        """
        from normtrace._prior.law import Law

        return Law(distribution)

    @classmethod
    def concat(cls, parts: Iterable[Losses | ArrayLike]) -> Losses:
        """The samples of several datasets, pooled in order.

        Their sketches are merged, so smooth generators read no sample again. Weights are taken as
        they are, not normalised part by part, and a sample with no weight given counts as 1.

        Args:
            parts: `Losses` objects, or arrays of losses.

        Returns:
            What `Losses` would make of the joined arrays.

        Raises:
            InvalidLossesError: If there are no parts, or one stands for a law and is no sample.

        Example:
            >>> nt.Losses.concat([nt.Losses([0.0, 1.0]), nt.Losses([5.0], weights=[2.0])]).weights
            array([1., 1., 2.])
        """
        pooled = [part if isinstance(part, Losses) else Losses(part) for part in parts]
        if not pooled:
            raise InvalidLossesError("there is nothing to pool: give at least one part")
        if other := next((part for part in pooled if type(part) is not Losses), None):
            raise InvalidLossesError(f"{other!r} is not a plain sample, so it cannot be pooled")
        statistics = merge_statistics([part.statistics for part in pooled])
        if statistics.rescaled or statistics.underflows:  # their sketches have no common scale
            values = np.concatenate([part.values for part in pooled])
            logs = np.concatenate([part.true_logs() for part in pooled])
            sense: Sense = "max" if "-inf" in statistics.first else "min"
            return Losses(values, log_weights=logs, copy=False, sense=sense)
        storage = PooledStorage(pooled)
        return Losses._made(Samples(storage, storage), statistics, {})

    @classmethod
    def accepted(cls, inputs: Inputs, sign: float, copy: bool) -> Self:
        """For the solver: as `Losses`, from inputs that have passed the door already."""
        return cls._made(*intake.read(inputs, sign, copy), inputs.labels)

    @classmethod
    def _unloaded(
        cls,
        dataset_id: str,
        statistics: Statistics,
        sketches: dict[float, Sketch],
        load: Callable[[], Losses],
    ) -> Self:
        losses = cls._made(None, statistics, sketches)
        losses._id, losses._load = dataset_id, load
        return losses

    @classmethod
    def _made(cls, *state: Any) -> Self:
        losses = cls.__new__(cls)
        losses._start(*state)
        return losses

    def _start(
        self,
        samples: Samples | None,
        statistics: Statistics,
        sketches: dict[float, Sketch],
        labels: Labels = (),
    ) -> None:
        self._samples, self._sketches = samples, sketches
        self.statistics, self.labels = statistics, labels
        self._id: str | None = None
        self._load: Callable[[], Losses] | None = None
        self._lock = threading.RLock()

    def __len__(self) -> int:
        return self.statistics.size

    def __repr__(self) -> str:
        kind = "weighted losses" if self.statistics.weighted else "losses"
        extent = f"from {self.statistics.minimum:g} to {self.statistics.maximum:g}"
        return f"<Losses: {len(self):,} {kind} {extent}>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    @property
    def values(self) -> Any:
        """The losses, as a read-only array; for Dask input, as a Dask array."""
        return self._loaded().given.values

    @property
    def weights(self) -> Any:
        """The weights as they were given. None if there were none, or they were given as logs."""
        samples = self._loaded()
        return None if samples.logarithmic else samples.given.weights

    @property
    def log_weights(self) -> Any:
        """The log-weights as they were given, or None if there were none."""
        samples = self._loaded()
        return samples.given.weights if samples.logarithmic else None

    @property
    def id(self) -> str:
        """The SHA-256 of the losses as little-endian float64, in hex.

        With weights, a hyphen and their hash follow; with log-weights, "-log" follows that.
        """
        if self._id is None:
            given, _, logarithmic = self._loaded()
            arrays = [array for array in (given.values, given.weights) if array is not None]
            digests = threads.spread(identity.digest, [*map(given.pieces, arrays)])
            self._id = identity.join(digests, logarithmic)
        return self._id

    @property
    def nbytes(self) -> int:
        """The memory held now. It grows with each sense's sketch and sorted copy."""
        held: set[Any] = {self._samples.given, self._samples.summed} if self._samples else set()
        return sum(part.nbytes for part in (*held, *self._sketches.copy().values()))

    @property
    def summary(self) -> Summary:
        """The size, range and mean."""
        own = self.statistics
        mean = min(own.minimum + self.sketch(1.0).mean, own.maximum)
        return Summary(len(self), own.masked, own.minimum, own.maximum, mean, own.weighted)

    def sketch_bytes(self) -> bytes:
        """All that a smooth generator needs of the samples, in either sense, to store or send.

        Returns:
            A few kilobytes, with a version and a checksum, for `Losses.from_sketch`.

        Example:
            >>> len(nt.Losses(np.arange(1e6)).sketch_bytes()) < 100_000
            True
        """
        return sketch_format.dump(self.id, self.statistics, self._both_sketches())

    # The rest is for the solver and the service.

    def without_samples(self, load: Callable[[], Losses]) -> Losses:
        """As `from_sketch(sketch_bytes(), load)`, but sharing the sketches."""
        return Losses._unloaded(self.id, self.statistics, self._both_sketches(), load)

    @property
    def storage(self) -> Storage:
        """The samples, with the weights that are summed."""
        return self._loaded().summed

    @property
    def in_memory(self) -> bool:
        """Whether a pass over the samples needs no file, cluster or `load`."""
        return self._samples is not None and self._samples.summed.held

    def sketch(self, sign: float) -> Sketch:
        """The sketch of sign·losses. That of L cannot serve −L."""
        if sign not in self._sketches:
            with self._lock:
                if sign not in self._sketches:
                    self._sketches[sign] = self._make_sketch(sign)
        return self._sketches[sign]

    def _make_sketch(self, sign: float) -> Sketch:
        if isinstance(self.storage, PooledStorage):
            return merge_sketches([part.sketch(sign) for part in self.storage.parts])
        task = methodcaller("sketch", sign, self.statistics.least(sign))
        return self.storage.fold(task, merge_sketches)

    def _both_sketches(self) -> dict[float, Sketch]:
        return {sign: self.sketch(sign) for sign in (1.0, -1.0)}

    def true_logs(self) -> Any:
        """The logs of the weights, in the scale in which they were given."""
        given, _, logarithmic = self._loaded()
        if given.weights is None:
            return np.zeros(len(self))
        return given.weights if logarithmic else logs_of(given.weights)

    def _loaded(self) -> Samples:
        with self._lock:
            if self._samples is None:
                assert self._load
                loaded = self._load()
                if not isinstance(loaded, Losses) or loaded.id != self._id:
                    raise InvalidLossesError(
                        "`load` must return the nt.Losses that the sketch was made from, "
                        f"whose id is {self._id}"
                    )
                self._samples, self._load = loaded._loaded(), None
            return self._samples
