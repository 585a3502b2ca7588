"""/v1/posterior: the probabilities at one λ, in JSON or in binary."""

from pydantic import Field

from normtrace_service import bodies
from normtrace_service.bodies import Body
from normtrace_service.core.context import Context, Samples
from normtrace_service.questions.question import Question, about_samples
from normtrace_service.questions.solving import distribution, solve
from normtrace_service.schemas.replies import Distribution, Heading, Point
from normtrace_service.schemas.requests import Data, Factor, Listing, Solver, example
from normtrace_service.wire import encoding
from normtrace_service.wire.array_files import ArrayFile


class BinaryPosteriorRequest(Factor, Solver, Data):
    """One problem, and its λ or a target."""

    model_config = example(losses=[0, 1, 3], divergence="kl", lam=1)

    log_probabilities: bool = Field(False, description="Give their logarithms in their place.")


class PosteriorRequest(Listing, Factor, Solver, Data):
    """One problem, and its λ or a target."""

    model_config = example(losses=[2, 0, -0.5], divergence="alpha", alpha=1.5, lam=0.5, top_k=2)


class PosteriorReply(Distribution, Point, Heading):
    """The solution at one λ, with its probabilities."""


@about_samples
def get_posterior(request: PosteriorRequest, samples: Samples, context: Context) -> Body:
    """Each sample's probability, or the largest few, at one λ."""
    context.settings.enforce("max_json_probabilities", request.count(len(samples.losses)))
    solution = solve(samples, request, *request.choice)
    body = bodies.solution_body(samples.id, solution)
    return body | distribution(solution, samples, request)


def get_posterior_binary(request: BinaryPosteriorRequest, context: Context) -> encoding.Stream:
    """Each sample's probability, as raw little-endian float64: for large results."""
    solution = solve(context.samples(request, request.sense), request, *request.choice)
    listed = solution.log_probabilities() if request.log_probabilities else solution.probabilities()
    headers = {
        "Normtrace-Lambda": repr(float(solution.lam)),
        "Normtrace-Reached": "true" if solution.reached else "false",
    }
    return encoding.binary(ArrayFile({"probabilities": listed}, "f64"), headers)


POSTERIOR = Question("/posterior", PosteriorRequest, PosteriorReply, get_posterior)
BINARY = Question("/posterior/binary", BinaryPosteriorRequest, None, get_posterior_binary)
