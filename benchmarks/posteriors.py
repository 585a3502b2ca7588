"""Batches of sparse softmaxes, beside the entmax package. Both sides work in float64."""

from collections.abc import Iterator
from functools import partial

import entmax
import numpy as np
import torch

import normtrace as nt
from benchmarks.timing import Comparison, race, seconds

SHAPES = ((4096, 1000), (64, 50257), (100_000, 16))
EXACT = {1.5: entmax.entmax15, 2.0: entmax.sparsemax}


def entmax_peers(alpha, size):
    """The package's ways to α-entmax of this many logits, by name."""
    if alpha not in EXACT:
        return {"`entmax_bisect`": partial(entmax.entmax_bisect, alpha=alpha)}
    sizes = [None, *(k for k in (8, 32, 128, 512) if k < size)]
    return {f"`{EXACT[alpha].__name__}(k={k})`": partial(EXACT[alpha], k=k) for k in sizes}


def fastest(peers):
    return min(peers, key=lambda name: min(seconds(peers[name]) for _ in range(2)))


def comparisons() -> Iterator[Comparison]:
    rng = np.random.default_rng(1)
    for alpha in (1.5, 2.0, 1.25, 3.0):
        for rows, size in SHAPES:
            logits = rng.normal(scale=2.0, size=(rows, size))
            lam = size ** (1 - alpha)
            ours = partial(nt.posterior, logits, nt.Alpha(alpha), lam, sense="max", axis=1)
            peers = {
                name: partial(peer, torch.from_numpy(logits))
                for name, peer in entmax_peers(alpha, size).items()
            }
            name = fastest(peers)
            np.testing.assert_allclose(ours(), peers[name]().numpy(), atol=1e-7)
            goals = (2, 4) if alpha in EXACT else (10, 30)
            work = f"`posterior`, α = {alpha:g}, {rows:,} × {size:,}"
            yield Comparison(work, name, *race(ours, peers[name], rounds=3), *goals)
