"""Sums over samples that NumPy takes, for problems of every kind."""

from typing import Any

import numpy as np

from normtrace._arrays import Floats
from normtrace._generators.generator import Generator
from normtrace._kernels.constants import EPS


def weighted_sums(probabilities: Floats, values: Floats) -> Floats:
    """Over the last axis. An infinite value counts for nothing where its probability is 0."""
    if np.isfinite(values).all():
        return np.asarray(np.einsum("...i,...i->...", probabilities, values))
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(probabilities > 0, probabilities * values, 0.0).sum(-1))


def conjugates(generator: Generator, losses: Floats, lam: Any, beta: Any) -> Floats:
    """f*(−(β + L)/λ). A NaN loss, which has no weight, counts as a mask."""
    with np.errstate(over="ignore"):
        depths, pole = np.fmax(-(beta + losses), -np.inf), generator.pole
        # N can round to just past the pole, where f* may well be finite.
        is_within = depths <= lam * pole + 4 * EPS * (np.abs(beta) + lam * abs(pole))
        slopes = np.where(is_within, np.minimum(depths / lam, pole), depths / lam)
    return np.asarray(generator.conjugate(slopes))


def draws_from(variance: Floats, error: Floats, squares: Floats) -> Floats:
    """From Σ q (L − μ)², Σ q² (L − μ)² and Σ q². Where all losses are equal, it is Kish's n."""
    with np.errstate(all="ignore"):
        return np.where(error > 0, variance / error, 1 / squares)
