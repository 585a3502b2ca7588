"""Names, expiry, pools, teams, and deletes, on two processes that share a store."""

import io
import json
import shutil
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

from normtrace._data.identity import dataset_id
from normtrace_service import errors
from normtrace_service.client import Client, Pool
from tests.service.harness import Server, refusal, wait_until
from tests.service.known import LAMBDAS, assert_kl_curve, draw, kl_normalization

SETTINGS = {
    "api_keys": "operator",
    "team_keys": "fraud=fraud-key,risk=risk=key",
    "store_sync_seconds": 0.05,
    "max_upload_bytes": "2MB",
    "cache_bytes": "1900kB",
    "max_pooled_datasets": 30,
}
GONE = 404, "dataset_not_found"


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    """Their store starts as one that the first release wrote."""
    folder = tmp_path_factory.mktemp("replicas")
    shutil.unpack_archive(Path(__file__).with_name("store-v1.tar.gz"), folder / "store")
    with Server(folder, **SETTINGS) as first, Server(folder, **SETTINGS) as second:
        for each in first, second:
            each.http.headers["Authorization"] = "Bearer fraud-key"
        yield first, second


@pytest.fixture
def server(replicas):
    return replicas[0]


@pytest.fixture
def other(replicas):
    return replicas[1]


@pytest.fixture
def client(server):
    with Client(server.url, "fraud-key") as client:
        yield client


@pytest.fixture
def prefix():
    return f"{uuid.uuid4().hex[:8]}/"


def traces(server, text):
    """The files of the store that have `text` in their path or their bytes."""
    found = []
    for path in server.store.rglob("*"):
        try:
            if text in str(path) or (path.is_file() and text.encode() in path.read_bytes()):
                found.append(path)
        except FileNotFoundError:
            pass
    return found


def test_a_store_of_the_first_release_opens_whole(server):
    steps = np.arange(3000)
    losses, weights = 1 + (steps % 7) / 8, 1.0 + steps % 3
    stored = [(losses, None), (weights, None), (2 * losses, weights)]
    masked = [([0, 1, np.inf], None), ([0, 1, -np.inf], None)]
    with Client(server.url, "operator") as client:
        assert set(client.datasets()) == {dataset_id(*each) for each in stored + masked}
        for values, q in [*stored, (losses, weights)]:
            curve = client.curve(dataset_id(values, q), "kl", LAMBDAS)
            expected = kl_normalization(values, LAMBDAS, q)
            np.testing.assert_allclose(curve.normalization, expected, rtol=2e-12)
        for values, q in stored + masked:
            samples = client.download(dataset_id(values, q))
            np.testing.assert_equal((samples.losses, samples.weights), (values, q))
        assert "rebuilding" not in server.log.read_text()
        assert list((server.store / "v1/pairs").iterdir())
        client.delete(dataset_id(losses))
    assert traces(server, dataset_id(losses)) == []


@pytest.mark.parametrize(
    "name", ["../../up", "/etc/x", "a/./b", "λ €:15h", "a%2Fb?c#d", "[1,2]", "a\\b", "x" * 91]
)
def test_a_name_is_only_text(server, other, client, prefix, name):
    losses, name = draw(5, len(name)), name + prefix
    dataset = client.upload(losses, name=name)
    assert assert_kl_curve(other, losses, dataset=name)["dataset"] == dataset
    assert [(each.name, each.size) for each in client.uploads(name)] == [(name, 5)]
    assert (client.download(name).losses == losses).all()
    assert traces(server, prefix) == []
    client.delete(name)
    assert traces(server, dataset) + traces(server, name.encode().hex()) == []


@pytest.mark.parametrize(
    "options",
    [
        *({"name": name} for name in ("", "..", "a\nb", "é" * 51, "0" * 64)),
        *({"ttl": ttl} for ttl in (0, -1, "nan", 1e30)),
        {"name": "a", "keep": False},
        {"name": ["a", "b"]},
    ],
)
def test_bad_names_and_lifetimes(server, options):
    refusal(server.send(bytes(8), **options), 422, "invalid_request")


