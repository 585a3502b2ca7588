"""Every generator on awkward datasets, against answers from mpmath."""

import numpy as np
import pytest

import normtrace as nt
from tests.solver.reference import CASES, assert_matches, least_of

MAY_BE_SOLVED = "vanishing_weight", "lone_minimum"  # at one λ; all else is read from polynomials


def case_id(case):
    return f"{case['case']}-{case['divergence']}-{case['alpha']}"


@pytest.mark.parametrize("path", ["plain", "warm-started", "sketched"])
@pytest.mark.parametrize("case", CASES, ids=case_id)
def test_case(case, path):
    repeats = {"plain": 1, "warm-started": 599 // len(case["losses"]), "sketched": 3001}[path]
    generator, lams = nt.divergence(case["divergence"], case["alpha"]), case["lambdas"]
    weights = case["weights"] and np.tile(case["weights"], repeats)
    data = nt.Losses(np.tile(case["losses"], repeats), weights)
    least = least_of(case["losses"], case["weights"])
    curve = nt.trace(data, generator, span=(min(lams), max(lams)))

    assert_matches(nt.solve(data, generator, lams), case, least)
    assert_matches(curve.at(lams), case, least)
    if not generator.clipped:
        # In this span, no λ of the case is an end or a node of its piece.
        wider = nt.trace(data, generator, span=(min(lams) / 1.3, max(lams) * 1.7))
        read = wider.at(lams)
        assert_matches(read, case, least)
        assert read.diagnostics.pieces > 0
        assert read.diagnostics.unverified_pieces <= (case["case"] in MAY_BE_SOLVED)
        np.testing.assert_array_equal(wider(lams), read.normalization)
    # With this many points, clipped generators go through the sorted tree.
    many = curve.at(np.tile(lams, (8, 1)))
    assert_matches(many[-1], case, least)

    probabilities = nt.posterior(data, generator, lams)
    np.testing.assert_allclose(probabilities.sum(-1), 1, rtol=1e-12)
    np.testing.assert_allclose(probabilities, many[0].probabilities(), rtol=1e-9, atol=1e-13)
