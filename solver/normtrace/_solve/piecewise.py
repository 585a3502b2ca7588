"""Functions of λ as polynomials in log λ, each fitted at the Chebyshev points of its piece."""

from typing import NamedTuple

import numpy as np

from normtrace._arrays import Floats, Ints, frozen
from normtrace._data import checks
from normtrace._kernels import series
from normtrace._kernels.chebyshev import ANALYSIS, POSITIONS
from normtrace._kernels.series import SLACK
from normtrace.errors import OutsideCurveError


class Piecewise(NamedTuple):
    breaks: Floats  # the rising λ between which the pieces lie
    scales: Floats  # of each piece, from log λ to the x of its polynomials
    coefficients: Floats  # [piece, series, degree], with PANEL degrees

    @classmethod
    def of(cls, breaks: Floats, coefficients: Floats) -> "Piecewise":
        scales = 2 / np.log(breaks[1:] / breaks[:-1])
        return cls(frozen(breaks), frozen(scales), frozen(coefficients))

    def evaluate(self, lams: Floats, count: int = 1) -> tuple[Floats, int]:
        """The first `count` series as [series, λ], and how many of those values are missing."""
        out = np.empty((count, lams.size))
        return out, series.evaluate(*self, frozen(lams.ravel()), out)

    def find(self, lams: Floats) -> Ints:
        """The piece that `evaluate` reads for each λ."""
        return self.breaks[1:-1].searchsorted(lams, "right")


def lams_across(starts: Floats, stops: Floats, positions: Floats = POSITIONS) -> Floats:
    """As [piece, position], for positions from 0 to 1. By default they are the pieces' nodes."""
    starts, stops = starts[:, None], stops[:, None]
    return np.minimum(starts * np.exp(positions * np.log(stops / starts)), stops)


def fit(values: Floats) -> Floats:
    """The coefficients of values at the nodes, which are along the last axis."""
    level = values[..., :1]  # taken out first, so that a constant stays one
    # One product for each piece: its digits must not depend on the pieces beside it.
    coefficients = (values - level) @ ANALYSIS.T
    coefficients[..., :1] += level
    return coefficients


def require_inside(lams: Floats, span: tuple[float, float], remedy: str) -> None:
    start, stop = span
    outside = (lams * SLACK < start) | (lams > stop * SLACK)
    if outside.any():
        first = int(outside.argmax())
        where = f" at index {checks.place(first, lams.shape)}" if lams.ndim else ""
        raise OutsideCurveError(
            f"λ = {lams.flat[first]:.15g}{where} is outside the curve's span, {start:.15g} to "
            f"{stop:.15g}: {remedy}"
        )
