"""`Losses.from_distribution` against closed forms, and against SciPy's adaptive quadrature."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import quad
from scipy.optimize import brentq

import normtrace as nt

law = nt.Losses.from_distribution
GIBBS = nt.Alpha(1)  # KL, with N = λ log E exp(−L/λ)


def power_family(alpha):
    a = alpha - 1
    return (
        nt.Alpha(alpha),
        lambda p: (p**alpha - alpha * p + a) / (alpha * a),
        lambda t: max(1 + a * t, 0.0) ** (1 / a),
        -1 / a if a > 0 else -np.inf,
    )


# Each is the divergence, f, the inverse of f′, and f′(0).
GENERATORS = {
    "kl": ("kl", lambda p: p * np.log(p + 1e-300), lambda t: np.exp(t - 1), -np.inf),
    "hellinger": ("hellinger", lambda p: (1 - p**0.5) ** 2, lambda t: (1 - t) ** -2, -np.inf),
    "chi_squared": ("chi_squared", lambda p: (p - 1) ** 2, lambda t: max(1 + t / 2, 0.0), -2.0),
    "le_cam": (
        "le_cam",
        lambda p: (p - 1) ** 2 / (p + 1),
        lambda t: max(2 / np.sqrt(1 - t) - 1, 0.0),
        -3.0,
    ),
    "alpha 1.3": power_family(1.3),
    "alpha 3": power_family(3.0),
}
HISTOGRAM = stats.rv_histogram(([0, 3, 0, 5, 1], [0.0, 0.4, 1.1, 1.3, 2.0, 3.7]), density=False)


class TwoPeaks(stats.rv_continuous):
    """The second is a thousand times narrower, and holds little."""

    def _pdf(self, x):
        return 0.999 * stats.norm._pdf(x) + stats.norm._pdf((x - 0.7) * 1000)

    def _cdf(self, x):
        return 0.999 * stats.norm._cdf(x) + 0.001 * stats.norm._cdf((x - 0.7) * 1000)


def integral(distribution, function, cuts):
    low, high = distribution.support()
    cuts = sorted({low, high, *(cut for cut in cuts if low < cut < high)})

    def integrand(x):
        density = distribution.pdf(x)
        return density and density * function(x)

    return sum(quad(integrand, a, b, epsabs=1e-13, epsrel=1e-13)[0] for a, b in pairwise(cuts))


@pytest.mark.filterwarnings("ignore::scipy.integrate.IntegrationWarning")
@pytest.mark.parametrize(
    ("distribution", "cuts", "name", "lam"),
    [
        *((stats.gamma(1.5, 2, 3), [4], name, 2.5) for name in GENERATORS),
        (stats.lognorm(2), [1, 100], "hellinger", 3.0),
        (stats.lognorm(2), [1, 100], "chi_squared", 1e-3),
        (stats.beta(0.5, 0.5), [0.5], "chi_squared", 0.4),
        (stats.triang(0.3), [0.3], "kl", 0.1),
        (stats.t(3), [-10, 0], "chi_squared", 1.0),
        (stats.norm(100, 5), [60, 80], "alpha 3", 1e-3),
        (HISTOGRAM, [0.4, 1.1, 1.3, 2.0], "kl", 0.02),
        (HISTOGRAM, [0.4, 1.1, 1.3, 2.0], "le_cam", 0.8),
        (TwoPeaks(), [-5, 0.69, 0.71, 5], "chi_squared", 1.0),
    ],
)
def test_the_fields_are_those_of_adaptive_quadrature(distribution, cuts, name, lam):
    divergence, f, g, slope_at_zero = GENERATORS[name]
    solution = nt.solve(law(distribution), divergence, lam)
    cuts = [*cuts, -solution.normalization - lam * slope_at_zero]

    def p(x):
        return g(-(solution.normalization + x) / lam)

    assert integral(distribution, p, cuts) == pytest.approx(1, abs=1e-10)
    risk = integral(distribution, lambda x: p(x) * x, cuts)
    assert solution.risk == pytest.approx(risk, rel=1e-10)
    distance = integral(distribution, lambda x: f(p(x)), cuts)
    assert solution.distance == pytest.approx(distance, rel=1e-10)
    assert solution.standard_error == solution.risk_standard_error == 0


@pytest.mark.parametrize("name", GENERATORS)
def test_the_slope_and_the_dual_agree_with_n(name):
    data, divergence, lam = law(stats.chi2(5)), GENERATORS[name][0], 5.0
    solution = nt.solve(data, divergence, lam)
    values = nt.solve(data, divergence, lam + 0.01 * np.array([-2, -1, 1, 2])).normalization
    assert solution.slope == pytest.approx(values @ [1, -8, 8, -1] / 0.12, abs=1e-9)
    dual = nt.dual_objective(data, divergence, lam, solution.normalization)
    assert dual == pytest.approx(-solution.objective, rel=1e-11)


@pytest.mark.parametrize(
    ("distribution", "lams", "log_z"),
    [
        (stats.chi2(5), (1e-9, 1e6), lambda lam: -2.5 * np.log1p(2 / lam)),
        (stats.chi2(300), (1e-3, 1e3), lambda lam: -150 * np.log1p(2 / lam)),
        (stats.norm(), (1e-2, 1e2), lambda lam: 0.5 / lam**2),
        (stats.Normal(mu=3, sigma=2), (0.1, 10), lambda lam: 2 / lam**2 - 3 / lam),
        (
            stats.uniform(1, 2),
            (1e-4, 1),
            lambda lam: np.log(-np.expm1(-2 / lam) * lam / 2) - 1 / lam,
        ),
        (stats.poisson(7), (1e-2, 1e2), lambda lam: 7 * np.expm1(-1 / lam)),
        (stats.binom(500, 0.5), (1e-2, 1e2), lambda lam: 500 * np.log1p(np.expm1(-1 / lam) / 2)),
    ],
)
def test_whole_curves_of_the_log_partition_function(distribution, lams, log_z):
    curve = nt.trace(law(distribution), GIBBS, lams)
    grid = curve.grid(15)
    np.testing.assert_allclose(curve(grid), grid * log_z(grid), rtol=1e-10)


def test_a_clipped_closed_form():
    threshold = brentq(lambda t: t + np.exp(-t) - 2, 0, 3, xtol=1e-15)
    solution = nt.solve(law(stats.expon()), "chi_squared", 0.5)
    assert solution.normalization == pytest.approx(1 - threshold, abs=1e-13)


def test_a_table_of_values_is_the_same_as_weighted_samples():
    values, weights = [0.5, 1.0, 4.0], [0.2, 0.5, 0.3]
    data = law(stats.rv_discrete(values=(values, weights)))
    for name in ("kl", "reverse_kl", "chi_squared"):
        ours, plain = nt.solve(data, name, 0.3), nt.solve(values, name, 0.3, weights=weights)
        assert (ours.risk, ours.atom) == (pytest.approx(plain.risk, rel=1e-13), 0)
        assert ours.admissible == plain.admissible


def test_targets_and_bounds():
    tails = np.array([0.05, 1e-10])
    bounds = nt.risk_bounds(law(stats.norm()), tail=tails)
    np.testing.assert_allclose(bounds.upper.risk, np.sqrt(-2 * np.log(tails)), rtol=1e-11)
    np.testing.assert_allclose(bounds.lower.risk, -bounds.upper.risk, rtol=1e-11)
    # While no density reaches 0, the worst case is the mean plus √(radius · variance).
    worst = nt.risk_bounds(law(stats.lognorm(1)), "chi_squared", 0.5).upper.risk
    assert worst == pytest.approx(np.exp(0.5) + np.sqrt(0.5 * stats.lognorm(1).var()), rel=1e-10)
    assert nt.risk_bounds(law(stats.uniform(2)), "hellinger", 3.0).upper.risk == 3
    assert nt.calibrate(law(stats.chi2(5)), "reverse_kl", risk=1.5).lam == pytest.approx(1.5, 1e-11)


@pytest.mark.parametrize(
    ("distribution", "name", "expected"),
    [
        (stats.chi2(5), "reverse_kl", 3),
        (stats.chi2(5), "hellinger", 3**0.5),
        (stats.chi2(3, loc=7), "reverse_kl", 1),
        (stats.chi2(2.1), "reverse_kl", 0.1),
        (stats.chi2(2), "reverse_kl", 0),
        (stats.uniform(1), "reverse_kl", 0),
        (stats.chi2(5), "kl", 0),
        (stats.uniform(1, 4), "chi_squared", 1),
        (stats.expon(), "chi_squared", np.inf),
    ],
)
def test_lambda_star(distribution, name, expected):
    assert nt.trace(law(distribution), name).lambda_star == pytest.approx(expected, rel=1e-9)


def test_below_lambda_star_the_missing_mass_is_an_atom():
    lams = np.array([1e-3, 1, 2.999, 3.001])
    solution = nt.trace(law(stats.chi2(5)), "reverse_kl", (1e-3, 10)).at(lams)
    np.testing.assert_allclose(solution.atom, np.maximum(1 - lams / 3, 0), atol=1e-12)
    np.testing.assert_allclose(solution.normalization[:3], 0, atol=1e-14)
    np.testing.assert_allclose(solution.risk[:3], lams[:3], rtol=1e-12)
    assert solution.admissible.tolist() == [False, False, False, True]
    np.testing.assert_allclose(solution.expect(lambda x: x == 0), solution.atom, atol=1e-12)


def test_a_generator_can_both_clip_and_leave_an_atom():
    solution = nt.solve(law(stats.uniform(1)), "le_cam", 0.1)  # p = 2√(λ/ℓ) − 1, up to ℓ = 4λ
    assert (solution.atom, solution.risk) == pytest.approx((0.6, 1 + 0.08 / 3), rel=1e-10)


def test_there_is_no_atom_where_the_density_can_hold_all_the_mass():
    solution = nt.solve(law(stats.uniform()), "reverse_kl", 1e-3)  # the pole is e⁻¹⁰⁰⁰ away
    assert (solution.atom, solution.admissible) == (0, True)
    assert solution.risk == pytest.approx(1e-3, rel=1e-12)


@pytest.mark.parametrize(
    ("distribution", "name", "sense"),
    [
        (stats.norm(), "reverse_kl", "min"),
        (stats.poisson(3), "hellinger", "max"),
        (stats.t(3), "kl", "min"),
        (stats.lognorm(1), "jeffreys", "max"),
        (stats.t(2), "chi_squared", "max"),
    ],
)
def test_every_question_says_that_no_posterior_exists(distribution, name, sense):
    data = law(distribution)
    for ask in (
        lambda: nt.solve(data, name, 1e6, sense=sense),
        lambda: nt.trace(data, name, sense=sense),
        lambda: nt.trace(data, name, (1, 2), sense=sense),
        lambda: nt.calibrate(data, name, distance=0.1, sense=sense),
        lambda: nt.dual_objective(data, name, 1.0, 0.0, sense=sense),
        lambda: getattr(nt.risk_bounds(data, name, 0.1), "lower" if sense == "min" else "upper"),
    ):
        with pytest.raises(nt.NoSolutionError, match="unbounded"):
            ask()


@pytest.mark.parametrize("distribution", [stats.expon(0, 2), stats.laplace(0, 2)])
def test_an_exponential_tail_has_a_least_lambda(distribution):
    data = law(distribution)
    with pytest.raises(nt.NoSolutionError, match="λ = 2 or below"):
        nt.trace(data, "kl", (2, 10), sense="max")
    assert 2 < nt.trace(data, "kl", sense="max").span[0] < 4


def test_a_tail_past_the_nodes_is_refused():
    data = law(stats.norm())
    with pytest.raises(nt.PrecisionError, match="too far out"):
        nt.solve(data, "kl", 1e-4)
    with pytest.raises(nt.NormtraceError):
        nt.calibrate(data, "kl", distance=1e8)
    with pytest.raises(nt.PrecisionError):
        nt.risk_bounds(data, "kl", 1e8).upper  # noqa: B018


@pytest.mark.parametrize("name", ["kl", "chi_squared", "alpha 3"])
def test_the_mean_of_a_function_that_jumps(name):
    divergence, _, g, slope_at_zero = GENERATORS[name]
    distribution = stats.chi2(5)
    solution = nt.solve(law(distribution), divergence, 2.0)
    cuts = [1.234, -solution.normalization - 2 * slope_at_zero]
    expected = integral(
        distribution, lambda x: (x > 1.234) * g(-(solution.normalization + x) / 2), cuts
    )
    assert solution.expect(lambda x: x > 1.234) == pytest.approx(expected, abs=1e-10)


def test_what_needs_samples_is_refused():
    data = pickle.loads(pickle.dumps(law(stats.chi2(5))))
    solution = nt.solve(data, "kl", 1.0)
    for ask in (
        solution.probabilities,
        lambda: solution.sample(3),
        lambda: solution.expect(data.values),
        lambda: nt.posterior(data, "chi_squared", 1.0),
        lambda: nt.posterior(data, "hellinger", 1.0),
        lambda: nt.calibrate(data, "kl", effective_samples=50),
        lambda: nt.risk_bounds(data, confidence=0.9),
        lambda: nt.Losses.concat([data, [1.0]]),
        data.sketch_bytes,
    ):
        with pytest.raises(nt.InputError):
            ask()


@pytest.mark.parametrize(
    "bad", [stats.chi2, stats.norm(0, -1), stats.norm([0, 1]), stats.multivariate_normal(), [1, 2]]
)
def test_what_is_no_law_of_one_loss(bad):
    with pytest.raises(nt.InvalidParameterError):
        law(bad)
