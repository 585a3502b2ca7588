"""VaR, CVaR and EVaR against their definitions in exact arithmetic, and against skfolio."""

import copy
import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from skfolio import measures
from skfolio.datasets import load_sp500_dataset

import normtrace as nt

MEASURES = ("var", "cvar", "evar")


@pytest.fixture(scope="module")
def losses():
    return -load_sp500_dataset().iloc[-401:, :3].pct_change().dropna()


def three(risk):
    return np.array([np.asarray(getattr(risk, name)) for name in MEASURES])


def skfolio(losses, tail, weights=None):
    weights = None if weights is None else np.asarray(weights) / np.sum(weights)
    own = (measures.value_at_risk, measures.cvar, measures.evar)
    return [measure(-np.asarray(losses), 1 - tail, weights) for measure in own]


def by_definition(losses, counts, tail):
    samples = [(Fraction(loss), int(count)) for loss, count in zip(losses, counts, strict=True)]
    mass, values = tail * sum(counts), {loss for loss, count in samples if count}
    var = min(x for x in values if sum(c for loss, c in samples if loss > x) <= mass)
    cvar = min(t + sum(c * max(loss - t, 0) for loss, c in samples) / mass for t in values)
    return float(var), float(cvar)


@pytest.mark.parametrize("seed", range(40))
def test_var_and_cvar_are_as_defined(seed):
    rng = np.random.default_rng(seed)
    size = rng.choice([1, 2, 10, 20, 50])
    values = rng.integers(-3, 4, size) / 2 if seed % 2 else rng.normal(size=size)
    counts = rng.integers(0, 4, size) if seed % 3 else np.ones(size, int)
    counts[0] = 1
    tails = [Fraction(k, 20) for k in (1, 2, 3, 6, 10, 14, 19, 20)]
    risk = nt.tail_risk(values, np.array(tails, float), weights=counts / 7 if seed % 3 else None)
    var, cvar = zip(*(by_definition(values, counts.tolist(), t) for t in tails), strict=True)
    assert_array_equal(risk.var, var)
    assert_allclose(risk.cvar, cvar, rtol=0, atol=1e-14)
    assert (risk.var <= risk.cvar).all()
    assert (risk.cvar <= risk.evar).all()


@pytest.mark.parametrize("tail", [0.1, 1 - 0.9, 0.07, 1 - 0.9999])
@pytest.mark.parametrize("weight", [None, 0.1])
def test_a_tail_that_ends_on_a_sample_is_not_moved_by_rounding(tail, weight):
    values = np.random.default_rng(0).permutation(100_000) + 1.0
    weights = None if weight is None else np.full(len(values), weight)
    assert nt.tail_risk(values, tail, weights=weights).var == round(100_000 * (1 - tail))


@pytest.mark.parametrize("size", [30, 3000, 60_000])
@pytest.mark.parametrize("kind", ["equal", "uneven", "importance"])
def test_all_three_agree_with_skfolio(size, kind):
    rng = np.random.default_rng(size)
    values = rng.standard_t(3, size)
    weights = {
        "equal": None,
        "uneven": rng.random(size),
        "importance": np.exp(-values.clip(-2) * 4),
    }
    risk = nt.tail_risk(values, [0.6, 0.053, 0.011], weights=weights[kind])
    expected = [skfolio(values, tail, weights[kind]) for tail in risk.tail]
    assert_allclose(three(risk).T, expected, rtol=1e-9)


def test_a_large_offset_costs_no_digits():
    excess = np.random.default_rng(0).integers(0, 1000, 5000) / 1024
    risk, plain = nt.tail_risk(excess + 2.0**40), nt.tail_risk(excess)
    assert_allclose(three(risk) - 2.0**40, three(plain), rtol=0, atol=2.0**-12)


def test_columns_and_windows_agree_with_skfolio(losses):
    weights = np.random.default_rng(0).random(len(losses))
    for given in (None, weights):
        risk = nt.tail_risk(losses.to_numpy(), [0.05, 0.2], weights=given, axis=0, window=60)
        found = three(risk)
        assert found.shape == (3, 2, 341, 3)
        for end in range(60, 401, 17):
            own = None if given is None else given[end - 60 : end]
            expected = [skfolio(losses.iloc[end - 60 : end, 1], tail, own) for tail in (0.05, 0.2)]
            assert_allclose(found[:, :, end - 60, 1].T, expected, rtol=1e-9)


