"""The array types that every layer shares."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]


def frozen(values: ArrayLike) -> Floats:
    """A read-only view. numba compiles anew for each kind of array, so kernels get only this."""
    view = np.asarray(values, np.float64, order="C").view()
    if not view.flags.aligned:
        view = view.copy()
    view.setflags(write=False)
    return view
