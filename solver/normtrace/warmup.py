"""Compiling ahead of the first question."""

import numpy as np

from normtrace.calibration import calibrate
from normtrace.curve import trace
from normtrace.pointwise import posterior


def warm_up() -> None:
    """Compiles every kernel, or loads it from the cache on disk."""
    losses = np.linspace(0.0, 1.0, 1000)
    curve = trace(losses, "chi_squared")
    curve.at(curve.grid(32))
    calibrate(losses[:4], "kl", distance=0.1)
    posterior(losses[:4], "kl", 1.0)
