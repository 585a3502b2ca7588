"""The polynomials that a smooth curve is read from."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import normtrace as nt
from normtrace._solve import interpolant, piecewise
from normtrace._solve.sketched import Sketched
from tests.solver.reference import SMOOTH, assert_matches, direct

RNG = np.random.default_rng(0)
LOSSES, WEIGHTS = RNG.lognormal(size=3000), RNG.lognormal(size=3000)


def anywhere(curve, count=200):
    curve(curve.span[1])  # or these λ would be its first question, which is solved
    return np.exp(np.random.default_rng(1).uniform(*np.log(curve.span), count))


@pytest.mark.parametrize("generator", SMOOTH, ids=str)
@pytest.mark.parametrize("offset", [0, -1e9])
def test_every_field_is_read_without_solving(generator, offset, monkeypatch):
    losses = LOSSES + offset
    curve = nt.trace(losses, generator, weights=WEIGHTS)
    lams = anywhere(curve)
    lams = [lam for lam in lams if curve.at(lam).diagnostics.pieces]
    assert len(lams) >= 198  # beside a pole, a sliver of the span may be left to solve
    monkeypatch.delattr(Sketched, "_solve_on_sketch")
    read = curve.at(lams)
    assert_matches(read, direct(losses, generator, np.array(lams), WEIGHTS), losses.min())
    assert_array_equal(curve(lams), read.normalization)


@pytest.mark.parametrize("generator", ["kl", "hellinger", "jeffreys"])
@pytest.mark.parametrize("sense", ["min", "max"])
def test_the_rest_of_a_solution_is_that_of_solve(generator, sense):
    losses = np.log(LOSSES)
    if generator != "jeffreys":
        losses[:30] = np.inf if sense == "min" else -np.inf
    curve = nt.trace(losses, generator, weights=WEIGHTS, sense=sense)
    lams = anywhere(curve, 60)
    read, solved = curve.at(lams), nt.solve(losses, generator, lams, weights=WEIGHTS, sense=sense)
    assert read.diagnostics.pieces > 0
    assert_allclose(read.probabilities().sum(-1), 1, rtol=1e-12)
    assert_allclose(read.probabilities(), solved.probabilities(), rtol=1e-10, atol=1e-300)
    assert_allclose(read.expect(WEIGHTS), solved.expect(WEIGHTS), rtol=1e-11)
    assert_allclose(read.density([0.0, 1.0]), solved.density([0.0, 1.0]), rtol=1e-10)
    assert 0 < np.isnan(solved.standard_error).sum() < len(lams)
    for name in ("risk", "distance", "standard_error", "effective_samples"):
        assert_allclose(getattr(read, name), getattr(solved, name), rtol=1e-9)
    assert_array_equal(read.why_withheld, solved.why_withheld)


@pytest.mark.parametrize("name", ["normalization", "tilted_risk"])
def test_the_ode_catches_a_damaged_piece(name, monkeypatch):
    """The damage is smooth, so the last coefficients do not show it."""
    curve, fit = nt.trace(LOSSES, "kl", (0.5, 1.0)), piecewise.fit

    def damaged(values):
        coefficients = fit(values)
        coefficients[:, interpolant.Series._fields.index(name), 2] += 1e-7
        return coefficients

    monkeypatch.setattr(piecewise, "fit", damaged)
    lams = anywhere(curve)
    read = curve.at(lams)
    assert read.diagnostics.pieces == 0 < read.diagnostics.unverified_pieces
    assert_matches(read, direct(LOSSES, "kl", lams), LOSSES.min())

    monkeypatch.setattr(interpolant, "MAX_DEFECT", 1.0)
    unchecked = nt.trace(LOSSES, "kl", curve.span)
    assert unchecked.diagnostics.unverified_pieces == 0
    assert unchecked.diagnostics.largest_defect > 1e-8


def test_a_kink_at_a_pole_is_solved():
    losses, weights = np.array([0.0, 1.0, 2.0]), np.array([1e-40, 1.0, 1.0])
    curve = nt.trace(losses, "reverse_kl", (0.1, 10), weights=weights)
    lams = 4 / 3 * np.array([0.5, 0.999, 1.001, 2])  # the least loss drops out at 1 / E(1/L)
    assert_matches(curve.at(lams), direct(losses, "reverse_kl", lams, weights), 0)
    assert curve.at(lams[1]).diagnostics.unverified_pieces == 1
    assert curve.at(lams[[0, 3]]).diagnostics.unverified_pieces == 0


def test_weights_beyond_float64():
    losses = np.linspace(0, 60, 400) ** 2
    logs = -((60 - np.sqrt(losses)) ** 2)
    curve = nt.trace(losses, "kl", (1e-3, 1e3), log_weights=logs)
    lams = anywhere(curve)
    exact = lams * (logsumexp(logs - losses / lams[:, None], axis=1) - logsumexp(logs) - 1)
    assert_allclose(curve(lams), exact, rtol=1e-12)
    assert_allclose(curve.at(lams).probabilities().sum(-1), 1, rtol=1e-12)
    assert curve.diagnostics.pieces > 0 < curve.diagnostics.unverified_pieces


def test_a_refused_lambda_is_refused_however_it_is_asked():
    curve = nt.trace([0.0, 1.0], "hellinger", (1e-3, 1e3), log_weights=[-2000, 0])
    for ask in (curve, curve.at):
        with pytest.raises(nt.PrecisionError):
            ask(0.5)
    assert curve(50.0) == pytest.approx(-1, rel=1e-12)
    assert curve.at(50.0).diagnostics.pieces == 1


def test_a_tight_rtol_makes_no_more_pieces_than_fit_the_span():
    curve = nt.trace(LOSSES, "kl", (1e-3, 1e3), rtol=1e-10)
    assert curve.diagnostics.rhs_calls > 300
    assert curve.diagnostics.pieces <= 20
