"""Inputs on which other tools have failed, and values that others have published."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import normtrace as nt
from tests.solver.reference import EVERY, assert_matches, direct, least_of

INF = math.inf


def by_solve(losses, generator, lam, weights):
    return nt.solve(losses, generator, lam, weights=weights)


def by_curve(losses, generator, lam, weights):
    return nt.trace(losses, generator, (lam / 50, lam * 50), weights=weights).at(lam)


def by_batch(losses, generator, lam, weights):
    return nt.solve([losses, losses], generator, lam, weights=weights, axis=1)[1]


def by_sketch(losses, generator, lam, weights):
    return by_curve(np.repeat(losses, 5000), generator, lam, weights and np.repeat(weights, 5000))


WAYS = [by_solve, by_curve, by_batch, by_sketch]
ANSWERS = {
    "masked, sparse": ([0, 1, INF], None, 2, 1.0, -1.0, [2 / 3, 1 / 3, 0]),
    "masked, softmax": ([0, 1, INF], None, 1, 1.0, -0.785350601149887, None),
    "large offset": ([1e15, 1e15 + 1, 1e15 + 4], None, 2, 1.0, None, [2 / 3, 1 / 3, 0]),
    "alpha at 1": ([0, 1, 3], None, 1, 1.0, -0.749600071899923, None),
    "alpha beside 1": ([0, 1, 3], None, 1 + 1e-12, 1.0, -0.749600071900219, None),
    "root on the bracket": ([0, 500, 900], None, 3, 1.0, -4.0, [1, 0, 0]),
    "large alpha": ([0, 0.11], None, 10, 2.0**-9, None, [0.998883919298, 0.00111608070186]),
    "overflow": ([-1000, -1001, -1002], None, 1, 1.0, 1001.30899367578, None),
    "weightless least": ([-2000, 1, 2], [0, 0.5, 0.5], 1, 1.0, -1.37988549304172, None),
    "weightless past the pole": ([-2000, 1, 2], [0, 0.5, 0.5], 0, 1.0, -1.29289321881345, None),
    "large lambda": ([0, 1], None, 1, 1e12, -0.499999999999875, None),
    "root at the pole": ([0, 1], [1e-20, 1], 0, 0.5, None, [0.5, 0.5]),
    "weights": ([0, 1, 2], [0.2, 0.3, 0.5], 2, 1.0, -1.3, [0.46, 0.39, 0.15]),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", ANSWERS)
def test_known_answer(name, way):
    losses, weights, alpha, lam, normalization, probabilities = ANSWERS[name]
    solution = way(losses, nt.Alpha(alpha), lam, weights)
    found = solution.probabilities().reshape(len(losses), -1).sum(1)
    if normalization is not None:
        assert solution.normalization == pytest.approx(normalization, rel=1e-14, abs=0)
    if probabilities is not None:
        assert_allclose(found, probabilities, rtol=1e-11)
    assert_allclose(nt.posterior(losses, nt.Alpha(alpha), lam, weights=weights), found, rtol=1e-12)


@pytest.mark.parametrize("ask", [nt.solve, nt.posterior])
@pytest.mark.parametrize("generator", ["kl", "chi_squared", "hellinger"])
def test_a_bad_row_is_named(ask, generator):
    with pytest.raises(nt.InvalidLossesError, match="every loss is masked"):
        ask([INF] * 3, generator, 1.0)
    with pytest.raises(nt.InvalidLossesError, match="row 1: every loss is masked") as caught:
        ask([[0, 1, 2], [INF] * 3], generator, 1.0, axis=1)
    assert caught.value.row == 1
    with pytest.raises(nt.InvalidLossesError, match="index 1 is NaN"):
        ask([0, math.nan, 1], generator, 1.0)
    large = np.zeros((3, 4000, 16))
    large[2, 3999, 5] = math.nan
    with pytest.raises(nt.InvalidLossesError, match=r"row \(2, 3999\): the loss at index 5 is NaN"):
        ask(large, generator, 1.0, axis=-1)


@pytest.mark.parametrize("repeats", [1, 5000])
@pytest.mark.parametrize("radius", [math.log(2), 0.7, 1e6])
def test_a_saturated_ball(radius, repeats):
    upper = nt.risk_bounds(np.tile([1, 5, 5, 2], repeats), "kl", radius).upper
    assert (upper.risk, upper.saturated, upper.lam) == (5, True, 0)
    assert upper.distance == pytest.approx(math.log(2))
    assert_allclose(upper.probabilities()[:4] * repeats, [0, 0.5, 0.5, 0])
    assert all(math.isfinite(getattr(upper, name)) for name in nt.FIELDS)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_bounds_off_unit_scale(scale):
    bounds = nt.risk_bounds(scale * np.array([1, 2, 3, 4, 10]), "reverse_kl", 0.3841458820694124)
    expected = scale * np.array([2.06110806753, 7.23836896585])
    assert_allclose([bounds.lower.risk, bounds.upper.risk], expected, rtol=1e-11)


def test_effective_size_on_skewed_losses():
    solution = nt.calibrate([0, 1, 2, 50], "kl", ess_fraction=0.5)
    assert 1 / solution.lam == pytest.approx(0.9624236501192, rel=1e-12)


def test_an_unreachable_target_gives_the_range():
    with pytest.raises(nt.UnreachableTargetError, match=r"range is 0\.25 to 0\.5\. "):
        nt.calibrate([0, 1, INF, INF], "kl", ess_fraction=0.75)


@pytest.mark.parametrize(("alpha", "expected"), [(1.5, [0, 0.3260, 0.6740]), (2, [0, 0.25, 0.75])])
def test_the_values_in_entmax_readme(alpha, expected):
    found = nt.posterior([2, 0, -0.5], nt.Alpha(alpha), 3.0 ** (1 - alpha))
    assert_allclose(found, expected, atol=5e-5)
    assert found[0] == 0


def test_jaynes_die():
    die = nt.calibrate(-np.arange(1, 7), "kl", risk=-4.5)
    expected = [0.05435, 0.07877, 0.11416, 0.16545, 0.23977, 0.34749]
    assert_allclose(die.probabilities(), expected, atol=5e-6)
    assert 1 / die.lam == pytest.approx(0.37105, abs=5e-6)


@pytest.fixture(
    scope="module",
    params=["lone minimum", "vanishing weights", "far outlier", "all tied", "two ties"],
)
def deceptive(request):
    rng, size = np.random.default_rng(5), 10**6
    losses, weights = {
        "lone minimum": lambda: (
            np.append(0, 1.9 + 1e-6 * rng.random(size - 1)),
            np.append(1e-14 * size, np.ones(size - 1)),
        ),
        "vanishing weights": lambda: (rng.normal(size=size), 10 ** rng.uniform(-300, 0, size)),
        "far outlier": lambda: (np.append(rng.lognormal(size=size - 1), 1e20), None),
        "all tied": lambda: (np.full(size, 0.3), np.full(size, 1e-6)),
        "two ties": lambda: (np.tile([0.1, 0.73], size // 2), np.tile([0.1, 0.7], size // 2)),
    }[request.param]()
    return nt.Losses(losses, weights)


@pytest.mark.parametrize("generator", [*EVERY[:6], "le_cam", nt.Alpha(3)], ids=str)
def test_large_inputs_that_fool_a_sketch(deceptive, generator):
    lams = np.array([1e-3, 0.02, 0.05, 0.06, 0.4, 1.7, 9.0, 1e3])
    losses, weights = deceptive.values, deceptive.weights
    solution = nt.trace(deceptive, generator, (1e-3, 1e3)).at(lams)
    assert_matches(solution, direct(losses, generator, lams, weights), least_of(losses, weights))
    assert_allclose(solution.probabilities().sum(-1), 1, rtol=1e-12)
