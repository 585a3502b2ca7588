"""What tail risk takes beyond its results."""

import tracemalloc

import numpy as np
from numpy.testing import assert_allclose

import normtrace as nt
from normtrace._runtime import threads


def test_many_tails_in_small_windows_take_little_memory():
    losses, tails = np.random.default_rng(0).normal(size=300), np.linspace(0.001, 0.2, 200)
    assert nt.tail_risk(losses[:9], tails, window=4).evar.size  # Loading the kernels takes memory.
    risk = nt.tail_risk(losses, tails, window=4)
    tracemalloc.start()
    evar = risk.evar
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2048 * 4096 * threads.CORES + 10 * evar.nbytes
    worst = np.lib.stride_tricks.sliding_window_view(losses, 4).max(axis=1)
    assert_allclose(evar[-1], worst, rtol=1e-12)
