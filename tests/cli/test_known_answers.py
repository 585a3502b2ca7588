"""Faults that users of other tools have met, and published values, from a file to the output."""

import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import logsumexp

INF = math.inf


@pytest.fixture
def ask(normtrace):
    """The JSON body and the probabilities, for losses and weights saved as CSV."""

    def ask(question, losses, weights=None):
        save(losses, weights)
        weighted = "" if weights is None else "--weight-column q"
        body = normtrace.json(f"{question} {weighted} --probabilities p.csv in.csv")
        return body, pd.read_csv("p.csv").iloc[:, -2].tolist()

    return ask


def save(losses, weights=None):
    columns = {"loss": losses} | ({} if weights is None else {"q": weights})
    pd.DataFrame(columns).to_csv("in.csv", index=False, na_rep="NaN")


@pytest.mark.parametrize(
    ("losses", "weights", "alpha", "lam", "normalization", "probabilities"),
    [
        ([0, 1, INF], None, 2, 1, -1, [2 / 3, 1 / 3, 0]),
        ([0, 1, INF], None, 1, 1, -0.785350601149887, None),
        ([1e15, 1e15 + 1, 1e15 + 4], None, 2, 1, None, [2 / 3, 1 / 3, 0]),
        ([0, 1, 3], None, 1, 1, -0.749600071899923, None),
        ([0, 1, 3], None, 1 + 1e-12, 1, -0.749600071900219, None),
        ([0, 500, 900], None, 3, 1, -4, [1, 0, 0]),
        ([0, 0.11], None, 10, 2**-9, None, [0.998883919298, 0.00111608070186]),
        ([-1000, -1001, -1002], None, 1, 1, 1001.30899367578, None),
        ([-2000, 1, 2], [0, 0.5, 0.5], 1, 1, -1.37988549304172, None),
        ([-2000, 1, 2], [0, 0.5, 0.5], 0, 1, -1.29289321881345, None),
        ([0, 1], None, 1, 1e12, -0.499999999999875, None),
        ([0, 1], [1e-20, 1], 0, 0.5, None, [0.5, 0.5]),
        ([0, 1, 2], [0.2, 0.3, 0.5], 2, 1, -1.3, [0.46, 0.39, 0.15]),
        ([2, 0, -0.5], None, 2, 1 / 3, None, [0, 0.25, 0.75]),
    ],
)
def test_one_lambda(ask, losses, weights, alpha, lam, normalization, probabilities):
    body, found = ask(f"trace --lambdas {lam!r} -d alpha={alpha!r}", losses, weights)
    if normalization is not None:
        assert body["normalization"] == [approx(normalization, rel=1e-14, abs=0)]
    if probabilities is not None:
        assert found == approx(probabilities, abs=1e-12)


def test_entmax_one_and_a_half(ask):
    _, found = ask(f"trace --lambdas {3**-0.5} -d alpha --alpha 1.5", [2, 0, -0.5])
    assert found == approx([0, 0.3260, 0.6740], abs=5e-5)


def test_jaynes_die(ask):
    body, found = ask("calibrate --negate --risk -45e-1", [1, 2, 3, 4, 5, 6])
    assert found == approx([0.05435, 0.07877, 0.11416, 0.16545, 0.23977, 0.34749], abs=5e-6)
    assert 1 / body["lam"] == approx(0.37105, abs=5e-6)


def test_an_asymmetric_target(ask):
    body, _ = ask("calibrate --ess-fraction 0.5", [0, 1, 2, 50])
    assert 1 / body["lam"] == approx(0.9624236501192, abs=1e-12)


@pytest.mark.parametrize("radius", [math.log(2), 3])
def test_a_saturated_ball(ask, radius):
    body, found = ask(f"bounds --radius {radius!r}", [1, 5, 5, 2])
    assert (body["upper"]["risk"], body["upper"]["saturated"]) == (5, True)
    assert found == [0, 0.5, 0.5, 0]


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("ball", ["-d reverse_kl --radius 0.3841458820694124", "--confidence 0.95"])
def test_bounds_off_unit_scale(ask, scale, ball):
    body, _ = ask(f"bounds {ball}", scale * np.array([1, 2, 3, 4, 10]))
    ends = [body[end]["risk"] / scale for end in ("lower", "upper")]
    assert ends == approx([2.06110806753, 7.23836896585], abs=1e-11)


@pytest.mark.parametrize(
    ("question", "losses", "words"),
    [
        ("trace", [INF, INF, INF], "inf"),
        ("trace", [0, math.nan, 1], "index 1"),
        ("calibrate --ess-fraction 0.75", [0, 1, INF, INF], "0.5"),
    ],
)
def test_errors(normtrace, question, losses, words):
    save(losses)
    assert words in normtrace.error(f"{question} in.csv")


def hard_inputs():
    rng, size = np.random.default_rng(0), 10**6
    yield np.r_[0, 1.9 + 1e-6 * rng.random(size)], np.r_[1e-14, np.full(size, 1 / size)]
    yield rng.normal(size=size), 10 ** rng.uniform(-300, 0, size)
    yield np.r_[rng.lognormal(size=size), 1e20], np.ones(size + 1)
    yield np.full(size, 0.3), np.full(size, 1e-6)


def test_large_inputs_that_fool_a_sketch(normtrace):
    lambdas = [0.01, 0.06, 1, 100]
    for losses, weights in hard_inputs():
        pd.DataFrame({"loss": losses, "q": weights}).to_parquet("in.parquet")
        body = normtrace.json(f"trace in.parquet -w q --lambdas {' '.join(map(str, lambdas))}")
        logs = np.log(weights) - math.log(math.fsum(weights))
        expected = [lam * (logsumexp(logs - losses / lam) - 1) for lam in lambdas]
        assert body["normalization"] == approx(expected, rel=1e-12)