def test_every_window_is_that_of_a_sort():
    values = np.random.default_rng(0).integers(0, 30, 3000).astype(float)
    ranked = np.sort(np.lib.stride_tricks.sliding_window_view(values, 40))
    risk = nt.tail_risk(values, 0.1, window=40)
    assert_array_equal(risk.var, ranked[:, 35])
    assert_allclose(risk.cvar, ranked[:, 36:].mean(axis=1), rtol=1e-15)


def test_the_last_window_ends_with_the_last_sample():
    risk = nt.tail_risk(np.arange(10.0), 1.0, window=3, step=4)
    assert risk.window_ends.tolist() == [5, 9]
    assert risk.cvar.tolist() == [4, 8]


def test_windows_take_the_place_of_any_axis():
    values = np.random.default_rng(0).normal(size=(2, 30, 3))
    risk = nt.tail_risk(values, 0.25, axis=1, window=12, step=6)
    assert risk.cvar.shape == (2, 4, 3)
    assert_allclose(three(risk)[:, 1, 2, 0], skfolio(values[1, 12:24, 0], 0.25), rtol=1e-9)


def test_weights_can_belong_to_the_places_in_a_window(losses):
    ages = 0.9 ** np.arange(50.0)[::-1]
    for given in ({"weights": ages}, {"log_weights": np.log(ages) - 5000}):
        risk = nt.tail_risk(losses, 0.1, window=50, **given)
        assert_allclose(three(risk)[:, 7, 2], skfolio(losses.iloc[7:57, 2], 0.1, ages), rtol=1e-9)


def test_flat_and_saturated_windows_are_answers():
    risk = nt.tail_risk([2.0, 2, 2, 2, 5, 1], 0.25, window=4)
    assert three(risk).tolist() == [[2, 2, 2], [2, 5, 5], [2, 5, 5]]


def test_a_data_frame_gives_labelled_results(losses):
    assert list(nt.tail_risk(losses).cvar.index) == list(losses.columns)
    by_tail = nt.tail_risk(losses, [0.05, 0.01]).evar
    assert by_tail.loc[0.01, "AMD"] == pytest.approx(skfolio(losses["AMD"], 0.01)[2])

    day, risk = losses.index[300], nt.tail_risk(losses, [0.05, 0.01], window=250)
    expected = skfolio(losses.loc[:day, "BAC"][-250:], 0.01)
    assert risk.cvar.loc[0.01].loc[day, "BAC"] == pytest.approx(expected[1])
    assert_allclose(risk.to_frame().loc[(0.01, day, "BAC")], expected)
    one = nt.tail_risk(losses["BAC"], [0.05, 0.01], window=250)
    assert one.var.loc[day, 0.01] == expected[0]
    assert nt.tail_risk(losses.T, axis=1).var.equals(nt.tail_risk(losses).var)


def test_labelled_weights_are_aligned_or_refused(losses):
    weights = pd.Series(np.linspace(0, 1, len(losses)) ** 4, losses.index)
    expected = skfolio(losses["AAPL"], 0.05, weights)[1]
    assert nt.tail_risk(losses, weights=weights[::-1]).cvar["AAPL"] == pytest.approx(expected)
    with pytest.raises(nt.InvalidWeightsError, match="label"):
        nt.tail_risk(losses, weights=weights.reset_index(drop=True))


def test_missing_losses_are_named_and_the_advice_works(losses):
    gaps = losses.copy()
    gaps.iloc[:100, 1] = np.nan
    with pytest.raises(nt.InvalidLossesError, match=r"row 2021-05-28.*, column AMD.*min_samples"):
        nt.tail_risk(gaps)
    found = nt.tail_risk(gaps, min_samples=1).to_frame().loc[(0.05, "AMD")]
    assert_allclose(found, skfolio(losses["AMD"][100:], 0.05), rtol=1e-9)

    rolling = nt.tail_risk(gaps, window=50, min_samples=30)
    assert rolling.evar.isna().sum().tolist() == [0, 80, 0]
    assert_allclose(three(rolling)[:, 80, 1], skfolio(losses["AMD"][100:130], 0.05), rtol=1e-9)
    assert nt.tail_risk([np.nan, 1, 3], 1, weights=[0, 1, 1]).cvar == 2


def test_weights_of_any_scale_and_losses_objects():
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=(2, 2000)) ** 2
    expected = skfolio(values, 0.05, weights)
    for risk in (
        nt.tail_risk(values, weights=weights * 1e306),
        nt.tail_risk(values, log_weights=np.log(weights) - 2000),
        nt.tail_risk(nt.Losses(values, weights)),
        nt.tail_risk(nt.Losses(values, log_weights=np.log(weights))),
    ):
        assert_allclose(three(risk), expected, rtol=1e-9)


