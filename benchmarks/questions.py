"""Single questions, on 16, 10⁴ and 10⁶ losses never seen before."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax
from scipy.stats import chi2
from skfolio.measures import evar
from statsmodels.emplike.api import DescStat

import normtrace as nt
from benchmarks.inputs import samples
from benchmarks.peers import Raw
from benchmarks.timing import Comparison, race

SIZES = (16, 10_000, 1_000_000)


def _compare(work, peer, ours, theirs, goals=(), rtol=1e-9):
    np.testing.assert_allclose(ours(), theirs(), rtol=rtol)
    return Comparison(work, peer, *race(ours, theirs, rounds=3), *goals)


def _hellinger_root(losses, lam):
    least = losses.min()
    scaled = 1 + (losses - least) / lam
    bracket = 0, 1 - len(losses) ** -0.5
    top = brentq(lambda top: np.mean(1 / (scaled - top) ** 2) - 1, *bracket, xtol=1e-15)
    return -least - lam * top


def _hellinger_posterior(losses, lam):
    return 1 / (1 + (_hellinger_root(losses, lam) + losses) / lam) ** 2 / len(losses)


def _kl_lambda(losses, distance):
    shifted = losses - losses.min()

    def miss(log_lam):
        scores = -shifted / np.exp(log_lam)
        weights = np.exp(scores)
        return weights @ scores / weights.sum() - np.log(weights.mean()) - distance

    return np.exp(brentq(miss, -8, 8, xtol=1e-13))


def _at_size(size):
    losses, label = samples("log-normal", size)[0], f"{size:,} losses"
    yield _compare(
        f"`solve`, Hellinger, {label}",
        "`brentq` on a NumPy mean",
        lambda: nt.solve(losses, "hellinger", 0.7).normalization,
        partial(_hellinger_root, losses, 0.7),
        (1, 3) if size == 16 else (),
    )
    yield _compare(
        f"`solve`, χ², {label}",
        "`brentq` on a NumPy mean",
        lambda: nt.solve(losses, "chi_squared", 0.7).normalization,
        lambda: Raw("chi_squared", losses).brent([0.7])[0],
    )
    yield _compare(
        f"`posterior`, Hellinger, {label}",
        "`brentq`, then the density",
        lambda: nt.posterior(losses, "hellinger", 0.7),
        partial(_hellinger_posterior, losses, 0.7),
    )
    yield _compare(
        f"`posterior`, KL, {label}",
        "SciPy's `softmax`",
        lambda: nt.posterior(losses, "kl", 0.7),
        lambda: softmax(losses / -0.7),
    )
    yield _compare(
        f"`calibrate`, KL distance, {label}",
        "`brentq` on the closed form",
        lambda: nt.calibrate(losses, "kl", distance=0.1).lam,
        partial(_kl_lambda, losses, 0.1),
    )
    lams, held_out = np.geomspace(0.1, 10, 64), losses[::-1].copy()
    yield _compare(
        f"`expect` at 64 λ, KL, {label}",
        "`softmax` at each λ",
        lambda: nt.solve(losses, "kl", lams).expect(held_out),
        lambda: [softmax(losses / -lam) @ held_out for lam in lams],
    )


def _worst_case(kind, size, goals=()):
    losses = samples(kind, size)[0]
    returns = -losses
    return _compare(
        f"Worst case under KL, {size:,} {kind} losses",
        "skfolio's `evar`",
        lambda: nt.risk_bounds(losses, tail=0.1).upper.risk,
        lambda: evar(returns, beta=0.9),
        goals,
        rtol=1e-5,
    )


def _interval(kind, size, goals=()):
    losses = samples(kind, size)[0]

    def ours():
        bounds = nt.risk_bounds(losses, "reverse_kl", chi2_95 / (2 * size))
        return bounds.lower.risk, bounds.upper.risk

    chi2_95 = chi2.ppf(0.95, 1)
    work = f"Empirical-likelihood interval, {size:,} {kind} losses"
    peer = "statsmodels' `ci_mean`"
    return _compare(work, peer, ours, lambda: DescStat(losses).ci_mean(), goals, rtol=1e-5)


def comparisons() -> Iterator[Comparison]:
    for size in SIZES:
        yield from _at_size(size)
    for size in SIZES[:2]:
        yield _worst_case("normal", size)
        yield _interval("normal", size)
    for kind in ("normal", "heavy-tailed", "tied", "real"):
        yield _worst_case(kind, 1_000_000, (5, 20))
        yield _interval(kind, 100_000, (5, 20))
