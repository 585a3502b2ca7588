"""Solutions at given λ, by root-finding alone."""

from typing import Any

from numpy.typing import ArrayLike

from normtrace import checks, divergences
from normtrace.checks import Sense
from normtrace.divergences import DivergenceLike
from normtrace.kernels.records import ALPHA, CUSTOM, Floats
from normtrace.problems import LossesLike, Problem, Rows, pose
from normtrace.solution import Solution


def solve(
    losses: LossesLike,
    divergence: DivergenceLike,
    lam: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    sense: Sense = "min",
    axis: int | None = None,
) -> Solution:
    """The posterior at each λ. With `axis`, each row is a problem and `lam` broadcasts to them."""
    generator, lams = divergences.divergence(divergence), checks.as_lambdas(lam)
    problem = pose(losses, generator, weights, sense, axis, lams.size)
    return _solve(problem, problem.broadcast(lams, "lam"))


def posterior(
    losses: LossesLike,
    divergence: DivergenceLike,
    lam: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    sense: Sense = "min",
    axis: int | None = None,
) -> Any:
    """`solve(...).probabilities()`, without the work that the other fields need."""
    generator, lams = divergences.divergence(divergence), checks.as_lambdas(lam)
    softmax = generator.family == ALPHA and not generator.power and weights is None
    solves = 0 if softmax and lams.size == 1 else lams.size  # a softmax costs less than a sketch
    problem = pose(losses, generator, weights, sense, axis, solves, copy=False)
    lams = problem.broadcast(lams, "lam")
    direct = generator.family != CUSTOM and lams.size and problem.shape in ((), lams.shape)
    if direct and isinstance(problem, Rows):
        return problem.posterior(lams)
    return _solve(problem, lams).probabilities()


def _solve(problem: Problem, lams: Floats) -> Solution:
    points = problem.points(lams, stated=False)
    problem.solve(points)
    problem.require_solved(points)
    return Solution(problem, points, lams.shape)
