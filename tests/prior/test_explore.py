"""`nt.explore` against exact answers, over seeds."""

import pickle
from functools import cache

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp
from sklearn.datasets import load_breast_cancer

import normtrace as nt

GIBBS = nt.Alpha(1)  # KL, with N = λ log Z
CENTRE = np.full(6, 0.5)


def normal(dimension):
    return stats.norm(np.zeros(dimension))


def bowl(models):
    return ((models - CENTRE) ** 2).sum(1) / 2


@cache
def explored_bowl(seed=0):
    return nt.explore(bowl, normal(6), 0.02, seed=seed, particles=1024)


def assert_log_z(data, exact, within=0.5):
    solution = nt.solve(data, GIBBS, data.lam)
    miss = abs(solution.normalization / data.lam - exact)
    assert miss < min(within, 4.5 * solution.standard_error / data.lam)


def quadratic(hessian, slope, constant):
    def log_z(lam):
        precision = np.eye(len(slope)) + hessian / lam
        shift = slope @ np.linalg.solve(precision, slope) / lam**2
        return (shift - np.linalg.slogdet(precision)[1]) / 2 - constant / lam

    return lambda m: ((m @ hessian / 2 - slope) * m).sum(1) + constant, log_z


def test_least_squares_on_thirty_features():
    features, labels = load_breast_cancer(return_X_y=True)
    x, y, n = stats.zscore(features), 2.0 * labels - 1, len(labels)
    loss, log_z = quadratic(2 * x.T @ x / n, 2 * x.T @ y / n, 1.0)
    curve = nt.trace(nt.explore(loss, normal(30), 1 / n, seed=0), GIBBS, (1 / n, 10))
    lams = curve.grid(20)
    np.testing.assert_allclose(curve(lams) / lams, [*map(log_z, lams)], atol=0.5)


def test_the_errors_are_honest_for_every_generator():
    exact = nt.Losses.from_distribution(stats.ncx2(6, CENTRE @ CENTRE, scale=0.5))
    lams, scores = [0.02, 0.2, 5.0], []
    for name in ("kl", "jeffreys", "chi_squared", "hellinger", "reverse_kl", "le_cam"):
        truth = nt.solve(exact, name, lams)
        for seed in range(16):
            ours = nt.solve(explored_bowl(seed), name, lams)
            scores += [
                (ours.normalization - truth.normalization) / ours.standard_error,
                (ours.risk - truth.risk) / ours.risk_standard_error,
                (ours.distance - truth.distance) / ours.distance_standard_error,
            ]
    by_case = np.sqrt(np.mean(np.reshape(scores, (6, 16, 9)) ** 2, axis=1))
    assert by_case.max() < 1.8
    assert (
        by_case[:, [2, 5, 8]].min() > 0.5
    )  # at λ = 5 there is no atom, which has next to no error
    assert 0.75 < np.median(by_case) < 1.25
    assert np.mean(np.abs(scores) < 2.13) > 0.92  # Student's 95% point for 16 islands


def test_the_atom_and_lambda_star():
    exact = nt.Losses.from_distribution(stats.ncx2(6, CENTRE @ CENTRE, scale=0.5))
    ours, truth = (nt.trace(data, "reverse_kl") for data in (explored_bowl(), exact))
    assert ours.lambda_star == pytest.approx(truth.lambda_star, rel=0.08)
    solution = ours.at(1.0)
    assert solution.atom == pytest.approx(truth.at(1.0).atom, abs=0.04)
    assert not solution.admissible
    on_best = np.abs(solution.sample(1000, seed=0) - CENTRE).max(1) < 1e-5
    assert on_best.mean() == pytest.approx(solution.atom, abs=0.002)
    assert np.isnan(nt.trace(explored_bowl(), "chi_squared").lambda_star)


def peaks(means, widths, heights):
    means, widths, dimension = np.array(means), np.array(widths), len(means[0])

    def loss(models):
        squares = ((models[:, None] - means) ** 2).sum(-1) / (2 * widths**2)
        return -np.logaddexp.reduce(np.log(heights) - dimension * np.log(widths) - squares, axis=1)

    spreads = 1 + widths**2
    logs = np.log(heights) - dimension / 2 * np.log(spreads) - (means**2).sum(1) / (2 * spreads)
    return loss, normal(dimension), 1.0, logsumexp(logs)


def separable(term, prior, dimension, lam, low, high):
    step = (high - low) / 1e6
    x = np.arange(low + step / 2, high, step)
    log_z = dimension * logsumexp(prior.logpdf(x) - term(x) / lam, b=step)
    return lambda models: term(models).sum(1), [prior] * dimension, lam, log_z


def radial(of_square, dimension, lam):
    logs, step = np.linspace(-50, 6, 200_001, retstep=True)
    terms = stats.chi2(dimension).logpdf(np.exp(logs)) + logs - of_square(np.exp(logs)) / lam
    return lambda m: of_square((m * m).sum(1)), normal(dimension), lam, logsumexp(terms, b=step)