def test_a_name_moves_and_takes_its_old_samples_with_it(server, other, client, prefix):
    old, new = draw(20_000, 1), draw(20_000, 2)
    assert server.send(old.tobytes(), name=prefix).status_code == 201
    assert server.send(old.tobytes(), name=prefix).status_code == 200
    assert_kl_curve(other, old, dataset=prefix)
    client.upload(new, name=prefix)
    assert_kl_curve(other, new, dataset=prefix)
    assert [each.id for each in client.uploads(prefix)] == [dataset_id(new)]
    assert traces(server, dataset_id(old)) == []


def test_a_name_answers_while_it_is_being_replaced(other, client, prefix):
    client.upload(draw(20_000), name=prefix)
    with ThreadPoolExecutor(1) as pool:
        for seed in range(200, 215):
            replacing = pool.submit(client.upload, draw(20_000, seed), name=prefix)
            while not replacing.done():
                other.answer("posterior", prefix=prefix, divergence="kl", lam=1 + seed, top_k=1)
            replacing.result()


def test_equal_samples_under_two_names_live_apart(server, client, prefix):
    losses = draw(20_000, 3)
    (dataset,) = {client.upload(losses, name=prefix + name) for name in "abc"}
    client.delete(prefix + "a")
    assert len(client.posterior(Pool(prefix), "kl", 1)) == 2 * len(losses)
    client.delete(dataset)
    assert list(client.uploads(prefix)) == traces(server, dataset) == []


def test_an_upload_expires_everywhere(server, other, client, prefix):
    brief, lasting = draw(20_000, 4), draw(20_000, 5)
    client.upload(lasting, name=prefix + "lasting", ttl=1000)
    client.upload(lasting)
    client.upload(lasting, ttl=0.01)
    dataset = client.upload(brief, name=prefix + "brief", ttl=1)
    assert_kl_curve(other, np.concatenate([brief, lasting]), prefix=prefix)
    time.sleep(max(client.dataset(prefix + "brief").expires.timestamp() - time.time(), 0))
    for each in server, other:
        refusal(each.ask("curve", dataset=dataset, divergence="kl"), *GONE)
        assert assert_kl_curve(each, lasting, prefix=prefix)["pooled"] == 1
    wait_until(lambda: not traces(server, dataset))
    client.delete(prefix + "lasting")
    assert client.dataset(dataset_id(lasting)).expires is None


def test_pages_by_name_and_by_id(server, client, prefix):
    names = [prefix + name for name in ("a", "a/", "a/1", "a0", "ab", "b", "é")]
    for name in reversed(names):
        client.upload([len(name)], name=name)
    client.upload([1], [2])

    def pages(**options):
        while True:
            page = server.http.get("/v1/datasets", params=options | {"limit": 2}).json()
            yield from ((each["id"], each["name"]) for each in page["datasets"])
            if page["next"] is None:
                return
            options["after"] = page["next"]

    assert [name for _, name in pages(prefix=prefix)] == names
    assert [name for _, name in pages(prefix=prefix + "a/")] == names[1:3]
    assert list(pages()) == [(each.id, each.name) for each in client.uploads()]
    assert set(names) < {name for _, name in pages()}


def test_a_table_is_one_upload(server, client, prefix):
    table = b"date,a,b,weight\n2024-01-02,1,2,1\n2024-01-03,,4,1\n2024-01-04,5,6,3\n"
    options = {"name": prefix, "drop_missing": True, "weight_column": "weight"}
    for choice in ({"all_columns": True}, {"column": ["a", "b"]}):
        reply = server.send(table, "csv", **options, **choice).json()
        assert (reply["lines"], reply["dropped_lines"]) == ("2,4", "3")
        assert [(each["name"], each["id"]) for each in reply["columns"]] == [
            (prefix + "a", dataset_id([1, 5], [1, 3])),
            (prefix + "b", dataset_id([2, 6], [1, 3])),
        ]
    narrower = server.send(b"a\n1\n", "csv", all_columns=True, name=prefix)
    assert f"{prefix}b" in refusal(narrower, 422, "name_in_use")
    assert {"option": "column", "value": "b"} in server.send(table, "csv").json()["choices"]
    refused = server.send(b"a,b\n1,-inf\n", "csv", all_columns=True, name=prefix + "bad")
    refusal(refused, 422, "invalid_losses")
    assert list(client.uploads(prefix + "bad")) == []


