"""Many Parquet files as one dataset: on this machine's threads, and on a real cluster."""

from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import normtrace as nt
from normtrace.readers import parts
from normtrace_service.cli import inputs
from tests.service.harness import free_port

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"id": range(30_000), "loss": np.sort(RNG.lognormal(size=30_000)), "q": RNG.random(30_000)}
)
WHOLE = nt.Losses(FRAME.loss, FRAME.q)


@pytest.fixture(autouse=True)
def folder(normtrace, monkeypatch):
    monkeypatch.setattr(parts, "_PART_ROWS", 5000)
    Path("data/day=2").mkdir(parents=True)
    FRAME[:0].to_parquet("data/a.parquet")
    FRAME[:1].to_parquet("data/b.parquet")
    FRAME[1:20_000].to_parquet("data/c.parquet", row_group_size=3000)
    FRAME[20_000:][["q", "loss"]].to_parquet("data/day=2/a.parquet")
    Path("data/_SUCCESS").touch()
    Path("data/.c.parquet.crc").write_text("x")


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster


@pytest.mark.parametrize("files", ["data", "data/**/*.parquet", "data/?.parquet data/day=2 data"])
def test_files_are_one_dataset(normtrace, files):
    body = normtrace.json(f"trace {files} -w q -d hellinger --lambdas 0.1 1")
    assert body["dataset"] == WHOLE.id
    expected = nt.solve(WHOLE, "hellinger", [0.1, 1]).normalization
    np.testing.assert_allclose(body["normalization"], expected, rtol=1e-12)


def test_on_a_cluster(normtrace, cluster):
    source = f"data -w q --scheduler {cluster.scheduler_address}"
    traced = normtrace.frame(f"trace {source} -d kl,chi_squared --lambdas 0.5")
    expected = [nt.solve(WHOLE, name, 0.5).risk for name in ("kl", "chi_squared")]
    np.testing.assert_allclose(traced.risk, expected, rtol=1e-11)

    upper = normtrace.json(f"bounds {source} --tail 0.05")["upper"]["risk"]
    assert upper == pytest.approx(nt.risk_bounds(WHOLE, tail=0.05).upper.risk, rel=1e-10)

    normtrace.output(f"calibrate {source} --distance 0.1 --probabilities p.csv")
    expected = nt.calibrate(WHOLE, "kl", distance=0.1).probabilities()
    np.testing.assert_allclose(pd.read_csv("p.csv").kl, expected, rtol=1e-8)

    with Client(cluster) as client:
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(done) == 2
    assert all(done.values())


def test_a_gap_is_named_with_its_file(normtrace, cluster):
    broken = FRAME[1:20_000].reset_index(drop=True)
    broken.loc[12_345, "loss"] = None
    broken.to_parquet("data/c.parquet", row_group_size=3000)
    line = f"trace data -c loss --scheduler {cluster.scheduler_address}"
    assert "c.parquet: row 12346 (index 12345), column 'loss'" in normtrace.error(line)
    assert "29,999 losses" in normtrace.output(f"{line} --drop-missing")


def test_files_cannot_settle_on_different_columns(normtrace):
    pd.DataFrame({"loss": [1.0]}).to_parquet("a.parquet")
    pd.DataFrame({"size": [2.0]}).to_parquet("b.parquet")
    assert "b.parquet: the file has no column 'loss'" in normtrace.error(
        "trace a.parquet b.parquet"
    )


def test_errors(normtrace, monkeypatch):
    monkeypatch.setattr(inputs, "_CONNECT_SECONDS", 0.2)
    Path("a.csv").write_text("1\n2\n")
    assert "no Parquet files" in normtrace.error("trace *.pq")
    assert "--weight-column" in normtrace.error("trace data")
    assert "a.csv: only Parquet files can be read together" in normtrace.error("trace a.csv data")
    nobody = f"tcp://127.0.0.1:{free_port()}"
    assert "no Dask scheduler" in normtrace.error(f"trace data --scheduler {nobody}")


@pytest.mark.parametrize("source", ["out", "out/**/*.parquet*"])
def test_a_folder_gives_the_rows_that_dask_wrote(source):
    frame = dd.from_pandas(FRAME[["loss"]][:120], npartitions=12)
    frame.to_parquet("out")
    Path("out/part.11.parquet").rename("out/part.11.parquet.gzip")
    Path("out/_temporary/0").mkdir(parents=True)
    FRAME[["loss"]][:5].to_parquet("out/_temporary/0/part.0.parquet")
    Path("out/README").write_text("Losses")
    assert parts.read_parts(source).id == nt.Losses(FRAME.loss[:120]).id


def test_probabilities_name_the_file_and_row(normtrace):
    pd.DataFrame({"loss": [1.0, 2]}).to_parquet("a.parquet")
    pd.DataFrame({"loss": [3, None, 4]}).to_parquet("b.parquet")
    line = "trace a.parquet b.parquet --drop-missing --lambdas 1 --probabilities p.csv"
    assert f"(row 2 of {Path('b.parquet').resolve()})" in normtrace.run(line)[2]
    written = pd.read_csv("p.csv")
    assert (written.loss.tolist(), written.row.tolist()) == ([1, 2, 3, 4], [1, 2, 1, 3])
    assert [Path(file).stem for file in written.file] == list("aabb")


def test_a_part_that_changes_is_an_error():
    solution = nt.solve(parts.read_parts("data", column="loss"), "kl", 1.0)
    FRAME[:1].assign(loss=-50.0).to_parquet("data/b.parquet")
    with pytest.raises(nt.InputError, match=r"b\.parquet: the file has changed"):
        solution.probabilities().compute()