def badly_scaled():
    axes = stats.ortho_group.rvs(8, random_state=0)
    hessian, scales = axes * np.logspace(-3, 6, 8) @ axes.T, np.logspace(-3, 3, 8)
    loss, log_z = quadratic(hessian, hessian @ np.ones(8), hessian.sum() / 2)
    prior = stats.multivariate_normal(np.zeros(8), np.diag(scales**2), allow_singular=True)
    return lambda models: loss(models / scales), prior, 0.01, log_z(0.01)


HARD = {
    "badly scaled": badly_scaled,
    "two modes": lambda: peaks([[1] * 8, [-0.8] * 8], [0.05, 0.05], [0.9, 0.1]),
    "a narrow mode": lambda: peaks([[1] * 10, [-1] * 10], [0.1, 0.06], [1, 1]),
    "five unequal modes": lambda: peaks(
        np.random.default_rng(0).normal(size=(5, 4)), [0.1, 0.08, 0.06, 0.05, 0.04], [1] * 5
    ),
    "a spike in a slab": lambda: peaks([[0] * 5, [0.03] * 5], [0.1, 0.01], [1, 10]),
    "a phase transition": lambda: radial(lambda square: np.log(square + 1e-4), 6, 0.2),
    "stairs": lambda: radial(lambda square: np.floor(4 * np.sqrt(square)), 6, 0.05),
    "0-1 losses": lambda: separable(lambda x: 1.0 * (x < 0.5), stats.norm(), 6, 0.1, -9.5, 10.5),
    "a corner": lambda: separable(lambda x: x, stats.uniform(), 5, 1e-3, 0, 1),
    "a heavy-tailed prior": lambda: separable(lambda x: abs(x - 30), stats.cauchy(), 2, 0.1, 0, 60),
    "masks": lambda: separable(
        lambda x: np.where(x > 0, x * x, np.inf), stats.norm(), 5, 0.1, -5, 5
    ),
    "weights past float64": lambda: (lambda m: m[:, 0], stats.norm(), 1 / 40, 800.0),
    "a discrete prior": lambda: (
        lambda models: models.sum(1),
        stats.bernoulli(np.full(6, 0.7)),
        0.2,
        6 * np.log(0.3 + 0.7 * np.exp(-5)),
    ),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_problems(name):
    loss, prior, lam, exact = HARD[name]()
    assert_log_z(nt.explore(loss, prior, lam, seed=1), exact)


def test_a_list_of_priors_of_every_kind():
    correlated = stats.multivariate_normal([1, 2], [[2, 1], [1, 3]])
    prior = [stats.gamma(3), correlated, stats.Uniform(a=2, b=4), stats.Normal(mu=[5, 6])]
    solution = nt.solve(nt.explore(lambda m: m[:, 0], prior, 0.5, seed=0), "kl", 0.5)
    np.testing.assert_allclose(solution.expect(lambda m: m), [1, 1, 2, 3, 5, 6], atol=0.1)
    np.testing.assert_allclose(
        np.cov(solution.sample(5000, 0)[:, 1:3].T), correlated.cov, atol=0.25
    )


@pytest.mark.parametrize("name", ["kl", "chi_squared"])
def test_samples_and_means_of_models(name):
    solution = nt.solve(explored_bowl(), name, [0.05, 1.0])
    models = solution.sample(4000, seed=0)
    assert models.shape == (2, 4000, 6)
    np.testing.assert_allclose([bowl(own).mean() for own in models], solution.risk, rtol=0.03)
    np.testing.assert_allclose(solution.expect(bowl), solution.risk, rtol=1e-12)
    if name == "kl":
        means = CENTRE / (1 + solution.lam[:, None])
        np.testing.assert_allclose(solution.expect(lambda m: m), means, atol=0.06)
    with pytest.raises(nt.InvalidParameterError, match="must return"):
        solution.expect(np.mean)


def test_the_other_sense_is_the_negated_loss():
    rewards = nt.explore(lambda m: -bowl(m), normal(6), 0.02, seed=0, particles=1024, sense="max")
    for name in ("kl", "hellinger"):
        ours, other = (
            nt.solve(rewards, name, 0.1, sense="max"),
            nt.solve(explored_bowl(), name, 0.1),
        )
        assert (ours.risk, ours.standard_error) == pytest.approx(
            (-other.risk, other.standard_error)
        )


def test_nothing_answers_past_what_was_explored():
    data = explored_bowl()
    assert nt.trace(data, "kl").span[0] == nt.default_span(data, "kl")[0] == data.lam
    assert nt.calibrate(data, "kl", distance=3.0).distance == pytest.approx(3.0)
    assert nt.risk_bounds(data, "kl", 3.0).lower.lam > data.lam
    faint = nt.Divergence(
        lambda x: x * np.log(x) / 100, lambda x: (np.log(x) + 1) / 100, lambda x: 0.01 / x
    )
    for ask in (
        lambda: nt.solve(data, "kl", [1.0, 0.01]),
        lambda: nt.solve(data, faint, 0.02),
        lambda: nt.posterior(data, "kl", 0.01),
        lambda: nt.trace(data, "chi_squared", (0.01, 1)),
        lambda: nt.calibrate(data, "kl", distance=12.0),
        lambda: nt.calibrate(data, "kl", distance=1e3, unreachable="nearest"),
        lambda: nt.calibrate(data, "kl", effective_samples=5),
        lambda: nt.dual_objective(data, "kl", 0.01, 0.0),
        lambda: nt.risk_bounds(data, "kl", 1e3).lower,
        lambda: nt.risk_bounds(data, "kl", 0.1).upper,
        lambda: nt.solve(data, "kl", 1.0, sense="max"),
    ):
        with pytest.raises(nt.NotExploredError):
            ask()
    for ask in (
        data.sketch_bytes,
        lambda: nt.Losses.concat([data, data]),
        lambda: nt.risk_bounds(data, confidence=0.9),
    ):
        with pytest.raises(nt.InputError):
            ask()


def test_a_loss_with_no_floor():
    data = nt.explore(lambda m: m.sum(1), normal(2), 0.5, seed=0)
    assert_log_z(data, 4.0)
    with pytest.raises(nt.NotExploredError, match="still improving"):
        nt.solve(data, "hellinger", 100.0)
    with pytest.raises(nt.NoSolutionError, match="unbounded"):
        nt.explore(lambda m: m[:, 0], stats.t(3), 100.0, seed=0)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"budget": 10_000}, nt.NotExploredError, "budget of 10,000"),
        ({"loss": lambda m: np.where(m[:, 0] > 2, np.nan, 1)}, nt.InvalidLossesError, "is nan at"),
        ({"loss": lambda m: m[:, :1]}, nt.InvalidLossesError, r"shape \(2048, 1\)"),
        ({"loss": lambda m: (m**2).sum()}, nt.InvalidLossesError, "one number for each row"),
        ({"loss": lambda m: np.ones(len(m))}, nt.InvalidLossesError, "loss that varies"),
        ({"loss": lambda m: np.full(len(m), np.inf)}, nt.NotExploredError, "only 0 of"),
        ({"loss": [1.0, 2.0]}, nt.InvalidParameterError, "must be a function"),
        ({"prior": stats.dirichlet([1, 1])}, nt.InvalidParameterError, "univariate SciPy"),
        ({"prior": stats.norm(np.zeros((2, 3)))}, nt.InvalidParameterError, "one-dimensional"),
        ({"lam": 0}, nt.InvalidParameterError, "positive"),
        ({"particles": 10}, nt.InvalidParameterError, "at least 512"),
    ],
)
def test_bad_input(change, error, message):
    with pytest.raises(error, match=message):
        nt.explore(**{"loss": bowl, "prior": normal(6), "lam": 0.01, "seed": 0} | change)


