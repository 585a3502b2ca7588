"""Weighted nodes, and the scratch space in which they are evaluated a block at a time."""

import threading
from typing import Any, NamedTuple

import numpy as np

from normtrace._arrays import Floats, frozen
from normtrace._kernels.constants import PANEL, WIDTH
from normtrace._kernels.records import Record, reals

NONE = frozen(np.empty(0))  # stands for an array that is absent: None would be compiled anew


class Nodes(NamedTuple):
    """A weighted sum to evaluate, with ℓ = sign·values − origin and q = unit·weights."""

    values: Floats
    weights: Floats  # NONE: all 1
    squares: Floats = NONE  # what stands for weights²; NONE: just that
    panel_weights: Floats = NONE  # if the nodes begin with panels, the weight in each
    sign: float = 1.0
    origin: float = 0.0
    unit: float = 1.0


class Block(Record):
    """Fixed offsets let the compiler see that these arrays do not overlap."""

    # The nodes:
    loss = reals(WIDTH)  # ℓ
    d = reals(WIDTH)
    q = reals(WIDTH)
    q2 = reals(WIDTH)  # (LIFT·q)², or what a sketch has in its place
    # Their terms, which a generator's formulas fill in:
    log_p = reals(WIDTH)
    p = reals(WIDTH)
    excess = reals(WIDTH)  # p − 1
    rate = reals(WIDTH)  # dp/dy
    cost = reals(WIDTH)  # f(p)
    # Only for condensing the nodes into a panel:
    moments = reals(PANEL)


class Terms(NamedTuple):
    """The fields of `Block` for any number of nodes, found in NumPy. Each is [point, node]."""

    loss: Floats
    d: Floats
    q: Floats
    q2: Floats
    p: Floats
    excess: Floats
    rate: Floats
    cost: Floats


class _Scratch(threading.local):
    """Each thread's block, aligned so that no vector straddles two cache lines.

    It is an array of one, as kernels are given arrays of records.
    """

    def __init__(self) -> None:
        size = Block.dtype.itemsize
        memory = np.zeros(size + 64, np.uint8)
        self.blocks: Any = memory[-memory.ctypes.data % 64 :][:size].view(Block.dtype)


scratch = _Scratch()