def test_evar_sees_a_weight_that_underflows():
    """With P = (ε, 1 − ε), the distance is ε(800 + log ε) + (1 − ε) log(1 − ε)."""
    share = nt.tail_risk([1.0, 0.0], 0.05, log_weights=[-800, 0]).evar
    distance = share * (800 + np.log(share)) + (1 - share) * np.log1p(-share)
    assert distance == pytest.approx(-np.log(0.05), rel=1e-9)


def test_the_nodes_of_a_continuous_law_are_not_taken_for_samples():
    law = nt.Losses.from_distribution(stats.norm())
    with pytest.raises(nt.InvalidLossesError, match="use risk_bounds"):
        nt.tail_risk(law)
    assert nt.risk_bounds(law, tail=0.05).upper_risk == pytest.approx(np.sqrt(-2 * np.log(0.05)))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))])
def test_a_copy_that_has_yet_to_solve_has_the_same_windows(clone):
    values, options = [1.0, 5, 2, 8, 3], {"tail": 1.0, "window": 2, "weights": [1, 1, 2, 2, 6]}
    means = pytest.approx([3, 3, 5, 4.25])
    assert clone(nt.tail_risk(values, **options)).cvar == means
    assert clone(nt.risk_bounds(values, **options)).upper.risk == means


def test_columns_can_be_named_as_for_reweighting(losses):
    weights = pd.Series(np.linspace(0, 1, len(losses)), losses.index)
    expected = skfolio(losses["BAC"], 0.05, weights)[1]
    assert nt.tail_risk(dict(losses), weights=weights[::-1]).cvar["BAC"] == pytest.approx(expected)
    for table in (losses.to_dict("list"), pa.table(losses.reset_index(drop=True))):
        assert nt.tail_risk(table, weights=weights).cvar[2] == pytest.approx(expected)
        parts = nt.tail_contributions(table, holdings={"BAC": 1}, weights=weights)
        assert parts.cvar == pytest.approx([expected])


def test_the_answer_is_that_of_the_losses_as_they_were():
    values = np.arange(100.0)
    risk = nt.tail_risk(values)
    values[:] = 0
    assert risk.cvar == 97


@pytest.mark.parametrize("measure", MEASURES)
def test_probabilities_attain_the_measure(measure):
    rng = np.random.default_rng(0)
    values, weights = rng.integers(0, 9, (50, 4)).astype(float), rng.random(50)
    risk = nt.tail_risk(values, [0.3, 0.01], weights=weights, axis=0)
    found = risk.probabilities(measure)
    assert_allclose(found.sum(axis=1), 1)
    assert_allclose((found * values).sum(axis=1), getattr(risk, measure))
    if measure == "cvar":
        assert (found[0] <= (weights / weights.sum() / 0.3)[:, None] + 1e-15).all()


def test_contributions_are_the_derivatives_in_the_holdings(losses):
    holdings = pd.Series([0.5, -0.2, 0.7], losses.columns)
    parts = nt.tail_contributions(losses, 0.053, holdings=holdings[::-1])
    assert_allclose(three(parts).sum(axis=1), skfolio(losses @ holdings, 0.053), rtol=1e-9)
    assert_allclose(three(parts.portfolio), three(parts).sum(axis=1))
    for asset in losses:
        nudge = 1e-6 * holdings * (holdings.index == asset)
        up, down = (np.array(skfolio(losses @ (holdings + s * nudge), 0.053)) for s in (1, -1))
        assert_allclose(parts.to_frame().loc[(0.053, asset)], (up - down) / 2e-6, rtol=1e-6)


def test_contributions_by_window_are_consistent_with_each_window(losses):
    parts = nt.tail_contributions(losses, [0.1, 0.05], window=100, step=7)
    alone = nt.tail_contributions(losses[-107:-7], [0.1, 0.05])
    for name in MEASURES:
        assert_allclose(getattr(parts, name).xs(losses.index[-8], level=1), getattr(alone, name))


