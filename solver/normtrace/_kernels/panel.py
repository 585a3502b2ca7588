"""Condensing weighted samples into weights on one panel's Chebyshev points."""

from normtrace._arrays import Floats
from normtrace._kernels.blocks import Block
from normtrace._kernels.chebyshev import ANALYSIS
from normtrace._kernels.constants import PANEL
from normtrace._kernels.jit import formula, summation


@formula
def clear_moments(block: Block) -> None:
    for degree in range(PANEL):
        block.moments[degree] = 0.0


@summation
def add_moments(block: Block, count: int) -> None:
    """Adds the Chebyshev moments of the weights block.q at block.d in [−1, 1]. Spoils block.q."""
    moments, x, even, odd = block.moments, block.d, block.q, block.q2
    for i in range(count):
        odd[i] = even[i] * x[i]
    for degree in range(0, PANEL, 4):  # four at a time, because stores are the bottleneck
        first = second = third = fourth = 0.0
        for i in range(count):
            next_even, next_odd = _two_degrees_up(x[i], even[i], odd[i])
            first, second = first + even[i], second + odd[i]
            third, fourth = third + next_even, fourth + next_odd
            even[i], odd[i] = _two_degrees_up(x[i], next_even, next_odd)
        moments[degree] += first
        moments[degree + 1] += second
        moments[degree + 2] += third
        moments[degree + 3] += fourth


@formula
def _two_degrees_up(x: float, even: float, odd: float) -> tuple[float, float]:
    even = 2 * x * odd - even
    return even, 2 * x * even - odd


@summation
def write_weights(block: Block, out: Floats) -> float:
    """The node weights that have the block's moments. Returns their sum."""
    for node in range(PANEL):
        weight = 0.0
        for degree in range(PANEL):
            weight += block.moments[degree] * ANALYSIS[degree, node]
        out[node] = weight
    return float(block.moments[0])
