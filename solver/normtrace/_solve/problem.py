"""What the rest of the library asks of a problem."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from normtrace._arrays import Floats, Ints
from normtrace._data.labels import Labels
from normtrace._data.statistics import RowIndex, Statistics
from normtrace._data.weights import MAX_LOG_DENSITY
from normtrace._generators.generator import Generator
from normtrace._kernels import limits, root, targets
from normtrace._kernels.blocks import Nodes
from normtrace._kernels.integrals import COST
from normtrace._kernels.state import PENDING, SOLVED, Point, Points
from normtrace._kernels.targets import Targets
from normtrace._solve import sampling_error, span
from normtrace._solve.terms import conjugates
from normtrace.errors import InvalidParameterError, PrecisionError

PIECE = 1 << 16  # samples whose terms fit in the cache
_NO_COSTS = np.zeros((0, 2))


class Problem(ABC):
    """Samples, a generator and a sense: everything but λ."""

    generator: Generator
    sign: float
    size: int  # of each row
    weighted: bool
    underflows: bool  # whether some weights were too light for float64, and were raised
    labels: Labels
    shape: tuple[int, ...] = ()  # of the batch, if rows are problems
    axis: int = -1  # where the caller has the samples
    stands_in = False  # whether the samples only stand in for Q, whose limits are not theirs

    @abstractmethod
    def points(self, lams: Floats, with_statistics: bool = True) -> Points:
        """A pending point for each λ of an array from `broadcast`.

        Without statistics, the samples may go unchecked and undescribed until `solve`.
        """

    @abstractmethod
    def solve(self, points: Points) -> int:
        """Ends every pending point, starting from its y. Returns how many needed raw samples."""

    @abstractmethod
    def integrate(self, points: Points) -> None:
        """Fills in the sums of the pending points, exactly."""

    @abstractmethod
    def predictor_nodes(self) -> Nodes:
        """A few nodes that are good enough to predict with."""

    @abstractmethod
    def quantile_nodes(self, rows: Ints) -> tuple[Floats, Floats]:
        """ℓ and q of these rows, as [row, node]: close to the samples in every quantile."""

    @abstractmethod
    def probabilities(self, points: Points) -> Any:
        """As [point, sample]."""

    @abstractmethod
    def log_probabilities(self, points: Points) -> Any:
        """As [point, sample]."""

    @abstractmethod
    def expect(self, points: Points, values: Any) -> Floats:
        """Σ P·values, as [point] or [point, column]."""

    @abstractmethod
    def mean_conjugate(self, lams: Floats, betas: Floats) -> Floats:
        """Σ q f*(−(β + L)/λ), flattened, for arrays of one shape from `broadcast`."""

    @abstractmethod
    def equivalent_draws(self) -> Any:
        """How many equal draws would give each row's mean as closely as its weighted ones do.

        That is Σ q (L − μ)² / Σ q² (L − μ)²: see Wu and Rao, "Pseudo-empirical likelihood ratio
        confidence intervals for complex surveys".
        """

    @abstractmethod
    def check(self) -> None:
        """Raises now, not on first use, if the samples are invalid."""

    @abstractmethod
    def mirrored(self) -> "Problem":
        """The same samples in the other sense."""

    def solved(self, lams: Floats) -> Points:
        """A solved point for each λ of an array from `broadcast`."""
        points = self.points(lams, with_statistics=False)
        self.solve(points)
        self.require_solved(points)
        return points

    def expect_many_solves(self) -> None:  # noqa: B027
        """From now on, solves a few points as it does many, and so to the same digits."""

    def natural_span(self) -> tuple[float, float]:
        return span.natural_span(self)

    def lambda_star(self) -> float:
        return span.lambda_star(self)

    def standard_errors(self, points: Points) -> tuple[Floats, list[str | None]]:
        """Of N, with NaN where it is withheld; and for each of those, the reason."""
        return sampling_error.standard_errors(self, points)

    def field_errors(self, points: Points) -> Floats:
        """The standard errors of the risk and of the distance, as [2, point]."""
        return np.full((2, len(points)), np.nan)

    def atoms(self, points: Points) -> Floats:
        """The mass that has no density. Every sample has weight, so only a continuous Q has any."""
        return np.zeros(len(points))

    def function_means(self, points: Points, function: Callable[[Floats], Floats]) -> Floats:
        """As `expect`, of a function of the models."""
        raise InvalidParameterError(
            "these losses have no models to call a function on: give a value for each loss, or "
            "make the losses with nt.explore"
        )

    def sample(self, points: Points, count: int, rng: np.random.Generator) -> Floats:
        """Models from P, as [point, count, parameter]."""
        raise InvalidParameterError(
            "these losses have no models to sample: make them with nt.explore, or pick from your "
            "own models with rng.choice(models, count, p=solution.probabilities())"
        )

    def require_answers(self, lams: Floats) -> None:
        """Raises now if these λ are out of reach. Samples answer at every λ, but Q may not."""
        return

    def require_target(self, name: str) -> None:
        """Raises if that field cannot be a target."""
        return

    def set_limits(self, points: Points, goals: Targets, field: int) -> None:
        """Gives each target the range of its field."""
        costs = _NO_COSTS
        if field == targets.DISTANCE:
            ends = points.repeat(2)
            root.begin_all(ends.data, PENDING)
            search = ends.search
            search.y[::2], search.y[1::2] = search.high[::2], search.low[1::2]
            ends.samples.least = 0.0
            costs = self.generator.terms(ends, np.zeros((1, 1)), 1.0, COST).reshape(-1, 2)
        limits.set_limits(points.data, goals.data, costs, field, self.generator.trend)

    def meet_targets(self, points: Points, goals: Targets) -> None:
        """Moves each point's λ until the field meets its target."""
        self.solve(points)
        while targets.update_all(points.data, goals.data):
            self.solve(points)

    @property
    def max_y(self) -> float:
        """The largest log density at which the weights that were raised still count for nothing."""
        if not self.underflows:
            return np.inf
        return MAX_LOG_DENSITY / max(2.0, self.generator.power + 1)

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

    def row_of(self, point: Point) -> RowIndex:
        """Where the caller has its samples, in a batch."""
        return None

    def require_solvable(self, statistics: Statistics, row: RowIndex = None) -> None:
        statistics.require(self.sign, row)
        if self.generator.cost_at_zero == np.inf:
            statistics.require_no_mask(self.generator.label, row)

    def require_solved(self, points: Points) -> None:
        failed = points.status != SOLVED
        if self.underflows:
            failed |= self.generator.log_peaks(points) > self.max_y
        if np.count_nonzero(failed):
            point = points.one(int(failed.argmax()))
            raise self.failure(point.lam, self.row_of(point))

    def require_exact_dual(self, lams: Floats, betas: Floats) -> None:
        """Raises where weights that were raised would count in `mean_conjugate`."""
        if self.max_y < np.inf:
            points = self.points(lams)
            terms = conjugates(self.generator, points.samples.least, points.lam, betas.ravel())
            if (counts := (terms > np.exp(MAX_LOG_DENSITY)) & (terms < np.inf)).any():
                point = points.one(int(counts.argmax()))
                raise self.failure(point.lam, self.row_of(point))

    def failure(self, lam: float, row: RowIndex) -> PrecisionError:
        cause = f"at λ = {lam:g}, float64 cannot hold the {self.generator.label} solution"
        if self.underflows and not self.generator.is_kl:
            cause += ", which rests on weights below 1e-300 of the heaviest"
            return PrecisionError(f"{cause}: use a larger λ, or kl, which takes any weights", row)
        remedy = "use a larger λ, or remove the most extreme losses or weights"
        return PrecisionError(f"{cause}: {remedy}", row)
