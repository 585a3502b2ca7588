"""What a careful user would write with NumPy and SciPy, working on the raw samples."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from scipy.special import logsumexp, wrightomega


class Formulas(NamedTuple):
    density: Callable  # p = g(t)
    tilt: Callable  # h = 1/f″(p), from p and t
    cost: Callable  # f(p), from p and t
    df: Callable


def _alpha(alpha):
    a = alpha - 1
    return Formulas(
        lambda t: np.maximum(1 + a * t, 0) ** (1 / a),
        lambda p, t: p / np.maximum(1 + a * t, 1e-300),
        lambda p, t: (p * t - p + 1) / alpha,
        lambda p: (p**a - 1) / a,
    )


FORMULAS = {
    "kl": Formulas(
        lambda t: np.exp(t - 1), lambda p, t: p, lambda p, t: p * (t - 1), lambda p: np.log(p) + 1
    ),
    "reverse_kl": Formulas(
        lambda t: -1 / t, lambda p, t: p * p, lambda p, t: -np.log(p), lambda p: -1 / p
    ),
    "jeffreys": Formulas(
        lambda t: 1 / wrightomega(np.maximum(1 - t, -700)),
        lambda p, t: p * p / (p + 1),
        lambda p, t: (p - 1) * np.log(p),
        lambda p: np.log(p) + 1 - 1 / p,
    ),
    "hellinger": Formulas(
        lambda t: 1 / (1 - t) ** 2,
        lambda p, t: 2 * p / (1 - t),
        lambda p, t: (t / (1 - t)) ** 2,
        lambda p: 1 - p**-0.5,
    ),
    "jensen_shannon": Formulas(
        lambda t: 1 / (2 * np.exp(np.minimum(-t, 700)) - 1),
        lambda p, t: p * (p + 1),
        lambda p, t: p * t - np.log((p + 1) / 2),
        lambda p: np.log(2 * p / (p + 1)),
    ),
    "neyman": Formulas(
        lambda t: 1 / np.sqrt(1 - t),
        lambda p, t: p * p * p / 2,
        lambda p, t: (p - 1) ** 2 / p,
        lambda p: 1 - p**-2.0,
    ),
    "chi_squared": Formulas(
        lambda t: np.maximum(1 + t / 2, 0),
        lambda p, t: (p > 0) * 0.5,
        lambda p, t: (p - 1) ** 2,
        lambda p: 2 * (p - 1),
    ),
    "le_cam": Formulas(
        lambda t: np.maximum(2 / np.sqrt(1 - t) - 1, 0),
        lambda p, t: (p > 0) * (p + 1) ** 2 * (p + 1) / 8,
        lambda p, t: (p - 1) ** 2 / (p + 1),
        lambda p: 1 - 4 / (p + 1) ** 2,
    ),
    1.3: _alpha(1.3),
    3.0: _alpha(3.0),
}


class Raw:
    """The unknown is top = f′(p) at the least loss, so that t = top − (L − least)/λ."""

    def __init__(self, name, losses, weights=None):
        self.formulas, self.least = FORMULAS[name], losses.min()
        self.losses = losses - self.least
        self.q = (
            np.full(len(losses), 1 / len(losses)) if weights is None else weights / weights.sum()
        )
        most = 1 / self.q[self.losses == 0].sum()
        self.bracket = self.formulas.df(1.0), self.formulas.df(most)

    def fields(self, lam, top, t, p, h):
        weighted, tilted = self.q * p, self.q * h
        tilted_risk = tilted @ self.losses / tilted.sum()
        risk, distance = self.least + weighted @ self.losses, self.q @ self.formulas.cost(p, t)
        return {
            "normalization": -self.least - lam * top,
            "slope": tilted_risk / lam - top,
            "risk": risk,
            "tilted_risk": self.least + tilted_risk,
            "distance": distance,
            "objective": risk + lam * distance,
            "ess_fraction": 1 / (weighted @ p),
        }

    @np.errstate(divide="ignore", invalid="ignore")  # an end of the bracket can round to a pole
    def newton(self, lams, known=()):
        """All fields at falling λ. Each start is extrapolated, with slopes, from the last two.

        `known` holds (λ, N, N′) of earlier points, for a run that begins in mid-curve.
        """
        history = [(lam, (-self.least - value) / lam, slope) for lam, value, slope in known]
        results = []
        for lam in lams:
            scaled, (low, high) = self.losses / lam, self.bracket
            top = min(max(self._extrapolate(history, lam), low), high) if history else low
            for _ in range(100):
                t = top - scaled
                p = self.formulas.density(t)
                h, excess = self.formulas.tilt(p, t), self.q @ p - 1
                step = excess / (self.q @ h)
                low, high = (low, top) if excess > 0 else (top, high)
                if abs(excess) <= 1e-12 or min(abs(step), high - low) <= 4e-16 * abs(top):
                    break
                top = top - step if low < top - step < high else (low + high) / 2
            results.append(self.fields(lam, top, t, p, h))
            history = [*history[-1:], (lam, top, results[-1]["slope"])]
        return results

    @staticmethod
    def _extrapolate(history, lam):
        """Hermite's cubic in log λ, for evenly spaced points; d top / d log λ = −(top + N′)."""
        last_lam, top, slope = history[-1]
        step = np.log(lam / last_lam)
        if len(history) == 1:
            return top - step * (top + slope)
        _, before, slope_before = history[-2]
        return 5 * before - 4 * top - step * (2 * (before + slope_before) + 4 * (top + slope))

    def root(self, lam):
        scaled, density = self.losses / lam, self.formulas.density
        low, high = self.bracket

        def excess(top):
            return self.q @ density(top - scaled) - 1

        return high if excess(high) <= 0 else brentq(excess, low, high, xtol=1e-300, rtol=1e-13)

    def brent(self, lams):
        """N alone."""
        return [-self.least - lam * self.root(lam) for lam in lams]

    def ode(self, lams):
        """N alone, from one root and solve_ivp."""

        def derivative(log_lam, top):
            scaled = self.losses / np.exp(log_lam)
            t = min(top[0], self.bracket[1]) - scaled
            tilted = self.q * self.formulas.tilt(self.formulas.density(t), t)
            return [-(tilted @ scaled) / tilted.sum()]

        logs = np.log(lams)
        options = {"method": "DOP853", "t_eval": logs, "rtol": 1e-10, "atol": 1e-13}
        path = solve_ivp(derivative, logs[[0, -1]], [self.root(lams[0])], **options)
        return -self.least - lams * path.y[0]

    def log_sum_exp(self, lams):
        """N alone, for KL."""
        return [lam * (logsumexp(-self.losses / lam, b=self.q) - 1) - self.least for lam in lams]
