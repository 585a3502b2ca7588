"""Steps that the questions at a single λ share."""

from typing import Any

import normtrace as nt
from normtrace_service import bodies
from normtrace_service.core.context import Samples
from normtrace_service.schemas.requests import Listing, Solver


def solve(samples: Samples, solver: Solver, choice: str, value: Any, **options: Any) -> nt.Solution:
    """At `value` if the `choice` is "lam"; otherwise at the λ where that field has the value."""
    divergence = nt.divergence(solver.divergence, solver.alpha)
    options |= samples.weighting | {"sense": solver.sense}
    if choice == "lam":
        return nt.solve(samples.losses, divergence, value, **options)
    options["unreachable"] = solver.unreachable
    return nt.calibrate(samples.losses, divergence, **{choice: value}, **options)


def distribution(solution: nt.Solution, samples: Samples, listing: Listing) -> bodies.Body:
    lists = {"probabilities": solution.probabilities()}
    if listing.log_probabilities:
        lists["log_probabilities"] = solution.log_probabilities()
    if listing.top_k is None:
        return lists
    *_, ranked = lists.values()  # The logarithms also rank probabilities that underflow.
    top = bodies.distribution(ranked, samples.values, listing.top_k)
    return top | {name: each[top["indices"]] for name, each in lists.items()}
