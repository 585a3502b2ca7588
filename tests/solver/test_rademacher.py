import itertools
import math
import tracemalloc

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

import normtrace as nt
from normtrace import rademacher as r

RNG = np.random.default_rng(11)
VECTORS, MATRICES, PRIOR = RNG.normal(size=(8, 6)), RNG.normal(size=(8, 3, 4)), RNG.random(6)
SIGNS = np.array(list(itertools.product([-1, 1], repeat=8))) / 8
PAIRS = {
    "power": (r.power_pair(3), (6,), None),
    "squared": (r.squared_norm_pair(1.4), (6,), lambda u: np.linalg.norm(u, 3.5)),
    "schatten": (
        r.squared_norm_pair(1.25, schatten=True),
        (3, 4),
        lambda u: np.linalg.norm(np.linalg.svdvals(u), 5),
    ),
    "entropy": (r.entropy_pair(PRIOR), (6,), lambda u: np.abs(u).max()),
}


@pytest.mark.parametrize("name", PAIRS)
def test_fenchel_young_and_smoothness(name):
    pair, shape, measure = PAIRS[name]
    for u, step in RNG.normal(size=(100, 2, *shape)):
        v = u + step * RNG.random()
        w = pair.gradient(u)
        assert pair.regularizer(w) + pair.conjugate(u) == pytest.approx(np.sum(w * u), abs=1e-12)
        gap = pair.regularizer(w) + pair.conjugate(v) - np.sum(w * v)
        assert gap > 0
        if measure:
            assert gap <= pair.smoothness * measure(v - u) ** 2


def test_dual_norms():
    assert [r.dual_exponent(p) for p in (1, 2, 3, math.inf)] == [math.inf, 2, 1.5, 1]
    assert r.norm([3e200, -4e200], 2) == pytest.approx(5e200)
    assert r.schatten_norm(MATRICES[0], 1) == pytest.approx(np.linalg.norm(MATRICES[0], "nuc"))


def kl_supremum(scores, q, radius):
    def dual(log_lam):
        return math.exp(log_lam) * (radius + logsumexp(scores / math.exp(log_lam), b=q))

    return minimize_scalar(dual, bounds=(-20, 20), options={"xatol": 1e-9}).fun


def assert_estimates(estimate, exact):
    assert abs(estimate.value - exact) < 3.5 * estimate.standard_error < 0.03 * exact


def test_a_kl_ball_against_all_sign_vectors():
    q = PRIOR / PRIOR.sum()
    suprema = np.array([kl_supremum(scores, q, 0.3) for scores in SIGNS @ VECTORS])
    estimate = r.estimate(VECTORS, "kl", 0.3, weights=PRIOR, draws=5000)
    assert_estimates(estimate, suprema.mean())
    deviation = (suprema - SIGNS @ VECTORS @ q).std()
    assert estimate.standard_error == pytest.approx(deviation / 5000**0.5, rel=0.05)
    assert suprema.mean() <= r.entropy_bound(VECTORS, 0.3, q).value


def test_a_small_chi_squared_ball_and_a_saturated_one():
    scores = SIGNS @ VECTORS
    assert_estimates(
        r.estimate(VECTORS, "chi_squared", 0.01, draws=5000), 0.1 * scores.std(1).mean()
    )
    assert_estimates(r.estimate(VECTORS, "hellinger", 2, draws=5000), scores.max(1).mean())


@pytest.mark.parametrize(
    ("data", "p", "dual", "bound"),
    [
        (VECTORS, 2, 2, r.l2_bound(VECTORS, 3)),
        (VECTORS, 1.25, 5, r.lp_bound(VECTORS, 1.25, 3)),
        (VECTORS, 1, math.inf, r.l1_bound(VECTORS, 3)),
        (VECTORS[:, :1], 1, math.inf, r.l1_bound(VECTORS[:, :1], 3)),
        (MATRICES, 1.5, 3, r.schatten_bound(MATRICES, 1.5, 3)),
        (MATRICES, 1, math.inf, r.trace_norm_bound(MATRICES, 3)),
    ],
)
def test_norm_balls_against_all_sign_vectors(data, p, dual, bound):
    scores = np.tensordot(SIGNS, data, 1)
    sizes = scores if data.ndim == 2 else np.linalg.svdvals(scores)
    exact = 3 * np.linalg.norm(sizes, dual, axis=1).mean()
    estimate = r.estimate_norm_ball(data, p, 3, draws=10_000)
    assert_estimates(estimate, exact)
    assert max(exact, estimate.value) <= bound.value < 3 * exact


