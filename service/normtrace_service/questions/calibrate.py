"""/v1/calibrate: the λ that meets a target."""

from normtrace_service import bodies
from normtrace_service.bodies import Body
from normtrace_service.core.context import Context, Samples
from normtrace_service.questions.question import Question, about_samples
from normtrace_service.questions.solving import distribution, solve
from normtrace_service.schemas.replies import DistributionIfAsked, Heading, Point
from normtrace_service.schemas.requests import (
    Data,
    OptionalListing,
    Solver,
    Target,
    example,
)


class CalibrateRequest(OptionalListing, Target, Solver, Data):
    """One problem, and exactly one target."""

    model_config = example(losses=[0, 1, 2, 50], divergence="kl", ess_fraction=0.5)


class CalibrateReply(DistributionIfAsked, Point, Heading):
    """The solution at the λ that meets the target."""


@about_samples
def calibrate(request: CalibrateRequest, samples: Samples, context: Context) -> Body:
    """The λ that meets a target. If none does, the error gives the reachable range."""
    if request.wants_distribution:
        context.settings.enforce("max_json_probabilities", request.count(len(samples.losses)))
    solution = solve(samples, request, *request.choice)
    body = bodies.solution_body(samples.id, solution)
    if request.wants_distribution:
        body |= distribution(solution, samples, request)
    return body


CALIBRATE = Question("/calibrate", CalibrateRequest, CalibrateReply, calibrate)
