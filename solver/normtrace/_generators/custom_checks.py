"""Whether a caller's f, f′ and f″ describe one strictly convex generator."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from normtrace._arrays import Floats
from normtrace._kernels.constants import EPS
from normtrace.errors import InvalidDivergenceError

Function: TypeAlias = Callable[[Floats], Any]

GRID = np.geomspace(1e-3, 1e3, 400)  # an even count, so that none sits on a kink at 1
_CURVED = "f must be strictly convex, with d2f positive everywhere"


def call(function: Function, x: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.broadcast_to(np.asarray(function(x), np.float64), x.shape)


def at_zero(function: Function) -> float:
    """The limit at 0, also for a formula such as x·log x, which is NaN there."""
    exact, nearer, near = call(function, np.array([0.0, 1e-300, 1e-150]))
    if not math.isnan(exact):
        return float(exact)
    if abs(nearer - near) < 1e-9:
        return float(nearer)
    return math.copysign(math.inf, call(function, np.array([1e-8]))[0])


def _require(valid: NDArray[np.bool_], cause: str) -> None:
    if not valid.all():
        raise InvalidDivergenceError(f"{cause}, at x = {GRID[valid.argmin()]:.6g}")


def _is_derivative(function: Function, derivative: Function) -> NDArray[np.bool_]:
    """A secant's slope lies between the derivatives at its ends, even across a jump."""
    left, right = GRID * (1 - 1e-4), GRID * (1 + 1e-4)
    values = call(function, left), call(function, right)
    secant = (values[1] - values[0]) / (right - left)
    ends = np.array([call(derivative, left), call(derivative, right)])
    middle = ends.mean(0)
    slack = 1e-6 * np.abs(middle) + 256 * EPS * (1 + np.abs(values[0])) / (right - left)
    return np.abs(secant - middle) <= np.ptp(ends, axis=0) / 2 + slack  # type: ignore[no-any-return]


def require_consistent(f: Function, df: Function, d2f: Function, inverse: Function | None) -> None:
    for name, function in {"f": f, "df": df, "d2f": d2f}.items():
        try:
            values = call(function, GRID)
        except (TypeError, ValueError) as cause:
            raise InvalidDivergenceError(
                f"{name} must map a NumPy array to an array, as np.log does: {cause}"
            ) from cause
        _require(np.isfinite(values), f"{name} must be finite from 0.001 to 1000, but is not")
    value, curvature = (call(function, np.ones(1))[0] for function in (f, d2f))
    if not abs(value) <= 1e-14 * max(1.0, curvature):
        raise InvalidDivergenceError(f"f(1) is {value:g}, not 0: subtract it from f")
    if not 0 < curvature < math.inf:
        raise InvalidDivergenceError(f"d2f(1) is {curvature:g}: {_CURVED}")
    _require(call(d2f, GRID) > 0, f"{_CURVED}, but it is not")
    _require(_is_derivative(f, df), "df is not the derivative of f")
    _require(_is_derivative(df, d2f), "d2f is not the derivative of df")
    slopes = call(df, GRID)
    _require(np.diff(slopes, prepend=-np.inf) >= 0, "f must be strictly convex, but df falls")
    # A jump could hide between the points above. One that rivals the rise around it cannot.
    fine = np.geomspace(GRID[0], GRID[-1], 100 * len(GRID))
    curvatures, values = call(d2f, fine), call(df, fine)
    allowed = 2 * np.maximum(curvatures[1:], curvatures[:-1]) * np.diff(fine)
    if (jumps := np.diff(values) > allowed + 256 * EPS * (1 + np.abs(values[1:]))).any():
        raise InvalidDivergenceError(
            f"df jumps near x = {fine[jumps.argmax()]:.4g}: it must be continuous"
        )
    if inverse is not None:
        slack = 1e-9 * GRID + 256 * EPS * (1 + np.abs(slopes)) / call(d2f, GRID)
        _require(np.abs(call(inverse, slopes) - GRID) <= slack, "inverse does not invert df")
