"""Gauss–Legendre panels, and the test of whether one resolves a function."""

import numpy as np
from numpy.polynomial import legendre

from normtrace._arrays import Floats

ORDER = 16
_ROOTS, _WEIGHTS = legendre.leggauss(ORDER)
STEPS, SHARES = (_ROOTS + 1) / 2, _WEIGHTS / 2  # on [0, 1]
_TO_EDGES = np.linalg.solve(
    legendre.legvander(_ROOTS, ORDER - 1).T, legendre.legvander([-1.0, 1.0], ORDER - 1).T
)


def nodes_of(edges: Floats) -> Floats:
    """From [panel, 2] to [panel, ORDER]."""
    return edges[:, :1] + np.diff(edges) * STEPS


def log_widths(edges: Floats) -> Floats:
    """The logs of the nodes' weights."""
    with np.errstate(divide="ignore"):
        return np.log(np.diff(edges) * SHARES)


def between(cuts: Floats) -> Floats:
    return np.column_stack([cuts[:-1], cuts[1:]])


def halves(edges: Floats) -> Floats:
    middles = edges[:, 0] + np.diff(edges)[:, 0] / 2
    return np.column_stack([edges[:, 0], middles, middles, edges[:, 1]]).reshape(-1, 2)


def can_halve(edges: Floats) -> Floats:
    return np.diff(edges)[:, 0] > 4 * np.spacing(np.abs(edges).max(1))  # type: ignore[no-any-return]


def roughness(inside: Floats, at_edges: Floats) -> Floats:
    """How far the polynomial through the nodes misses the edges. No jump can hide from that."""
    return np.abs(inside @ _TO_EDGES - at_edges).max(-1)  # type: ignore[no-any-return]
