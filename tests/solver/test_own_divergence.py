"""A caller's own generator. Against a built-in one, a test checks consistency only."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq, minimize_scalar
from scipy.special import xlogy

import normtrace as nt
from tests.solver.reference import assert_matches, direct

RNG = np.random.default_rng(9)
FORMULAS = {
    "kl": (lambda x: x * np.log(x), lambda x: np.log(x) + 1, lambda x: 1 / x),
    "reverse_kl": (lambda x: -np.log(x), lambda x: -1 / x, lambda x: x**-2),
    "jeffreys": (
        lambda x: (x - 1) * np.log(x),
        lambda x: np.log(x) + 1 - 1 / x,
        lambda x: 1 / x + x**-2,
    ),
    "hellinger": (lambda x: (1 - x**0.5) ** 2, lambda x: 1 - x**-0.5, lambda x: x**-1.5 / 2),
    "jensen_shannon": (
        lambda x: xlogy(x, x) - (x + 1) * np.log((x + 1) / 2),
        lambda x: np.log(2 * x / (x + 1)),
        lambda x: 1 / (x * (x + 1)),
    ),
    "chi_squared": (lambda x: (x - 1) ** 2, lambda x: 2 * (x - 1), lambda x: 2),
    "neyman": (lambda x: (x - 1) ** 2 / x, lambda x: 1 - x**-2, lambda x: 2 * x**-3),
    "le_cam": (
        lambda x: (x - 1) ** 2 / (x + 1),
        lambda x: 1 - 4 / (x + 1) ** 2,
        lambda x: 8 / (x + 1) ** 3,
    ),
    nt.Alpha(3): (lambda x: (x**3 - 3 * x + 2) / 6, lambda x: (x * x - 1) / 2, lambda x: x),
}
EACH = pytest.mark.parametrize("name", FORMULAS, ids=str)


@EACH
@pytest.mark.parametrize("size", [5, 5000])
def test_a_copy_of_a_built_in_gives_its_answers(name, size):
    own, losses, weights = nt.Divergence(*FORMULAS[name]), RNG.normal(size=size), RNG.random(size)
    lams = np.geomspace(1e-3, 1e9, 13)
    expected = direct(losses, name, lams, weights)
    curve = nt.trace(losses, own, (1e-3, 1e9), weights=weights)
    assert_matches(curve.at(lams), expected, losses.min())
    built_in = nt.trace(losses, name, weights=weights)
    assert curve.lambda_star == pytest.approx(built_in.lambda_star, rel=1e-11)
    assert own.trend == built_in.divergence.trend


@EACH
def test_every_question_takes_it(name):
    own, losses = nt.Divergence(*FORMULAS[name]), RNG.normal(size=(6, 9))
    for ask in (
        lambda generator: nt.posterior(losses, generator, 0.4, axis=0),
        lambda generator: nt.risk_bounds(losses, generator, [0.1] * 5 + [1e3], axis=1).upper.risk,
        lambda generator: nt.risk_bounds(losses[0], generator, confidence=0.9).lower.risk,
        lambda generator: nt.calibrate(losses[0], generator, ess_fraction=0.5).density([-0.1, 7]),
        lambda generator: nt.dual_objective(losses[0], generator, 2.0, [3.0, 5.0]),
    ):
        assert_allclose(ask(own), ask(name), rtol=1e-10, atol=1e-13)


@EACH
def test_the_conjugate_is_the_supremum(name):
    f, generator = FORMULAS[name][0], nt.divergence(name)
    slopes = np.array([-6.0, -1.0, -0.3, 0.3, 0.6])
    slopes = slopes[slopes < generator.pole]
    search = {"bounds": (1e-12, 50), "options": {"xatol": 1e-13}}
    suprema = [-minimize_scalar(lambda x, t: f(x) - t * x, args=(t,), **search).fun for t in slopes]
    assert_allclose(generator.conjugate(slopes), suprema, atol=1e-9)
    assert generator.conjugate(generator.pole + 0.1) == np.inf


@pytest.mark.parametrize("with_inverse", [False, True])
@pytest.mark.parametrize("knee", [1.0, 1.003, 1.7])
def test_a_jump_in_curvature_does_not_fool_the_sketch(knee, with_inverse):
    def inverse(t):
        return np.where(t < np.log(knee), np.exp(t), knee + (t - np.log(knee)) / 5)

    def f(x):
        low, over = np.minimum(x, knee), np.maximum(x - knee, 0)
        return xlogy(low, low) - low + 1 + np.log(knee) * over + 2.5 * over**2

    own = nt.Divergence(
        f,
        lambda x: np.log(np.minimum(x, knee)) + 5 * np.maximum(x - knee, 0),
        lambda x: np.where(x < knee, 1 / x, 5),
        inverse if with_inverse else None,
    )
    losses, lams = RNG.gamma(2.0, size=20_000), np.geomspace(0.05, 300, 8)

    def excess(beta, lam):
        return inverse(-(beta + losses) / lam).mean() - 1

    roots = [brentq(excess, -losses.max(), 0, (lam,), xtol=1e-15) for lam in lams]
    solution = nt.trace(losses, own, (0.05, 300)).at(lams)
    assert_allclose(solution.normalization, roots, rtol=1e-12)
    assert solution.diagnostics.raw_points > 0


F, DF, D2F = FORMULAS["kl"]


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ((lambda x: F(x) + 1, DF, D2F), r"f\(1\) is 1"),
        ((F, np.log, D2F), "df is not the derivative"),
        ((F, DF, lambda x: 1.01 / x), "d2f is not the derivative"),
        ((F, DF, D2F, np.exp), "inverse does not invert"),
        ((lambda x: -F(x), lambda x: -DF(x), lambda x: -D2F(x)), "strictly convex"),
        ((lambda x: abs(x - 1), lambda x: np.sign(x - 1), np.zeros_like), "strictly convex"),
        ((lambda x: F(x) + abs(x - 1), lambda x: DF(x) + np.sign(x - 1), D2F), "df jumps"),
        ((lambda x: float(x) - 1, DF, D2F), "NumPy array"),
    ],
)
def test_inconsistent_functions_are_refused(functions, message):
    with pytest.raises(nt.InvalidDivergenceError, match=message):
        nt.Divergence(*functions)
