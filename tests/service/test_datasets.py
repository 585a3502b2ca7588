import hashlib
import io
import os
import resource
import time

import numpy as np
import pytest

from normtrace._data.identity import dataset_id
from tests.service.harness import refusal
from tests.service.known import assert_kl_curve, draw


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def files(server):
    """Apart from the index, and the notices of deletes, which hold no id."""
    found = (path for path in server.store.rglob("*") if path.is_file())
    return sorted(p.name for p in found if p.parent != server.store and p.parent.name != "deleted")


def test_every_format_gives_the_hash_of_the_raw_file(server):
    losses = np.array([0.5, -2, 77.25, np.inf])
    first = server.send(losses.tobytes())
    summary = {
        "masked": 1,
        "minimum": -2,
        "maximum": 77.25,
        "mean": pytest.approx(25.25),
        "weighted": False,
    }
    assert (first.status_code, first.json()["size"], first.json()["summary"]) == (201, 4, summary)
    assert server.http.get(first.headers["location"]).json()["summary"] == summary
    for format, content in {
        "f64": losses.tobytes(),
        "f32": losses.astype("<f4").tobytes(),
        "npy": npy(losses.astype(">f4")),
        "csv": b"loss\r\n0.5\r\n-2\r\n77.25\r\ninf\r\n",
    }.items():
        reply = server.send(content, format)
        assert (reply.status_code, reply.json()["id"]) == (200, hashlib.sha256(losses).hexdigest())


def test_the_readers_options_and_errors(server):
    table = b"gain;w\n1,5;1\n;1\n2,5;3\n"
    reply = server.send(table, "csv")
    refusal(reply, 422, "ambiguous_column")
    assert reply.json()["columns"] == ["gain", "w"]
    read = server.send(
        table, "csv", column="gain", weight_column="w", negate=True, drop_missing=True
    ).json()
    assert (read["id"], read["column"], read["dropped"]) == (
        dataset_id([-1.5, -2.5], [1, 3]),
        "gain",
        1,
    )


@pytest.mark.parametrize(
    ("format", "content"),
    [
        ("f64", b""),
        ("f64", bytes(9)),
        ("npy", npy(np.array([1.0], object))),
        ("npy", npy(np.ones(9))[:-8]),
        ("parquet", bytes(99)),
    ],
    ids=["empty", "ragged", "pickle", "cut short", "no parquet"],
)
def test_unreadable_files(server, format, content):
    refusal(server.send(content, format), 422, "unreadable_file")


def test_an_upload_survives_a_kill_until_it_is_deleted(start_server):
    losses, weights, server = draw(50_000), draw(50_000, 1), start_server()
    plain = server.upload(losses)
    table = npy(np.rec.fromarrays([losses, weights], names="loss,q"))
    weighted = server.send(table, "npy", column="loss", weight_column="q").json()["id"]
    inline = server.answer("curve", losses=[0, 1], divergence="kl")["dataset"]
    server.kill()

    server = start_server()
    assert (server.store / "v1/datasets" / f"{plain}.f64").read_bytes() == losses.tobytes()
    assert_kl_curve(server, losses, dataset=plain)
    assert_kl_curve(server, losses, weights, dataset=weighted)
    server.answer("posterior", dataset=weighted, divergence="kl", lam=1, top_k=1)
    refusal(server.http.get(f"/v1/datasets/{inline}"), 404, "dataset_not_found")

    page = server.http.get("/v1/datasets", params={"limit": 1}).json()
    last = server.http.get("/v1/datasets", params={"limit": 1, "after": page["next"]}).json()
    listed = [(each["id"], each["size"]) for each in page["datasets"] + last["datasets"]]
    assert (listed, last["next"]) == ([(weighted, 50_000), (plain, 50_000)], None)

    for dataset in (plain, weighted):
        assert server.http.delete(f"/v1/datasets/{dataset}").status_code == 204
        refusal(server.ask("curve", dataset=dataset, divergence="kl"), 404, "dataset_not_found")
        refusal(server.http.delete(f"/v1/datasets/{dataset}"), 404, "dataset_not_found")
    assert files(server) == []


