"""Laws and priors at the edges of what the quadrature and the particles can tell."""

import numpy as np
import pytest
from scipy import special, stats
from scipy.integrate import quad

import normtrace as nt

law = nt.Losses.from_distribution
GIBBS = nt.Alpha(1)  # KL, with N = λ log E exp(−L/λ)


def squares(models):
    return (models**2).sum(1)


@pytest.fixture(scope="module")
def explored():
    return nt.explore(squares, stats.norm(np.zeros(5)), 0.1, seed=0)


@pytest.mark.parametrize(
    ("distribution", "log_z"),
    [
        (stats.gamma(2.5, 1e6), -1e6 / 2 - 2.5 * np.log(1.5)),
        (stats.poisson(3, loc=0.1), -0.05 + 3 * np.expm1(-0.5)),
        (stats.dgamma(0.5, loc=1), -0.5 + np.log((0.5**-0.5 + 1.5**-0.5) / 2)),
        (stats.dlaplace(1), np.log(np.tanh(0.5) * np.sinh(1) / (np.cosh(1) - np.cosh(0.5)))),
        (abs(stats.Normal()), 1 / 8 + np.log(2 * special.ndtr(-0.5))),
        (stats.truncate(stats.Normal(), 1), 1 / 8 + np.log(special.ndtr(-1.5) / special.ndtr(-1))),
        (stats.Binomial(n=20, p=0.3), 20 * np.log(0.7 + 0.3 * np.exp(-0.5))),
        (
            stats.Mixture(
                [stats.Normal(), stats.Normal(mu=-80, sigma=0.01)], weights=[1 - 1e-13, 1e-13]
            ),
            np.logaddexp(1 / 8, np.log(1e-13) + 40 + 0.005**2 / 2),
        ),
    ],
)
def test_shifted_folded_and_mixed_laws(distribution, log_z):
    found = nt.solve(law(distribution), GIBBS, 2.0).normalization
    assert found == pytest.approx(2 * log_z, rel=1e-15, abs=1e-10)


@pytest.mark.parametrize(
    ("distribution", "sense", "expected"),
    [
        (stats.lognorm(3, 2), "min", np.exp(-4.5)),
        (stats.gamma(1.01, 5), "min", 0.01),
        (stats.gamma(1e4), "min", 9999),
        (stats.beta(3, 1.01), "max", 0.01 / 3.01),
    ],
)
def test_lambda_star_is_the_harmonic_mean_of_the_height(distribution, sense, expected):
    curve = nt.trace(law(distribution), "reverse_kl", sense=sense)
    assert curve.lambda_star == pytest.approx(expected, rel=1e-8)


def test_what_the_floats_near_a_loc_cannot_resolve_is_refused():
    with pytest.raises(nt.PrecisionError, match="leave out its loc"):
        law(stats.norm(1e15))
    with pytest.raises(nt.PrecisionError, match="so that this loss is 0"):
        nt.solve(law(stats.gamma(2.5, 5)), "kl", 1e-15)
    distance = nt.solve(law(stats.gamma(2.5)), "kl", 1e-15).distance
    assert distance == pytest.approx(2.5 * (np.log(1e15) - 1))


def test_an_own_generator_whose_density_bends_sharply():
    own = nt.Divergence(
        lambda x: x * np.log(x) + (x - 1) ** 2, lambda x: np.log(x) + 2 * x - 1, lambda x: 1 / x + 2
    )
    lam, normal = 1e-3, law(stats.norm())
    solution = nt.solve(normal, own, lam)
    n = solution.normalization

    def integrand(x):
        return special.wrightomega(1 + np.log(2) - (n + x) / lam) / 2 * stats.norm._pdf(x)

    cuts = -n - lam * np.array([300, 30, 3, 0, -3, -30])
    assert quad(integrand, -12, -n + 0.1, points=cuts, epsabs=1e-13)[0] == pytest.approx(1, 1e-10)
    assert nt.dual_objective(normal, own, lam, n) == pytest.approx(-solution.objective, 1e-10)


@pytest.mark.parametrize("name", ["reverse_kl", "hellinger"])
def test_the_dual_has_no_gap_below_lambda_star(name, explored):
    for data in (law(stats.chi2(5)), law(stats.chi2(5, 7)), explored):
        below = nt.solve(data, name, 0.5)
        at_n, past = nt.dual_objective(data, name, 0.5, below.normalization - np.array([0, 1e-9]))
        assert below.atom > 0.5
        assert (at_n, past) == (pytest.approx(-below.objective, 1e-10), np.inf)


@pytest.mark.parametrize("unreachable", ["raise", "nearest"])
def test_the_limits_of_the_nodes_do_not_pass_for_those_of_q(unreachable, explored):
    with pytest.raises(nt.NotExploredError, match="smaller lam") as caught:
        nt.calibrate(explored, "kl", distance=50, unreachable=unreachable)
    assert isinstance(caught.value, nt.InputError)
    with pytest.raises(nt.PrecisionError, match="nearer to Q"):
        nt.calibrate(law(stats.norm()), "kl", risk=-500, unreachable=unreachable)
    with pytest.raises(nt.InvalidParameterError, match="ess_fraction"):
        nt.calibrate(law(stats.norm()), "kl", effective_samples=9, unreachable=unreachable)


def test_one_bound_may_exist_without_the_other():
    bounds = nt.risk_bounds(law(stats.expon()), "reverse_kl", 0.1)
    assert bounds.lower.distance == pytest.approx(0.1)
    assert "upper=<no_solution>" in repr(bounds)
    with pytest.raises(nt.NoSolutionError):
        _ = bounds.upper


def test_neither_passes_for_an_array(explored):
    for data in (law(stats.norm()), explored):
        with pytest.raises(nt.InputError, match=r"\.values, with log_weights=its \.log_weights"):
            nt.reweight(data, means=1.0)


def test_a_pole_needs_the_lowest_step_of_the_loss():
    def total(models):
        return models.sum(1)

    prior = stats.bernoulli(np.full(8, 0.8))
    with pytest.raises(nt.NotExploredError, match="If the loss has steps"):
        nt.solve(nt.explore(total, prior, 4, seed=0), "reverse_kl", 4)
    mixed = nt.explore(squares, [prior, stats.norm()], 4, seed=0)
    with pytest.raises(nt.NotExploredError, match="prior is discrete"):
        nt.solve(mixed, "reverse_kl", 4)
    found = nt.solve(nt.explore(total, prior, 0.2, seed=0, particles=1024), "reverse_kl", 4)
    exact = nt.solve(law(stats.binom(8, 0.8)), "reverse_kl", 4)
    assert abs(found.normalization - exact.normalization) < 4 * found.standard_error


@pytest.mark.parametrize(
    ("loss", "prior", "lam"),
    [
        (lambda m: -squares(m), stats.norm(), 1.9),
        (lambda m: -squares(m), stats.norm(), 1.0),
        (lambda m: m[:, 0], stats.t(3), 1.0),
        (lambda m: -m[:, 0], stats.expon(), 0.95),
    ],
)
def test_particles_that_run_away_are_stopped(loss, prior, lam):
    with pytest.raises(nt.NotExploredError, match="may not exist"):
        nt.explore(loss, prior, lam, seed=1)


def test_a_bad_seed():
    with pytest.raises(nt.InvalidParameterError, match="seed"):
        nt.explore(squares, stats.norm(), 1, seed=-1)
