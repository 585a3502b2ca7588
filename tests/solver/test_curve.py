import math
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import normtrace as nt
from tests.solver.reference import CLIPPED, EVERY, SMOOTH, assert_matches, direct

RNG = np.random.default_rng(0)
LOSSES = RNG.lognormal(size=20_000)
ORDINARY = {
    "log-normal": LOSSES,
    "normal": RNG.normal(size=150_000),
    "cauchy": RNG.standard_cauchy(20_000),
    "tied": RNG.binomial(30, 0.4, 20_000) / 7,
}


@pytest.mark.parametrize("generator", SMOOTH, ids=str)
def test_the_ode_alone_converges(generator):
    lams = np.geomspace(1e-3, 1e3, 50)
    exact = nt.solve(LOSSES, generator, lams).normalization
    size = np.abs(exact + LOSSES.min()) + lams * abs(nt.divergence(generator).shift)
    errors = []
    for rtol in (1e-3, 1e-6, 1e-9):
        predicted = nt.trace(LOSSES, generator, (1e-3, 1e3), rtol=rtol).at(lams, correct=False)
        errors.append(np.max(np.abs(predicted.normalization - exact) / size))
    assert errors[0] > 20 * errors[1] > 400 * errors[2] > 0
    assert errors[2] < 1e-6


@pytest.mark.parametrize("generator", EVERY, ids=str)
@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_data_match_a_direct_solve(name, generator):
    losses = ORDINARY[name]
    curve = nt.trace(losses, generator)
    lams = curve.grid(12)
    assert_matches(curve.at(lams), direct(losses, generator, lams), losses.min())
    if generator in SMOOTH:
        assert curve.diagnostics.raw_points == 0


def test_diagnostics_tell_the_work():
    losses, weights = np.append(0, 1.9 + 1e-6 * RNG.random(5000)), np.append(1e-30, np.ones(5000))
    curve = nt.trace(losses, "kl", (0.02, 5.0), weights=weights)
    sharp, flat = (curve.at(lam).diagnostics for lam in (0.03, 4.0))
    assert sharp.raw_points > flat.raw_points == 0
    assert sharp.pieces == flat.pieces == 1
    whole = curve.diagnostics
    assert whole.anchor_lam == 5.0
    assert whole.anchor_normalization == pytest.approx(curve(5.0), rel=1e-13)
    assert whole.rhs_calls > 0
    assert whole.pieces > 2
    assert whole.raw_points >= sharp.raw_points
    assert whole.largest_correction >= sharp.largest_correction > 0
    assert 1e-10 >= whole.largest_defect >= sharp.largest_defect > 0


def test_a_clipped_curve_counts_what_it_solves():
    curve = nt.trace(LOSSES, "chi_squared", (0.01, 1.0))
    assert curve.at([0.02, 0.5]).diagnostics.raw_points == 2
    assert curve.at(0.1).diagnostics.raw_points == 1
    whole = curve.diagnostics
    assert (whole.raw_points, whole.pieces, whole.unverified_pieces) == (3, 0, 0)
    assert whole.largest_correction > 0


@pytest.mark.parametrize("generator", EVERY, ids=str)
@pytest.mark.parametrize("size", [7, 20_000])
def test_the_default_span_covers_the_change_in_any_units(generator, size):
    losses = LOSSES[:size]
    curve = nt.trace(losses, generator)
    sharp, flat = curve.at(curve.span).probabilities().max(-1)
    assert 0.97 < sharp < 0.999
    assert 1.005 < flat * size < 1.02
    for scale in (1e-120, 1e120):
        scaled = nt.default_span((losses + 3) * scale, generator)
        assert_allclose(scaled, np.multiply(curve.span, scale), rtol=0.05)


@pytest.mark.parametrize("generator", CLIPPED, ids=str)
@pytest.mark.parametrize("size", [7, 20_000])
def test_lambda_star_is_where_the_largest_loss_drops_out(generator, size):
    losses = LOSSES[:size]
    star = nt.trace(losses, generator).lambda_star
    below, above = (nt.solve(losses, generator, star * factor) for factor in (1 - 1e-11, 1 + 1e-11))
    assert not below.admissible
    assert below.probabilities()[losses.argmax()] == 0
    assert above.admissible
    assert above.probabilities().min() > 0


