"""The paper's dual problem, whose minimiser is N."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normtrace._arrays import Floats
from normtrace._data import checks
from normtrace._data.checks import Sense
from normtrace._generators import divergences
from normtrace._generators.divergences import DivergenceLike, Generator
from normtrace._kernels.records import EPS
from normtrace._solve import LossesLike, pose
from normtrace.errors import InvalidParameterError


def dual_objective(
    losses: LossesLike,
    divergence: DivergenceLike,
    lam: ArrayLike,
    beta: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    sense: Sense = "min",
    axis: int | None = None,
) -> Any:
    """β + λ Σ q f*(−(β + L)/λ), the paper's Eq. 12; its Eq. 13 omits the f*.

    It is least at β = N(λ), where it is minus the objective, and +∞ past the pole. With
    sense="max" it is that of −L. `lam` and `beta` broadcast together, and to the rows.
    """
    generator, lams = divergences.divergence(divergence), checks.as_lambdas(lam)
    betas = checks.as_floats(beta, "beta")
    checks.require(betas, np.isfinite(betas), "beta", "finite")
    problem = pose(losses, generator, weights, sense, axis, solves=0, copy=False)
    problem.check()
    try:
        lams, betas = np.broadcast_arrays(problem.broadcast(lams, "lam"), betas)
    except ValueError as cause:
        raise InvalidParameterError(f"beta must broadcast with lam and the rows: {cause}") from None
    means = problem.average(partial(_conjugate, generator), lams, betas)
    means[np.isnan(means)] = np.inf  # one term is past the pole, and another has overflowed to −∞
    values = betas + lams * means.reshape(lams.shape)
    return values if values.ndim else float(values)


def _conjugate(generator: Generator, losses: Floats, lam: float, beta: float) -> Floats:
    with np.errstate(over="ignore"):
        depths, pole = -(beta + losses), generator.pole
        # N can round to just past the pole, where f* may well be finite.
        is_within = depths <= lam * pole + 4 * EPS * (np.abs(beta) + lam * abs(pole))
        slopes = np.where(is_within, np.minimum(depths / lam, pole), depths / lam)
    return generator.conjugate(slopes)  # type: ignore[no-any-return]
