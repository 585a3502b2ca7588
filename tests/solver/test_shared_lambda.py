"""`calibrate(..., shared=True)`: one λ for a batch, from its mean distance."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.special import log_softmax

import normtrace as nt

RNG = np.random.default_rng(5)
ROWS = RNG.normal(size=(30, 20)) * 10 ** RNG.uniform(-2, 2, (30, 1))


def test_kl_agrees_with_a_root_finder():
    def miss(log_lam):
        logs = log_softmax(ROWS / np.exp(log_lam), axis=1)
        return (np.exp(logs) * (logs + np.log(20))).sum(1).mean() - 0.1

    found = nt.calibrate(ROWS, "kl", distance=0.1, sense="max", axis=1, shared=True)
    assert_allclose(found.lam, np.full(30, np.exp(brentq(miss, -5, 9, xtol=1e-15))), rtol=1e-12)


@pytest.mark.parametrize("name", sorted(nt.DIVERGENCES))
@pytest.mark.parametrize("distance", [1e-8, 0.05, 0.4])
def test_every_generator_with_weights_and_a_flat_row(name, distance):
    divergence = nt.divergence(name, 3.0 if name == "alpha" else None)
    rows, weights = np.vstack([ROWS, np.ones(20)]).T, np.linspace(0, 1, 20)
    found = nt.calibrate(rows, divergence, distance=distance, weights=weights, axis=0, shared=True)
    again = nt.solve(rows, divergence, found.lam[0], weights=weights, axis=0)
    assert again.distance.mean() == pytest.approx(distance, rel=1e-9)
    assert_allclose(found.probabilities(), again.probabilities(), atol=1e-13)
    assert found.reached.all()


@pytest.mark.parametrize("size", [20, 50_000])
def test_one_problem_gets_its_own_lambda(size):
    ask = {"losses": RNG.normal(size=size), "divergence": "chi_squared", "distance": 2.0}
    assert nt.calibrate(**ask, shared=True).lam == pytest.approx(nt.calibrate(**ask).lam, rel=1e-9)


def test_the_ends_of_the_range():
    def shared(distance, **options):
        rows = [[1, 1], [0, 5]]
        return nt.calibrate(rows, "kl", distance=distance, axis=1, shared=True, **options)

    assert_allclose(shared(0).probabilities(), 0.5)
    assert shared(np.log(2) / 2).saturated.all()
    with pytest.raises(nt.UnreachableTargetError, match=r"mean distance = 0.5.* 0 to 0.34657"):
        shared(0.5)
    nearest = shared(0.5, unreachable="nearest")
    assert not nearest.reached.any()
    assert_allclose(nearest.probabilities(), [[0.5, 0.5], [1, 0]])


@pytest.mark.parametrize("target", [{"risk": 0.0}, {"distance": np.full(30, 0.1)}])
def test_it_takes_one_distance(target):
    with pytest.raises(nt.InvalidParameterError, match="give distance, as one number"):
        nt.calibrate(ROWS, "kl", axis=1, shared=True, **target)
