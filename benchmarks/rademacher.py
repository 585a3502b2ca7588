"""The Rademacher complexity of a ball: 1,000 draws on 500 data points × 2,000 models."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.optimize import brentq

import normtrace as nt
from benchmarks.timing import Comparison, race

DRAWS, RADIUS = 1000, 0.1


def _kl_supremum(scores):
    gaps = scores - scores.max()

    def miss(log_lam):
        logits = gaps / np.exp(log_lam)
        weights = np.exp(logits)
        return weights @ logits / weights.sum() - np.log(weights.mean()) - RADIUS

    centre = np.log(scores.std())
    weights = np.exp(gaps / np.exp(brentq(miss, centre - 3, centre + 3, xtol=1e-12)))
    return weights @ scores / weights.sum()


def _loop(losses):
    rng = np.random.default_rng(0)
    signs = rng.choice([-1.0, 1.0], (DRAWS, len(losses))) / len(losses)
    return np.mean([_kl_supremum(draw) - draw.mean() for draw in (row @ losses for row in signs)])


def comparisons() -> Iterator[Comparison]:
    losses = np.random.default_rng(2).random((500, 2000))
    ours = partial(nt.rademacher.estimate, losses, "kl", RADIUS, draws=DRAWS)
    np.testing.assert_allclose(ours().value, _loop(losses), rtol=5e-3)
    work = "`estimate`, KL, 1,000 draws on 500 × 2,000"
    yield Comparison(work, "a `brentq` for each draw", *race(ours, partial(_loop, losses)), 5)
