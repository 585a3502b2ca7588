"""/v1/bounds: the best and the worst case over a divergence ball."""

from typing import Self

from pydantic import Field, model_validator

import normtrace as nt
from normtrace_service import bodies
from normtrace_service.bodies import Body
from normtrace_service.core.context import Context, Samples
from normtrace_service.questions.question import Question, about_samples
from normtrace_service.questions.solving import distribution
from normtrace_service.schemas.common import DivergenceName, Double
from normtrace_service.schemas.replies import (
    DistributionIfAsked,
    GeneratorReply,
    Point,
    Reasons,
    Source,
)
from normtrace_service.schemas.requests import Data, Finite, OptionalListing, example


class BoundsRequest(OptionalListing, Data):
    """The ball is set by exactly one of `radius`, `tail` and `confidence`."""

    model_config = example(losses=[1, 2, 3, 4, 10], divergence="kl", radius=0.1)

    divergence: DivergenceName | None = Field(
        None, description="Implied by `tail` (kl) and by `confidence` (reverse_kl)."
    )
    alpha: Finite | None = Field(None, description="The order, for the divergence `alpha` only.")
    radius: Finite | None = Field(None, description="The largest D_f(P‖Q).")
    tail: Finite | None = Field(None, description="The tail share of an entropic value at risk.")
    confidence: Finite | None = Field(
        None, description="The level of an empirical-likelihood interval for the mean."
    )

    sample_size: Finite | None = Field(
        None, description="With `confidence`: the weights are counts, of so many draws in all."
    )

    @model_validator(mode="after")
    def _one_ball(self) -> Self:
        self.require_one("radius", "tail", "confidence")
        if self.alpha is not None and self.divergence is None:
            raise ValueError("`alpha` goes with the divergence `alpha`")
        return self


class Bound(DistributionIfAsked, Reasons, Point):
    """One end: `risk` is the bound."""


class BoundsReply(GeneratorReply, Source):
    """The least and the greatest mean loss over the ball."""

    radius: Double
    """The ball's radius, also where `tail` or `confidence` set it."""
    lower: Bound
    upper: Bound


@about_samples
def get_risk_bounds(request: BoundsRequest, samples: Samples, context: Context) -> Body:
    """The best and the worst mean loss over a divergence ball around the reference weights."""
    if request.wants_distribution:
        context.settings.enforce("max_json_probabilities", 2 * request.count(len(samples.losses)))
    ends = nt.risk_bounds(
        samples.losses,
        request.divergence and nt.divergence(request.divergence, request.alpha),
        radius=request.radius,
        tail=request.tail,
        confidence=request.confidence,
        sample_size=request.sample_size,
        **samples.weighting,
    )
    body = bodies.bounds_body(samples.id, ends)
    if request.wants_distribution:
        body["lower"] |= distribution(ends.lower, samples, request)
        body["upper"] |= distribution(ends.upper, samples, request)
    return body


BOUNDS = Question("/bounds", BoundsRequest, BoundsReply, get_risk_bounds)
