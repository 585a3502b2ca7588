"""Weights that sums can use, from log-weights or from weights of any scale."""

import math
from typing import Any

import numpy as np

from normtrace._data import checks
from normtrace.errors import InvalidWeightsError

RANGE = 1e100  # of the largest weight, either way, so that sums and squares stay finite

# A weight that underflows, being below this share of the heaviest, is raised to it. That cannot
# show in a sum while all densities are below exp(MAX_LOG_DENSITY): see `Problem.max_y`.
FLOOR = 1e-300
MAX_LOG_DENSITY = 600.0  # divided by the highest power of p that is summed


def require_logs(logs: Any) -> None:
    if not (valid := logs < np.inf).all():
        where = checks.place(int(valid.argmin()), logs.shape)
        raise InvalidWeightsError(
            f"the log-weight at index {where} is NaN or +inf: use -inf to leave a sample out"
        )


def logs_of(weights: Any) -> Any:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(weights)


def exp_is_safe(logs: Any) -> bool:
    """Whether `exp` gives weights that need no rescaling, and none that underflows."""
    top = float(logs.max()) if logs.size else 0.0
    bottom = float(np.where(logs > -np.inf, logs, top).min()) if logs.size else 0.0
    return abs(top) < math.log(RANGE) and bottom > max(top, 0.0) + math.log(FLOOR)


def relative_from_logs(logs: Any) -> Any:
    """As shares of the heaviest of each row, and at least FLOOR unless they are 0."""
    with np.errstate(invalid="ignore", over="ignore"):
        shares = np.exp(logs - logs.max(-1, keepdims=True))
    return np.where(logs > -np.inf, np.maximum(shares, FLOOR), 0.0)


def relative(weights: Any) -> Any:
    """As `relative_from_logs`. What is no valid weight is left for the checks to find."""
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = weights / weights.max(-1, keepdims=True)
    return np.where((weights > 0) & (shares >= 0), np.maximum(shares, FLOOR), weights)
