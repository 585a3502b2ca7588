"""A curve that was exported, and is evaluated without its samples."""

from __future__ import annotations

import copy
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normtrace._arrays import Floats
from normtrace._data import checks
from normtrace._kernels.constants import MAX_LAM, MIN_LAM, PANEL
from normtrace._solve.piecewise import Piecewise, require_inside
from normtrace.errors import InvalidCurveError, InvalidParameterError

FORMAT, VERSION = "normtrace-curve", 1
EXPORTED_FIELDS = ("normalization", "risk", "distance", "ess_fraction")
# The range of each, which a polynomial can leave by its error.
_LOWEST = np.array([-np.inf, -np.inf, 0.0, 0.0])[:, None]
_HIGHEST = np.array([np.inf, np.inf, np.inf, 1.0])[:, None]


def load_curve(blob: Mapping[str, Any] | str | os.PathLike[str]) -> ExportedCurve:
    """A curve from `Curve.export`, to evaluate without the samples.

    Args:
        blob: What `export` returned, or the path of a JSON file that holds it.

    Returns:
        A curve. Call it for N, use `at` for the other fields, and `error` for their bounds.

    Raises:
        InvalidCurveError: If it is no exported curve, is damaged, or is of a later version.

    Example:
        >>> curve = nt.load_curve(nt.trace([0.0, 1.0, 3.0], "kl").export())
        >>> round(curve(1.0), 6), curve.error(1.0) < 1e-10
        (-1.7496, True)
    """
    return ExportedCurve(_read_json(blob) if isinstance(blob, str | os.PathLike) else blob)


@dataclass(frozen=True)
class ExportedFields:
    """The fields of an exported curve: numbers at one λ, and otherwise arrays.

    Attributes:
        normalization: N(λ), for which the densities integrate to 1.
        risk: The mean loss under P.
        distance: The divergence of P from Q.
        ess_fraction: The effective sample size, as a fraction of that under Q.

    Example:
        >>> fields = nt.load_curve(nt.trace([0.0, 1.0, 3.0], "kl").export()).at(2.0)
        >>> round(fields.risk, 4)
        0.6974
    """

    normalization: Any
    risk: Any
    distance: Any
    ess_fraction: Any


class ExportedCurve:
    """A curve without its samples. `nt.load_curve` makes one.

    Attributes:
        span: The least and the greatest λ.
        divergence: The generator's name.
        alpha: The α of an `nt.Alpha`, and otherwise None.
        sense: "min" or "max", as it was traced.

    Example:
        >>> curve = nt.load_curve(nt.trace([0.0, 1.0], "hellinger", (0.1, 10)).export())
        >>> curve.span, curve.divergence
        ((0.1, 10.0), 'hellinger')
    """

    def __init__(self, blob: Mapping[str, Any]) -> None:
        _require_format(blob)
        self.divergence, self.alpha, self.sense = _heading(blob)
        breaks = _breaks(blob)
        self.span = float(breaks[0]), float(breaks[-1])
        fields = [_field(blob, name, len(breaks) - 1) for name in EXPORTED_FIELDS]
        self._function = Piecewise.of(breaks, np.stack([own for own, _ in fields], 1))
        self._blob = copy.deepcopy(dict(blob))
        self._errors = {name: own for name, (_, own) in zip(EXPORTED_FIELDS, fields, strict=True)}

    def __repr__(self) -> str:
        span = "λ from {:g} to {:g}".format(*self.span)
        return f"<ExportedCurve for {self.divergence}, sense {self.sense!r}, {span}>"

    def __call__(self, lam: ArrayLike) -> Any:
        """N alone.

        Args:
            lam: A number or an array, inside the span.

        Returns:
            A number, or an array of the same shape.

        Raises:
            OutsideCurveError: If a λ is outside the span.

        Example:
            >>> nt.load_curve(nt.trace([0.0, 1.0, 3.0], "kl").export())([1.0, 2.0]).round(4)
            array([-1.7496, -2.9889])
        """
        lams = checks.as_lambdas(lam)
        return _shaped(self._evaluate(lams, 1)[0], lams)

    def at(self, lam: ArrayLike) -> ExportedFields:
        """N, the risk, the distance and the effective sample size.

        Args:
            lam: A number or an array, inside the span.

        Returns:
            The fields, under the names that a `Solution` gives them.

        Raises:
            OutsideCurveError: If a λ is outside the span.

        Example:
            >>> round(nt.load_curve(nt.trace([0.0, 1.0, 3.0], "kl").export()).at(2.0).risk, 4)
            0.6974
        """
        lams = checks.as_lambdas(lam)
        fields = self._evaluate(lams, len(EXPORTED_FIELDS)).clip(_LOWEST, _HIGHEST)
        return ExportedFields(*(_shaped(values, lams) for values in fields))

    def error(self, lam: ArrayLike, field: str = "normalization") -> Any:
        """How far a field may be from its true value, in the field's own units.

        Args:
            lam: A number or an array, inside the span.
            field: The name of one of the fields that `at` gives.

        Returns:
            The bound that the export states for the piece of each λ.

        Raises:
            InvalidParameterError: If the curve has no such field.
            OutsideCurveError: If a λ is outside the span.

        Example:
            >>> curve = nt.load_curve(nt.trace([0.0, 1.0, 3.0], "chi_squared").export())
            >>> curve.error(1.0, "risk") < 1e-4
            True
        """
        if field not in EXPORTED_FIELDS:
            names = ", ".join(EXPORTED_FIELDS)
            raise InvalidParameterError(f"field is {field!r:.40}: it must be one of {names}")
        lams = checks.as_lambdas(lam)
        self._require_inside(lams)
        return _shaped(self._errors[field][self._function.find(lams.ravel())], lams)

    def export(self) -> dict[str, Any]:
        """The object that this curve was loaded from.

        Returns:
            A dictionary for `json.dump`.

        Example:
            >>> blob = nt.trace([0.0, 1.0, 3.0], "kl").export()
            >>> nt.load_curve(blob).export() == blob
            True
        """
        return copy.deepcopy(self._blob)

    def _evaluate(self, lams: Floats, count: int) -> Floats:
        values, missing = self._function.evaluate(lams, count)
        if missing:
            self._require_inside(lams)
            raise _damaged("its coefficients overflow")
        return values

    def _require_inside(self, lams: Floats) -> None:
        require_inside(lams, self.span, "trace and export a wider span")


