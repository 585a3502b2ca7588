"""The one pass over the samples: a few moments in each of many narrow bins.

A bin is named by the exponent and the top mantissa bits of ℓ, so bins widen with ℓ and finding one
takes a shift.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from normtrace._arrays import Floats, Ints
from normtrace._kernels.blocks import Block
from normtrace._kernels.constants import PANEL, WIDTH
from normtrace._kernels.elementary import bits_of, from_bits
from normtrace._kernels.jit import formula, kernel

MOMENTS = 8
BIN_BITS = 7
BINS = 1 << BIN_BITS  # in an octave
AT_ORIGIN = 2047  # no finite ℓ has this exponent, so its slot collects the weight at ℓ = 0
_LOW_BITS = 52 - BIN_BITS
_TWO = int(np.float64(2).view(np.int64))
_LOW_MASK = (1 << _LOW_BITS) - 1


@intrinsic  # type: ignore[untyped-decorator]
def _add_powers(_: Any, table: Any, row: Any, weight: Any, u: Any) -> Any:
    """table[row] += weight·(1, u, …, u⁷) as two vector operations, which numba would not find."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), 4)
        first_lane = ir.Constant(ir.VectorType(ir.IntType(32), 4), None)

        def spread(scalar: Any) -> Any:
            single = builder.insert_element(ir.Constant(vector, None), scalar, ir.IntType(32)(0))
            return builder.shuffle_vector(single, single, first_lane)

        product, power = spread(arguments[2]), spread(arguments[3])
        for bit in (1, 2):
            lanes = ir.VectorType(ir.IntType(1), 4)([bool(k & bit) for k in range(4)])
            product = builder.select(lanes, builder.fmul(product, power), product)
            power = builder.fmul(power, power)
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        pairs = builder.bitcast(data, ir.ArrayType(vector, 2).as_pointer())
        for half, terms in enumerate((product, builder.fmul(product, power))):
            target = builder.gep(pairs, [arguments[1], ir.IntType(32)(half)])
            builder.store(builder.fadd(builder.load(target, align=8), terms), target, align=8)

    return types.void(table, types.int64, types.float64, types.float64), generate


@formula
def _settle(recent: Floats, settled: Floats, row: int) -> None:
    """Empties a bin's recent sums into its settled ones. What rounding drops stays behind."""
    for k in range(MOMENTS):
        total = settled[row, k] + recent[row, k]
        recent[row, k] -= total - settled[row, k]
        settled[row, k] = total


@formula
def _clear(recent: Floats, settled: Floats, first: int) -> None:
    for row in range(first, first + BINS):
        for k in range(MOMENTS):
            recent[row, k] = settled[row, k] = 0.0


@formula
def _add_block(recent: Floats, block: Block, rows: Ints, count: int) -> None:
    for group in range((count + 3) // 4):
        # Four addresses first: on many hosts a load waits for every earlier store's address.
        i = 4 * group
        first, second, third, fourth = rows[i], rows[i + 1], rows[i + 2], rows[i + 3]
        _add_powers(recent, first, block.q[i], block.d[i])
        _add_powers(recent, second, block.q[i + 1], block.d[i + 1])
        _add_powers(recent, third, block.q[i + 2], block.d[i + 2])
        _add_powers(recent, fourth, block.q[i + 3], block.d[i + 3])


@kernel
def accumulate(
    values: Floats,
    weights: Floats,
    sign: float,
    origin: float,
    slots: Ints,
    recent: Floats,
    settled: Floats,
    blocks: Sequence[Block],
    rows: Ints,
) -> int:
    """Adds samples to recent + settled, both [channel, slot·BINS + bin, moment].

    The first channel takes the weights, and the second, if there is one, their squares.
    `slots` gives each exponent's slot, or −1; a slot is zeroed when it is handed out. Returns how
    many samples were taken, which is fewer than all if the tables are full.
    """
    block = blocks[0]
    used, chance = 0, np.uint64(1)
    for slot in slots:
        used = max(used, slot + 1)
    for start in range(0, len(values), WIDTH):
        own, own_weights = values[start : start + WIDTH], weights[start:]
        count, lowest = len(own), 0
        for i in range(count):
            loss = sign * own[i] - origin
            bits = bits_of(loss) if loss > 0 else AT_ORIGIN << 52
            rows[i] = bits >> _LOW_BITS
            block.d[i] = from_bits(_TWO | (bits & _LOW_MASK) << BIN_BITS) - 3  # in [−1, 1)
            block.q[i] = own_weights[i] if len(weights) else 1.0
        for i in range(count):
            key = np.uint64(rows[i])
            slot = slots[key >> np.uint64(BIN_BITS)]
            rows[i] = slot * BINS + np.int64(key & np.uint64(BINS - 1))
            lowest = min(lowest, slot)
        if lowest < 0:  # a new octave
            for i in range(count):
                loss = sign * own[i] - origin
                exponent = bits_of(loss) >> 52 if loss > 0 else AT_ORIGIN
                if slots[exponent] < 0:
                    if used * BINS == recent.shape[1]:
                        return start
                    slots[exponent] = used
                    for channel in range(len(recent)):
                        _clear(recent[channel], settled[channel], used * BINS)
                    used += 1
                rows[i] = slots[exponent] * BINS + (rows[i] & BINS - 1)

        for i in range(count, (count + 3) & -4):
            rows[i], block.q[i], block.d[i] = rows[0], 0.0, 0.0
        for channel in range(len(recent)):
            for i in range(count if channel else 0):
                block.q[i] *= block.q[i]
            _add_block(recent[channel], block, rows, count)

        # Ties would round the same way a million times. Settling the bins of a few samples, picked
        # at random, settles each bin about once in 60 additions.
        for _ in range(4):
            chance = chance * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            row = rows[np.int64(chance >> np.uint64(32)) * count >> 32]
            for channel in range(len(recent)):
                _settle(recent[channel], settled[channel], row)
    return len(values)


@kernel
def project(rows: Floats, matrix: Floats, out: Floats) -> None:
    """out += rows @ matrix, eight terms at a time. BLAS would wake its threads for so little."""
    for i in range(len(rows)):
        sums = out[i]
        for start in range(0, len(matrix), 8):
            a, b, c, d, e, f, g, h = rows[i, start : start + 8]
            if a or b or c or d or e or f or g or h:
                m = matrix[start : start + 8]
                for j in range(PANEL):
                    low = a * m[0, j] + b * m[1, j] + c * m[2, j] + d * m[3, j]
                    sums[j] += low + (e * m[4, j] + f * m[5, j] + g * m[6, j] + h * m[7, j])
