"""Softmax in float32 throughout, which puts twice as many samples in a vector as `entmax` can."""

import math

import numpy as np

from normtrace._arrays import Floats, Singles
from normtrace._kernels.elementary import quintic
from normtrace._kernels.jit import formula, kernel, summation

_LOG2_HIGH = np.float32(0.693145751953125)  # ends in zero bits, so that k·high is exact
_LOG2_LOW = np.float32(math.log(2) - 0.693145751953125)
_LOG2_E = np.float32(1 / math.log(2))
_ROUNDER = np.float32(1.5 * 2**23)  # adding it leaves the nearest integer in the low bits
_EXP_SERIES = tuple(np.float32(1 / math.factorial(k)) for k in range(2, 8))
_LAST_KEY = (1 << 31) - 1
_RUN = 2048  # samples summed in float32


@formula
def _exp(z: np.float32) -> np.float32:
    """For z ≤ 0. What would be subnormal is 0."""
    rounded = z * _LOG2_E + _ROUNDER
    k = rounded - _ROUNDER
    r = (z - k * _LOG2_HIGH) - k * _LOG2_LOW
    growth = r + r * r * quintic(r, _EXP_SERIES)  # type: ignore[arg-type]
    scale = np.int32((np.float32(rounded).view(np.int32) + 127) << 23).view(np.float32)
    return np.float32(0.0) if z < np.float32(-87.0) else np.float32(scale + scale * growth)


@formula
def _reflect(bits: np.int32) -> np.int32:
    """Between a float's bits and an integer that sorts as it does."""
    return np.int32(bits ^ ((bits >> 31) & _LAST_KEY))


@summation
def _total(values: Singles) -> float:
    total = np.float32(0.0)
    for i in range(len(values)):
        total += values[i]
    return float(total)


@kernel
def softmax_rows(values: Singles, sign: float, mus: Floats, out: Singles) -> bool:
    """Fills in `out`. False: a row is invalid, or its λ is beyond float32's range."""
    own_sign = np.float32(sign)
    for row in range(len(values)):
        own, terms, key = values[row], out[row], np.int32(_LAST_KEY)
        for i in range(len(own)):
            key = min(key, _reflect(np.float32(own_sign * own[i]).view(np.int32)))
        least, inverse = np.int32(_reflect(key)).view(np.float32), np.float32(1 / mus[row])
        for i in range(len(own)):
            terms[i] = _exp((least - own_sign * own[i]) * inverse)
        total = 0.0
        for start in range(0, len(terms), _RUN):
            total += _total(terms[start : start + _RUN])
        if not (total >= 1 and 1e-30 < mus[row] < 1e30):
            return False
        share = np.float32(1 / total)
        for i in range(len(terms)):
            terms[i] *= share
    return True