def _shaped(values: Floats, lams: Floats) -> Any:
    return values.reshape(lams.shape) if lams.ndim else values.item()


def _read_json(path: str | os.PathLike[str]) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except (OSError, ValueError, RecursionError) as cause:
        reason = cause.strerror if isinstance(cause, OSError) else f"it is not JSON ({cause})"
        raise InvalidCurveError(
            f"cannot read a curve from the file {os.fspath(path)!r:.80}: {reason}. "
            "Give the path of an exported curve, or the dictionary that json.loads makes of one"
        ) from cause


def _damaged(cause: str) -> InvalidCurveError:
    return InvalidCurveError(f"the exported curve is damaged: {cause}. Export it again")


def _require_format(blob: object) -> None:
    if not isinstance(blob, Mapping):
        raise InvalidCurveError(
            f"an exported curve is a dictionary, not of type {type(blob).__name__}: "
            "give what curve.export() returns, or the path of a JSON file that holds it"
        )
    if blob.get("format") != FORMAT:
        raise InvalidCurveError(
            f'this is not an exported curve, because it lacks "format": "{FORMAT}": '
            "make one with curve.export(), POST /v1/curve/export or normtrace trace --export"
        )
    if (version := blob.get("version")) != VERSION:
        raise InvalidCurveError(
            f"the exported curve has version {version!r:.40}, but this normtrace reads version "
            f"{VERSION}: upgrade normtrace, or export the curve again"
        )


def _heading(blob: Mapping[str, Any]) -> tuple[str, float | None, str]:
    divergence, alpha, sense = (blob.get(name) for name in ("divergence", "alpha", "sense"))
    if not isinstance(divergence, str) or not isinstance(alpha, int | float | None):
        raise _damaged("`divergence` must be a name, and `alpha` a number or null")
    if sense not in ("min", "max"):
        raise _damaged('`sense` must be "min" or "max"')
    return divergence, alpha, sense


def _numbers(values: Any, name: str) -> Floats:
    try:
        numbers = checks.as_floats(values, name)
    except InvalidParameterError:
        numbers = np.empty(0)
    if numbers.ndim != 1 or not numbers.size or not np.isfinite(numbers).all():
        raise _damaged(f"`{name}` must be a list of finite numbers")
    return numbers.copy()


def _breaks(blob: Mapping[str, Any]) -> Floats:
    breaks = _numbers(blob.get("breaks"), "breaks")
    rises = len(breaks) > 1 and (breaks[1:] > breaks[:-1]).all()
    if not rises or breaks[0] < MIN_LAM or breaks[-1] > MAX_LAM:
        raise _damaged("`breaks` must be two or more positive λ, in rising order")
    return breaks


def _field(blob: Mapping[str, Any], name: str, count: int) -> tuple[Floats, Floats]:
    """Its coefficients as [piece, degree], and its errors."""
    field = blob.get(name)
    if not isinstance(field, Mapping) or not isinstance(field.get("coefficients"), list | tuple):
        raise _damaged(f"`{name}` must be an object with `coefficients` and `errors`")
    errors = _numbers(field.get("errors"), f"{name}.errors")
    if len(field["coefficients"]) != count or len(errors) != count or errors.min() < 0:
        raise _damaged(f"`{name}` needs coefficients and an error ≥ 0 for each of {count} pieces")
    table = np.zeros((count, PANEL))
    for piece, given in enumerate(field["coefficients"]):
        own = _numbers(given, f"{name}.coefficients[{piece}]")
        if len(own) > PANEL:
            raise _damaged(f"`{name}.coefficients[{piece}]` has more than {PANEL} numbers")
        table[piece, : len(own)] = own
    return table, errors
