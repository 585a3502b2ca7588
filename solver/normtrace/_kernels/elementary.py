"""exp and log as branch-free polynomials, good to an ulp or two.

A call into the C library stops a loop from vectorising and costs ten times as much. Each function
also carries x − 1 beside x, because at large λ all the information is in that difference.
"""

import math

import numpy as np

from normtrace._kernels.jit import formula

_LOG2_HIGH = 6.93147180369123816490e-01  # ends in zero bits, so that k·high is exact
_LOG2_LOW = 1.90821492927058770002e-10
_LOG2_E = 1 / math.log(2)
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(2, 14))
_ATANH_SERIES = tuple(2 / k for k in range(3, 27, 2))


@formula
def bits_of(x: float) -> int:
    return np.float64(x).view(np.int64)  # type: ignore[return-value]


@formula
def from_bits(bits: int) -> float:
    return np.int64(bits).view(np.float64)


@formula
def _reflect(bits: int) -> int:
    return bits ^ ((bits >> 63) & ((1 << 63) - 1))


@formula
def ordered(x: float) -> int:
    """An integer that sorts as x does. A minimum over integers vectorises."""
    return _reflect(bits_of(x))


@formula
def from_ordered(key: int) -> float:
    return from_bits(_reflect(key))


@formula
def quintic(x: float, c: tuple[float, ...]) -> float:
    """Six coefficients, lowest first. A loop here would keep the caller's from vectorising."""
    square = x * x
    return (c[0] + x * c[1]) + square * ((c[2] + x * c[3]) + square * (c[4] + x * c[5]))


@formula
def _series(x: float, c: tuple[float, ...]) -> float:
    """Twelve coefficients."""
    cube = x * x * x
    return quintic(x, c[:6]) + cube * cube * quintic(x, c[6:])


@formula
def exp_pair(z: float) -> tuple[float, float]:
    """exp(z) and exp(z) − 1. What would be subnormal is 0."""
    rounded = z * _LOG2_E + _ROUNDER
    k = rounded - _ROUNDER
    r = (z - k * _LOG2_HIGH) - k * _LOG2_LOW
    growth = r + r * r * _series(r, _EXP_SERIES)
    scale = from_bits((bits_of(rounded) + 1023) << 52)
    value, less_one = scale + scale * growth, (scale - 1) + scale * growth
    if z < -708:
        value, less_one = 0.0, -1.0
    if z > 709.4:
        value, less_one = np.inf, np.inf
    return value, less_one


@formula
def log_pair(x: float, less_one: float) -> float:
    """log(x) for a positive, finite x, given x − 1 as well."""
    bits = bits_of(x)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    f = less_one if exponent == 0 else from_bits(bits - (exponent << 52)) - 1
    k = from_bits(exponent + _ROUNDER_BITS) - _ROUNDER
    s = f / (2 + f)
    rest = s * s * _series(s * s, _ATANH_SERIES)
    return k * _LOG2_HIGH + (f - (s * (f - rest) - k * _LOG2_LOW))


@formula
def whole_power_pair(x: float, less_one: float, exponent: float) -> tuple[float, float]:
    """x^exponent and that less 1, for an exponent of ±1 or ±2, given x − 1 as well."""
    less_one = less_one if abs(less_one) < 0.25 else x - 1
    if exponent < 0:
        x = 1 / x
        less_one *= -x
    return (x, less_one) if abs(exponent) == 1 else (x * x, less_one * (x + 1))


@formula
def log1p(x: float) -> float:
    """log(1 + x), with −∞ at and below −1."""
    if x <= -1:
        return -np.inf
    return log_pair(1 + x, x) if x < np.inf else x
