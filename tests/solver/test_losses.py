"""`Losses`: its identity, storage and stored sketches. Most tests here check consistency only."""

import hashlib
import pickle
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import normtrace as nt
from normtrace._data.identity import dataset_id
from normtrace._sketch import sketch_format

RNG = np.random.default_rng(3)
VALUES, WEIGHTS = RNG.normal(size=200_000), RNG.random(200_000)


def test_importing_loads_no_compiler():
    code = "import sys, normtrace._data.identity; assert not {'numba', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_id_is_the_hash_of_the_bytes():
    first, second = (
        hashlib.sha256(a.astype("<f8").tobytes()).hexdigest() for a in (VALUES, WEIGHTS)
    )
    assert nt.Losses(VALUES.astype(">f8")).id == dataset_id(VALUES) == first
    assert nt.Losses(VALUES, WEIGHTS).id == dataset_id(VALUES, WEIGHTS) == f"{first}-{second}"


@pytest.mark.parametrize("size", [5, 200_000])
def test_the_callers_arrays_are_neither_changed_nor_kept(size):
    values, weights = VALUES[:size].copy(), WEIGHTS[:size].copy()
    data = nt.Losses(values, weights)
    curve = nt.trace(values, "chi_squared", weights=weights, sense="max")
    solution = nt.solve(values, "chi_squared", curve.grid(9), weights=weights, sense="max")
    bounds = nt.risk_bounds(values, "kl", 0.1, weights=weights)
    expected, worst = solution.probabilities(), nt.risk_bounds(data, "kl", 0.1).upper.risk
    assert_array_equal([values, weights], [VALUES[:size], WEIGHTS[:size]])
    values[:], weights[:] = np.nan, -1

    for later in (
        solution,
        curve.at(curve.grid(9)),
        nt.solve(data, "chi_squared", curve.grid(9), sense="max"),
    ):
        assert_allclose(later.probabilities(), expected, rtol=1e-9, atol=1e-15)
    assert bounds.upper.risk == pytest.approx(worst, rel=1e-13)
    with pytest.raises(ValueError, match="read-only"):
        data.values[0] = 1


def test_summary():
    summary = nt.Losses([9, 1, 4, np.inf], [0, 1, 2, 1]).summary
    assert summary == nt.Summary(4, 1, 1, 4, pytest.approx(3), True)


@pytest.mark.parametrize("scale", [1e-310, 1e305])
def test_weights_of_any_scale(scale):
    weights = np.ceil(WEIGHTS * 4) * scale
    data = nt.Losses(VALUES, weights)
    expected = nt.solve(VALUES, "kl", 0.5, weights=np.ceil(WEIGHTS * 4)).normalization
    assert nt.solve(data, "kl", 0.5).normalization == pytest.approx(expected, rel=1e-12)
    assert data.id == dataset_id(VALUES, weights)


def test_logits_are_masked_with_minus_infinity():
    logits = np.tile([2.0, -np.inf, 1.0], 30_000)
    most, least = nt.solve(logits, "kl", 1.0, sense="max"), nt.solve(-logits[:3], "kl", 1.0)
    assert most.normalization == pytest.approx(least.normalization, rel=1e-14)


def test_a_stored_sketch_answers_without_the_samples():
    data, loads = nt.Losses(VALUES, WEIGHTS), []
    stored = nt.Losses.from_sketch(data.sketch_bytes(), lambda: loads.append(1) or data)
    assert (stored.id, stored.summary) == (data.id, data.summary)
    for sense in ("min", "max"):
        one, other = (nt.trace(source, "hellinger", sense=sense) for source in (stored, data))
        assert one.at(one.grid()).to_frame().equals(other.at(other.grid()).to_frame())
    assert not loads
    assert nt.solve(stored, "chi_squared", 0.1).risk == nt.solve(data, "chi_squared", 0.1).risk
    assert loads == [1]