def test_matrix_entropy_against_all_sign_vectors():
    squares = MATRICES[:, :, :3]
    scores = np.tensordot(SIGNS, squares + squares.swapaxes(1, 2), 1) / 2
    exact = np.mean([kl_supremum(values, 1 / 3, 0.2) for values in np.linalg.eigvalsh(scores)])
    assert exact <= r.matrix_entropy_bound(squares, 0.2).value < 3 * exact


def test_the_constants_are_kakades():
    signs = np.sign(RNG.normal(size=(50, 16)))
    assert r.general_bound(2, 3, 6, 4) == pytest.approx(6)
    assert r.l2_bound(signs, 3).value == pytest.approx(3 * 4 / 50**0.5)
    assert r.lp_bound(signs, 4 / 3, 3).value == pytest.approx(3 * 2 * (3 / 50) ** 0.5)
    assert r.entropy_bound(signs, 0.3, np.ones(16)).value == pytest.approx(
        (2 * 16 * 0.3 / 50) ** 0.5
    )
    assert r.l1_bound(signs, 3).value == pytest.approx(3 * (2 * math.log(32) / 50) ** 0.5)


def test_it_is_seeded_and_its_memory_is_flat():
    assert r.estimate(VECTORS, "kl", 0.1, seed=3) == r.estimate(VECTORS, "kl", 0.1, seed=3)
    assert r.estimate(VECTORS, "kl", 0.1, seed=3) != r.estimate(VECTORS, "kl", 0.1, seed=4)
    peaks = []
    for draws in (3000, 30_000):
        tracemalloc.start()
        r.estimate(VECTORS, "kl", 0.1, draws=draws)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_the_risk_bound_covers_the_whole_ball():
    """Models are coins, so the largest gap over the ball is known exactly. With this many of
    them, the bound without its complexity term would fail."""
    rng, size, models, trials = np.random.default_rng(12), 100, 3000, 30
    covered = covered_without = 0
    for trial in range(trials):
        losses = (rng.random((size, models)) < 0.3).astype(float)
        worst = nt.risk_bounds(losses.mean(0), "kl", 6.0).lower.risk
        complexity = r.estimate(losses, "kl", 6.0, draws=20, seed=trial)
        bound = r.risk_bound(worst, complexity, loss_range=(0, 1), confidence=0.9)
        covered += bound >= 0.3
        covered_without += worst + math.sqrt(math.log(10) / (2 * size)) >= 0.3
    assert covered >= 0.9 * trials > covered_without


def test_the_risk_bound_pays_for_few_draws():
    def gap(draws):
        return r.risk_bound(0.0, r.Complexity(0.01, 10_000, draws=draws), loss_range=(0, 2))

    assert gap(None) == pytest.approx(0.02 + 6 * math.sqrt(math.log(40) / 20_000))
    assert gap(4) == pytest.approx(0.02 + 10 * math.sqrt(math.log(60) / 20_000))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: r.lp_bound(VECTORS, 1, 1), "use l1_bound"),
        (lambda: r.schatten_bound(MATRICES, 2.5, 1), "1 < p ≤ 2"),
        (lambda: r.schatten_bound(VECTORS, 2, 1), "rows, columns"),
        (lambda: r.l2_bound(VECTORS, -1), "radius is -1"),
        (lambda: r.entropy_bound(VECTORS, 1, -PRIOR), "prior"),
        (lambda: r.matrix_entropy_bound(MATRICES, 1), "square"),
        (lambda: r.estimate([[0, np.inf]], "kl", 1), r"index \(0, 1\)"),
        (lambda: r.estimate(VECTORS, "kl", 1, draws=1), "draws"),
        (lambda: r.estimate_norm_ball(VECTORS, 0.5, 1), "at least 1"),
        (lambda: r.risk_bound(0, r.estimate(VECTORS, "kl", 1), loss_range=(0, 1)), "outside"),
        (lambda: r.risk_bound(0, r.entropy_bound(VECTORS, 1), loss_range=(0, 1)), "outside"),
        (lambda: r.risk_bound(0, 0.1, loss_range=(0, 1)), r"Complexity\(value, size\)"),
        (lambda: r.estimate(VECTORS, "kl", 1, seed=-1), "seed"),
        (lambda: r.estimate_norm_ball(VECTORS, "inf", 1), "math.inf"),
        (
            lambda: r.risk_bound(0, r.l2_bound(VECTORS, 1), loss_range=(0, 1), confidence=1),
            "0 and 1",
        ),
    ],
)
def test_parameters_outside_a_bounds_range(call, message):
    with pytest.raises(nt.InputError, match=message):
        call()
