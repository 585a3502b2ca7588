"""Kakade's general bound, and its instances.

Each instance takes B as the mean square of the data's dual norms. Kakade goes on to their maximum,
which is never tighter.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from normtrace._arrays import Floats
from normtrace._data import checks
from normtrace._data.labels import align, labels_of
from normtrace.errors import InvalidParameterError, InvalidWeightsError
from normtrace.rademacher.arguments import as_data, as_prior, as_size
from normtrace.rademacher.complexity import Complexity
from normtrace.rademacher.conjugates import (
    Norm,
    dual_exponent,
    entropy_pair,
    norm,
    schatten_norm,
    squared_norm_pair,
)


def general_bound(budget: float, mean_square: float, smoothness: float, size: int) -> float:
    """Kakade's bound 2√(ABL/n), for the class {w: g(w) ≤ A} of a regularizer with g*(0) = 0.

    Args:
        budget: A.
        mean_square: B, the mean squared norm of the data points.
        smoothness: The L for which the conjugate g* is L-smooth in that norm.
        size: n, the number of data points.

    Returns:
        An upper bound on the class's empirical Rademacher complexity.

    Raises:
        InvalidParameterError: If a number is negative, or the size is no positive integer.

    Example:
        >>> nt.rademacher.general_bound(4.0, 1.0, 1.0, 100)
        0.4
    """
    named = {"budget": budget, "mean_square": mean_square, "smoothness": smoothness}
    roots = (math.sqrt(as_size(value, name)) for name, value in named.items())
    return 2 * math.prod(roots) / math.sqrt(checks.as_count(size, "size", 1))


def _instance(budget: float, norms: Floats, smoothness: float, scale: float = 1.0) -> Complexity:
    """The bound is linear in the scales of the class and of the data, so neither is squared."""
    size, largest = len(norms), float(norms.max()) or 1.0
    unit = general_bound(budget, float(np.mean((norms / largest) ** 2)), smoothness, size)
    return Complexity(as_size(scale, "radius") * largest * unit, size)


def _squared_norm(data: Floats, measure: Norm, p: float, radius: float) -> Complexity:
    if not 1 < checks.as_number(p, "p") <= 2:
        raise InvalidParameterError(
            f"p is {p:g}: this bound needs 1 < p ≤ 2; for p = 1, use l1_bound or trace_norm_bound"
        )
    return _instance(0.5, measure(data, dual_exponent(p)), squared_norm_pair(p).smoothness, radius)


def _whole_simplex(norms: Floats, corners: int, radius: float) -> Complexity:
    return _instance(math.log(corners), norms, entropy_pair([1.0]).smoothness, radius)


def l2_bound(X: ArrayLike, radius: float) -> Complexity:
    """The closed form for linear models with ‖w‖₂ ≤ radius.

    Args:
        X: The data, with a row for each data point.
        radius: The largest norm.

    Returns:
        An upper bound on the class's empirical Rademacher complexity.

    Raises:
        InvalidParameterError: If X has another shape or is not finite, or a number is out of
            range.

    Example:
        >>> round(nt.rademacher.l2_bound(np.eye(4), 1.0).value, 4)
        0.5
    """
    return lp_bound(X, 2.0, radius)


def lp_bound(X: ArrayLike, p: float, radius: float) -> Complexity:
    """The closed form for linear models with ‖w‖ₚ ≤ radius.

    Args:
        X: The data, with a row for each data point.
        p: Above 1, and at most 2.
        radius: The largest norm.

    Returns:
        An upper bound on the class's empirical Rademacher complexity.

    Raises:
        InvalidParameterError: If X has another shape or is not finite, or a number is out of
            range.

    Example:
        >>> round(nt.rademacher.lp_bound(np.eye(4), 1.5, 1.0).value, 4)
        0.7071
    """
    return _squared_norm(as_data(X, 2), norm, p, radius)


def schatten_bound(X: ArrayLike, p: float, radius: float) -> Complexity:
    """The closed form for matrices whose Schatten p-norm is at most `radius`.

    Args:
        X: The data, with a matrix for each data point.
        p: Above 1, and at most 2.
        radius: The largest norm.

    Returns:
        An upper bound on the class's empirical Rademacher complexity.

    Raises:
        InvalidParameterError: If X has another shape or is not finite, or a number is out of
            range.

    Example:
        >>> round(nt.rademacher.schatten_bound(np.ones((4, 2, 2)), 2, 1.0).value, 4)
        1.0
    """
    return _squared_norm(as_data(X, 3), schatten_norm, p, radius)


def entropy_bound(X: ArrayLike, radius: float, prior: ArrayLike | None = None) -> Complexity:
    """The closed form for the w ≥ 0 with the prior's total and Σ w log(w/prior) ≤ radius.

    Args:
        X: The losses, with a row for each data point and a column for each model.
        radius: The largest relative entropy.
        prior: A weight for each model. By default they are equal and sum to 1, which makes the
            class a KL ball.

    Returns:
        An upper bound on the class's empirical Rademacher complexity.

    Raises:
        InvalidParameterError: If X has another shape or is not finite, or a number is out of
            range.

    Example:
        >>> round(nt.rademacher.entropy_bound(np.eye(4), 0.5).value, 4)
        0.5
    """
    data = as_data(X, 2)
    columns = data.shape[1]
    prior = align(prior, labels_of(X), -1, "prior", InvalidWeightsError)
    masses = np.full(columns, 1 / columns) if prior is None else as_prior(prior, columns)
    data, total = data[:, masses > 0], 1.0 if prior is None else math.fsum(masses)
    norms = norm(data, math.inf)
    bound = _instance(as_size(radius, "radius"), norms, entropy_pair(masses).smoothness)
    return replace(bound, observed=(total * float(data.min()), total * float(data.max())))


def l1_bound(X: ArrayLike, radius: float) -> Complexity:
    """The closed form for linear models with ‖w‖₁ ≤ radius.

    Kakade's log d is for w ≥ 0. With signs, the data [x, −x] make it log 2d.

    Args:
        X: The data, with a row for each data point.
        radius: The largest norm.

    Returns:
        An upper bound on the class's empirical Rademacher complexity.

    Raises:
        InvalidParameterError: If X has another shape or is not finite, or a number is out of
            range.

    Example:
        >>> round(nt.rademacher.l1_bound(np.eye(4), 1.0).value, 4)
        1.0197
    """
    data = as_data(X, 2)
    return _whole_simplex(norm(data, math.inf), 2 * data.shape[1], radius)


def matrix_entropy_bound(X: ArrayLike, radius: float, trace: float = 1.0) -> Complexity:
    """The closed form for the W ⪰ 0 with tr W(log W − log M) ≤ radius, for any M ≻ 0.

    The conjugate is trace·log tr exp(log(M/trace) + U), as smooth in the spectral norm as
    log-sum-exp is in the maximum norm. Only the symmetric part of each Xᵢ meets W.

    Args:
        X: The data, with a square matrix for each data point.
        radius: The largest relative entropy.
        trace: That of W and of M.

    Returns:
        An upper bound on the class's empirical Rademacher complexity.

    Raises:
        InvalidParameterError: If X has another shape or is not finite, or a number is out of
            range.

    Example:
        >>> round(nt.rademacher.matrix_entropy_bound(np.ones((4, 2, 2)), 0.5).value, 4)
        1.0
    """
    data = as_data(X, 3)
    if data.shape[1] != data.shape[2]:
        raise InvalidParameterError(f"X has shape {data.shape}: its matrices must be square")
    norms = schatten_norm((data + data.swapaxes(1, 2)) / 2, math.inf)
    return _instance(as_size(radius, "radius"), norms, entropy_pair([trace]).smoothness)


def trace_norm_bound(X: ArrayLike, radius: float) -> Complexity:
    """The closed form for matrices whose trace norm is at most `radius`.

    It is that of the matrix entropy, on the data [[0, X], [Xᵀ, 0]].

    Args:
        X: The data, with a matrix for each data point.
        radius: The largest norm.

    Returns:
        An upper bound on the class's empirical Rademacher complexity.

    Raises:
        InvalidParameterError: If X has another shape or is not finite, or a number is out of
            range.

    Example:
        >>> round(nt.rademacher.trace_norm_bound(np.ones((4, 2, 2)), 1.0).value, 4)
        1.6651
    """
    data = as_data(X, 3)
    return _whole_simplex(schatten_norm(data, math.inf), sum(data.shape[1:]), radius)
