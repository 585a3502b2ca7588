"""Compiling ahead of the first question."""

from __future__ import annotations

import numpy as np

from normtrace._api.bounds import risk_bounds
from normtrace._api.calibration import calibrate
from normtrace._api.curve import trace
from normtrace._api.pointwise import posterior
from normtrace._api.reweight import reweight
from normtrace._api.tail_risk import tail_risk
from normtrace._data.losses import Losses


def warm_up() -> None:
    """Compiles the solver's loops now, or loads them from their cache on disk.

    Without it, the first call that needs each loop does that.

    Example:
        >>> nt.warm_up()
    """
    losses = np.linspace(0.0, 1.0, 1000)
    curve = trace(losses, "chi_squared")
    curve.at(curve.grid(32))
    calibrate(losses[:4], "kl", distance=0.1, weights=losses[1:5])
    risk_bounds(losses[:4], tail=0.5)
    calibrate(Losses(losses), "chi_squared", distance=1.0)
    tail_risk(losses[:4]).probabilities()
    reweight(losses, means=0.4)
    reweight(losses, "chi_squared", means=0.4)
    for name in ("kl", "hellinger"):  # by the entmax kernel, and by search
        posterior(losses[:4], name, 1.0)
