"""The one pass over the samples: a few moments in each of many narrow bins.

A bin is named by the exponent and the top mantissa bits of ℓ, so bins widen with ℓ and finding one
takes a shift.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from normtrace.kernels.elementary import bits_of, from_bits
from normtrace.kernels.jit import kernel
from normtrace.kernels.records import PANEL, Floats, Ints

MOMENTS = 8
BIN_BITS = 7
BINS = 1 << BIN_BITS  # in an octave
AT_ORIGIN = 2047  # no finite ℓ has this exponent, so its slot collects the weight at ℓ = 0
_LOW_BITS = 52 - BIN_BITS
_TWO = int(np.float64(2).view(np.int64))
_FLUSH_EVERY = 128


@intrinsic  # type: ignore[untyped-decorator]
def _add_powers(_: Any, table: Any, row: Any, weight: Any, u: Any) -> Any:
    """table[row] += weight·(1, u, …, u⁷) as one vector operation, which numba would not find."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), MOMENTS)
        first_lane = ir.Constant(ir.VectorType(ir.IntType(32), MOMENTS), None)

        def spread(scalar: Any) -> Any:
            single = builder.insert_element(ir.Constant(vector, None), scalar, ir.IntType(32)(0))
            return builder.shuffle_vector(single, single, first_lane)

        product, power = spread(arguments[2]), spread(arguments[3])
        for bit in (1, 2, 4):
            lanes = ir.VectorType(ir.IntType(1), MOMENTS)([bool(k & bit) for k in range(MOMENTS)])
            product = builder.select(lanes, builder.fmul(product, power), product)
            power = builder.fmul(power, power)
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        target = builder.gep(builder.bitcast(data, vector.as_pointer()), [arguments[1]])
        builder.store(builder.fadd(builder.load(target, align=8), product), target, align=8)

    return types.void(table, types.uint64, types.float64, types.float64), generate


@kernel
def accumulate(
    values: Floats,
    weights: Floats,
    sign: float,
    origin: float,
    squared: bool,
    slots: Ints,
    recent: Floats,
    settled: Floats,
    counts: NDArray[np.uint8],
) -> int:
    """Adds samples to recent + settled, both [slot·BINS + bin, moment].

    `slots` gives each exponent's slot, or −1. Returns how many samples were taken, which is fewer
    than all if the tables are full.
    """
    used = 0
    for slot in slots:
        used = max(used, slot + 1)
    for i in range(len(values)):
        loss = sign * values[i] - origin
        bits = np.uint64(bits_of(loss) if loss > 0 else AT_ORIGIN << 52)
        exponent = bits >> np.uint64(52)
        if slots[exponent] < 0:
            if used * BINS == len(counts):
                return i
            slots[exponent] = used
            used += 1
        row = np.uint64(slots[exponent] * BINS) + (
            bits >> np.uint64(_LOW_BITS) & np.uint64(BINS - 1)
        )
        # The bits below the bin's own, read as a number in [2, 4).
        u = from_bits(_TWO | int(np.int64(bits << np.uint64(64 - _LOW_BITS) >> np.uint64(12)))) - 3
        weight = weights[i] if len(weights) else 1.0
        _add_powers(recent, row, weight * weight if squared else weight, u)
        counts[row] += 1
        if counts[row] == _FLUSH_EVERY:
            # Ties would round the same way a million times. What this sum drops stays in `recent`.
            counts[row] = 0
            for k in range(MOMENTS):
                total = settled[row, k] + recent[row, k]
                recent[row, k] -= total - settled[row, k]
                settled[row, k] = total
    return len(values)


@kernel
def project(rows: Floats, matrix: Floats, out: Floats) -> None:
    """out += rows @ matrix, skipping zeros. BLAS would wake its threads for this small job."""
    for i in range(len(rows)):
        for k in range(len(matrix)):
            value = rows[i, k]
            if value:
                for node in range(PANEL):
                    out[i, node] += value * matrix[k, node]
