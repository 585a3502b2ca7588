"""How a request's arrays travel: small ones inline, and large ones as their hash."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normtrace._data import identity
from normtrace.errors import (
    InputError,
    InvalidLossesError,
    InvalidParameterError,
    InvalidWeightsError,
)
from normtrace_service.bodies import Floats

# So few samples are quicker sent along than stored, and would only clutter the store.
_INLINE = 1024
_ERRORS = {"losses": InvalidLossesError, "weights": InvalidWeightsError}


class Parcel:
    def __init__(self) -> None:
        self.named: dict[str, Floats] = {}
        """The arrays that were replaced by their id, in case the service lacks them."""

    def samples(self, losses: ArrayLike, weights: ArrayLike | None) -> dict[str, Any]:
        """The request's fields for these losses, which may be an id already."""
        if isinstance(losses, str):
            if weights is None:
                return {"dataset": losses}
            return {"dataset": identity.join([losses, self.name(vector(weights, "weights"))])}
        columns = vectors(losses, weights)
        if len(columns["losses"]) <= _INLINE:
            return columns
        return {"dataset": self.name(*columns.values())}

    def values(self, values: ArrayLike) -> dict[str, Any]:
        if isinstance(values, str):
            return {"values_dataset": values}
        array = vector(values, "values")
        return {"values": array} if len(array) <= _INLINE else {"values_dataset": self.name(array)}

    def name(self, *arrays: Floats) -> str:
        digests = [identity.dataset_id(array) for array in arrays]
        self.named.update(zip(digests, arrays, strict=True))
        return identity.join(digests)


def vectors(losses: ArrayLike, weights: ArrayLike | None) -> dict[str, Floats]:
    columns = {"losses": vector(losses, "losses")}
    if weights is not None:
        columns["weights"] = vector(weights, "weights")
        if len(columns["weights"]) != len(columns["losses"]):
            raise InvalidWeightsError("lengths differ: give one weight for each loss")
    return columns


def vector(numbers: ArrayLike, name: str) -> Floats:
    """Raw bytes carry no shape and no mask, so the service could not tell that either was lost."""
    array = np.asarray(numbers)
    if array.ndim > 1 or array.dtype.kind not in "fiub" or np.ma.is_masked(numbers):
        raise InputError(f"{name} must be a plain one-dimensional array of real numbers")
    # An upload's error would speak of a file, and not say which array it was.
    if array.size > _INLINE and np.isnan(array.min()):
        kind = _ERRORS.get(name, InvalidParameterError)
        raise kind(f"`{name}` at index {np.isnan(array).argmax()} is NaN: remove or replace it")
    return np.ascontiguousarray(array, "<f8")