def test_a_pair_lasts_as_long_as_both_parts(server):
    losses, weights = draw(50_000, 21), draw(50_000, 22)
    first, second = server.upload(losses), server.upload(weights)
    pair = f"{first}-{second}"
    assert assert_kl_curve(server, losses, weights, dataset=pair)["dataset"] == pair
    assert (
        assert_kl_curve(server, losses, weights, losses=losses.tolist(), weights=weights.tolist())[
            "dataset"
        ]
        == pair
    )
    refusal(server.http.delete(f"/v1/datasets/{pair}"), 409, "dataset_is_pair")
    short = f"{first}-{server.upload(np.ones(3))}"
    refusal(server.ask("curve", dataset=short, divergence="kl"), 422, "invalid_weights")
    assert pair not in files(server)
    server.http.delete(f"/v1/datasets/{second}")
    refusal(server.ask("curve", dataset=pair, divergence="kl"), 404, "dataset_not_found")


def test_what_is_only_cached_can_be_described_deleted_and_later_kept(server):
    content = draw(100, 23).tobytes()
    dataset = server.send(content, keep=False).json()["id"]
    path = f"/v1/datasets/{dataset}"
    assert server.http.get(path).json()["stored"] is False
    assert f"{dataset}.f64" not in files(server)
    assert server.http.delete(path).status_code == 204
    refusal(server.http.get(path), 404, "dataset_not_found")
    server.send(content, keep=False)
    assert server.send(content).status_code == 201
    assert server.http.get(path).json()["stored"] is True


def test_a_delete_reaches_another_process_within_the_sync_time(start_server):
    first, second = start_server(), start_server(store_sync_seconds=0.2)
    losses = draw(50_000)
    dataset = first.upload(losses)
    assert_kl_curve(second, losses, dataset=dataset)
    time.sleep(0.2)
    assert assert_kl_curve(second, losses, dataset=dataset)["cached"]
    first.http.delete(f"/v1/datasets/{dataset}")
    time.sleep(0.2)
    refusal(second.ask("curve", dataset=dataset, divergence="kl"), 404, "dataset_not_found")
    # Inline losses must not lean on a stored copy that has gone.
    second.answer("posterior", losses=losses.tolist(), divergence="kl", lam=1, top_k=1)


def test_damage_is_detected_and_mended(start_server):
    first, second = start_server(), start_server()
    damages = [lambda b: b"\1" + b[1:], lambda b: b[:-3], lambda b: b"", lambda b: b"\xff" * len(b)]
    for seed, damage in enumerate(damages):
        for losses in (draw(10, seed), draw(50_000, seed)):
            question = {"dataset": first.upload(losses), "divergence": "kl", "lam": 1, "top_k": 1}
            file = first.store / "v1/datasets" / f"{question['dataset']}.f64"
            file.write_bytes(damage(file.read_bytes()))
            refusal(second.ask("posterior", **question), 409, "dataset_damaged")
            first.upload(losses)
            assert second.answer("posterior", **question)["indices"] == [losses.argmin()]


def test_a_sketch_that_is_missing_damaged_or_anothers_is_rebuilt(start_server):
    first, second = start_server(), start_server()
    sketches = first.store / "v1/sketches"
    foreign = (sketches / first.upload(draw(50_000, 9))).read_bytes()
    for seed, replacement in enumerate([None, b"", foreign[:-1], foreign]):
        losses = draw(50_000, seed)
        file = sketches / first.upload(losses)
        sound = file.read_bytes()
        file.unlink() if replacement is None else file.write_bytes(replacement)
        assert_kl_curve(second, losses, dataset=file.name)
        assert file.read_bytes() == sound


def test_the_quota(start_server):
    server = start_server(store_quota_bytes=1000)
    first = server.upload(draw(100))
    assert "QUOTA_BYTES is 1,000" in refusal(server.send(draw(100, 1).tobytes()), 507, "store_full")
    assert files(server) == [f"{first}.f64"]
    refusal(server.http.get(f"/v1/datasets/{dataset_id(draw(100, 1))}"), 404, "dataset_not_found")
    server.upload(draw(100))
    server.http.delete(f"/v1/datasets/{first}")
    server.upload(draw(100, 1))


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux has prlimit")
@pytest.mark.parametrize("size", [200_000, 3_000_000], ids=["one write", "in parts"])
def test_a_write_that_fails_halfway_leaves_nothing(start_server, size):
    server = start_server()
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (10**6, 10**6))
    refusal(server.send(draw(size).tobytes()), 507, "store_full")
    assert files(server) == []
    server.upload(draw(10))


def test_what_a_killed_writer_left_is_removed(tmp_path, start_server):
    incoming = tmp_path / "store" / "incoming"
    incoming.mkdir(parents=True)
    for name in ("abandoned", "in progress"):
        (incoming / name).write_bytes(b"half")
    os.utime(incoming / "abandoned", (0, 0))
    assert files(start_server()) == ["in progress"]
