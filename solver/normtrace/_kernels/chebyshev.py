"""Panels: an interval's samples replaced by weights on its Chebyshev points.

Any polynomial of degree below PANEL has the same sum over the nodes as over the samples. The points
include both ends, so a kink anywhere in the interval shows in the values at the nodes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from normtrace._arrays import frozen
from normtrace._kernels.constants import PANEL

Wide = Any  # long doubles: the tables are built in extended precision and rounded once
_PI = np.arccos(np.longdouble(-1))


def _points(count: int) -> Wide:
    return -np.cos(_PI * np.arange(count) / (count - 1))


def _polynomials(x: Wide, count: int) -> Wide:
    return np.cos(np.arccos(np.clip(x, -1, 1))[..., None] * np.arange(count))


def _analysis(count: int) -> Wide:
    """The matrix from values at the points to Chebyshev coefficients."""
    halved = np.ones(count)
    halved[[0, -1]] = 0.5
    return _polynomials(_points(count), count).T * np.outer(halved, halved) * 2 / (count - 1)


def _basis_on_parts(parts: int, count: int) -> Wide:
    """Each node's Lagrange polynomial at `count` points in each of a panel's equal parts."""
    x = (2 * np.arange(parts)[:, None] + 1 + _points(count)) / parts - 1
    return _polynomials(x, PANEL) @ _analysis(PANEL)


def from_subpanels(parts: int) -> NDArray[np.float64]:
    """The matrix from the weights of `parts` adjacent panels to those of their union."""
    return frozen(_basis_on_parts(parts, PANEL).reshape(-1, PANEL))


def from_moments(parts: int, moments: int) -> NDArray[np.float64]:
    """The matrix from Σ w u^k in each of `parts` adjacent bins, u in [−1, 1], to panel weights."""
    to_powers = np.eye(moments)
    for k in range(2, moments):
        to_powers[:, k] = 2 * np.roll(to_powers[:, k - 1], 1) - to_powers[:, k - 2]
    by_bin = to_powers @ (_analysis(moments) @ _basis_on_parts(parts, moments))
    return frozen(by_bin.reshape(-1, PANEL))


POSITIONS = frozen((_points(PANEL) + 1) / 2)  # of the nodes, in [0, 1]
ANALYSIS = frozen(_analysis(PANEL))