def test_a_damaged_or_newer_sketch_is_refused(monkeypatch):
    blob = nt.Losses(VALUES).sketch_bytes()
    for damaged in (b"", blob[:-1], blob[:500] + bytes([blob[500] ^ 1]) + blob[501:]):
        with pytest.raises(nt.StaleSketchError, match="damaged"):
            nt.Losses.from_sketch(damaged, list)
    monkeypatch.setattr(sketch_format, "VERSION", 1)
    with pytest.raises(nt.StaleSketchError, match="version 2"):
        nt.Losses.from_sketch(blob, list)


def test_a_curve_survives_pickling():
    curve = nt.trace(VALUES, nt.Alpha(1.3))
    grid = curve.grid(20)
    assert_allclose(pickle.loads(pickle.dumps(curve))(grid), curve(grid), rtol=1e-14)


@pytest.mark.parametrize("generator", ["hellinger", "chi_squared"])
def test_a_memory_map_is_read_in_place(tmp_path, generator, monkeypatch):
    monkeypatch.setattr("normtrace._data.storage._LARGEST_SHARD", 1 << 16)
    monkeypatch.setattr("normtrace._runtime.threads.CORES", 2)
    values = np.sort(RNG.normal(size=2_000_000).astype(np.float32))
    np.save(tmp_path / "losses.npy", values)
    lams = np.geomspace(0.01, 100, 16)
    expected = nt.solve(values, generator, lams)
    nt.warm_up()
    tracemalloc.start()
    data = nt.Losses(np.load(tmp_path / "losses.npy", mmap_mode="r"))
    found = nt.trace(data, generator, (0.01, 100))(lams)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes
    assert_allclose(found, expected.normalization, rtol=1e-12, atol=1e-13)
    assert data.id == dataset_id(values)


def test_a_stored_sketch_refuses_other_samples():
    losses = np.random.default_rng(15).random(5000)
    blob = nt.Losses(losses).sketch_bytes()
    for other in (losses, nt.Losses(losses[::-1])):
        solution = nt.solve(nt.Losses.from_sketch(blob, lambda other=other: other), "kl", 1.0)
        with pytest.raises(nt.InvalidLossesError, match="that the sketch was made from"):
            solution.probabilities()


@pytest.mark.parametrize("change", [np.negative, np.flip, lambda values: values[:10]])
def test_a_memory_map_that_changes_is_refused(tmp_path, change):
    path, values = tmp_path / "losses.npy", RNG.normal(size=5000)
    np.save(path, values)
    data = nt.Losses(np.load(path, mmap_mode="r"))
    solution = nt.solve(data, "kl", 1.0)
    np.save(path, change(values))
    for read in (solution.probabilities, lambda: data.id):
        with pytest.raises(nt.InvalidLossesError, match="have changed"):
            read()


def test_a_dask_array_that_changes_is_refused():
    import dask

    data = nt.Losses.from_parts([dask.delayed(lambda: (RNG.random(1000), None), pure=False)()])
    with pytest.raises(nt.InvalidLossesError, match="same numbers each time"):
        nt.solve(data, "chi_squared", 0.01)


def test_a_sketch_of_version_1_still_opens():
    """It was made from these samples by the first release."""
    losses = np.arange(1000) / 64
    data = nt.Losses(losses, 1 + losses)
    blob = (Path(__file__).parent / "sketch-v1.bin").read_bytes()
    stored = nt.Losses.from_sketch(blob, lambda: pytest.fail("loaded"))
    assert stored.id == data.id
    for sense, sign in (("min", 1), ("max", -1)):
        tilted = (1 + losses) * np.exp(-sign * losses / 2)
        found = nt.solve(stored, "kl", 2.0, sense=sense).risk
        assert found == pytest.approx(tilted @ losses / tilted.sum(), rel=1e-13)


@pytest.mark.parametrize("first", ["", "nt.solve(losses, 'kl', 1.0)"])
def test_a_thread_that_outlives_the_main_one_gets_its_answer(first):
    program = f"""
import threading, numpy as np, normtrace as nt
losses = np.arange(1e6)
{first}
def late():
    threading.main_thread().join()
    print(round(nt.trace(losses, "kl", (1, 2)).at(1.0).risk, 9))
threading.Thread(target=late).start()
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == str(round(1 / (np.e - 1), 9)), done.stderr
