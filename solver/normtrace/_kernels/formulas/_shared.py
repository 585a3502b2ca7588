"""Steps that the formulas of several families take."""

import numpy as np

from normtrace._kernels.blocks import Block
from normtrace._kernels.constants import EPS, FAR
from normtrace._kernels.elementary import exp_pair
from normtrace._kernels.jit import formula, routine

KINK = 4 * EPS  # a sample this close to the threshold, relative to its d, is on it


@formula
def pinned(value: float, d: float, at_pivot: float, far_away: float) -> float:
    """At the pivot y is exact, even where the formulas have underflowed."""
    return at_pivot if d == 0 else far_away if d >= FAR else value


@routine
def exponentiate(y: float, block: Block, count: int) -> None:
    """Sets `p` and `excess` from `log_p`. That is first pinned: to y at d = 0, and −∞ at FAR."""
    for i in range(count):
        block.log_p[i] = z = pinned(block.log_p[i], block.d[i], y, -np.inf)
        block.p[i], block.excess[i] = exp_pair(z)
