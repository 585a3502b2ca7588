"""Targets and curves on losses or weights that span tens of decades."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import rel_entr, softmax

import normtrace as nt

BULK = np.random.default_rng(14).lognormal(size=20_000)


@pytest.mark.parametrize("size", [5, 3000, 20_000])
@pytest.mark.parametrize("generator", ["reverse_kl", "hellinger", "neyman", "jensen_shannon"])
def test_a_sample_size_between_two_neighbouring_lambdas_is_met(generator, size):
    losses, weights = np.append(-5, BULK[1:size]), np.append(1e-40, np.ones(size - 1))
    targets = np.array([0.05, 0.3, 0.6])
    solution = nt.calibrate(losses, generator, ess_fraction=targets, weights=weights)
    p, q = solution.probabilities(), weights / weights.sum()
    assert_allclose(1 / (p * p / q).sum(1), targets, rtol=1e-9)
    assert_allclose(p.sum(1), 1, rtol=1e-13)
    beside = nt.posterior(losses, generator, solution.lam, weights=weights)
    assert_allclose(p, beside, rtol=1e-12, atol=1e-14)


def test_a_distance_is_found_across_a_plateau():
    q = np.array([1e-61, 1])
    p = nt.calibrate([-1.11, -0.38], "kl", distance=0.028, weights=q).probabilities()
    assert rel_entr(p, q).sum() == pytest.approx(0.028, rel=1e-10)


@pytest.mark.parametrize("outlier", [1e16, 1e21, 1e100])
def test_a_risk_is_found_across_a_plateau(outlier):
    assert nt.calibrate([0, 1, outlier], "chi_squared", risk=0.25).lam == pytest.approx(1 / 3)


@pytest.mark.parametrize("outlier", [1e26, 9.969209968386869e36, 1e300])
def test_a_fill_value_does_not_blur_the_risk(outlier):
    losses = np.append(BULK, outlier)
    lam = nt.calibrate(losses, "kl", risk=1.0).lam
    assert softmax(-BULK / lam) @ BULK == pytest.approx(1, rel=1e-12)
    lams = outlier / np.geomspace(10, 100, 12)
    expected = softmax(-losses / lams[:, None], axis=1) @ losses
    assert_allclose(nt.solve(nt.Losses(losses), "kl", lams).risk, expected, rtol=1e-9)


def test_the_default_span_beside_the_largest_float():
    losses = np.append(BULK, np.inf)
    span = nt.default_span(losses, "kl")
    assert_allclose(nt.default_span(np.nan_to_num(losses), "kl"), span, rtol=0.01)
    with pytest.raises(nt.PrecisionError, match="remove the extreme losses"):
        nt.trace(np.nan_to_num(losses), "reverse_kl")


@pytest.mark.parametrize("alpha", [-2, -5])
def test_the_duality_gap_is_zero_where_n_rounds_to_the_pole(alpha):
    curve = nt.trace(BULK, nt.Alpha(alpha))
    points = curve.at(curve.grid(40))
    dual = nt.dual_objective(BULK, nt.Alpha(alpha), points.lam, points.normalization)
    assert_allclose(dual, -points.objective, rtol=1e-9)
    past = points.normalization[0] - 1e-12
    assert nt.dual_objective(BULK, nt.Alpha(alpha), points.lam[0], past) == np.inf


@pytest.mark.filterwarnings("error")
def test_the_dual_is_infinite_past_the_pole_even_where_terms_overflow():
    assert nt.dual_objective([1e10, 2e10], "neyman", 1e-300, -1e10 - 1) == np.inf


def test_a_radius_that_the_last_digit_of_lambda_moves():
    losses, weights = np.append(np.linspace(0, 1, 99), 1e3), np.append(np.ones(99), 1e-10)
    upper = nt.risk_bounds(losses, "le_cam", 1e-7, weights=weights).upper
    p, q = upper.probabilities(), weights / weights.sum()
    assert ((p - q) ** 2 / (p + q)).sum() == pytest.approx(1e-7, rel=1e-7)