def test_lambda_star_by_formula():
    losses = np.array([0.0, 1.0, 3.0])
    expected = 2 * np.mean((3 - losses) ** 0.5) ** 2
    assert nt.trace(losses, nt.Alpha(3)).lambda_star == pytest.approx(expected, rel=1e-14)
    assert nt.trace(losses, "hellinger").lambda_star == 0
    assert nt.trace([0, 1, math.inf], "chi_squared").lambda_star == math.inf


@pytest.mark.parametrize(("alpha", "lam", "slope"), [(2, 0.5, 0.0), (3, 0.5, 0.5)])
def test_the_slope_at_a_kink_is_from_the_right(alpha, lam, slope):
    solution = nt.solve([0, 1], nt.Alpha(alpha), lam)
    assert solution.slope == pytest.approx(slope, abs=1e-12)
    assert not solution.admissible


def test_shapes_order_and_ends():
    curve = nt.trace(LOSSES, "hellinger", (1e-3, 1e3))
    lams = np.array([[5.0, 0.1], [5.0, np.nextafter(1e3, 2e3)]])
    assert isinstance(curve(1), float)
    assert_allclose(curve(lams), nt.solve(LOSSES, "hellinger", lams).normalization, rtol=1e-13)
    assert curve.at([]).risk.shape == (0,)
    assert curve([]).shape == (0,)
    assert nt.trace(LOSSES, "kl", (2.0, 2.0))(2.0) == pytest.approx(
        nt.solve(LOSSES, "kl", 2.0).normalization
    )


@pytest.mark.parametrize("generator", EVERY, ids=str)
def test_a_span_of_hundreds_of_decades(generator):
    lams = np.geomspace(1e-200, 1e300, 21)
    curve = nt.trace(LOSSES[:50], generator, (lams[0], lams[-1]))
    assert_matches(curve.at(lams), direct(LOSSES[:50], generator, lams), LOSSES[:50].min())


@pytest.mark.parametrize("generator", ["kl", "hellinger", "chi_squared", nt.Alpha(1.05)], ids=str)
@pytest.mark.parametrize("size", [50, 20_000])
def test_the_digits_depend_on_nothing_but_lambda(generator, size):
    def digits(solution):
        return np.array([getattr(solution, name) for name in (*nt.FIELDS, "standard_error")])

    first, second, shared = (nt.trace(LOSSES[:size], generator) for _ in range(3))
    lams = first.grid(40)
    first(lams[0])  # or the grid would be its first question, which is solved
    together = digits(first.at(lams))
    for index in np.random.default_rng(0).permutation(40):
        assert second(lams[index]) == together[0, index]
        assert_array_equal(digits(second.at(lams[index])), together[:, index])
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(shared.at, lams.reshape(8, 5)))
    assert_array_equal(np.hstack([digits(part) for part in parts]), together)
    assert shared.export() == second.export()


@pytest.mark.parametrize("generator", SMOOTH, ids=str)
def test_a_first_grid_is_solved_and_any_other_is_read(generator):
    curve = nt.trace(LOSSES, generator)
    lams = curve.grid(256)
    solved, read, expected = curve.at(lams), curve.at(lams[::-1]), direct(LOSSES, generator, lams)
    assert solved.diagnostics.pieces == 0 < read.diagnostics.pieces
    assert_matches(solved, expected, LOSSES.min())
    assert_matches(read[::-1], expected, LOSSES.min())
    assert_array_equal(curve(lams), solved.normalization)


def test_extra_memory_is_bounded():
    losses = RNG.lognormal(size=10**6)
    nt.trace(LOSSES, "hellinger")(1.0)
    tracemalloc.start()
    curve = nt.trace(losses, "hellinger")
    curve.at(curve.grid())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.5 * losses.nbytes


def test_a_checkpoint_stops_long_work_and_harms_nothing():
    def stop():
        raise TimeoutError

    data = nt.Losses(ORDINARY["normal"])
    with nt.checkpoint(stop), pytest.raises(TimeoutError):
        nt.solve(data, "chi_squared", 0.1)
    assert nt.solve(data, "chi_squared", 0.1).probabilities().sum() == pytest.approx(1)
