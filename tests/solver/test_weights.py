"""Weights as users mean them: in logs, by label, as counts or as importance weights."""

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

import normtrace as nt
from tests.solver import oracle
from tests.solver.reference import EVERY, assert_matches

RNG = np.random.default_rng(21)


@pytest.mark.parametrize("shift", [0.0, -5000.0, 800.0])
@pytest.mark.parametrize("repeats", [1, 3000])
@pytest.mark.parametrize("generator", ["kl", "hellinger", "chi_squared"])
def test_log_weights_give_the_answer_of_their_weights(generator, repeats, shift):
    losses, logs = [0.1, 0.4, 0.5, 0.9, 2.0], np.array([-3.0, 0.0, -np.inf, 1.5, -1.0])
    expected = oracle.solve(losses, list(np.exp(logs)), generator, 0.3, digits=45)
    many = {"losses": np.tile(losses, repeats), "log_weights": np.tile(logs + shift, repeats)}
    data = nt.Losses(many["losses"], log_weights=many["log_weights"])
    for solution in (
        nt.solve(divergence=generator, lam=0.3, **many),
        nt.trace(data, generator, (0.1, 1)).at(0.3),
    ):
        assert_matches(solution, expected, 0.1)
        assert_allclose(np.exp(solution.log_probabilities()), solution.probabilities(), rtol=1e-12)
    assert data.weights is None
    assert_array_equal(data.log_weights, many["log_weights"])
    assert data.id.endswith("-log")


def test_a_weight_that_underflows_can_carry_the_posterior():
    arguments = [1000.0, 0.0], "kl", 1.0
    assert_allclose(nt.posterior(*arguments, log_weights=[0, -800]), [np.exp(-200), 1], rtol=1e-12)
    solution = nt.solve(*arguments, log_weights=[0, -800])
    assert_allclose(solution.log_probabilities(), [-200, 0], atol=1e-12)
    assert (solution.normalization, solution.distance) == pytest.approx((-801, 800), rel=1e-14)
    plain = nt.posterior([2000.0, 0.0], "kl", 1.0, weights=[1e300, 1e-300])
    assert_allclose(np.log(plain), [600 * np.log(10) - 2000, 0], atol=1e-11)


@pytest.mark.parametrize("repeats", [1, 400])
@pytest.mark.parametrize("span", [800, 100_000])
def test_kl_is_right_at_any_span(span, repeats):
    losses, logs = np.linspace(0, 5, 9) ** 2, -span * np.linspace(1, 0, 9) ** 3
    data = nt.Losses(np.tile(losses, repeats), log_weights=np.tile(logs, repeats))
    stored = nt.Losses.from_sketch(data.sketch_bytes(), lambda: data)
    curve = nt.trace(stored, "kl")
    assert curve.at(curve.span[0]).probabilities()[::9].sum() > 0.99
    lams = np.append(curve.grid(12), 1e12)
    found = nt.solve(data, "kl", lams)
    with mp.workdps(60):
        q = [mp.exp(x) for x in logs]
        q = [x / mp.fsum(q) for x in q]
        for lam, solution in zip(map(mp.mpf, lams), found, strict=True):
            tilted = [x * mp.exp(-loss / lam) for x, loss in zip(q, losses, strict=True)]
            total = mp.fsum(tilted)
            risk = mp.fdot(tilted, losses) / total
            assert solution.normalization == pytest.approx(lam * (mp.log(total) - 1), rel=1e-13)
            assert solution.risk == pytest.approx(risk, rel=1e-10)
            distance = -mp.log(total) - risk / lam
            assert solution.distance == pytest.approx(distance, rel=1e-9, abs=1e-14)
    assert_allclose(curve(lams[:-1]), found.normalization[:-1], rtol=1e-13)
    assert nt.calibrate(data, "kl", distance=0.95 * span).distance == pytest.approx(0.95 * span)
    assert not nt.risk_bounds(data, "kl", radius=0.95 * span).lower.saturated
    assert_allclose(
        nt.dual_objective(data, "kl", lams, found.normalization)[:-1], -found.objective[:-1], 1e-9
    )


def test_a_batch_with_masks_and_weights_that_underflow():
    logits, logs = 900 * RNG.normal(size=(6, 4)), 900 * RNG.normal(size=(6, 4))
    logits[0, 1] = logs[2, 2] = -np.inf
    solution = nt.solve(logits, "kl", 0.7, log_weights=logs, sense="max", axis=0)
    assert_allclose(solution.probabilities(), softmax(logs + logits / 0.7, axis=0), rtol=1e-11)
    log_z = logsumexp(logs + logits / 0.7, axis=0) - logsumexp(logs, axis=0)
    assert_allclose(solution.normalization, 0.7 * (log_z - 1), rtol=1e-13)
    assert_allclose(solution.objective, 0.7 * log_z, rtol=1e-12)


