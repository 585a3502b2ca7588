"""Steps that the questions at a single λ share."""

from collections.abc import Sized
from typing import Any

import normtrace as nt
from normtrace_service import bodies
from normtrace_service.core.context import Samples
from normtrace_service.schemas.requests import Generator


def solve(
    samples: Samples, generator: Generator, choice: str, value: Any, **options: Any
) -> nt.Solution:
    """At `value` if the `choice` is "lam"; otherwise at the λ where that field has the value."""
    divergence = nt.divergence(generator.divergence, generator.alpha)
    options |= samples.weighting | {"sense": generator.sense}
    if choice == "lam":
        return nt.solve(samples.losses, divergence, value, **options)
    return nt.calibrate(samples.losses, divergence, **{choice: value}, **options)


def shown(losses: Sized, top_k: int | None) -> int:
    """How many probabilities a reply will list."""
    return min(len(losses), top_k or len(losses))


def distribution(solution: nt.Solution, samples: Samples, top_k: int | None) -> bodies.Body:
    if top_k is None:
        return {"probabilities": solution.probabilities()}
    return bodies.distribution(solution.probabilities(), samples.values, top_k)
