"""From a prior on models and their loss to a `Losses` that stands for Q itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normtrace._arrays import Floats
from normtrace._data import checks
from normtrace._data.checks import Sense
from normtrace._prior.annealing import Annealing
from normtrace._prior.exploration import Exploration
from normtrace._prior.objective import Objective
from normtrace._prior.progress import progress_line
from normtrace._prior.transform import Transform
from normtrace.errors import InvalidParameterError


def explore(
    loss: Callable[[Floats], ArrayLike],
    prior: Any,
    lam: float,
    *,
    seed: int | np.random.Generator | None = None,
    budget: int = 100_000_000,
    particles: int | None = None,
    sense: Sense = "min",
    progress: bool | Callable[[float, int], object] | None = None,
) -> Exploration:
    """Follows a prior down to its small losses, so that answers hold for Q and not only for draws.

    Args:
        loss: Takes models as an array [n, d] and returns their n losses. It needs no gradient,
            and may return +∞ for a model that is ruled out. It must not be random.
        prior: Q, from SciPy: a univariate distribution whose parameters are numbers or arrays of
            length d, a `multivariate_normal`, or a list of these, which are independent.
        lam: The least λ that you will ask about.
        seed: Makes the result reproducible.
        budget: The most models that `loss` may be called on.
        particles: How many models move together. Errors fall as its square root. By default there
            are enough for a standard error of about 0.15 or less in N/λ under KL.
        sense: "max" looks for large values instead. Ask in the same sense afterwards.
        progress: Whether to show a line of progress; by default, on a terminal. A function is
            called instead, with the λ reached and the evaluations so far.

    Returns:
        A `Losses` for every divergence and every λ ≥ `lam`. Its solutions have standard errors,
        and can sample models.

    Raises:
        InvalidLossesError: If `loss` returns NaN or the wrong shape.
        NotExploredError: If the budget runs out, or the models cannot be made to mix.
        NoSolutionError: If the loss outruns the prior's tail, so that no posterior exists.

    Example:
        >>> from scipy import stats
        >>> data = nt.explore(lambda m: (m**2).sum(1), stats.norm(np.zeros(10)), lam=0.01, seed=0)
        >>> gibbs = nt.solve(data, "kl", 0.01)
        >>> round(gibbs.risk, 2), gibbs.sample(100).shape
        (0.05, (100, 10))
    """
    if not callable(loss):
        raise InvalidParameterError(
            "loss must be a function of the models: for losses that you have already, use nt.Losses"
        )
    lam = float(checks.as_lambdas(checks.as_number(lam, "lam")))
    transform, budget = Transform(prior), checks.as_count(budget, "budget", 1)
    if particles is not None:
        particles = checks.as_count(particles, "particles", max(512, 16 * transform.dimension))
    try:
        rng = np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InvalidParameterError(
            f"seed must be an integer of at least 0 or a NumPy generator, not {seed!r:.40}"
        ) from None
    objective = Objective(loss, transform, checks.sign_of(sense), budget)
    with progress_line(progress, lam) as show:
        annealing = Annealing(objective, lam, rng, lambda at: show(at, objective.evaluations))
        return Exploration(annealing.run(particles))
