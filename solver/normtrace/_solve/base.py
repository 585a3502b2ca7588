"""What the rest of the library asks of a problem."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from normtrace._arrays import Floats, Ints
from normtrace._data import checks
from normtrace._data.survey import Row
from normtrace._generators.divergences import Generator
from normtrace._kernels import records, root, targets
from normtrace._kernels.records import Nodes, Points
from normtrace.errors import InvalidParameterError, PrecisionError

PIECE = 1 << 16  # samples whose terms fit in the cache


class Problem(ABC):
    """Samples, a generator and a sense: everything but λ."""

    generator: Generator
    sign: float
    size: int  # of each row
    shape: tuple[int, ...] = ()  # of the batch, if rows are problems

    @abstractmethod
    def points(self, lams: Floats, stated: bool = True) -> Points:
        """A pending point for each λ of an array from `broadcast`.

        Unless `stated`, the samples may go unchecked and undescribed until `solve`.
        """

    @abstractmethod
    def solve(self, points: Points) -> int:
        """Ends every pending point, starting from its y. Returns how many needed raw samples."""

    @abstractmethod
    def integrate(self, points: Points) -> None:
        """Fills in the sums of the pending points, exactly."""

    @abstractmethod
    def guide(self) -> Nodes:
        """A few nodes that are good enough to predict with."""

    @abstractmethod
    def outline(self, numbers: Ints) -> tuple[Floats, Floats]:
        """ℓ and q of these rows, as [row, node]: close to the samples in every quantile."""

    @abstractmethod
    def probabilities(self, points: Points, shape: tuple[int, ...]) -> Any: ...

    @abstractmethod
    def expect(self, points: Points, values: Any) -> Floats:
        """Σ P·values, as [point] or [point, column]."""

    @abstractmethod
    def average(self, function: Callable[..., Floats], *parameters: Floats) -> Floats:
        """Σ q·function(sign·L, *each set of parameters), for arrays from `broadcast`."""

    @abstractmethod
    def effective_size(self) -> Any:
        """1 / Σ q² of each row."""

    @abstractmethod
    def check(self) -> None:
        """Raises now, not on first use, if the samples are invalid."""

    @abstractmethod
    def mirrored(self) -> "Problem":
        """The same samples in the other sense."""

    def aim(self, points: Points, goals: Points) -> None:
        """Moves each point's λ until the field meets its goal."""
        self.solve(points)
        while targets.aim_all(points, goals):
            self.solve(points)

    def broadcast(self, values: Floats, name: str) -> Floats:
        if not self.shape:
            return values
        try:
            return np.broadcast_to(values, np.broadcast_shapes(values.shape, self.shape))
        except ValueError:
            raise InvalidParameterError(
                f"{name} has shape {values.shape}, but the rows have shape {self.shape}: "
                "give one value, or one for each row"
            ) from None

    def row_of(self, point: np.void) -> Row:
        return checks.place(int(point["row"]), self.shape) if self.shape else None

    def require_solved(self, points: Points) -> None:
        failed = points["status"] != records.SOLVED
        if np.count_nonzero(failed):
            raise self.failure(points[failed.argmax()])

    def failure(self, point: np.void) -> PrecisionError:
        return PrecisionError(
            f"at λ = {point['lam']:g}, float64 cannot hold the {self.generator.label} solution: "
            "use a larger λ, or remove the most extreme losses or weights",
            self.row_of(point),
        )


def search(points: Points, integrate: Callable[[Points], None], mode: int) -> None:
    """Takes all pending points to their roots together, one pass for each step."""
    integrate(points)
    while root.advance_all(points, mode):
        integrate(points)


def weighted_sums(probabilities: Floats, values: Floats) -> Floats:
    """Over the last axis. An infinite value counts for nothing where its probability is 0."""
    if np.isfinite(values).all():
        return np.einsum("...i,...i->...", probabilities, values)  # type: ignore[no-any-return]
    with np.errstate(invalid="ignore"):
        return np.where(probabilities > 0, probabilities * values, 0.0).sum(-1)  # type: ignore[no-any-return]
