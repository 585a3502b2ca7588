"""Kakade's general bound, and its instances.

Each instance takes B as the mean square of the data's dual norms. Kakade goes on to their maximum,
which is never tighter.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from normtrace._arrays import Floats
from normtrace._data import checks
from normtrace.errors import InvalidParameterError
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
    """2√(ABL/n), for {w: g(w) ≤ A} where g*(0) = 0 and g* is L-smooth in the norm of B."""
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
    """For ‖w‖₂ ≤ radius."""
    return lp_bound(X, 2.0, radius)


def lp_bound(X: ArrayLike, p: float, radius: float) -> Complexity:
    """For ‖w‖ₚ ≤ radius, with 1 < p ≤ 2."""
    return _squared_norm(as_data(X, 2), norm, p, radius)


def schatten_bound(X: ArrayLike, p: float, radius: float) -> Complexity:
    """For matrices of Schatten p-norm at most `radius`, with 1 < p ≤ 2."""
    return _squared_norm(as_data(X, 3), schatten_norm, p, radius)


def entropy_bound(X: ArrayLike, radius: float, prior: ArrayLike | None = None) -> Complexity:
    """For the w ≥ 0 with the prior's total and Σ w log(w/prior) ≤ radius.

    The default prior is uniform with total 1, which makes this the KL ball.
    """
    data = as_data(X, 2)
    columns = data.shape[1]
    masses = np.full(columns, 1 / columns) if prior is None else as_prior(prior, columns)
    data, total = data[:, masses > 0], 1.0 if prior is None else math.fsum(masses)
    norms = norm(data, math.inf)
    bound = _instance(as_size(radius, "radius"), norms, entropy_pair(masses).smoothness)
    return replace(bound, observed=(total * float(data.min()), total * float(data.max())))


def l1_bound(X: ArrayLike, radius: float) -> Complexity:
    """For ‖w‖₁ ≤ radius. Kakade's log d is for w ≥ 0; with signs, [x, −x] makes it log 2d."""
    data = as_data(X, 2)
    return _whole_simplex(norm(data, math.inf), 2 * data.shape[1], radius)


def matrix_entropy_bound(X: ArrayLike, radius: float, trace: float = 1.0) -> Complexity:
    """For the W ⪰ 0 of this trace with tr W(log W − log M) ≤ radius, for any M ≻ 0 of that trace.

    The conjugate is trace·log tr exp(log(M/trace) + U), as smooth in the spectral norm as
    log-sum-exp is in the maximum norm. Only the symmetric part of each Xᵢ meets W.
    """
    data = as_data(X, 3)
    if data.shape[1] != data.shape[2]:
        raise InvalidParameterError(f"X has shape {data.shape}: its matrices must be square")
    norms = schatten_norm((data + data.swapaxes(1, 2)) / 2, math.inf)
    return _instance(as_size(radius, "radius"), norms, entropy_pair([trace]).smoothness)


def trace_norm_bound(X: ArrayLike, radius: float) -> Complexity:
    """For matrices of trace norm at most `radius`: the matrix entropy of [[0, X], [Xᵀ, 0]]."""
    data = as_data(X, 3)
    return _whole_simplex(schatten_norm(data, math.inf), sum(data.shape[1:]), radius)
