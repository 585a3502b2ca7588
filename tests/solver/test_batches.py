"""Batches: the layout of their slices, and targets that some rows cannot meet."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import normtrace as nt
from tests.solver.reference import EVERY

X = np.random.default_rng(3).normal(size=(5, 3))


@pytest.mark.parametrize("index", [[0, 0], [0, 1], [2], slice(1), [True, False, True], ...])
def test_a_slice_of_rows_keeps_the_samples_on_their_axis(index):
    found = nt.solve(X, "kl", 1, axis=0)[index].probabilities()
    assert_allclose(found, softmax(-X, axis=0)[:, index])


def test_one_row_taken_out_has_its_samples_last():
    lams = np.array([[1.0], [2.0]])
    solution, expected = nt.solve(X, "kl", lams, axis=0), softmax(-X / lams[..., None], axis=1)
    assert_allclose(solution[1].probabilities(), expected[1])
    assert_allclose(solution[:, [1, 1]].probabilities(), expected[:, :, [1, 1]])
    for row in (solution[:, 1], solution[..., -2], solution[:, 1][:]):
        assert_allclose(row.probabilities(), expected[:, :, 1])


@pytest.mark.parametrize("generator", EVERY, ids=str)
def test_the_nearest_solution_lets_a_batch_finish(generator):
    rows = [[1, 1], [0, 5]]
    with pytest.raises(nt.UnreachableTargetError, match=r'row 0.*unreachable="nearest"'):
        nt.calibrate(rows, generator, distance=0.1, axis=1)
    found = nt.calibrate(rows, generator, distance=0.1, axis=1, unreachable="nearest")
    assert_array_equal(found.reached, [False, True])
    assert_allclose(found.distance, [0, 0.1])

    ends = nt.calibrate([0, 5], generator, risk=[-1, 1, 4], unreachable="nearest")
    assert_array_equal(ends.reached, [False, True, False])
    assert_allclose(ends.probabilities(), [[1, 0], [0.8, 0.2], [0.5, 0.5]], atol=1e-12)


def test_advice_names_the_other_sense_where_that_works():
    with pytest.raises(nt.UnreachableTargetError, match='use sense="max"'):
        nt.calibrate([1, 2, 6], "kl", risk=4)
    assert nt.calibrate([1, 2, 6], "kl", risk=4, sense="max").risk == pytest.approx(4)
    with pytest.raises(nt.UnreachableTargetError, match='use sense="min"'):
        nt.calibrate([1, 2, 6], "kl", risk=2, sense="max")
    with pytest.raises(nt.UnreachableTargetError, match="nearest"):
        nt.calibrate([1, 2, 6], "kl", risk=7)
    with pytest.raises(nt.InvalidLossesError, match='sense="max" makes it a mask'):
        nt.posterior([0, -np.inf], "kl", 1)
    assert_array_equal(nt.posterior([0, -np.inf], "kl", 1, sense="max"), [1, 0])
