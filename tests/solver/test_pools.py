"""Pooled datasets. Where `direct` is the reference, a test checks consistency only."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import normtrace as nt
from tests.solver.reference import assert_matches, direct

RNG = np.random.default_rng(31)
VALUES = [RNG.normal(shift, size=size) for shift, size in ((0, 3000), (-2, 10), (5, 900))]
WEIGHTS = [None, 50 * RNG.random(10), RNG.random(900)]
JOINED, ALL_WEIGHTS = np.concatenate(VALUES), np.concatenate([np.ones(3000), *WEIGHTS[1:]])
LAMS = np.geomspace(0.05, 50, 10)


@pytest.mark.parametrize("generator", ["kl", "hellinger", "chi_squared"])
def test_a_pool_is_its_joined_arrays(generator):
    parts = [nt.Losses(*pair) for pair in zip(VALUES, WEIGHTS, strict=True)]
    alone = nt.solve(parts[0], generator, LAMS).risk  # for χ², this sorts it about its own least
    pool = nt.Losses.concat([nt.Losses.concat(parts[:2]), parts[2]])
    found = nt.solve(pool, generator, LAMS)
    assert_matches(found, direct(JOINED, generator, LAMS, ALL_WEIGHTS), JOINED.min())
    expected = nt.posterior(JOINED, generator, LAMS[3], weights=ALL_WEIGHTS)
    assert_allclose(found[3].probabilities(), expected, rtol=1e-10, atol=1e-18)
    assert_allclose(found[:2].expect(JOINED), found.risk[:2], rtol=1e-11)
    assert pool.id == nt.Losses(JOINED, ALL_WEIGHTS).id
    assert_allclose(nt.solve(parts[0], generator, LAMS).risk, alone, rtol=1e-13)


def test_smooth_questions_load_no_part():
    parts = [nt.Losses(own).without_samples(lambda: pytest.fail("loaded")) for own in VALUES]
    pool = nt.Losses.concat(parts)
    assert_matches(
        nt.trace(pool, "kl", (0.05, 50)).at(LAMS), direct(JOINED, "kl", LAMS), JOINED.min()
    )
    assert (
        nt.risk_bounds(pool, tail=0.1).upper.risk
        > pool.summary.mean
        == pytest.approx(JOINED.mean())
    )


@pytest.mark.parametrize("offsets", [(0, 1), (-900, -901), (0, -800), (200, -600)])
def test_weights_of_any_scale_are_pooled_as_they_are(offsets):
    losses, logs = [np.array([900.0, 901]), np.array([0.0, 1, 2])], [np.zeros(2), np.zeros(3)]
    logs = [own + offset for own, offset in zip(logs, offsets, strict=True)]
    parts = [nt.Losses(a, log_weights=b) for a, b in zip(losses, logs, strict=True)]
    pool = nt.Losses.concat(nt.Losses.from_sketch(p.sketch_bytes(), lambda p=p: p) for p in parts)
    expected = softmax(np.concatenate(logs) - np.concatenate(losses) / 1.125)
    assert_allclose(nt.posterior(pool, "kl", 1.125), expected, rtol=1e-12)


def test_nothing_to_pool():
    with pytest.raises(nt.InvalidLossesError, match="at least one part"):
        nt.Losses.concat([])
