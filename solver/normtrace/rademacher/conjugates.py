"""Dual norms, and the conjugate pairs that the bounds are built on."""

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
    """A regularizer g and its conjugate: ⟨w, u⟩ ≤ g(w) + g*(u), with equality at w = ∇g*(u)."""

    regularizer: Callable[[Floats], float]
    conjugate: Callable[[Floats], float]
    gradient: Callable[[Floats], Floats]  # of the conjugate
    smoothness: float  # the L in g*(u) ≤ g*(v) + ⟨∇g*(v), u − v⟩ + L‖u − v‖²; ∞ if there is none


def dual_exponent(p: float) -> float:
    """The q with 1/p + 1/q = 1."""
    if not (isinstance(p, Real) and p >= 1):
        raise InvalidParameterError(f"p is {p!r:.40}: a norm needs p of at least 1, or math.inf")
    return math.inf if p == 1 else 1.0 if p == math.inf else p / (p - 1)


def norm(vectors: ArrayLike, p: float) -> Any:
    """Along the last axis. It is scaled first: near p = 1, the dual exponent is huge."""
    dual_exponent(p)
    sizes = np.abs(np.asarray(vectors, np.float64))
    largest = sizes.max(-1)
    return largest * np.linalg.norm(sizes / np.where(largest, largest, 1)[..., None], p, axis=-1)


def schatten_norm(matrices: ArrayLike, p: float) -> Any:
    """The p-norm of the singular values, over the last two axes."""
    return norm(np.linalg.svdvals(np.asarray(matrices, np.float64)), p)


def _finite_dual(p: float) -> float:
    if not 1 < p < math.inf:
        raise InvalidParameterError(f"p is {p:g}: this pair needs a finite p above 1")
    return dual_exponent(p)


def power_pair(p: float) -> Pair:
    """‖w‖ᵖ/p and ‖u‖^q/q."""
    q = _finite_dual(p)
    return Pair(
        lambda w: norm(w, p) ** p / p,
        lambda u: norm(u, q) ** q / q,
        lambda u: np.sign(u) * np.abs(u) ** (q - 1),
        0.5 if p == 2 else math.inf,
    )


def squared_norm_pair(p: float, *, schatten: bool = False) -> Pair:
    """½‖w‖² in the p-norm and ½‖u‖² in its dual, of vectors or of matrices."""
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
    """Σ w log(w/prior), on the w ≥ 0 with the prior's total, and log-sum-exp."""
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
