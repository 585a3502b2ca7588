"""Empirical Rademacher complexities by Monte Carlo, each draw's supremum found exactly."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from normtrace._arrays import Floats
from normtrace._data import checks
from normtrace._data.labels import align, labels_of
from normtrace._generators import builtin
from normtrace._generators.builtin import DivergenceLike
from normtrace._solve import targets
from normtrace._solve.dispatch import make_problem
from normtrace.errors import InvalidWeightsError
from normtrace.rademacher.arguments import as_data, as_prior, as_size
from normtrace.rademacher.complexity import Complexity
from normtrace.rademacher.conjugates import dual_exponent, norm, schatten_norm

Seed = int | np.random.Generator | None

_BLOCK = 1 << 22  # numbers in memory at once, however many draws there are
_MOST_ROWS = 1024


def estimate(
    X: ArrayLike,
    divergence: DivergenceLike,
    radius: float,
    *,
    weights: ArrayLike | None = None,
    draws: int = 1000,
    seed: Seed = 0,
) -> Complexity:
    """Estimates the complexity of the mixtures of models that lie within a divergence of Q.

    Args:
        X: The losses, with a row for each data point and a column for each model.
        divergence: What measures the radius.
        radius: How far a mixture may be from Q.
        weights: Q, as a weight for each model. By default it is uniform.
        draws: How many sets of random signs to average over. Memory does not grow with it.
        seed: An integer or a NumPy generator. None gives other signs each time.

    Returns:
        The estimate, with its standard error.

    Raises:
        InputError: If X has another shape or is not finite, or another argument is invalid.

    Example:
        >>> round(nt.rademacher.estimate(np.eye(4), "kl", radius=0.5).value, 1)
        0.2
    """
    data, radius = as_data(X, 2), as_size(radius, "radius")
    weights = align(weights, labels_of(X), -1, "weights", InvalidWeightsError)
    prior = np.ones(data.shape[1]) if weights is None else as_prior(weights, data.shape[1])
    if not prior.all():
        data, prior = data[:, prior > 0], prior[prior > 0]
    generator, kept = builtin.divergence(divergence), None if weights is None else prior

    def suprema(scores: Floats) -> Floats:
        problem = make_problem(scores, generator, kept, None, "max", axis=1, copy=False)
        points = targets.meet(problem, "distance", np.full(len(scores), radius), saturate=True)
        return -points.result.risk

    # Q's own score has mean 0 over the signs, and most of the variance.
    centred = data - (data @ (prior / prior.sum()))[:, None]
    observed = float(data.min()), float(data.max())
    return replace(_average(centred, suprema, draws, seed), observed=observed)


def estimate_norm_ball(
    X: ArrayLike, p: float, radius: float, *, draws: int = 1000, seed: Seed = 0
) -> Complexity:
    """Estimates the complexity of the linear models with ‖w‖ₚ ≤ radius.

    Args:
        X: The data, with a row for each data point. With a matrix for each, the norm is
            Schatten's.
        p: At least 1, or `math.inf`.
        radius: The largest norm.
        draws: How many sets of random signs to average over. Memory does not grow with it.
        seed: An integer or a NumPy generator. None gives other signs each time.

    Returns:
        The estimate, with its standard error.

    Raises:
        InputError: If X has another shape or is not finite, or another argument is invalid.

    Example:
        >>> nt.rademacher.estimate_norm_ball(np.eye(4), 2, radius=1.0).value
        0.5
    """
    data, radius, q = as_data(X, 2, 3), as_size(radius, "radius"), dual_exponent(p)
    measure = norm if data.ndim == 2 else schatten_norm
    return _average(data, lambda scores: radius * measure(scores, q), draws, seed)


def _average(
    data: Floats, suprema: Callable[[Floats], Floats], draws: int, seed: Seed
) -> Complexity:
    """The mean of suprema(σᵀX / n) over random signs."""
    if seed is not None and not isinstance(seed, np.random.Generator):
        seed = checks.as_count(seed, "seed", 0)
    draws, size, rng = checks.as_count(draws, "draws", 2), len(data), np.random.default_rng(seed)
    rows = min(max(_BLOCK // (size + data[0].size), 1), _MOST_ROWS)
    mean = deviation = 0.0  # the root of the sum of squared deviations
    for done in range(0, draws, rows):
        signs = (
            2 * rng.integers(2, size=(min(rows, draws - done), size), dtype=np.int8) - 1
        ) / size
        values = suprema(np.tensordot(signs, data, 1))
        shift, share = float(values.mean()) - mean, len(values) / (done + len(values))
        deviation = math.hypot(
            deviation, *(values - values.mean()), shift * math.sqrt(done * share)
        )
        mean += shift * share
    return Complexity(mean, size, deviation / math.sqrt(draws * (draws - 1)), draws)