@pytest.mark.parametrize("repeats", [1, 20_000])
@pytest.mark.parametrize("generator", ["hellinger", "jeffreys", "chi_squared", "reverse_kl"])
def test_other_generators_are_right_or_refuse_where_weights_underflow(generator, repeats):
    losses, logs = np.tile([0.0, 1.0, 2.0], repeats), np.tile([-800.0, 0.0, 0.0], repeats)
    calm = nt.solve(losses, generator, 5.0, log_weights=logs)
    expected = oracle.solve([1.0, 2.0], None, generator, 5.0, digits=45)
    assert calm.risk == pytest.approx(expected["risk"], rel=1e-12)
    log_q = -800 - np.log(2 * repeats)
    assert calm.log_probabilities()[0] == pytest.approx(log_q + calm.log_density(0.0), rel=1e-14)
    with pytest.raises(nt.PrecisionError, match="weights below 1e-300"):
        nt.solve(losses, generator, 1e-200, log_weights=logs)


def test_bad_log_weights():
    with pytest.raises(nt.InvalidWeightsError, match="log-weight at index 1 is NaN"):
        nt.solve([0, 1], "kl", 1, log_weights=[0, np.nan])
    with pytest.raises(nt.InvalidWeightsError, match="not both"):
        nt.Losses([0, 1], [1, 1], log_weights=[0, 0])
    with pytest.raises(nt.InvalidWeightsError, match="all weights are zero"):
        nt.Losses([0, 1], log_weights=[-np.inf, -np.inf])


def test_log_weights_on_dask():
    import dask.array as da

    losses, logs = RNG.normal(size=4000), RNG.normal(size=4000) - 3000
    data = nt.Losses(da.from_array(losses, 1000), log_weights=da.from_array(logs, 1500))
    found = nt.solve(data, "kl", 0.5).log_probabilities().compute()
    assert_allclose(np.exp(found), softmax(logs - 2 * losses), rtol=1e-11)
    assert data.id == nt.Losses(losses, log_weights=logs).id


@pytest.mark.parametrize("size", [3, 100_000])
@pytest.mark.parametrize("generator", ["kl", "hellinger", "chi_squared"])
def test_a_nan_of_no_weight_is_no_sample(generator, size):
    losses = np.append(np.nan, RNG.random(size))
    with pytest.raises(nt.InvalidLossesError, match=r"or give it weight 0$"):
        nt.risk_bounds(losses, generator, 0.1)
    weights = np.isfinite(losses)
    found = nt.risk_bounds(losses, generator, 0.1, weights=weights).upper
    expected = nt.risk_bounds(losses[1:], generator, 0.1).upper
    assert_allclose(found.probabilities(), np.append(0, expected.probabilities()), rtol=1e-9)
    assert found.expect(losses) == pytest.approx(expected.risk)
    dual = nt.dual_objective(losses, generator, 1, 0.1, weights=weights)
    assert dual == pytest.approx(nt.dual_objective(losses[1:], generator, 1, 0.1))


def test_intervals_under_importance_weights_keep_their_coverage():
    rare = np.random.default_rng(0).random((400, 20_000)) < 0.01
    weights = np.where(rare, 10, 0.9 / 0.99)
    interval = nt.risk_bounds(rare, confidence=0.95, weights=weights, axis=1)
    covered = (interval.lower.risk <= 0.1) & (interval.upper.risk >= 0.1)
    assert 0.92 <= covered.mean() <= 0.98


def test_intervals_under_a_gaussian_shift_keep_their_coverage():
    draws = np.random.default_rng(1).normal(size=(600, 4000))
    interval = nt.risk_bounds(draws, confidence=0.95, log_weights=draws, axis=1)
    assert 0.91 <= np.mean((interval.lower.risk <= 1) & (interval.upper.risk >= 1)) <= 0.98


@pytest.mark.parametrize("outlier", [0.0, -1e9])
def test_a_sketch_counts_the_draws_as_the_formula_does(outlier):
    losses = np.append(outlier, RNG.normal(size=50_000))
    weights = np.append(1e-30, np.exp(losses[1:]))
    q = weights / weights.sum()
    squares = (losses - q @ losses) ** 2
    radius = 3.841458820694124 / 2 * (q * q @ squares) / (q @ squares)
    assert nt.risk_bounds(losses, confidence=0.95, weights=weights).radius == pytest.approx(radius)


