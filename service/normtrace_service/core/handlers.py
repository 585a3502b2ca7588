"""One function for each question about a single dataset: a request in, a body out."""

from collections.abc import Sized
from typing import Any

import normtrace as nt
from normtrace_service import bodies
from normtrace_service.bodies import Body
from normtrace_service.core.samples import Samples
from normtrace_service.schemas import requests
from normtrace_service.settings import Settings


def solve(
    samples: Samples, generator: requests.Generator, choice: str, value: Any, **options: Any
) -> nt.Solution:
    """At `value` if the `choice` is "lam"; otherwise at the λ where that field has the value."""
    divergence = nt.divergence(generator.divergence, generator.alpha)
    options |= {"weights": samples.weights, "sense": generator.sense}
    if choice == "lam":
        return nt.solve(samples.losses, divergence, value, **options)
    return nt.calibrate(samples.losses, divergence, **{choice: value}, **options)


def posterior(request: requests.PosteriorRequest, samples: Samples, settings: Settings) -> Body:
    settings.enforce("max_json_probabilities", shown(samples.losses, request.top_k))
    solution = solve(samples, request, *request.choice)
    return bodies.solution_body(samples.id, solution) | _distribution(solution, samples, request)


def calibrate(request: requests.CalibrateRequest, samples: Samples, settings: Settings) -> Body:
    if request.wants_distribution:
        settings.enforce("max_json_probabilities", shown(samples.losses, request.top_k))
    solution = solve(samples, request, *request.choice)
    body = bodies.solution_body(samples.id, solution)
    return body | _distribution(solution, samples, request) if request.wants_distribution else body


def bounds(request: requests.BoundsRequest, samples: Samples, settings: Settings) -> Body:
    if request.wants_distribution:
        settings.enforce("max_json_probabilities", 2 * shown(samples.losses, request.top_k))
    ends = nt.risk_bounds(
        samples.losses,
        request.divergence and nt.divergence(request.divergence, request.alpha),
        radius=request.radius,
        tail=request.tail,
        confidence=request.confidence,
        weights=samples.weights,
    )
    body = bodies.bounds_body(samples.id, ends)
    if request.wants_distribution:
        body["lower"] |= _distribution(ends.lower, samples, request)
        body["upper"] |= _distribution(ends.upper, samples, request)
    return body


def density(request: requests.DensityRequest, samples: Samples, _: Settings) -> Body:
    solution = solve(samples, request, *request.choice)
    body = bodies.solution_body(samples.id, solution)
    if request.new_losses is not None:
        new = request.new_losses
        body |= {"density": solution.density(new), "log_density": solution.log_density(new)}
    if request.floor is not None:
        body["rejection_constant"] = solution.rejection_constant(request.floor)
    return body


def shown(losses: Sized, top_k: int | None) -> int:
    """How many probabilities a reply will list."""
    return min(len(losses), top_k or len(losses))


def _distribution(
    solution: nt.Solution,
    samples: Samples,
    request: requests.PosteriorRequest | requests.OptionalDistribution,
) -> Body:
    return bodies.distribution(solution.probabilities(), samples.values, request.top_k)