def test_seeds_counts_and_progress(capsys):
    sizes, reports = [], []

    def counted(models):
        sizes.append(len(models))
        losses = bowl(models)
        models[:] = 0  # a loss may spoil its argument
        return losses

    data = nt.explore(
        counted, normal(6), 0.02, seed=0, particles=1024, progress=lambda *now: reports.append(now)
    )
    assert data.id == explored_bowl().id != explored_bowl(1).id
    assert data.evaluations == sum(sizes) > reports[-1][1]
    assert reports[-1][0] == pytest.approx(0.02)
    np.testing.assert_array_equal(bowl(data.models), data.values)
    assert not capsys.readouterr().err
    nt.explore(bowl, normal(6), 1.0, progress=True)
    assert "evaluations" in capsys.readouterr().err


def test_saving_and_loading(tmp_path):
    data, path = explored_bowl(), tmp_path / "run.npz"
    data.save(path)
    before = nt.solve(data, "hellinger", 0.1)
    for loaded in (nt.Exploration.load(path), pickle.loads(pickle.dumps(data))):
        after = nt.solve(loaded, "hellinger", 0.1)
        assert (after.to_dict(), loaded.evaluations) == (before.to_dict(), data.evaluations)
        np.testing.assert_array_equal(after.sample(5, seed=0), before.sample(5, seed=0))

    with np.load(path) as archive:
        arrays = dict(archive)
    assert sorted(arrays) == [  # version 1, which every later release must open
        *("best_error", "evaluations", "islands", "lam", "log_weights", "losses", "models"),
        *("normtrace_exploration", "sign"),
    ]
    whole = path.read_bytes()
    for damaged in (b"", whole[:-100], whole[:9000] + b"x" * 8 + whole[9008:]):
        path.write_bytes(damaged)
        with pytest.raises(nt.InvalidLossesError, match="damaged"):
            nt.Exploration.load(path)
    np.savez(path, **arrays | {"normtrace_exploration": 2})
    with pytest.raises(nt.InvalidLossesError, match="upgrade"):
        nt.Exploration.load(path)


def test_plain_samples_have_no_models():
    solution = nt.solve([0.0, 1.0], "kl", 1.0)
    assert solution.atom == 0
    for ask in (lambda: solution.sample(1), lambda: solution.expect(np.sin)):
        with pytest.raises(nt.InvalidParameterError, match=r"nt\.explore"):
            ask()
