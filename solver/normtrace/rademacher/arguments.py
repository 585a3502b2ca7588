"""The checks that the bounds and the estimates share."""

import numpy as np
from numpy.typing import ArrayLike

from normtrace._arrays import Floats
from normtrace._data import checks
from normtrace.errors import InvalidParameterError, InvalidWeightsError

_SHAPES = {2: "(data points, coordinates or models)", 3: "(data points, rows, columns)"}


def as_data(X: ArrayLike, *dimensions: int) -> Floats:
    data = checks.as_floats(X, "X")
    if data.ndim not in dimensions or not data.size:
        wanted = " or ".join(_SHAPES[count] for count in dimensions)
        raise InvalidParameterError(f"X has shape {data.shape}: it must be {wanted}, and not empty")
    checks.require(data, np.isfinite(data), "X", "finite")
    return data


def as_size(value: float, name: str) -> float:
    size = checks.as_number(value, name)
    if size < 0:
        raise InvalidParameterError(f"{name} is {size:g}: it must be at least 0")
    return size


def as_prior(prior: ArrayLike, size: int | None = None) -> Floats:
    masses = checks.as_weights(prior)
    checks.require_vectors((masses.size if size is None else size,), masses.shape)
    if not (masses.min(initial=0) >= 0 and 0 < masses.sum() < np.inf):
        raise InvalidWeightsError("a prior's weights must be finite, at least 0, and not all 0")
    return masses
