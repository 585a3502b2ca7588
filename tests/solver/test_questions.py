"""Batches, targets, bounds and expectations, against peers and plain NumPy."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.optimize.elementwise import find_root
from scipy.special import logsumexp, rel_entr, softmax
from scipy.stats import chi2

import normtrace as nt
from tests.solver.reference import EVERY

RNG = np.random.default_rng(4)
SMALL, LARGE = RNG.gamma(2.0, size=30), RNG.gamma(2.0, size=50_000)
MEDIUM = LARGE[:3000]
EACH_PATH = pytest.mark.parametrize(
    "losses", [SMALL, MEDIUM, LARGE], ids=["plain", "rehearsed", "sketched"]
)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("generator", ["kl", "jeffreys", "le_cam", nt.Alpha(1.5)], ids=str)
def test_each_row_is_its_own_problem(generator, axis):
    losses, weights = RNG.normal(size=(3, 4, 5)), RNG.random((3, 4, 5))
    lams = RNG.lognormal(size=np.delete(losses.shape, axis))
    batch = nt.solve(losses, generator, lams, weights=weights, axis=axis)
    probabilities = nt.posterior(losses, generator, lams, weights=weights, axis=axis)
    assert_allclose(batch.probabilities(), probabilities, rtol=1e-12)
    assert_allclose(batch.expect(losses), batch.risk, rtol=1e-12)
    again = nt.calibrate(losses, generator, risk=batch.risk, weights=weights, axis=axis)
    assert_allclose(again.probabilities(), probabilities, rtol=1e-7, atol=1e-12)
    for row in np.ndindex(lams.shape):
        own, own_weights, own_p = (
            np.moveaxis(a, axis, -1)[row] for a in (losses, weights, probabilities)
        )
        alone = nt.solve(own, generator, lams[row], weights=own_weights)
        assert batch[row].normalization == alone.normalization
        assert_allclose(own_p, alone.probabilities(), rtol=1e-12)


def test_a_slice_of_a_batch_keeps_its_axis():
    losses = SMALL[:24].reshape(4, 6)
    batch, expected = nt.solve(losses, "kl", 1.0, axis=0), softmax(-losses, axis=0)
    for index in (slice(4), [5, 0], 2):
        assert_allclose(batch[index].probabilities(), expected[:, index], rtol=1e-13)
    stacked = nt.solve(losses, "kl", [[1], [2], [3]], axis=0)
    assert_allclose(stacked[0].probabilities(), expected, rtol=1e-13)
    assert_allclose(stacked[:, 1].probabilities(), stacked.probabilities()[:, :, 1], rtol=1e-13)


@pytest.mark.parametrize("alpha", [1, 1.05, 1.25, 1.5, 1.9, 2])
@pytest.mark.parametrize("size", [1, 2, 17, 64, 3000])
def test_the_entmax_kernel_agrees_with_the_search(alpha, size):
    logits = np.round(RNG.normal(size=(200, size)), 2)
    logits[:, 1::5] = -np.inf
    problem = logits, nt.Alpha(alpha), 10 ** RNG.uniform(-6, 6, 200)
    searched = nt.solve(*problem, sense="max", axis=1).probabilities()
    assert_allclose(nt.posterior(*problem, sense="max", axis=1), searched, rtol=1e-12, atol=4e-15)


@EACH_PATH
def test_against_scipy(losses):
    lams, q = np.geomspace(0.01, 100, 7), softmax(RNG.normal(size=len(losses)))
    expected = lams * logsumexp(-losses / lams[:, None], b=q, axis=1)
    assert_allclose(
        nt.solve(losses, nt.Alpha(1), lams, weights=q).normalization, expected, rtol=1e-12
    )
    assert_allclose(nt.posterior(losses, "kl", 0.3), softmax(-losses / 0.3), rtol=1e-13)

    def excess(beta, lam):
        return (1 + (beta[..., None] + losses) / lam[..., None]) ** -2 @ q - 1

    bracket = -losses.min() - lams * (1 - 1e-9), np.full(7, -losses.min())
    roots = find_root(excess, bracket, args=(lams,)).x
    assert_allclose(nt.solve(losses, "hellinger", lams, weights=q).normalization, roots, rtol=1e-12)


@EACH_PATH
def test_entropic_value_at_risk_against_skfolio(losses):
    from skfolio.measures import evar

    bounds = nt.risk_bounds(losses, tail=0.2)
    assert bounds.radius == -math.log(0.2)
    assert bounds.upper.risk == pytest.approx(evar(-losses, beta=0.8), rel=1e-7)


@EACH_PATH
def test_empirical_likelihood_against_statsmodels(losses):
    from statsmodels.emplike.api import DescStat

    bounds = nt.risk_bounds(losses, confidence=0.95)
    assert bounds.radius == pytest.approx(chi2.ppf(0.95, 1) / (2 * len(losses)), rel=1e-13)
    assert_allclose([bounds.lower.risk, bounds.upper.risk], DescStat(losses).ci_mean(), rtol=1e-7)


@pytest.mark.parametrize("generator", EVERY, ids=str)
def test_every_generator_gives_the_same_interval_for_large_samples(generator):
    weights = np.resize([1.0, 3.0], len(LARGE))
    bounds = nt.risk_bounds(LARGE, generator, confidence=0.95, weights=weights)
    error = LARGE.std() * np.linalg.norm(weights) / weights.sum()
    assert bounds.upper.risk - bounds.lower.risk == pytest.approx(2 * 1.96 * error, rel=0.02)


def test_bounds_against_a_general_optimiser():
    losses, q = SMALL[:6], np.full(6, 1 / 6)
    rules = [
        {"type": "eq", "fun": lambda p: p.sum() - 1},
        {"type": "ineq", "fun": lambda p: 0.2 - rel_entr(p, q).sum()},
    ]
    bounds = nt.risk_bounds(losses, "kl", 0.2)
    for sign, solution in ((1, bounds.lower), (-1, bounds.upper)):
        best = minimize(
            np.dot, q, sign * losses, bounds=[(1e-9, 1)] * 6, constraints=rules, tol=1e-12
        )
        assert_allclose(solution.probabilities(), best.x, atol=1e-5)


@EACH_PATH
@pytest.mark.parametrize("generator", EVERY, ids=str)
def test_bounds_widen_from_the_mean_to_the_extremes(losses, generator):
    bounds = nt.risk_bounds(losses, generator, [0, 1e-12, 0.05, 1e300])
    assert_allclose(bounds.upper.risk[[0, -1]], [losses.mean(), losses.max()], rtol=1e-9)
    assert_allclose(bounds.lower.risk[[0, -1]], [losses.mean(), losses.min()], rtol=1e-9)
    assert_allclose(bounds.upper.distance[1:3], [1e-12, 0.05], rtol=1e-9)
    assert bounds.upper.saturated.tolist() == [False, False, False, True]
    assert_allclose(bounds.upper.expect(losses), bounds.upper.risk, rtol=1e-12)


@pytest.mark.parametrize("generator", EVERY, ids=str)
def test_constant_losses(generator):
    bounds = nt.risk_bounds([[2.5] * 3, [1, 2, 3]], generator, 0.01, axis=1)
    assert bounds.lower.risk[0] == bounds.upper.risk[0] == 2.5
    assert bounds.lower.saturated.tolist() == [True, False]
    curve = nt.trace([2.5] * 3, generator)
    assert np.all(curve.at(curve.grid(3)).distance == 0)


@EACH_PATH
@pytest.mark.parametrize("generator", [*EVERY[:6], "le_cam", "chi_squared", nt.Alpha(1.5)], ids=str)
def test_inverting_n(losses, generator):
    value = nt.solve(losses, generator, 0.21).normalization
    assert nt.calibrate(losses, generator, normalization=value).lam == pytest.approx(
        0.21, rel=1e-11
    )


def test_n_is_not_inverted_where_it_is_not_monotone():
    with pytest.raises(nt.NotInvertibleError, match="not monotone"):
        nt.calibrate([0, 1, 3], nt.Alpha(3), normalization=-1.4)
    with pytest.raises(nt.NotInvertibleError, match="whole range"):
        nt.calibrate([0, 1, 5], "chi_squared", normalization=-2)
    with pytest.raises(nt.UnreachableTargetError, match=r"row 1: .* -13 to -10\. "):
        nt.calibrate([[0, 1, 5], [10, 12, 17]], "hellinger", normalization=-1, axis=1)
    with pytest.raises(nt.UnreachableTargetError, match=r"range is 2 to 5\. "):
        nt.calibrate([0, 1, 5], "kl", risk=1, sense="max")


@EACH_PATH
@pytest.mark.parametrize("points", [3, 40])
@pytest.mark.parametrize("generator", ["kl", "neyman", nt.Alpha(3)], ids=str)
def test_expectations_along_a_curve(losses, generator, points):
    weights = RNG.random(len(losses)) * (np.arange(len(losses)) % 7 > 0)
    curve = nt.trace(losses, generator, weights=weights)
    solution = curve.at(curve.grid(points))
    values = np.column_stack([RNG.normal(size=len(losses)), losses > 3, -losses])
    expected = solution.probabilities() @ values
    assert_allclose(solution.expect(values), expected, rtol=1e-11, atol=1e-14)
    assert_allclose(solution.expect(values[:, 2]), -solution.risk, rtol=1e-11)


@EACH_PATH
def test_a_masked_value_counts_for_nothing(losses):
    masked = np.append(losses, np.inf)
    solution = nt.solve(masked, "kl", np.geomspace(0.1, 10, 20))
    assert_allclose(solution.expect(masked), solution.risk, rtol=1e-12)


def test_a_solution_prints_and_converts():
    solution = nt.solve([0, 1], "kl", np.geomspace(1, 100, 30))
    frame = solution.to_frame()
    assert list(frame) == ["lam", *nt.FIELDS, "standard_error", "saturated"]
    assert frame["risk"].tolist() == solution.to_dict()["risk"]
    assert len(repr(solution).splitlines()) == 13
    assert f"{1 / (1 + math.e):.12g}" in repr(solution[0])
