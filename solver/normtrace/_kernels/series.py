"""Chebyshev series in log λ, one for each of a curve's pieces."""

import math

import numpy as np

from normtrace._arrays import Floats
from normtrace._kernels.constants import PANEL
from normtrace._kernels.jit import formula, kernel

SLACK = 1 + 1e-12  # a grid from logspace can end an ulp or two outside its span
_REACH = 1 + 1e-6  # of x, which the slack must not take far outside a very narrow piece


@formula
def _find(breaks: Floats, lam: float) -> int:
    """The last piece that starts at or below λ, or else the first."""
    piece, count = 0, len(breaks) - 1
    while count > 1:
        half = count >> 1
        piece += half * (breaks[piece + half] <= lam)  # a branch would be mispredicted
        count -= half
    return piece


@formula
def _sum(coefficients: Floats, x: float) -> float:
    """Clenshaw's recurrence, on the even and the odd terms apart: neither waits for the other."""
    step = 4 * x * x - 2
    even = later_even = odd = later_odd = 0.0
    for k in range(PANEL - 2, 0, -2):
        even, later_even = step * even + (coefficients[k] - later_even), even
        odd, later_odd = step * odd + (coefficients[k + 1] - later_odd), odd
    odd_terms = x * (step * odd + (coefficients[1] - later_odd) - odd)
    return coefficients[0] + ((step / 2 * even - later_even) + odd_terms)  # type: ignore[no-any-return]


@kernel
def evaluate(
    breaks: Floats, scales: Floats, coefficients: Floats, lams: Floats, out: Floats
) -> int:
    """Sums `coefficients[piece, series]` into `out[series, i]`, for as many series as fit.

    Outside the breaks the sum is NaN. Returns how many of the sums are not finite.
    """
    missing = 0
    for i, lam in enumerate(lams):
        piece = _find(breaks, lam)
        # log λ itself would lose digits where it is large.
        x = scales[piece] * math.log(lam / breaks[piece]) - 1
        inside = breaks[0] <= lam * SLACK and lam <= breaks[-1] * SLACK
        x = min(max(x, -_REACH), _REACH) if inside else np.nan
        for series in range(len(out)):
            out[series, i] = value = _sum(coefficients[piece, series], x)
            missing += not math.isfinite(value)
    return missing
