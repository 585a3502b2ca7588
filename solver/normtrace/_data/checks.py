"""Turning arguments into arrays and numbers, or into an error that names the cause."""

import operator
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from normtrace._arrays import Floats
from normtrace._kernels.constants import MAX_LAM, MIN_LAM
from normtrace.errors import (
    InputError,
    InvalidLossesError,
    InvalidParameterError,
    InvalidWeightsError,
)

Sense: TypeAlias = Literal["min", "max"]
_SIGNS = {"min": 1.0, "max": -1.0}


def sign_of(sense: str) -> float:
    if not isinstance(sense, str) or sense not in _SIGNS:
        raise InvalidParameterError(f"sense must be 'min' or 'max', not {sense!r:.40}")
    return _SIGNS[sense]


def as_floats(
    values: ArrayLike,
    name: str,
    error: type[InputError] = InvalidParameterError,
    keep_single: bool = False,
) -> Floats:
    """A float64 array, which is `values` itself if it is one already, or is float32 and kept."""
    try:
        array = np.asarray(values)
        real = array.dtype.kind in "fiubO" and values is not None
        if real and not (keep_single and array.dtype == np.float32):
            array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError, RuntimeError) as cause:  # the last is PyTorch's
        raise error(f"{name} must be real numbers in a regular array: {cause!s:.120}") from cause
    if not real:
        raise error(f"{name} must be real numbers, not {'None' if values is None else array.dtype}")
    if array is not values and _has_mask(values, array.ndim):
        raise error(f"{name} is a masked array: say what the masked entries mean with .filled()")
    return array


def _has_mask(values: object, ndim: int) -> bool:
    """Also in a list of rows, whose masks NumPy drops without a word."""
    if isinstance(values, list | tuple):
        return ndim > 1 and any(_has_mask(row, ndim - 1) for row in values)
    return isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values)


def as_losses(values: ArrayLike) -> Floats:
    return as_floats(values, "losses", InvalidLossesError)


def as_weights(weights: ArrayLike) -> Floats:
    return as_floats(weights, "weights", InvalidWeightsError)


def require_vectors(shape: tuple[int, ...], weights_shape: tuple[int, ...] | None) -> None:
    if len(shape) != 1:
        raise InvalidLossesError(
            f"losses must be one-dimensional, not of shape {shape}: "
            "flatten them, or pass axis= to make each row a problem"
        )
    if weights_shape is not None and weights_shape != shape:
        given = f"{weights_shape[0]}" if len(weights_shape) == 1 else f"shape {weights_shape} of"
        raise InvalidWeightsError(
            f"lengths differ: {shape[0]} losses but {given} weights; give one weight for each loss"
        )


def place(flat_index: int, shape: tuple[int, ...]) -> int | tuple[int, ...] | None:
    """An index as the caller would write it."""
    index = tuple(int(i) for i in np.unravel_index(flat_index, shape))
    return None if not index else index[0] if len(index) == 1 else index


def require(values: Floats, valid: NDArray[np.bool_], name: str, rule: str) -> None:
    if not (valid.all() if valid.ndim else valid):  # reducing one number costs microseconds
        first = int(np.argmin(valid))
        where = f" at index {place(first, values.shape)}" if values.ndim else ""
        raise InvalidParameterError(f"{name}{where} is {values.flat[first]}: it must be {rule}")


def as_lambdas(lam: ArrayLike, name: str = "lam") -> Floats:
    if isinstance(lam, float) and MIN_LAM <= lam <= MAX_LAM:
        return np.array(lam)
    lams = as_floats(lam, name)
    rule = f"positive and finite (λ from {MIN_LAM:g} to {MAX_LAM:g})"
    require(lams, (lams >= MIN_LAM) & (lams <= MAX_LAM), name, rule)
    return lams


def as_number(value: Any, name: str) -> float:
    if isinstance(value, int | float) and abs(value) < 1e308:  # torch.compile can follow this
        return float(value)
    array = as_floats(value, name)
    if array.ndim:
        raise InvalidParameterError(f"{name} must be one number, not of shape {array.shape}")
    require(array, np.isfinite(array), name, "finite")
    return float(array)


def as_count(value: Any, name: str, least: int) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise InvalidParameterError(
            f"{name} must be a whole number of at least {least}, not {value!r:.40}"
        )
    return operator.index(value)


def one_of(**choices: ArrayLike | None) -> tuple[str, ArrayLike]:
    """The name and value of the one keyword that was given."""
    given = {name: value for name, value in choices.items() if value is not None}
    if len(given) != 1:
        raise InvalidParameterError(
            f"give exactly one of {', '.join(choices)}; got {' and '.join(given) or 'none'}"
        )
    return given.popitem()