def test_windows_are_not_copied():
    values = np.random.default_rng(0).normal(size=(8000, 4))
    three(nt.tail_risk(values[:300], axis=0, window=250))
    tracemalloc.start()
    three(nt.tail_risk(values, axis=0, window=1000))
    nt.risk_bounds(values, confidence=0.9, weights=np.ones(8000), axis=0, window=1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 7000 * 4 * 1000 * 8 / 6


def test_risk_bounds_take_columns_and_windows(losses):
    """While no weight reaches 0, the χ² bounds are the mean ± √(radius · variance)."""
    bounds = nt.risk_bounds(losses, "chi_squared", 0.01, window=50, step=10)
    rolling = losses.rolling(50)
    mean, deviation = rolling.mean()[49::10], rolling.std(ddof=0)[49::10]
    assert bounds.upper_risk.index.equals(mean.index)
    assert_allclose(bounds.upper_risk, mean + 0.1 * deviation, rtol=1e-9)
    assert_allclose(bounds.lower.risk, mean - 0.1 * deviation, rtol=1e-9)
    assert_allclose(bounds.upper.expect(losses), bounds.upper.risk)
    assert bounds.upper.probabilities().shape == (36, 50, 3)
    row = bounds.to_frame().loc[(losses.index[-1], "AMD")]
    assert row["lower"] == bounds.lower_risk["AMD"].iloc[-1]
    assert list(nt.risk_bounds(losses, tail=0.05).upper_risk.index) == list(losses.columns)


def test_weighted_intervals_by_window_are_consistent_with_each_window(losses):
    weights = np.random.default_rng(0).random(len(losses))
    bounds = nt.risk_bounds(losses, confidence=0.9, weights=weights, window=80)
    alone = nt.risk_bounds(losses["BAC"][5:85], confidence=0.9, weights=weights[5:85])
    assert bounds.upper.risk[5, 2] == pytest.approx(alone.upper.risk, rel=1e-10)
    assert nt.risk_bounds([1.0, 1, 1, 4], tail=0.1, window=3).upper.risk.tolist() == [1, 4]
    with pytest.raises(nt.InvalidLossesError, match=r"row \(1, 1\).*NaN"):
        nt.risk_bounds([[1, 1], [2, 2], [3, np.nan]], tail=0.5, axis=0, window=2)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([1, 2], {"tail": 0}, "above 0 and at most 1"),
        ([1, 2], {"tail": [0.5, 5]}, "index 1 is 5"),
        ([1, 2], {"tail": [[0.5]]}, "a number or a list"),
        ([], {}, "empty"),
        ([[1, 2], [3, 4]], {}, "axis="),
        ([1, np.inf], {}, "index 1 is inf"),
        ([[1, 2], [3, -np.inf]], {"axis": 1, "min_samples": 1}, r"index \(1, 1\) is -inf"),
        ([1, 2], {"window": 3}, "only 2 samples"),
        ([1, 2], {"window": 1.5}, "whole number"),
        ([1, 2], {"step": 2}, "give window"),
        ([1, 2], {"min_samples": 3}, "only 2 samples"),
        ([1, 2], {"weights": [1, -1]}, "index 1 is negative"),
        ([1, 2], {"weights": [0, 0]}, "all weights are zero"),
        ([1, 2, 3], {"weights": [1, 0, 0], "window": 2}, "row 1: all weights are zero"),
        ([1, 2, 3], {"weights": [1, 1]}, "lengths differ"),
        ([1, 2, 3], {"log_weights": [0, -900, -901], "window": 2}, "give just 2 weights"),
        (pd.DataFrame({"day": ["Mon"], "loss": [1.0]}), {}, "column 'day'.*set_index"),
    ],
)
def test_bad_input_names_its_cause(values, options, message):
    with pytest.raises(nt.InputError, match=message):
        nt.tail_risk(values, **options)


@pytest.mark.parametrize("ask", [nt.tail_risk, nt.tail_contributions, nt.risk_bounds])
def test_windows_refuse_dates_that_run_backwards(losses, ask):
    with pytest.raises(nt.InvalidLossesError, match="sort_index"):
        ask(losses[::-1], tail=0.1, window=50)
    ask(losses[::-1].sort_index(), tail=0.1, window=50)
    ask(losses[::-1].reset_index(drop=True), tail=0.1, window=50)


@pytest.mark.parametrize("window", [None, 50])
def test_risk_bounds_do_not_pair_a_list_of_tails_with_the_columns(losses, window):
    two, options = losses.iloc[:, :2], {"tail": [0.2, 0.1], "window": window}
    bounds = nt.risk_bounds(two, **options)
    pd.testing.assert_frame_equal(bounds.upper_risk, nt.tail_risk(two, **options).evar)
    own = nt.risk_bounds(two, tail=pd.Series([0.1, 0.2], two.columns[::-1]), window=window)
    assert np.allclose(own.upper.risk[..., 0], bounds.upper.risk[0, ..., 0])


def test_gaps_in_nullable_columns_and_in_one_weighted_window():
    table = pd.DataFrame({"a": [1, None, 3, 5], "b": [1, 2, 3, 4]}, dtype="Int64")
    risk = nt.tail_risk(table, 0.5, weights=[2, 4, 1, 1], window=4, min_samples=1)
    assert risk.cvar.to_numpy().tolist() == [[4, 2.75]]
