"""Seeded inputs of several kinds."""

from functools import lru_cache

import numpy as np

KINDS = ("log-normal", "normal", "heavy-tailed", "tied", "weighted", "real")


def logistic_losses(models, rng):
    """Mean logistic loss, on the breast-cancer data, of models drawn from a Gaussian prior."""
    from sklearn.datasets import load_breast_cancer

    features, labels = load_breast_cancer(return_X_y=True)
    signed = (features - features.mean(0)) / features.std(0) * (2 * labels - 1)[:, None]
    blocks = np.diff(np.linspace(0, models, models // 2000 + 2).astype(int))
    margins = (signed @ rng.normal(size=(signed.shape[1], block)) for block in blocks)
    return np.concatenate([np.logaddexp(0, -margin).mean(0) for margin in margins])


@lru_cache(maxsize=len(KINDS))
def samples(kind, size):
    """Losses, and weights or None."""
    rng = np.random.default_rng(size)
    losses = {
        "log-normal": lambda: rng.lognormal(size=size),
        "normal": lambda: rng.normal(size=size),
        "heavy-tailed": lambda: rng.pareto(1.2, size),
        "tied": lambda: rng.binomial(200, 0.3, size) / 20,
        "weighted": lambda: rng.gamma(3.0, size=size),
        "real": lambda: logistic_losses(size, rng),
    }[kind]()
    return losses, rng.lognormal(size=size) if kind == "weighted" else None
