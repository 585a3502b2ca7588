"""Identities that hold for every problem, on seeded random ones, small and sketched.

They check consistency only: between fields, or between two ways of asking normtrace.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import normtrace as nt
from tests.solver.reference import EVERY

LAMS = np.geomspace(0.013, 71, 9)


@pytest.fixture(params=EVERY, ids=str)
def generator(request):
    return request.param


@pytest.fixture(params=[(1, 3), (2, 40), (3, 6000)], ids=str)
def problem(request):
    seed, size = request.param
    rng = np.random.default_rng(seed)
    return np.round(rng.standard_t(4, size) * 2**20) / 2**20, rng.lognormal(size=size)


def solved(losses, generator, weights, lams=LAMS, sense="min"):
    return nt.trace(losses, generator, (lams[0], lams[-1]), weights=weights, sense=sense).at(lams)


def assert_same(one, other, names=("normalization", "risk", "distance", "ess_fraction")):
    for name in names:
        assert_allclose(getattr(one, name), getattr(other, name), rtol=1e-11, atol=1e-13)


def test_shift(problem, generator):
    losses, weights = problem
    plain, moved = solved(losses, generator, weights), solved(losses + 1024, generator, weights)
    assert_allclose(moved.normalization, plain.normalization - 1024, rtol=1e-14)
    assert_allclose(moved.probabilities(), plain.probabilities(), rtol=1e-12)


def test_scale(problem, generator):
    losses, weights = problem
    plain = solved(losses, generator, weights)
    scaled = solved(losses * 3e40, generator, weights * 7e-200, LAMS * 3e40)
    assert_allclose(scaled.normalization / 3e40, plain.normalization, rtol=1e-11, atol=1e-13)
    assert_same(plain, scaled, ("distance", "ess_fraction"))


def test_order(problem, generator):
    losses, weights = problem
    order = np.random.default_rng(0).permutation(len(losses))
    assert_same(
        solved(losses, generator, weights), solved(losses[order], generator, weights[order])
    )


def test_a_repeated_sample_is_a_doubled_weight(problem, generator):
    losses, weights = problem
    doubled = np.append(2 * weights[:2], weights[2:])
    repeated = solved(np.append(losses, losses[:2]), generator, np.append(weights, weights[:2]))
    assert_same(solved(losses, generator, doubled), repeated)


def test_max_is_min_of_the_negation(problem, generator):
    losses, weights = problem
    most, least = (
        solved(losses, generator, weights, sense="max"),
        solved(-losses, generator, weights),
    )
    assert_same(most, least, ("normalization", "slope", "distance"))
    for name in ("risk", "tilted_risk", "objective"):
        assert_allclose(getattr(most, name), -getattr(least, name), rtol=1e-11, atol=1e-13)
    assert_allclose(most.probabilities(), least.probabilities(), rtol=1e-10, atol=1e-15)


def test_the_ode_holds_with_a_numerical_slope(problem, generator):
    losses, weights = problem
    here = solved(losses, generator, weights)
    up, down = (solved(losses, generator, weights, LAMS * (1 + step)) for step in (1e-8, -1e-8))
    scaled_slope = (up.normalization - down.normalization) / 2e-8
    assert_allclose(here.normalization, scaled_slope - here.tilted_risk, rtol=1e-5, atol=1e-5)
    assert_allclose(
        here.normalization, LAMS * here.slope - here.tilted_risk, rtol=1e-11, atol=1e-12
    )


def test_n_minimises_the_dual_and_the_gap_is_zero(problem, generator):
    losses, weights = problem
    solution = solved(losses, generator, weights)
    betas = solution.normalization + np.array([[0], [-1e-2], [1e-2], [-3], [3]]) * LAMS
    dual = nt.dual_objective(losses, generator, LAMS, betas, weights=weights)
    assert_allclose(dual[0], -solution.objective, rtol=1e-11, atol=1e-12)
    assert np.all(dual[1:] > dual[0])


def test_risk_rises_and_distance_falls(problem, generator):
    losses, weights = problem
    solution = solved(losses, generator, weights, np.geomspace(0.01, 100, 200))
    assert np.all(np.diff(solution.risk) >= -1e-14)
    assert np.all(np.diff(solution.distance) <= 1e-14 * solution.distance[1:])
    assert solution.risk[0] < solution.risk[-1]


def test_calibration_inverts_each_field(problem, generator):
    losses, weights = problem
    lams = np.ptp(losses) * np.array([1.5, 4.0, 30.0])
    solution = nt.solve(losses, generator, lams, weights=weights)
    for name in ("distance", "ess_fraction", "risk"):
        found = nt.calibrate(losses, generator, weights=weights, **{name: getattr(solution, name)})
        assert_allclose(found.lam, lams, rtol=1e-9)