def test_counts_give_the_interval_of_their_rows():
    rows = nt.risk_bounds(np.repeat([0, 1], [9000, 1000]), confidence=0.95)
    counts = nt.risk_bounds([0, 1], confidence=0.95, weights=[9000, 1000], sample_size=10_000)
    found = counts.lower.risk, counts.upper.risk
    assert found == pytest.approx((rows.lower.risk, rows.upper.risk), rel=1e-12)
    assert found == pytest.approx((0.094, 0.106), abs=5e-4)
    with pytest.raises(nt.InvalidParameterError, match="goes with confidence"):
        nt.risk_bounds([0, 1], tail=0.5, sample_size=10)


DATES = pd.date_range("2024-01-01", periods=4)
SERIES, SHARES = pd.Series([0.0, 1, 2, 5], DATES), pd.Series([4.0, 3, 2, 1], DATES)


def test_series_are_paired_by_label():
    expected = softmax(np.log(SHARES.to_numpy()) - SERIES.to_numpy())
    assert_allclose(nt.posterior(SERIES, "kl", 1, weights=SHARES[::-1]), expected)
    solution = nt.solve(nt.Losses(SERIES, log_weights=np.log(SHARES)[::-1]), "kl", 1)
    assert_allclose(solution.probabilities(), expected)
    assert solution.expect(SHARES[::-1]) == pytest.approx(expected @ SHARES.to_numpy())
    assert_allclose(solution.expect(SERIES.to_frame()[::-1]), [solution.risk])


@pytest.mark.parametrize("axis", [0, 1])
def test_frames_are_paired_by_label(axis):
    frame = pd.DataFrame({"a": SERIES, "b": -SERIES})
    lams = pd.Series({"b": 2.0, "a": 1.0})
    expected = softmax(np.log(SHARES.to_numpy())[:, None] - frame.to_numpy() / [1, 2], axis=0)
    shares = pd.DataFrame({"b": SHARES, "a": SHARES})[::-1]
    frame, shares, expected = (x.T if axis else x for x in (frame, shares, expected))
    for weights in (SHARES[::-1], shares):
        assert_allclose(nt.posterior(frame, "kl", lams, weights=weights, axis=axis), expected)
    assert_allclose(nt.calibrate(frame, "kl", distance=lams / 10, axis=axis).distance, [0.1, 0.2])


@pytest.mark.parametrize(
    ("index", "cause"),
    [(range(4), "2024-01-01 00:00:00 is only in the losses"), (DATES[[0, 0, 1, 2]], "repeat")],
)
def test_labels_that_do_not_match_are_refused(index, cause):
    weights = SHARES.set_axis(index)
    with pytest.raises(nt.InvalidWeightsError, match=f"{cause}.*to_numpy"):
        nt.Losses(SERIES, weights)
    assert_array_equal(nt.Losses(SERIES, weights.to_numpy()).weights, SHARES)


@pytest.mark.parametrize("size", [50, 30_000])
@pytest.mark.parametrize("depth", [0, 5, 500])
@pytest.mark.parametrize("generator", EVERY[::3], ids=str)
def test_the_effective_samples_are_those_of_the_probabilities(generator, depth, size):
    losses = np.linspace(0, 1, size)
    logs = depth * (losses - 1) if depth else None
    curve = nt.trace(losses, generator, log_weights=logs)
    solution = curve.at(curve.grid(9))
    expected = 1 / np.square(solution.probabilities()).sum(-1)
    assert_allclose(solution.effective_samples, expected, rtol=1e-9)


def test_an_effective_samples_target_takes_its_largest_lambda():
    """The number rises from 4 to about 700 as P moves to the light samples, then falls to 1."""
    losses = np.append(np.linspace(0, 1, 1000), [10, 10, 10, 10])
    weights = np.append(np.full(1000, 1e-9), np.ones(4))
    lams = np.geomspace(1e-5, 1e3, 4000)
    counts = 1 / np.square(softmax(np.log(weights) - losses / lams[:, None], axis=1)).sum(1)
    found = nt.calibrate(losses, "kl", effective_samples=[100, 2], weights=weights)
    assert_allclose(found.effective_samples, [100, 2], rtol=1e-9)
    assert_allclose(found.lam, [lams[counts > 100].max(), lams[counts < 2].max()], rtol=0.01)
    with pytest.raises(nt.UnreachableTargetError, match="range is 1"):
        nt.calibrate(losses, "kl", effective_samples=1000, weights=weights)
    most = nt.calibrate(
        losses, "kl", effective_samples=1000, weights=weights, unreachable="nearest"
    )
    assert not most.reached
    assert most.effective_samples == pytest.approx(counts.max(), rel=1e-3)
    assert nt.calibrate(losses, "hellinger", effective_samples=30).ess_fraction == pytest.approx(
        30 / 1004
    )
