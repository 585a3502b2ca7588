"""Quick looks at an array, each in one pass."""

import numpy as np

from normtrace._arrays import Floats
from normtrace._kernels.elementary import bits_of, from_bits
from normtrace._kernels.jit import kernel


@kernel
def checksum(values: Floats) -> int:
    """Depends on every bit and on the order. It is for accidents, at a tenth of a hash's cost."""
    total = 0
    for i in range(len(values)):
        bits = bits_of(values[i])
        total += (bits ^ (bits >> 32)) * (2 * i + 1)  # without the fold, changed signs cancel
    return total


@kernel
def least_ratio(weights: Floats) -> float:
    """Of the lightest positive weight to the heaviest, in the row where that is least."""
    ratio = 1.0
    for row in range(len(weights)):
        lightest, heaviest = bits_of(np.inf), 0
        for i in range(weights.shape[1]):
            bits = bits_of(weights[row, i])
            lightest = min(lightest, bits if bits > 0 else bits_of(np.inf))
            heaviest = max(heaviest, bits)
        if from_bits(heaviest) < np.inf:  # an invalid row is refused later
            ratio = min(ratio, from_bits(lightest) / from_bits(heaviest))
    return ratio


@kernel
def is_moderate(values: Floats) -> bool:
    """Whether none is NaN or infinite, or so large that a difference of two could be."""
    extreme = 0
    for i in range(len(values)):
        extreme += not abs(values[i]) < 1e300
    return not extreme