def test_a_download_can_be_uploaded_again(server, client):
    losses, logs = draw(3000, 6), -900 * draw(3000, 7)
    dataset = client.upload(losses, log_weights=logs)
    assert dataset == dataset_id(losses, log_weights=logs)
    raw = server.http.get(f"/v1/samples/{dataset}", params={"format": "f64"})
    assert raw.content == losses.tobytes() + logs.tobytes()
    file = server.http.get(f"/v1/samples/{dataset}").content
    assert np.load(io.BytesIO(file)).dtype.names == ("losses", "log_weights")
    again = server.send(file, "npy", column="losses", log_weight_column="log_weights")
    assert (again.status_code, again.json()["id"]) == (200, dataset)


def test_a_pool_is_its_samples_end_to_end(other, client, prefix):
    parts, weights, logs = [draw(n, n) for n in (9000, 3, 12_000)], draw(3, 8), draw(12_000, 9)
    first = client.upload(parts[0], name=prefix + "0")
    client.upload(parts[1], weights, name=prefix + "1")
    client.upload(parts[2], log_weights=logs, name=prefix + "2")
    losses, q = np.concatenate(parts), np.concatenate([np.ones(9000), weights, np.exp(logs)])
    reply = assert_kl_curve(other, losses, q, prefix=prefix)
    assert (reply["dataset"], reply["pooled"]) == (None, 3)
    expected = softmax(np.log(q) - losses)
    members = [first, prefix + "1", prefix + "2"]
    np.testing.assert_allclose(client.posterior(members, "kl", 1), expected, rtol=1e-11)
    batch = other.answer("posterior/batch", divergence="kl", rows=[{"prefix": prefix, "lam": 1}])
    np.testing.assert_allclose(batch["rows"][0]["probabilities"], expected, rtol=1e-11)
    worst = client.bounds(Pool(prefix), "chi_squared", 0.1).upper.risk
    assert worst == pytest.approx(client.bounds(losses, "chi_squared", 0.1, weights=q).upper.risk)

    assert "index 1" in refusal(other.ask("curve", datasets=[first, "no"], divergence="kl"), *GONE)
    refusal(other.ask("curve", prefix=prefix + "no", divergence="kl"), *GONE)
    refusal(other.ask("curve", datasets=[first] * 31, divergence="kl"), 413, "limit_exceeded")


def test_a_smooth_question_reads_no_sample_of_a_pool(server, other, client, prefix):
    parts = [draw(100_000, seed) for seed in (10, 11, 12)]
    for number, part in enumerate(parts):
        dataset = client.upload(part, name=f"{prefix}{number}")
        (file,) = server.store.rglob(f"{dataset}.copies/*")
        file.write_bytes(bytes(part.nbytes))  # Were it read, this would be noticed.
    assert_kl_curve(other, np.concatenate(parts), prefix=prefix)
    reply = other.ask("posterior/binary", prefix=prefix, divergence="kl", lam=1)
    assert "MAX_UPLOAD_BYTES" in refusal(reply, 413, "limit_exceeded")


def test_a_team_sees_and_deletes_only_its_own(server, client, prefix):
    stored, inline = draw(2000, 13), draw(2000, 14)
    ids = client.upload(stored, name=prefix), client.curve(inline, "kl").dataset
    client.curve(stored, "kl")
    for key in ("risk=key", "operator"):
        with Client(server.url, key) as rival:
            assert not set(ids) & set(rival.datasets())
            for target in (*ids, prefix):
                for call in (rival.dataset, rival.download, rival.delete):
                    with pytest.raises(errors.DatasetNotFoundError):
                        call(target)
                for source in (target, [target], Pool(prefix)):
                    with pytest.raises(errors.DatasetNotFoundError):
                        rival.curve(source, "kl")
            assert not rival.curve(inline, "kl").cached
            headers = {"Authorization": f"Bearer {key}"}
            reply = server.http.post(
                "/v1/datasets?format=f64", content=stored.tobytes(), headers=headers
            )
            assert reply.status_code == 201
            for target in ids:
                rival.delete(target)
    assert all(client.curve(target, "kl").cached for target in (*ids, prefix))
    refusal(server.http.get("/metrics"), 403, "forbidden")
    records = map(json.loads, server.log.read_text().splitlines())
    deletes = [(r["team"], r["dataset"]) for r in records if r["event"] == "dataset deleted"]
    assert deletes[-4:] == [(team, target) for team in ("risk", None) for target in ids]


