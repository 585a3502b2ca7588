"""`posterior` reads float32 where it lies, and gives it back if asked."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import normtrace as nt

RNG = np.random.default_rng(32)


@pytest.mark.parametrize("divergence", ["kl", "chi_squared", "hellinger", nt.Alpha(1.5)], ids=str)
@pytest.mark.parametrize("shape", [(300, 700), (40, 5), (50_000,)], ids=str)
@pytest.mark.parametrize("weighted", [False, True])
def test_every_pair_of_dtypes_agrees_with_solve(divergence, shape, weighted):
    losses = RNG.normal(size=shape).astype(np.float32)
    losses[..., 1] = np.inf
    weights = RNG.random(shape).astype(np.float32) if weighted else None
    problem = divergence, 10 ** RNG.uniform(-1, 1, shape[:-1])
    options = {"weights": weights, "axis": -1 if len(shape) > 1 else None}
    expected = nt.solve(losses, *problem, **options).probabilities()
    assert_allclose(nt.posterior(losses, *problem, **options), expected, rtol=1e-11, atol=1e-15)
    for given in (losses, losses.astype(np.float64)):
        single = nt.posterior(given, *problem, **options, dtype=np.float32)
        assert single.dtype == np.float32
        assert_allclose(single, expected, rtol=2e-5, atol=1e-15)


@pytest.mark.parametrize(("scale", "lam"), [(5, 1), (1e38, 1e38), (1e-40, 1e-40), (1, 1e-200)])
def test_softmax_over_the_range_of_float32(scale, lam):
    logits = (scale * RNG.uniform(-3, 3, (20, 5000))).astype(np.float32)
    found = nt.posterior(logits, "kl", lam, sense="max", axis=1, dtype="float32")
    assert_allclose(found, softmax(logits.astype(np.float64) / lam, axis=1), rtol=2e-6)


def test_float32_where_the_general_solver_answers():
    losses, logs = np.array([1000, 0], np.float32), [0, -800]
    assert_allclose(nt.posterior(losses, "kl", 1, log_weights=logs), [np.exp(-200), 1], rtol=1e-12)


@pytest.mark.parametrize("divergence", ["kl", "chi_squared", "jeffreys"])
@pytest.mark.parametrize("fault", [np.nan, -np.nan, -np.inf])
def test_a_bad_row_is_named(divergence, fault):
    losses = np.zeros((400, 500), np.float32)
    losses[333, 7] = fault
    with pytest.raises(nt.InvalidLossesError, match="row 333"):
        nt.posterior(losses, divergence, 1.0, axis=1, dtype=np.float32)


def test_other_dtypes_are_refused():
    with pytest.raises(nt.InvalidParameterError, match="float64 or float32"):
        nt.posterior([0, 1], "kl", 1.0, dtype=np.float16)


@pytest.mark.parametrize("divergence", ["kl", "hellinger"])
def test_no_float64_copy_is_made(divergence, monkeypatch):
    monkeypatch.setattr("normtrace._runtime.threads.CORES", 2)  # each has its own piece
    losses = RNG.random((4000, 1000), np.float32)
    nt.posterior(losses[:2], divergence, 1.0, axis=1, dtype=np.float32)
    tracemalloc.start()
    nt.posterior(losses, divergence, 1.0, axis=1, dtype=np.float32)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * losses.nbytes
