"""Dual norms, and the conjugate pairs that the bounds are built on."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, rel_entr, softmax

from normtrace._arrays import Floats
from normtrace.errors import InvalidParameterError
from normtrace.rademacher.arguments import as_prior

Norm = Callable[[ArrayLike, float], Any]


@dataclass(frozen=True)
class Pair:
    """A regularizer g and its conjugate: ⟨w, u⟩ ≤ g(w) + g*(u), with equality at w = ∇g*(u).

    Attributes:
        regularizer: g.
        conjugate: g*.
        gradient: ∇g*.
        smoothness: The L in g*(u) ≤ g*(v) + ⟨∇g*(v), u − v⟩ + L‖u − v‖², or ∞ if there is none.

    Example:
        >>> nt.rademacher.power_pair(2).gradient(np.array([3.0, -4.0]))
        array([ 3., -4.])
    """

    regularizer: Callable[[Floats], float]
    conjugate: Callable[[Floats], float]
    gradient: Callable[[Floats], Floats]
    smoothness: float


def dual_exponent(p: float) -> float:
    """The exponent of the norm that is dual to the p-norm.

    Args:
        p: At least 1, or `math.inf`.

    Returns:
        The q with 1/p + 1/q = 1.

    Raises:
        InvalidParameterError: If p is below 1.

    Example:
        >>> nt.rademacher.dual_exponent(3)
        1.5
    """
    if not (isinstance(p, Real) and p >= 1):
        raise InvalidParameterError(f"p is {p!r:.40}: a norm needs p of at least 1, or math.inf")
    return math.inf if p == 1 else 1.0 if p == math.inf else p / (p - 1)


def norm(vectors: ArrayLike, p: float) -> Any:
    """The p-norm. It does not overflow for a huge p, such as the dual of one near 1.

    Args:
        vectors: An array, with each vector along the last axis.
        p: At least 1, or `math.inf`.

    Returns:
        The norm of each vector.

    Raises:
        InvalidParameterError: If p is below 1.

    Example:
        >>> float(nt.rademacher.norm([3, 4], 2))
        5.0
    """
    dual_exponent(p)
    sizes = np.abs(np.asarray(vectors, np.float64))
    largest = sizes.max(-1)
    return largest * np.linalg.norm(sizes / np.where(largest, largest, 1)[..., None], p, axis=-1)


def schatten_norm(matrices: ArrayLike, p: float) -> Any:
    """The p-norm of the singular values.

    Args:
        matrices: An array, with each matrix in the last two axes.
        p: At least 1, or `math.inf`.

    Returns:
        The norm of each matrix.

    Raises:
        InvalidParameterError: If p is below 1.

    Example:
        >>> float(nt.rademacher.schatten_norm(np.eye(3), 1))
        3.0
    """
    return norm(np.linalg.svdvals(np.asarray(matrices, np.float64)), p)


def _finite_dual(p: float) -> float:
    if not 1 < p < math.inf:
        raise InvalidParameterError(f"p is {p:g}: this pair needs a finite p above 1")
    return dual_exponent(p)


def power_pair(p: float) -> Pair:
    """The regularizer ‖w‖ᵖ/p.

    Args:
        p: A finite exponent above 1.

    Returns:
        It and its conjugate, ‖u‖^q/q.

    Raises:
        InvalidParameterError: If p is not finite and above 1.

    Example:
        >>> float(nt.rademacher.power_pair(2).conjugate(np.array([3.0, 4.0])))
        12.5
    """
    q = _finite_dual(p)
    return Pair(
        lambda w: norm(w, p) ** p / p,
        lambda u: norm(u, q) ** q / q,
        lambda u: np.sign(u) * np.abs(u) ** (q - 1),
        0.5 if p == 2 else math.inf,
    )


def squared_norm_pair(p: float, *, schatten: bool = False) -> Pair:
    """The regularizer ½‖w‖², in the p-norm.

    Args:
        p: A finite exponent above 1.
        schatten: Whether w is a matrix, and the norm is Schatten's.

    Returns:
        It and its conjugate, ½‖u‖² in the dual norm.

    Raises:
        InvalidParameterError: If p is not finite and above 1.

    Example:
        >>> nt.rademacher.squared_norm_pair(1.5).smoothness
        1.0
    """
    q, measure = _finite_dual(p), schatten_norm if schatten else norm

    def vector_gradient(u: Floats) -> Floats:
        size = norm(u, q) or 1.0
        return size * np.sign(u) * (np.abs(u) / size) ** (q - 1)

    def matrix_gradient(u: Floats) -> Any:
        left, singular, right = np.linalg.svd(u, full_matrices=False)
        return (left * vector_gradient(singular)) @ right

    return Pair(
        lambda w: measure(w, p) ** 2 / 2,
        lambda u: measure(u, q) ** 2 / 2,
        matrix_gradient if schatten else vector_gradient,
        (q - 1) / 2 if p <= 2 else math.inf,
    )


def entropy_pair(prior: ArrayLike) -> Pair:
    """The regularizer Σ w log(w/prior), on the w ≥ 0 that have the prior's total.

    Args:
        prior: Weights that are at least 0.

    Returns:
        It and its conjugate, which is log-sum-exp.

    Raises:
        InvalidWeightsError: If a weight is negative, or all are 0.

    Example:
        >>> nt.rademacher.entropy_pair([0.5, 0.5]).gradient(np.zeros(2))
        array([0.5, 0.5])
    """
    masses = as_prior(prior)
    total = float(masses.sum())
    with np.errstate(divide="ignore"):
        log_shares = np.log(masses / total)
    return Pair(
        lambda w: rel_entr(w, masses).sum() if math.isclose(np.sum(w), total) else math.inf,
        lambda u: total * float(logsumexp(u + log_shares)),
        lambda u: total * softmax(u + log_shares),
        total / 2,  # in the maximum norm
    )
