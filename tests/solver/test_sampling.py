"""Drawing new models from P, and the sampling error of N."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import normtrace as nt
from tests.solver.reference import EVERY

# Under Q, θ is standard normal, and its loss is (θ − 1)²/2. At λ = ½, KL's P is N(⅔, ⅓).
POSTERIOR = stats.norm(2 / 3, 3**-0.5)


def loss(theta):
    return (theta - 1) ** 2 / 2


@pytest.fixture(scope="module")
def gibbs():
    return nt.solve(loss(np.random.default_rng(0).normal(size=400_000)), "kl", 0.5)


def test_the_density_is_the_closed_form(gibbs):
    theta = np.linspace(-3, 3, 13)
    assert_allclose(
        gibbs.density(loss(theta)), POSTERIOR.pdf(theta) / stats.norm.pdf(theta), rtol=0.01
    )
    assert gibbs.log_density(1000.0) == pytest.approx(gibbs.log_density(0.0) - 2000)


def test_rejection_sampling(gibbs):
    rng = np.random.default_rng(1)
    theta = rng.normal(size=20_000)
    accepted = rng.random(len(theta)) * gibbs.rejection_constant(0) < gibbs.density(loss(theta))
    assert stats.kstest(theta[accepted], POSTERIOR.cdf).pvalue > 0.01
    assert accepted.mean() == pytest.approx(1 / gibbs.rejection_constant(0), abs=0.01)


def test_metropolis(gibbs):
    def log_target(theta):
        return gibbs.log_density(loss(theta)) - theta**2 / 2

    rng = np.random.default_rng(2)
    chains = rng.normal(size=4000)
    for _ in range(80):
        proposals = chains + rng.normal(size=len(chains))
        moved = np.log(rng.random(len(chains))) < log_target(proposals) - log_target(chains)
        chains = np.where(moved, proposals, chains)
    assert stats.kstest(chains, POSTERIOR.cdf).pvalue > 0.01


@pytest.mark.parametrize("generator", EVERY, ids=str)
def test_a_new_loss_is_a_sample_of_no_weight(generator):
    losses, new = np.array([0.0, 0.3, 1.0, 2.0]), np.array([-0.01, 0.5, 40.0])
    solution = nt.solve(losses, generator, 0.9)
    weights = np.append(np.ones(4), np.full(3, 1e-30))
    expected = nt.posterior(np.append(losses, new), generator, 0.9, weights=weights)[4:] * 4e30
    assert_allclose(solution.density(new), expected, rtol=1e-11)
    assert_allclose(np.exp(solution.log_density(new)), expected, rtol=1e-11)
    assert solution.density(np.inf) == 0


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("generator", "pole"),
    [
        ("reverse_kl", 0),
        ("hellinger", 1),
        ("neyman", 1),
        ("le_cam", 1),
        ("jensen_shannon", np.log(2)),
    ],
)
def test_a_loss_past_the_pole_is_refused(generator, pole, sign):
    solution = nt.solve([1.0, 2.0], generator, 0.5, sense="min" if sign > 0 else "max")
    edge = sign * (-solution.normalization - 0.5 * pole)
    assert solution.density(edge + sign * 1e-9) > 1e4
    for ask in (solution.density, solution.log_density, solution.rejection_constant):
        with pytest.raises(nt.PastPoleError, match=f"pole at {edge:.12g}.*P does not exist"):
            ask(edge - sign * 1e-9)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("generator", ["kl", "reverse_kl", "jeffreys", "chi_squared", "le_cam"])
def test_the_standard_error_matches_a_simulation(generator, weighted):
    rng = np.random.default_rng(6)
    weights = rng.gamma(2.0, size=500) if weighted else None
    solution = nt.solve(rng.exponential(size=(1500, 500)), generator, 0.7, weights=weights, axis=1)
    errors = solution.standard_error
    assert np.isnan(errors).mean() < 0.01
    assert np.nanmean(errors) == pytest.approx(solution.normalization.std(), rel=0.06)


@pytest.mark.parametrize("generator", ["hellinger", "chi_squared"])
def test_the_standard_error_through_a_sketch(generator):
    rng = np.random.default_rng(7)
    losses, weights = np.append(rng.normal(size=30_000), np.inf), rng.gamma(1.0, size=30_001)
    lams = np.geomspace(8, 30, 10)
    raw = nt.solve(losses, generator, lams, weights=weights, axis=0).standard_error
    assert np.all(raw > 0)
    assert_allclose(
        nt.solve(losses, generator, lams, weights=weights).standard_error, raw, rtol=1e-10
    )


@pytest.mark.parametrize("generator", ["kl", "reverse_kl", "hellinger", "neyman", "chi_squared"])
def test_the_standard_error_is_withheld_before_it_misleads(generator):
    losses = np.random.default_rng(8).gamma(2.0, size=(300, 2000))
    solution = nt.solve(losses, generator, np.geomspace(1e-4, 30, 19)[:, None], axis=1)
    errors, truth = solution.standard_error, solution.normalization.std(1, keepdims=True)
    assert np.isnan(errors[0]).all()
    assert not np.isnan(errors[-1]).any()
    assert not np.any(errors < truth / 5)


@pytest.mark.parametrize("generator", ["kl", "reverse_kl", "neyman", "jeffreys", "le_cam"])
@pytest.mark.parametrize("tail", [stats.norm(), stats.t(3)], ids=["normal", "student"])
def test_the_standard_error_is_withheld_where_an_undrawn_loss_would_dominate(generator, tail):
    losses = tail.rvs((400, 1000), random_state=9)
    solution = nt.solve(losses, generator, np.geomspace(0.5, 1000, 12)[:, None], axis=1)
    errors, found = solution.standard_error, solution.normalization
    misled = abs(found - np.median(found, axis=1, keepdims=True)) > 3 * errors
    assert misled.mean(1).max() <= 0.04
    assert np.isnan(errors[-1]).mean() < 0.2


def test_a_withheld_standard_error_says_why():
    calm = np.random.default_rng(11).exponential(size=2000)
    few, given = nt.solve(calm, "kl", [1e-4, 1.0]).why_withheld
    assert "too few samples" in few
    assert given is None
    assert "one more draw" in nt.solve(np.append(calm, -5), "kl", 2.0).why_withheld


def test_a_sketch_withholds_the_standard_error_where_the_samples_do():
    losses, lams = np.random.default_rng(10).standard_t(4, 30_000), np.geomspace(1, 100, 200)
    raw, sketched = (nt.solve(losses, "kl", lams, axis=axis).standard_error for axis in (0, None))
    assert 0 < np.isnan(raw).sum() < len(lams)
    assert (np.isnan(raw) != np.isnan(sketched)).sum() <= 1
