"""Solutions at given λ, by root-finding alone."""

from typing import Any

from numpy.typing import ArrayLike

from normtrace._api.solution import Solution
from normtrace._arrays import Floats
from normtrace._data import checks
from normtrace._data.checks import Sense
from normtrace._generators import divergences
from normtrace._generators.divergences import DivergenceLike
from normtrace._kernels.records import ALPHA, CUSTOM
from normtrace._solve import LossesLike, Problem, Rows, pose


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
