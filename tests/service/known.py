"""Answers that owe nothing to the solver."""

import numpy as np
from scipy.special import logsumexp

LAMBDAS = [0.01, 0.3, 1, 50]


def draw(size, seed=0):
    return np.random.default_rng(seed).lognormal(size=size)


def kl_normalization(losses, lambdas, weights=None):
    q = np.full(len(losses), 1 / len(losses)) if weights is None else weights / np.sum(weights)
    return np.array([lam * (logsumexp(-losses / lam, b=q) - 1) for lam in lambdas])


def assert_kl_curve(server, samples, q=None, /, **fields):
    reply = server.answer("curve", **{"divergence": "kl", "lambdas": LAMBDAS, **fields})
    expected = kl_normalization(samples, reply["lambdas"], q)
    np.testing.assert_allclose(reply["normalization"], expected, rtol=2e-12)
    return reply