def test_a_delete_empties_every_cache_of_what_rests_on_it(server, other, client):
    losses, weights = draw(2000, 15), draw(2000, 16)
    first, second = client.upload(losses), client.upload(weights)
    inline = {"losses": losses.tolist(), "weights": weights.tolist()}
    for each in server, other:
        assert assert_kl_curve(each, losses, weights, **inline)["dataset"] == f"{first}-{second}"
    client.delete(first)
    refusal(server.http.get(f"/v1/samples/{first}-{second}"), *GONE)
    wait_until(lambda: other.http.get(f"/v1/samples/{first}-{second}").status_code == 404, 5)


def test_a_reply_does_not_outlive_the_values_that_it_used(server, client):
    values = client.upload(draw(50, 17))
    question = {"dataset": client.upload(draw(50, 18)), "values_dataset": values}
    server.answer("curve", **question, divergence="kl")
    client.delete(values)
    refusal(server.ask("curve", **question, divergence="kl"), *GONE)


@pytest.mark.parametrize("named", [False, True])
def test_a_delete_that_races_an_upload_or_a_question_leaves_nothing(server, other, prefix, named):
    with ThreadPoolExecutor() as pool:
        for seed in range(100, 112):
            losses = draw(20_000, seed + 100 * named)
            dataset, options = dataset_id(losses), {"name": prefix} if named else {}
            uploading = pool.submit(server.send, losses.tobytes(), **options)
            asking = pool.submit(other.ask, "curve", dataset=dataset, divergence="kl")
            # As soon as the samples are there, which is before their sketch is.
            while True:
                was_acknowledged = uploading.done()
                if other.http.delete(f"/v1/datasets/{dataset}").status_code != 404:
                    break
                assert not was_acknowledged, "an earlier delete took it, and yet answered 404"
            assert uploading.result().is_success and asking.result().status_code in (200, 404)
            assert traces(server, dataset) == []


@pytest.mark.parametrize("cut", [8, 0], ids=["shortened", "overwritten"])
def test_known_damage_is_reported_by_every_route(server, other, client, prefix, cut):
    losses = draw(20_000, 19 + cut)
    dataset = client.upload(losses, name=prefix)
    (file,) = server.store.rglob(f"{dataset}.copies/*")
    file.write_bytes(bytes(losses.nbytes - cut))
    if not cut:  # Only reading the samples can show it.
        refusal(other.http.get(f"/v1/samples/{dataset}"), 409, "dataset_damaged")
    for each in other, server:
        wait_until(lambda: not each.ask("curve", dataset=dataset, divergence="kl").is_success, 5)  # noqa: B023
        for reply in (
            each.http.get(f"/v1/datasets/{dataset}"),
            each.http.get(f"/v1/samples/{prefix}"),
            each.ask("calibrate", dataset=dataset, divergence="kl", distance=0.1),
            each.ask("curve", prefix=prefix, divergence="kl"),
        ):
            refusal(reply, 409, "dataset_damaged")
    assert [each.damaged for each in client.uploads(prefix)] == [True]
    client.upload(losses, name=prefix)
    assert [each.damaged for each in client.uploads(prefix)] == [False]
    assert (client.download(prefix).losses == losses).all()
    assert_kl_curve(other, losses, prefix=prefix)


def test_what_is_too_large_for_the_cache_must_be_kept(server):
    reply = server.send(draw(245_000).tobytes(), keep=False)
    assert "CACHE_BYTES" in refusal(reply, 413, "limit_exceeded")
