"""A caller's arrays, checked and laid out with the samples last."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from normtrace._layers.question import PARAMETERS, Array, Namespace, Question
from normtrace.errors import (
    InputError,
    InvalidLossesError,
    InvalidParameterError,
    InvalidWeightsError,
)


class Framework(NamedTuple):
    """What PyTorch and JAX spell differently."""

    xp: Namespace
    axis_name: str
    convert: Callable[[Any, Array, Any], Array]  # to the second's device, and a dtype unless None
    full: Callable[[tuple[int, ...], float, Array], Array]  # on the device and in the dtype of that
    kind_of: Callable[[Array], str]  # of its dtype: "bool", "integer", "real" or "complex"
    default_float: Callable[[], Any]
    detach: Callable[[Array], Array]
    take: Callable[[Array, Array], Array]  # along the last axis
    solve: Callable[[Question, Array, Array, Array], Sequence[Array]]


class Operands:
    """The input, as `values`. Every other array gets as many axes, and broadcasts to it."""

    def __init__(self, framework: Framework, values: Any, axis: int) -> None:
        self.framework, xp = framework, framework.xp
        values = framework.convert(values, None, None)
        kind = framework.kind_of(values)
        if kind == "complex":
            raise InvalidLossesError(f"losses must be real numbers, not {values.dtype}")
        if not -values.ndim <= axis < values.ndim:
            raise InvalidParameterError(
                f"{framework.axis_name} {axis} is not one of an input of shape {(*values.shape,)}"
            )
        if not values.shape[axis]:
            raise InvalidLossesError("losses are empty: give at least one")
        self.dtype = values.dtype if kind == "real" else framework.default_float()
        self.axis = axis % values.ndim - values.ndim
        working = self.dtype if xp.finfo(self.dtype).bits >= 32 else xp.float32
        self.values = self._moved(framework.convert(values, None, working))
        self.logs: Array = None
        self.has_weights = False

    def parameter(self, kind: str, given: Any) -> Array:
        """One number for each row, as [..., 1]."""
        rule = PARAMETERS[kind]
        if isinstance(given, int | float):
            if not rule.allows(given):
                raise InvalidParameterError(f"{rule.name} is {given}: it must be {rule.rule}")
            return self.framework.full((1,) * self.values.ndim, given, self.values)
        array, rows = self._converted(given), (*self.values.shape[:-1],)
        if array.shape == rows:
            return array[..., None]
        if array.ndim >= -self.axis and array.shape[self.axis] != 1:
            raise InvalidParameterError(
                f"{rule.name} has shape {(*array.shape,)}: give one number, one for each row in "
                f"the shape {rows}, or a shape with size 1 along {self.framework.axis_name}"
            )
        return self._aligned(array, rule.name, InvalidParameterError)

    def weigh(self, weights: Any, log_weights: Any, mask: Any) -> None:
        xp = self.framework.xp
        if weights is not None and log_weights is not None:
            raise InvalidWeightsError("give weights or log_weights, not both")
        if weights is not None:
            own = self.per_sample(self._unrounded(weights), "weights", InvalidWeightsError)
            self.logs = xp.where(own == 0, -math.inf, xp.log(xp.where(own == 0, 1.0, own)))
        elif log_weights is not None:
            own = self._unrounded(log_weights)
            self.logs = self.per_sample(own, "log_weights", InvalidWeightsError)
        self.has_weights = self.logs is not None
        if self.has_weights and self.logs.dtype != self.values.dtype:
            self.logs = self._converted(self.below_top(self.logs))
        if mask is not None:
            kept = self.mask(mask)
            logs = self.logs if self.has_weights else self._converted(0.0)
            self.logs = xp.where(kept, logs, -math.inf)

    def mask(self, given: Any) -> Array:
        mask = self.framework.convert(given, self.values, None)
        if self.framework.kind_of(mask) != "bool":
            raise InvalidParameterError(
                f"mask must be boolean, and true for the samples to keep, not {mask.dtype}: "
                "add an additive mask to the input instead"
            )
        return self.per_sample(mask, "mask", InvalidParameterError)

    def per_sample(self, array: Array, name: str, error: type[InputError]) -> Array:
        """A vector lies along the samples. Any other array broadcasts as usual."""
        if array.ndim == 1:
            array = array.reshape((-1,) + (1,) * (-1 - self.axis))
        array = self._aligned(array, name, error)
        return self.framework.xp.broadcast_to(array, (*array.shape[:-1], self.values.shape[-1]))

    def solve(self, question: Question, parameter: Array) -> Sequence[Array]:
        """As for losses of shape [..., sample], in the working dtype."""
        return self.framework.solve(question, self.values, self.logs, parameter)

    def below_top(self, table: Array) -> Array:
        """Shifted so that each row's greatest is 0, if that is finite."""
        xp = self.framework.xp
        top = self.framework.detach(xp.amax(table, axis=-1, keepdims=True))
        return table - xp.where(xp.isfinite(top), top, 0.0)

    def by_sample(self, table: Array) -> Array:
        moved = table if self.axis == -1 else self.framework.xp.moveaxis(table, -1, self.axis)
        return self.framework.convert(moved, None, self.dtype)

    def by_row(self, results: Array) -> Array:
        return self.framework.convert(results, None, self.dtype)

    def _converted(self, given: Any) -> Array:
        return self.framework.convert(given, self.values, self.values.dtype)

    def _unrounded(self, weights: Any) -> Array:
        """Weights in float64 may be of a scale that float32 cannot hold."""
        if self.framework.xp.finfo(self.values.dtype).bits < 64 and hasattr(weights, "dtype"):
            own = self.framework.convert(weights, None, None)
            if own.dtype == self.framework.xp.float64:
                return own
        return self._converted(weights)

    def _moved(self, array: Array) -> Array:
        return array if self.axis == -1 else self.framework.xp.moveaxis(array, self.axis, -1)

    def _aligned(self, array: Array, name: str, error: type[InputError]) -> Array:
        given, missing = (*array.shape,), self.values.ndim - array.ndim
        if missing >= 0:
            array = self._moved(array.reshape((1,) * missing + given))
            if all(a == 1 or a == b for a, b in zip(array.shape, self.values.shape, strict=True)):
                return array
        shape = (*self.by_sample(self.values).shape,)
        raise error(f"{name} has shape {given}, which does not broadcast to the input's {shape}")
