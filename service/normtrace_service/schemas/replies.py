"""The parts that replies share. `bodies` builds these shapes, and the tests hold it to them."""

from typing import Generic, TypeVar

from pydantic import BaseModel, ConfigDict

from normtrace_service.schemas.common import Count, DatasetId, DivergenceName, Double, Sense

Number = TypeVar("Number")
Flag = TypeVar("Flag")
NumberOrNull = TypeVar("NumberOrNull")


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
    effective_samples: Number
    """The effective number of samples, 1 / Σ P²."""
    admissible: Flag
    """Whether every sample has a positive probability."""
    residual: Number
    """An estimate of how far P is from summing to 1."""
    standard_error: NumberOrNull
    """The sampling error of N. Null where it would mislead: see `why_withheld`."""


class Point(Quantities[Double, bool, Double | None]):
    lam: Double
    """The factor λ; 0 if saturated."""
    saturated: bool
    """Whether P is already all on the extreme loss, so that no smaller λ changes it."""
    reached: bool
    """False if `unreachable` is `nearest`, and no λ meets the target."""


class Reasons(Reply):
    why_withheld: str | None
    """Why each `standard_error` that is null was withheld."""


class TopSamples(Reply):
    indices: list[Count] | None = None
    """With `top_k`: the sample that each probability belongs to."""
    losses: list[Double | None] | None = None
    """With `top_k`: that sample's loss. A null entry means that it is masked: infinite."""
    log_probabilities: list[Double | None] | None = None
    """If asked for: the logarithm of each of `probabilities`. A null entry means −∞."""


class Distribution(TopSamples):
    probabilities: list[Double]
    """One a sample, in order; with `top_k`, the largest, falling."""


class DistributionIfAsked(TopSamples):
    probabilities: list[Double] | None = None
    """If asked for: one a sample, in order; with `top_k`, the largest, falling."""


class GeneratorReply(Reply):
    divergence: DivergenceName
    alpha: Double | None
    """The order of the divergence `alpha`; otherwise null."""


class Source(Reply):
    dataset: DatasetId | None
    """An id to ask by next time. Null for a pool, and for a small input, which is not cached."""
    pooled: Count | None = None
    """With `datasets` or `prefix`: how many datasets were pooled."""


class Heading(Reasons, GeneratorReply, Source):
    sense: Sense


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


class Choice(Reply):
    """A parameter of the upload."""

    option: str
    value: str


class Targets(Reply):
    """Fields of a request to /v1/reweight."""

    means: dict[str, Double] | None = None
    shares: dict[str, dict[str, Double]] | None = None
    at_least: dict[str, Double | dict[str, Double]] | None = None
    at_most: dict[str, Double | dict[str, Double]] | None = None


class Problem(Reply):
    """An error, as in RFC 9457."""

    type: str
    """Always `about:blank`: go by `code`."""
    title: str
    """The name of the HTTP status."""
    status: int
    code: str
    """A stable name for the kind of error. The schema `ErrorCode` lists them."""
    detail: str
    """The cause and, where there is one, the remedy."""
    row: Count | None = None
    """In a batch: the row at fault, counted from 0."""
    columns: list[str] | None = None
    """Where an uploaded table needs a `column`: the names to choose from."""
    choices: list[Choice] | None = None
    """Where a file has several readings: each of these settles it."""
    conflict: Targets | None = None
    """Where targets conflict: some that cannot hold together."""
    fraction: Double | None = None
    """How much of the way from the present values to all the targets the data can go."""
    reachable: Targets | None = None
    """All the targets, moved that far."""
