"""Dask arrays, on a real cluster of two worker processes.

These check consistency only: the answers are those that normtrace gives in memory.
"""

import os
import signal
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import normtrace as nt
from normtrace._data.cluster import ClusterStorage
from tests.solver.reference import CASES, assert_matches, direct, least_of

RNG = np.random.default_rng(13)
LOSSES, WEIGHTS = RNG.normal(size=60_000), RNG.random(60_000)
LAMS = np.geomspace(1e-3, 1e3, 24)


@pytest.fixture(scope="module", autouse=True)
def client():
    nt.warm_up()  # so that the workers find the kernels compiled
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def passes(monkeypatch):
    counted, fold = [], ClusterStorage.fold
    monkeypatch.setattr(ClusterStorage, "fold", lambda *args: counted.append(1) or fold(*args))
    return counted


@pytest.mark.parametrize(
    "generator", ["kl", "hellinger", "le_cam", nt.Alpha(1.3), nt.Alpha(3)], ids=str
)
@pytest.mark.parametrize("layout", ["even", "sorted", "gaps"])
def test_the_chunking_changes_nothing(layout, generator, passes):
    losses, weights, chunks = LOSSES.copy(), WEIGHTS.copy(), 13_000
    if layout == "sorted":
        losses, weights = np.sort(losses)[::-1], None
    elif layout == "gaps":  # empty, all masked, weightless and single chunks
        chunks = ((0, 5000, 0, 5000, 1, 49_999, 0),)
        losses[:5000], weights[5000:10_000] = np.inf, 0
    lazy = None if weights is None else da.from_array(weights, chunks=7000)
    solution = nt.trace(da.from_array(losses, chunks), generator, (1e-3, 1e3), weights=lazy).at(
        LAMS
    )
    assert len(passes) <= (10 if nt.divergence(generator).clipped else 1)
    assert_matches(solution, direct(losses, generator, LAMS, weights), least_of(losses, weights))


def test_the_reference_cases_in_sorted_chunks():
    with dask.config.set(scheduler="synchronous"):  # the same tasks, without a round trip each
        for case in CASES:
            weights = case["weights"] and np.repeat(case["weights"], 100)
            losses = da.from_array(np.repeat(case["losses"], 100), chunks=170)
            generator = nt.divergence(case["divergence"], case["alpha"])
            solution = nt.solve(losses, generator, case["lambdas"], weights=weights)
            assert_matches(solution, case, least_of(case["losses"], case["weights"]))


@pytest.mark.parametrize("generator", ["kl", "chi_squared"])
def test_every_question(generator, passes, monkeypatch):
    monkeypatch.setattr("normtrace._data.cluster._FAN_IN", 2)
    lazy = da.from_array(LOSSES, chunks=11_000)
    remote, local = nt.Losses(lazy, WEIGHTS), nt.Losses(LOSSES, WEIGHTS)
    far, near = (nt.calibrate(data, generator, ess_fraction=0.3) for data in (remote, local))
    assert len(passes) <= (7 if generator == "chi_squared" else 1)
    assert far.lam == pytest.approx(near.lam, rel=1e-11)
    assert isinstance(far.probabilities(), da.Array)
    assert_allclose(far.probabilities().compute(), near.probabilities(), rtol=1e-9, atol=1e-15)
    assert far.expect(lazy**2) == pytest.approx(near.expect(LOSSES**2), rel=1e-11)
    far, near = (nt.risk_bounds(data, generator, 2.0).upper.risk for data in (remote, local))
    assert far == pytest.approx(near, rel=1e-12)
    assert remote.id == local.id


@pytest.mark.parametrize(
    "generator", ["chi_squared", "le_cam", nt.Alpha(1.3), nt.Alpha(3)], ids=str
)
@pytest.mark.parametrize("field", ["distance", "ess_fraction", "risk"])
def test_clipped_targets_take_a_few_passes_together(field, generator, passes):
    losses, lams = np.exp(LOSSES), np.array([0.003, 0.05, 0.7])
    target = getattr(nt.solve(losses, generator, lams, axis=0), field)
    found = nt.calibrate(da.from_array(losses, chunks=11_000), generator, **{field: target})
    assert_allclose(found.lam, lams, rtol=1e-10)
    assert len(passes) <= 10


def test_parts_and_weights_that_do_not_fit_are_refused():
    lazy = da.from_array(LOSSES, chunks=11_000)
    with pytest.raises(nt.InvalidWeightsError, match="compute_chunk_sizes"):
        nt.Losses(lazy[lazy > 0], WEIGHTS[LOSSES > 0])
    with pytest.raises(nt.InvalidLossesError, match="must be a pair"):
        nt.Losses.from_parts([dask.delayed(np.asarray)(LOSSES)])


def test_chunks_of_unknown_size():
    lazy = da.from_array(LOSSES, chunks=11_000)
    parts = [dask.delayed(tuple)([LOSSES[LOSSES > 0], None]), dask.delayed(tuple)([[], None])]
    for data in (lazy[lazy > 0], nt.Losses.from_parts(parts)):
        found = nt.posterior(data, "hellinger", 0.5).compute()
        assert_allclose(found, nt.posterior(LOSSES[LOSSES > 0], "hellinger", 0.5), rtol=1e-12)
        solution = nt.solve(data, "hellinger", 0.5)
        assert solution.expect(lazy[lazy > 0]) == pytest.approx(solution.risk, rel=1e-12)


def test_an_error_names_the_global_index():
    losses = LOSSES.copy()
    losses[41_234] = np.nan
    with pytest.raises(nt.InvalidLossesError, match="index 41234 is NaN"):
        nt.Losses(da.from_array(losses, chunks=9000))


@pytest.mark.parametrize("generator", ["hellinger", "chi_squared"])
def test_a_worker_killed_in_mid_job_changes_nothing(tmp_path, generator):
    def die_once(block, marker, block_id):
        if block_id == (6,) and not Path(marker).exists():
            Path(marker).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    lazy, marker = da.from_array(LOSSES, chunks=5000), tmp_path / "killed"
    fragile = lazy.map_blocks(die_once, str(marker), meta=np.empty(0))
    found = nt.trace(fragile, generator, (1e-3, 1e3))(LAMS)
    assert marker.exists()
    assert np.array_equal(found, nt.trace(lazy, generator, (1e-3, 1e3))(LAMS))
