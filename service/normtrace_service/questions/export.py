"""/v1/curve/export: the whole function, for the caller to evaluate."""

from typing import Annotated, Literal

from pydantic import Field

import normtrace as nt
from normtrace.errors import InvalidParameterError
from normtrace_service.bodies import Body
from normtrace_service.core.context import Context, Samples
from normtrace_service.questions.question import Question, about_samples
from normtrace_service.schemas.common import Count, Double, Sense
from normtrace_service.schemas.replies import GeneratorReply, Reply, Source
from normtrace_service.schemas.requests import Data, Generator, Positive, Strict, example


class Span(Strict):
    """An end that is left out is that of the span over which P changes."""

    start: Positive | None = Field(default=None, description="The least λ.")
    stop: Positive | None = Field(default=None, description="The greatest λ.")


class ExportRequest(Generator, Data):
    """Without `range`: the span over which P changes."""

    model_config = example(
        losses=[0, 1, 3], divergence="kl", range={"start": 1, "stop": 2}, tolerance=1e-3
    )
    always_cached = True

    range: Span | None = None
    tolerance: Annotated[Double, Field(gt=0, lt=1)] | None = Field(
        None,
        description="The relative error to allow. By default a smooth generator keeps the "
        "solver's own tolerances, and a clipped one aims for 1e-4.",
    )


class Polynomials(Reply):
    """One field of the curve. Each array has an entry for each piece."""

    coefficients: list[list[Double]]
    """Of the Chebyshev polynomials T₀, T₁, … in x = 2 log(λ/a) / log(b/a) − 1, where the piece
    runs from a to b."""
    errors: list[Double]
    """How far the sum may be from the true value."""


class ExportReply(GeneratorReply, Source):
    """The curve, which `normtrace.load_curve` takes as it is."""

    format: Literal["normtrace-curve"]
    version: Count
    """Of the format. Refuse one that you do not know: this is 1."""
    sense: Sense
    breaks: list[Double]
    """Rising λ. Piece i runs from `breaks[i]` to `breaks[i + 1]`."""
    normalization: Polynomials
    risk: Polynomials
    distance: Polynomials
    ess_fraction: Polynomials
    cached: bool
    """True when nothing was computed for this request."""


@about_samples
def export_curve(request: ExportRequest, samples: Samples, context: Context) -> Body:
    """N, the risk, the distance and the effective sample size, as polynomials in log λ."""
    divergence, ends = nt.divergence(request.divergence, request.alpha), request.range or Span()
    start, stop = ends.start, ends.stop
    if start is None or stop is None:
        low, high = nt.default_span(samples.losses, divergence, sense=request.sense)
        start, stop = start or low, stop or high
    if start >= stop:
        raise InvalidParameterError(
            f"`range` runs from {start:g} to {stop:g}: give a `start` that is below `stop`"
        )
    # Never a wider curve from the cache: every replica must give the same object.
    curve = nt.trace(samples.losses, divergence, (start, stop), sense=request.sense)
    return {"dataset": samples.id, **curve.export(request.tolerance), "cached": False}


EXPORT = Question("/curve/export", ExportRequest, ExportReply, export_curve)
