"""The records that Python and the kernels share.

Notation: ℓ = L − least; p = dP/dQ; f is centred and unscaled, so f′(1) = 0, and μ = scale·λ takes
the place of λ. The unknown is y, the log of p at one loss, the pivot. With d = (ℓ − pivot)/μ,
every other density follows from f′(p) = f′(exp y) − d.
"""

import threading
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from normtrace._arrays import Floats, Ints, frozen

Points: TypeAlias = NDArray[np.void]
Record: TypeAlias = Any  # one element of a structured array, as numba sees it

EPS = 2.0**-52
FAR = 1e300  # d is capped here, where a sample counts as infinitely far
MIN_LAM, MAX_LAM = 1e-300, 1e307
PANEL = 24  # nodes in a panel
WIDTH = 10 * PANEL  # nodes that are evaluated together; a BLOCK then fits the L1 cache

# Families of generators.
ALPHA, JEFFREYS, JENSEN_SHANNON, LE_CAM, CUSTOM = range(5)
# Statuses of a point. UNSURE: a sketch could not vouch for it.
PENDING, SOLVED, UNSURE, FAILED, INVALID = range(5)
# Terms that can be asked for sample by sample.
DENSITY, LOG_DENSITY, COST = range(3)

_GENERATOR = [
    "power",  # α − 1; for other families, the power of p that f′ resembles at large p
    "scale",  # the caller's generator is scale·f(x) + shift·(x − 1)
    "shift",
    "floor",  # f′(0)
    "empty_cost",  # f(0)
]
_PROBLEM = [
    "lam",
    "least",
    "spread",  # the largest finite ℓ
    "nearest",  # roughly the least ℓ above 0; only for a sketch
    "mean",  # of ℓ, where it is finite
    "deviation",  # roughly the standard deviation of the same
    "least_weight",  # Q of the samples at ℓ = 0,
    "other_weight",  # of those above,
    "masked_weight",  # and of those at +∞
    "masked_square",  # Σ q² of the last
]
_SEARCH = ["pivot", "y", "low", "high", "last_miss", "candidate", "home_pivot", "home_y"]
_FLAGS = ["family", "row", "status", "steps", "low_tried", "high_tried", "probing", "detailed"]
_FLAGS += ["raw"]  # the sketch has failed this point before
_FLAGS += ["held"]  # y is given, and the mass is only checked
_AT_PIVOT = [
    "peak",  # p
    "level",  # f′(p)
    "gain",  # d level / dy
    "reach",  # the d at which p falls to 0
]
_SUMS = [
    "edge",  # the largest ℓ but the pivot with p > 0; the one that is merged by max, not by sum
    "excess",  # Σ q (p − 1)
    "excess_carry",  # what rounding took from it
    "variation",  # Σ q |p − 1|
    "mass",  # Σ q p
    "rate",  # Σ q dp/dy, which is gain·Σ q h
    "rate_d",  # Σ q d dp/dy
    "fuzz",  # the error that a caller's own formulas leave in the mass
    # Only when `detailed`:
    "rate_loss",  # Σ q ℓ dp/dy
    "loss",  # Σ q p ℓ
    "cost",  # Σ q f(p)
    "square",  # Σ q p²
    "rate_d2",  # Σ q d² dp/dy, and the next two, give the fields' derivatives in λ
    "rate_p",  # Σ q p dp/dy
    "rate_pd",  # Σ q p d dp/dy
    "scatter",  # Σ q² (p − 1)²
    "base_crowding",  # Σ q²
    "crowding",  # Σ q² p²
    "rate_crowding",  # Σ q² (dp/dy)²
]
_DOUBTS = [f"{name}_doubt" for name in ("excess", "rate", "rate_d", "loss", "cost", "square")]
FIELDS = (
    "normalization",
    "slope",
    "risk",
    "tilted_risk",
    "distance",
    "objective",
    "ess_fraction",
    "admissible",
    "residual",
)

# One problem at one λ, from its statement through the search to its answer.
POINT = np.dtype(
    [(name, "f8") for name in _SUMS + _DOUBTS + _GENERATOR + _PROBLEM + _SEARCH + _AT_PIVOT]
    + [(name, "f8") for name in (*FIELDS, "standard_error", "saturated")]
    + [(name, "i8") for name in _FLAGS],
    align=True,
)
TERMS = ("log_p", "p", "excess", "rate", "cost")
# Scratch space. Fixed offsets let the compiler see that the arrays do not overlap.
BLOCK = np.dtype([(name, "f8", WIDTH) for name in ("loss", "d", "q", "q2", *TERMS)], align=True)


NONE = frozen(np.empty(0))


class Nodes(NamedTuple):
    """A weighted sum to evaluate, with ℓ = sign·values − origin and q = unit·weights."""

    values: Floats
    weights: Floats  # NONE: all 1
    squares: Floats = NONE  # what stands for weights²; NONE: just that
    bulk: Floats = NONE  # the weight in each panel, when the nodes begin with panels
    sign: float = 1.0
    origin: float = 0.0
    unit: float = 1.0


class _Scratch(threading.local):
    """Each thread's block, aligned so that no vector straddles two cache lines."""

    def __init__(self) -> None:
        memory = np.zeros(BLOCK.itemsize + 64, np.uint8)
        self.block = memory[-memory.ctypes.data % 64 :][: BLOCK.itemsize].view(BLOCK)


scratch = _Scratch()


def table_of(points: Points) -> Floats:
    """The records as rows of a plain array, which NumPy copies far faster."""
    return points.view(np.float64).reshape(len(points), POINT.itemsize // 8)


def sums_of(points: Points) -> Floats:
    """A view of what a pass over the samples fills in, with `edge` as its first column."""
    return table_of(points)[:, : len(_SUMS)]


def clear_sums(points: Points) -> None:
    table_of(points)[:, : len(_SUMS) + len(_DOUBTS)] = 0


def take(points: Points, index: Ints) -> Points:
    return table_of(points).take(index, axis=0).view(POINT).reshape(-1)


def copy(points: Points) -> Points:
    return table_of(points).copy().view(POINT).reshape(-1)
