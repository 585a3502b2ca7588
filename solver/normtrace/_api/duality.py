"""The paper's dual problem, whose minimiser is N."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normtrace._data import checks
from normtrace._data.checks import Sense
from normtrace._data.labels import align_to_rows
from normtrace._generators import builtin
from normtrace._generators.builtin import DivergenceLike
from normtrace._solve.dispatch import LossesLike, make_problem
from normtrace.errors import InvalidParameterError


def dual_objective(
    losses: LossesLike,
    divergence: DivergenceLike,
    lam: ArrayLike,
    beta: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    log_weights: ArrayLike | None = None,
    sense: Sense = "min",
    axis: int | None = None,
) -> Any:
    """The dual objective, β + λ Σ q f*(−(β + L)/λ), where f* is the generator's conjugate.

    It is least at β = N(λ), where it is minus the solution's `objective`.

    Args:
        losses: An array with a loss for each sample, or an `nt.Losses`.
        divergence: A name from `nt.DIVERGENCES`, an `nt.Alpha` or an `nt.Divergence`.
        lam: The factor λ. It broadcasts with `beta`, and to the problems of a batch.
        beta: The dual variable.
        weights: Q, in any scale. By default it is uniform.
        log_weights: The logs of the weights, in their place.
        sense: With "max", the dual is that of −L.
        axis: The axis of the samples, if the other axes hold separate problems.

    Returns:
        A number or an array. It is +∞ where β puts a loss past the generator's pole.

    Raises:
        InputError: As `solve` does.

    Example:
        >>> solution = nt.solve([0.0, 1.0], "hellinger", 0.5)
        >>> dual = nt.dual_objective([0.0, 1.0], "hellinger", 0.5, solution.normalization)
        >>> abs(dual + solution.objective) < 1e-15
        True
    """
    generator = builtin.divergence(divergence)
    lams = checks.as_lambdas(align_to_rows(lam, losses, axis, "lam"))
    betas = checks.as_floats(align_to_rows(beta, losses, axis, "beta"), "beta")
    checks.require(betas, np.isfinite(betas), "beta", "finite")
    problem = make_problem(losses, generator, weights, log_weights, sense, axis, 0, copy=False)
    problem.check()
    try:
        lams, betas = np.broadcast_arrays(problem.broadcast(lams, "lam"), betas)
    except ValueError as cause:
        raise InvalidParameterError(f"beta must broadcast with lam and the rows: {cause}") from None
    problem.require_exact_dual(lams, betas)
    means = problem.mean_conjugate(lams, betas)
    means[np.isnan(means)] = np.inf  # one term is past the pole, and another has overflowed to −∞
    values = betas + lams * means.reshape(lams.shape)
    return values if values.ndim else float(values)
