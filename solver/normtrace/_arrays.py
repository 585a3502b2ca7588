"""The array types that every layer shares."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Singles: TypeAlias = NDArray[np.float32]
Reals: TypeAlias = NDArray[np.floating[Any]]  # either of those
Ints: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]


def frozen(values: ArrayLike, dtype: DTypeLike = np.float64) -> Floats:
    """A read-only view. numba compiles anew for each kind of array, so kernels get only this."""
    view = np.asarray(values, dtype, order="C").view()
    if not view.flags.aligned:
        view = view.copy()
    view.setflags(write=False)
    return view
