"""/v1/curve: choose the λ, find or trace a curve that covers them, and read it there."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

import normtrace as nt
from normtrace.errors import InvalidParameterError
from normtrace_service import bodies, metrics
from normtrace_service.bodies import Body, Floats
from normtrace_service.core.cache import Dataset
from normtrace_service.core.context import Context, Samples
from normtrace_service.core.single_flight import share
from normtrace_service.questions.question import Question, about_samples
from normtrace_service.schemas.common import Count, Double, IdOrName, PositiveCount
from normtrace_service.schemas.replies import Heading, Quantities, Reply
from normtrace_service.schemas.requests import Data, Generator, Positive, Series, Strict, example


class Range(Strict):
    """Evenly spaced λ. An end that is left out is that of the span over which P changes."""

    start: Positive | None = Field(default=None, description="The first λ.")
    stop: Positive | None = Field(default=None, description="The last λ.")
    num: PositiveCount = Field(default=256, description="How many λ.")
    scale: Literal["log", "linear"] = Field(default="log", description="The spacing.")


class CurveRequest(Generator, Data):
    """With neither `lambdas` nor `range`: 256 λ across the span over which P changes."""

    model_config = example(losses=[0, 1, 3], divergence="hellinger", lambdas=[0.1, 1, 10])
    always_cached = True

    lambdas: Annotated[list[Positive], Field(min_length=1, fail_fast=True)] | None = Field(
        None, description="The λ to report, in any order."
    )
    range: Range | None = None
    values: Series | None = Field(
        None,
        description="One number a sample, such as its held-out loss. The reply's `expected` is "
        "their mean under P at each λ.",
    )
    values_dataset: IdOrName | None = Field(None, description="An upload to use as `values`.")

    @model_validator(mode="after")
    def _no_rivals(self) -> Self:
        self.require_one("lambdas", "range", or_none=True)
        self.require_one("values", "values_dataset", or_none=True)
        return self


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
    """Points at which the sketch was not within tolerance, so that the samples were read."""
    pieces: Count
    """The verified polynomials that these λ were read from. A clipped generator has none."""
    unverified_pieces: Count
    """The pieces that failed a check, so that their λ were solved."""
    largest_defect: Double
    """How far those polynomials are from the ODE between their nodes, relative to its terms."""


class CurveReply(Quantities[list[Double], list[bool], list[Double | None]], Heading):
    """Each array has one entry for each of `lambdas`."""

    lambdas: list[Double]
    """The λ that were asked for, or chosen."""
    lambda_star: Double | None
    """Below this λ some probabilities are 0. Null means +∞: that is so at every λ."""
    cached: bool
    """True when no ODE was integrated for this request."""
    diagnostics: Diagnostics
    expected: list[Double] | None = None
    """With `values` or `values_dataset`: their mean under P."""


@about_samples
def trace_curve(request: CurveRequest, samples: Samples, context: Context) -> Body:
    """The normalization function N, and every other field, at many λ."""
    dataset = samples.dataset
    assert dataset is not None
    spacing = request.range or Range()
    count = len(request.lambdas) if request.lambdas else spacing.num
    context.settings.enforce("max_lambdas", count)
    if request.given("values", "values_dataset"):
        context.settings.enforce("max_products", count * len(dataset.losses))
    values = _values(request, context)

    lambdas = np.array(request.lambdas) if request.lambdas else _spaced(spacing, request, dataset)
    span = float(lambdas.min()), float(lambdas.max())
    curve, cached = covering_curve(dataset, request, span)
    points = curve.at(lambdas)
    body = bodies.curve_body(dataset.id, curve, points, cached=cached)
    if values is not None:
        body["expected"] = bodies.finite("expected", points.expect(values))
    return body


def covering_curve(
    dataset: Dataset, generator: Generator, span: tuple[float, float]
) -> tuple[nt.Curve, bool]:
    """A curve whose span holds `span`, and whether it came without integrating."""
    divergence = nt.divergence(generator.divergence, generator.alpha)

    def find_or_trace() -> tuple[nt.Curve, bool]:
        if curve := dataset.curve_over(divergence, generator.sense, *span):
            return curve, True
        curve = nt.trace(dataset.losses, divergence, span=span, sense=generator.sense)
        dataset.keep_curve(curve)
        return curve, False

    (curve, found), shared = share((dataset.key, divergence, generator.sense, span), find_or_trace)
    metrics.count_lookup("curve", hit=found or shared)
    return curve, found or shared


def _values(request: CurveRequest, context: Context) -> Floats | None:
    if request.values_dataset is None:
        return request.values
    losses = context.dataset(request.values_dataset).losses
    if "-" in losses.id:
        raise InvalidParameterError("`values_dataset` must be an upload without weights")
    values: Floats = losses.values
    return values


def _spaced(spacing: Range, request: CurveRequest, dataset: Dataset) -> Floats:
    start, stop = spacing.start, spacing.stop
    if start is None or stop is None:
        divergence = nt.divergence(request.divergence, request.alpha)
        low, high = nt.default_span(dataset.losses, divergence, sense=request.sense)
        start, stop = start or low, stop or high
    space = np.geomspace if spacing.scale == "log" else np.linspace
    # Rounding can put an inner point an ulp beyond an end, and so outside a cached curve.
    return np.clip(space(start, stop, spacing.num), min(start, stop), max(start, stop))


CURVE = Question("/curve", CurveRequest, CurveReply, trace_curve)
