"""Just enough of a sort for the tree: a radix sort that stops at small buckets.

It takes about two passes where a full sort takes ten times as long, and it carries the weights.
"""

import numpy as np

from normtrace._arrays import Floats, Ints
from normtrace._kernels.constants import WIDTH
from normtrace._kernels.elementary import bits_of
from normtrace._kernels.jit import formula, kernel, routine

MAX_BUCKETS = 1 << 14


@formula
def _bucket(loss: float, lowest: int, shift: int) -> np.uint64:
    """Non-negative floats sort as their bits do. Zeros go apart: they would stretch the range."""
    return np.uint64(((bits_of(loss) - lowest) >> shift) + 1 if loss else 0)


@routine
def _distribute(source: Floats, target: Floats, start: int, stop: int, ends: Ints) -> int:
    """Deals columns start:stop into buckets by row 0, and returns how many: 0 if all are tied."""
    losses = source[0, start:stop]
    lowest, highest, zeros = bits_of(np.inf), 0, 0
    for i in range(len(losses)):
        bits = bits_of(losses[i])
        lowest, highest = min(lowest, bits if bits else bits_of(np.inf)), max(highest, bits)
        zeros += bits == 0
    lowest, shift = min(lowest, highest), 0
    while (highest - lowest) >> shift >= min(len(losses) // 16 + 1, MAX_BUCKETS):
        shift += 1
    buckets = ((highest - lowest) >> shift) + 2
    for bucket in range(buckets + 1):
        ends[bucket] = 0
    for i in range(len(losses)):
        ends[_bucket(losses[i], lowest, shift) + np.uint64(1)] += 1
    ends[0] = start
    for bucket in range(buckets):
        ends[bucket + 1] += ends[bucket]
    weighted, weights = len(source) > 1, source[-1, start:stop]
    losses_out, weights_out = target[0], target[-1]
    for i in range(len(losses)):
        own = _bucket(losses[i], lowest, shift)
        place = ends[own]
        ends[own] = place + 1
        losses_out[np.uint64(place)] = losses[i]
        if weighted:
            weights_out[np.uint64(place)] = weights[i]
    return 0 if highest == 0 or (highest == lowest and not zeros) else buckets


@kernel
def order_roughly(source: Floats, target: Floats, ends: Ints, stack: Ints) -> None:
    """Fills `target` so that no column is more than WIDTH from its sorted place, ties apart.

    Row 0 holds losses of at least +0, and row 1 any weights. `source` is overwritten.
    """
    stack[0, 0], stack[0, 1], depth = 0, source.shape[1], 1
    while depth:
        depth -= 1
        start, stop = stack[depth, 0], stack[depth, 1]
        for bucket in range(_distribute(source, target, start, stop, ends)):
            stop = ends[bucket]
            if stop - start > WIDTH:
                stack[depth, 0], stack[depth, 1] = start, stop
                depth += 1
                for row in range(len(source)):
                    back, dealt = source[row, start:stop], target[row, start:stop]
                    for i in range(stop - start):
                        back[i] = dealt[i]
            start = stop
