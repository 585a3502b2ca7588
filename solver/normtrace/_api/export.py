"""A curve as plain JSON types. docs/curves.md describes the format, and `exported` reads it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from normtrace._api.exported import EXPORTED_FIELDS, FORMAT, VERSION
from normtrace._arrays import Floats
from normtrace._data import checks
from normtrace._kernels.constants import PANEL
from normtrace._kernels.state import Points
from normtrace._runtime import checkpoints
from normtrace._solve import piecewise
from normtrace._solve.problem import Problem
from normtrace.errors import InvalidParameterError, PrecisionError

CLIPPED_TOLERANCE = 1e-4
MAX_PIECES = 4096
_DEFAULT_HALVINGS = 300  # after so many, a default export states the error that it has reached
_AT_ONCE = 128  # pieces
_NARROWEST = 1 + 1e-6  # a field that jumps within this ratio of λ keeps its measured error
_SAFETY = 4.0  # beside a kink, the error between two checks is about twice that at either

# Each piece is read at its nodes and at three checks between each two.
_STRIDE = 4
_X = chebyshev.chebpts2(_STRIDE * (PANEL - 1) + 1)
_AT_CHECKS = chebyshev.chebval(_X, np.eye(PANEL))
_RISK = EXPORTED_FIELDS.index("risk")


class _Fits(NamedTuple):
    """Each is [piece, field], but for the first two."""

    starts: Floats
    coefficients: Floats  # [piece, field, degree]
    errors: Floats
    spare: Floats  # the part of each error that is left for shortening the coefficients


def export(
    problem: Problem, read: Callable[[Floats], Points], breaks: Floats, tolerance: float | None
) -> dict[str, Any]:
    """Halves the pieces between `breaks` until each agrees with `read` between its nodes."""
    generator = problem.generator
    halvings_left = _DEFAULT_HALVINGS if tolerance is None else MAX_PIECES
    if tolerance is None:
        tolerance = CLIPPED_TOLERANCE if generator.clipped else 0.0
    elif not 0 < (tolerance := checks.as_number(tolerance, "tolerance")) < 1:
        raise InvalidParameterError(f"tolerance is {tolerance:g}: it must be between 0 and 1")

    starts, stops, done = breaks[:-1], breaks[1:], list[_Fits]()
    while len(starts):
        checkpoints.pause()
        if len(starts) + sum(len(fits.starts) for fits in done) > MAX_PIECES:
            raise InvalidParameterError(
                f"the export would need more than {MAX_PIECES} pieces: "
                "give a larger tolerance, or trace a narrower span"
            )
        left, right = starts[:_AT_ONCE], stops[:_AT_ONCE]
        points = read(piecewise.lams_across(left, right, (_X + 1) / 2).ravel())
        fits, is_close = _fit(points, left, tolerance)
        halved = ~is_close & (right > _NARROWEST * left)
        halved &= halved.cumsum() <= halvings_left
        halvings_left -= int(halved.sum())
        done.append(_Fits(*(column[~halved] for column in fits)))
        middles = (np.sqrt(left) * np.sqrt(right))[halved]
        starts = np.concatenate([starts[_AT_ONCE:], left[halved], middles])
        stops = np.concatenate([stops[_AT_ONCE:], middles, right[halved]])

    columns = [np.concatenate(column) for column in zip(*done, strict=True)]
    fits = _Fits(*(column[columns[0].argsort()] for column in columns))
    if not np.isfinite(fits.errors).all():
        raise PrecisionError("float64 cannot hold the curve's polynomials: trace a narrower span")
    fits.coefficients[:, _RISK] *= problem.sign
    return {
        "format": FORMAT,
        "version": VERSION,
        "divergence": generator.name,
        "alpha": generator.alpha,
        "sense": "min" if problem.sign > 0 else "max",
        "breaks": [*fits.starts.tolist(), float(breaks[-1])],
        **{name: _field(fits, index) for index, name in enumerate(EXPORTED_FIELDS)},
    }


def _fit(points: Points, starts: Floats, tolerance: float) -> tuple[_Fits, Any]:
    """Also whether each piece is close enough."""
    values = np.array([points.result.data[name] for name in EXPORTED_FIELDS])
    values, sizes, own_errors = (
        array.reshape(len(values), len(starts), -1).swapaxes(0, 1)
        for array in (values, *_sizes_and_errors(points))
    )
    with np.errstate(all="ignore"):
        coefficients = piecewise.fit(values[..., ::_STRIDE])
        level = coefficients[..., :1]  # last, so that an offset is rounded only once
        fitted = level + coefficients[..., 1:] @ _AT_CHECKS[1:]
        measured = np.abs(fitted - values).max(-1)
    allowed, floor = tolerance * sizes.min(-1), own_errors.min(-1)
    spare = np.maximum(allowed / 2, np.maximum(floor / 4, (measured - floor) / 2))
    errors = _SAFETY * measured + spare + own_errors.max(-1)
    is_close = (measured <= np.maximum(allowed / 2 / _SAFETY, 0.7 * floor)).all(-1)
    return _Fits(starts, coefficients, errors, spare), is_close


def _sizes_and_errors(points: Points) -> tuple[Floats, Floats]:
    """What each field's error is relative to, and the tolerance of the values that are fitted."""
    result, least = points.result, points.samples.least
    size = np.abs(result.normalization + least) + points.lam * np.abs(points.generator.shift)
    objective = points.sums.loss + points.lam * result.distance
    sizes = np.array([size, objective, result.distance, result.ess_fraction])
    offset = 1e-15 * abs(least[0])
    relative, absolute = np.array([[1e-12, 1e-11, 1e-9, 1e-9], [offset, offset, 1e-14, 0]])
    return sizes, relative[:, None] * sizes + absolute[:, None] + 1e-305


def _field(fits: _Fits, index: int) -> dict[str, Any]:
    pieces = zip(fits.coefficients[:, index], fits.spare[:, index].tolist(), strict=True)
    return {
        "coefficients": [_shorten(coefficients, spare) for coefficients, spare in pieces],
        # In two digits, and never rounded down.
        "errors": [float(f"{1.05 * error:.1e}") for error in fits.errors[:, index]],
    }


def _shorten(coefficients: Floats, spare: float) -> list[float]:
    """Drops the last coefficients and digits, which moves the sum by no more than `spare`."""
    tails = np.abs(coefficients[::-1]).cumsum()
    kept = coefficients[: max(np.count_nonzero(tails > 0.75 * spare), 1)]
    places = -math.floor(math.log10(0.5 * spare / len(kept)))
    return [round(value, places) + 0.0 for value in kept.tolist()]
