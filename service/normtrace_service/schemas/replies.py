"""What callers get. `bodies` builds these shapes, and the tests hold it to them."""

from datetime import datetime
from typing import Annotated, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from normtrace_service.schemas.common import Count, DatasetId, DivergenceName, Double, Sense

Number = TypeVar("Number")
Flag = TypeVar("Flag")
NumberOrNull = TypeVar("NumberOrNull")

CachedId = Annotated[
    DatasetId | None,
    Field(description="An id to ask by next time. Null for a small input, which is not cached."),
]


class Reply(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Quantities(Reply, Generic[Number, Flag, NumberOrNull]):
    normalization: Number
    """N: the number that makes P sum to 1."""
    slope: Number
    """dN/dλ, from the right at a kink."""
    risk: Number
    """The mean loss under P."""
    tilted_risk: Number
    """R(P_N), the term in the equation N = λN′ − R(P_N)."""
    distance: Number
    """D_f(P‖Q)."""
    objective: Number
    """The optimal value of the regularized problem."""
    ess_fraction: Number
    """The effective sample size, as a share of the samples."""
    admissible: Flag
    """Whether every sample has a positive probability."""
    residual: Number
    """An estimate of how far P is from summing to 1."""
    standard_error: NumberOrNull
    """The sampling error of N. Null where a few samples dominate P, and it would mislead."""


class Point(Quantities[Double, bool, Double | None]):
    lam: Double
    """The factor λ; 0 if saturated."""
    saturated: bool
    """Whether P is already all on the extreme loss, so that no smaller λ changes it."""


class TopSamples(Reply):
    indices: list[Count] | None = None
    """With `top_k`: the sample that each probability belongs to."""
    losses: list[Double | None] | None = None
    """With `top_k`: that sample's loss. A null entry means that it is masked: infinite."""


class Distribution(TopSamples):
    probabilities: list[Double]
    """One a sample, in order; with `top_k`, the largest, falling."""


class DistributionIfAsked(TopSamples):
    probabilities: list[Double] | None = None
    """If asked for: one a sample, in order; with `top_k`, the largest, falling."""


class Generator(Reply):
    divergence: DivergenceName
    alpha: Double | None
    """The order of the divergence `alpha`; otherwise null."""


class Heading(Generator):
    dataset: CachedId
    sense: Sense


class Diagnostics(Reply):
    """How the curve was traced."""

    anchor_lam: Double
    """The λ at which bisection gave the ODE its starting value."""
    anchor_normalization: Double
    """N at that λ."""
    rhs_calls: Count
    """Evaluations of the ODE's right-hand side when the curve was traced."""
    largest_correction: Double
    """The most that the corrector moved a point."""
    raw_points: Count
    """Points that the sketch could not vouch for, which were finished on the raw samples."""


class CurveReply(Quantities[list[Double], list[bool], list[Double | None]], Heading):
    """Each array has one entry for each of `lambdas`."""

    dataset: DatasetId
    """An id to ask by next time."""
    lambdas: list[Double]
    """The λ that were asked for, or chosen."""
    lambda_star: Double | None
    """Below this λ some probabilities are 0. Null means +∞: that is so at every λ."""
    cached: bool
    """True when no ODE was integrated for this request."""
    diagnostics: Diagnostics
    expected: list[Double] | None = None
    """With `values` or `values_dataset`: their mean under P."""


class PosteriorReply(Distribution, Point, Heading):
    """The solution at one λ, with its probabilities."""


class BatchRowReply(Distribution, Point):
    """The solution of one row."""


class BatchReply(Generator):
    """The solutions of a batch."""

    sense: Sense
    rows: list[BatchRowReply]
    """In the order of the request."""


class DensityReply(Point, Heading):
    """The solution at one λ, and its density beyond the sample."""

    density: list[Double] | None = None
    """dP/dQ at each of `new_losses`."""
    log_density: list[Double | None] | None = None
    """Its logarithm. A null entry means −∞: the density is exactly 0."""
    rejection_constant: Double | None = None
    """With `floor`: the largest density. Accept a draw from Q with chance density / this."""


class CalibrateReply(DistributionIfAsked, Point, Heading):
    """The solution at the λ that meets the target."""


class Bound(DistributionIfAsked, Point):
    """One end: `risk` is the bound."""


class BoundsReply(Generator):
    """The least and the greatest mean loss over the ball."""

    dataset: CachedId
    radius: Double
    """The ball's radius, also where `tail` or `confidence` set it."""
    lower: Bound
    upper: Bound


class Summary(Reply):
    """The three statistics are over the finite losses that have a positive weight."""

    masked: Count
    """How many losses are infinite."""
    minimum: Double
    maximum: Double
    mean: Double
    weighted: bool


class DatasetReply(Reply):
    """One dataset."""

    id: DatasetId
    """The SHA-256 of the losses as little-endian float64; with weights, a hyphen and theirs."""
    size: Count
    """How many samples."""
    stored: bool
    """False for losses sent inline, whose id works only until the cache evicts them."""
    summary: Summary


class UploadReply(DatasetReply):
    """One dataset, and how its file was read."""

    column: str | None
    """The column that the losses came from, if it has a name."""
    dropped: Count
    """How many rows `drop_missing` left out."""


class ListedDataset(Reply):
    """One upload."""

    id: DatasetId
    size: Count
    """How many samples."""
    uploaded: datetime


class DatasetPage(Reply):
    """Uploads, in order of id."""

    datasets: list[ListedDataset]
    next: DatasetId | None
    """Pass this as `after` for the next page. Null on the last."""


class DivergenceEntry(Reply):
    """One generator."""

    name: DivergenceName
    generator: str
    """The formula of f(x)."""


class DivergenceList(Reply):
    """Every generator that the service knows."""

    divergences: list[DivergenceEntry]


class Health(Reply):
    """A probe that passed."""

    status: str


class Problem(Reply):
    """An error, as in RFC 9457."""

    type: str
    """Always `about:blank`: go by `code`."""
    title: str
    """The name of the HTTP status."""
    status: int
    code: str
    """A stable name for the kind of error."""
    detail: str
    """The cause and, where there is one, the remedy."""
    row: Count | None = None
    """In a batch: the row at fault, counted from 0."""
    columns: list[str] | None = None
    """Where an uploaded table needs a `column`: the names to choose from."""
