"""The building blocks, against exact sums and NumPy."""

import math

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_max_ulp

from normtrace._arrays import frozen
from normtrace._kernels import ordering
from normtrace._kernels.blocks import NONE
from normtrace._kernels.constants import WIDTH
from normtrace._kernels.elementary import exp_pair, log_pair
from normtrace._sketch.sketch import merge_sketches, sketch

RNG = np.random.default_rng(8)
SIZE = 30_000
DISTRIBUTIONS = {
    "normal": RNG.normal(size=SIZE),
    "sorted": np.sort(RNG.lognormal(size=SIZE)),
    "cauchy": RNG.standard_cauchy(SIZE),
    "ties": RNG.integers(0, 3, SIZE) * 0.37,
    "many octaves": 10 ** RNG.uniform(-310, 200, SIZE),
    "cluster": np.append(0, 1.9 + 1e-12 * RNG.random(SIZE - 1)),
}


def test_exp_and_log_are_good_to_two_ulps():
    @numba.njit
    def evaluate(z, x, small):
        grown = [exp_pair(value) for value in z]
        return grown, [log_pair(v, v - 1) for v in x], [log_pair(1 + v, v) for v in small]

    small = RNG.uniform(-1, 1, 5000) * 10 ** RNG.uniform(-20, -0.6, 5000)
    z, x = np.append(RNG.uniform(-708, 709, 5000), 12 * small), 10 ** RNG.uniform(-307, 308, 5000)
    grown, logs, near_one = evaluate(z, x, small)
    assert_array_max_ulp(np.array(grown), np.array([np.exp(z), np.expm1(z)]).T, 2)
    assert_array_max_ulp(np.array(logs), np.log(x), 2)
    assert_array_max_ulp(np.array(near_one), np.log1p(small), 2)


@pytest.mark.parametrize("shards", [1, 9])
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_a_sketch_sums_smooth_functions_to_rounding(name, shards):
    values, weights = DISTRIBUTIONS[name], RNG.random(SIZE)
    pieces = zip(np.array_split(values, shards), np.array_split(weights, shards), strict=True)
    parts = [sketch(frozen(own), frozen(masses), 1.0, own.min()) for own, masses in pieces]
    merged = merge_sketches([merge_sketches(parts[::2]), *parts[1::2]])
    for nodes in (merged.fine, merged.coarse):
        for pole in (1e-30, 1e-3, 1.0, 1e6):
            exact = 1 / (pole + (values - values.min()))
            sketched = 1 / (pole + nodes.values)
            assert_allclose(
                math.fsum(nodes.weights * sketched), math.fsum(weights * exact), rtol=2e-14
            )
            assert_allclose(
                math.fsum(nodes.squares * sketched), math.fsum(weights**2 * exact), rtol=2e-14
            )


def test_ten_million_ties_lose_no_digits():
    nodes = sketch(frozen(np.full(10**7, 0.7)), frozen(np.full(10**7, 0.1)), 1.0, 0.0).fine
    assert_allclose([nodes.weights.sum(), nodes.weights @ nodes.values], [1e6, 7e5], rtol=1e-14)
    assert len(sketch(NONE, NONE, 1.0, 0.0).fine.values) == 1


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_the_rough_order_keeps_every_sample_near_its_place(name):
    losses = DISTRIBUTIONS[name] - DISTRIBUTIONS[name].min()
    target, ends = np.empty((2, SIZE)), np.empty(ordering.MAX_BUCKETS + 3, np.int64)
    stack = np.empty((SIZE // WIDTH + 1, 2), np.int64)
    ordering.order_roughly(np.array([losses, np.arange(SIZE)]), target, ends, stack)
    assert np.array_equal(np.sort(target[1]), np.arange(SIZE))
    assert np.array_equal(target[0], losses[target[1].astype(int)])
    assert np.all(np.maximum.accumulate(target[0])[:-WIDTH] <= target[0, WIDTH:])
