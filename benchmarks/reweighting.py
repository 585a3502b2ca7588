"""Weights that meet several targets, against the faster of two peers."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from entropy_pooling import ep

import normtrace as nt
from benchmarks.timing import Comparison, race, seconds

MARGINS = {"sex": 2, "age": 6, "region": 9, "education": 4, "income": 5}


def newton(features, targets):
    """Entropy balancing as one would write it in NumPy, to the same 1e-10."""
    multipliers = np.zeros(len(targets))
    while True:
        scores = features @ multipliers
        weights = np.exp(scores - scores.max())
        weights /= weights.sum()
        means = weights @ features
        if np.abs(means - targets).max() < 1e-10:
            return weights
        rooted = features * np.sqrt(weights)[:, None]
        multipliers += np.linalg.solve(rooted.T @ rooted - np.outer(means, means), targets - means)


def entropy_pooling(features, targets):
    """A call that is ready to run: laying out its arguments is not timed."""
    size = len(features)
    rows, values = np.vstack([np.ones(size), features.T]), np.append(1.0, targets)[:, None]
    return partial(ep, np.full((size, 1), 1 / size), rows, values)


def _compare(work, ours, features, targets, floor, aim):
    peers = {
        "NumPy Newton": partial(newton, features, targets),
        "entropy-pooling": entropy_pooling(features, targets),
    }
    np.testing.assert_allclose(ours(), peers["NumPy Newton"](), rtol=1e-7)
    name = min(peers, key=lambda name: seconds(peers[name]))
    return Comparison(work, name, *race(ours, peers[name], rounds=3), floor, aim)


def _means(size, width, kind):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(size, width))
    if kind == "skewed":  # and correlated
        features = np.exp(0.5 * features + 0.3 * rng.normal(size=(size, 1)))
    targets = features.mean(axis=0) + 0.1 * features.std(axis=0) * rng.normal(size=width)
    return _compare(
        f"`reweight`, KL, {size:,} × {width}, {kind}",
        lambda: nt.reweight(features, "kl", means=targets).probabilities(),
        features,
        targets,
        2,
        5,
    )


def _raking(size):
    rng = np.random.default_rng(0)
    people, shares = pd.DataFrame(), {}
    for name, count in MARGINS.items():
        people[name] = pd.Categorical(rng.choice(count, size, p=rng.dirichlet([20] * count)))
        shares[name] = dict(enumerate(rng.dirichlet([20] * count)))
    # The peers are handed their indicators, less one of each margin so that none is collinear.
    indicators = np.ascontiguousarray(pd.get_dummies(people, drop_first=True), float)
    targets = np.concatenate([list(own.values())[1:] for own in shares.values()])
    return _compare(
        f"Raking {size:,} rows on five margins",
        lambda: nt.reweight(people, "kl", shares=shares).probabilities(),
        indicators,
        targets,
        4,
        10,
    )


def comparisons() -> Iterator[Comparison]:
    for size, width in ((100_000, 20), (1_000_000, 50)):
        for kind in ("normal", "skewed"):
            yield _means(size, width, kind)
    yield _raking(100_000)
