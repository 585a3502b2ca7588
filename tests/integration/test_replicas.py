import os
import select
import signal
import socket
import subprocess
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from socketserver import BaseRequestHandler, ThreadingTCPServer

import httpx
import numpy as np
import obstore
import pytest

from normtrace._data.identity import dataset_id
from normtrace_service.client import Client
from tests.integration.programs import ROOT, program
from tests.integration.seaweed import Seaweed
from tests.service.harness import answers, free_port, refusal, wait_until
from tests.service.known import assert_kl_curve, draw

pytestmark = pytest.mark.integration

SYNC_SECONDS = 0.5


def keys(bucket):
    """Apart from the notices of deletes, which hold no id."""
    listed = obstore.list(bucket).collect()
    return [each["path"] for each in listed if "v2/deleted/" not in each["path"]]


@pytest.fixture(scope="module")
def seaweed(tmp_path_factory):
    seaweed = Seaweed(tmp_path_factory.mktemp("seaweed"))
    yield seaweed
    seaweed.kill()


@pytest.fixture
def prefix():
    return uuid.uuid4().hex


@pytest.fixture
def bucket(seaweed, prefix):
    return seaweed.bucket(prefix)


@pytest.fixture
def replica(seaweed, prefix, start_server):
    settings = seaweed.settings(prefix) | {"store_sync_seconds": SYNC_SECONDS}

    def start(**more):
        server = start_server(**settings | more)
        server.http.headers["Authorization"] = "Bearer key"
        return server

    return start


def test_the_first_upload_to_a_fresh_store_is_accepted(replica):
    """This comes first, and is in several parts, for which SeaweedFS does not make a bucket."""
    server, losses = replica(), draw(3_000_000)
    assert server.http.get("/v1/datasets").json()["datasets"] == []
    assert_kl_curve(server, losses, dataset=server.upload(losses))


def test_names_pools_teams_and_expiry(replica, bucket):
    first, second = (replica(NORMTRACE_TEAM_KEYS="fraud=own", store_sync_seconds=0.1) for _ in "12")
    names = ["a", "a/", "a/1", "a/é", "a0", "b"]
    parts = [draw(20_000, seed) for seed in range(len(names))]
    with Client(first.url, "own") as writer, Client(second.url, "own") as reader:
        for name, part in zip(names, parts, strict=True):
            writer.upload(part, name=name)
        writer.upload(parts[0], parts[1], name="brief", ttl=1)
        assert second.http.get("/v1/datasets").json()["datasets"] == []
        second.http.headers["Authorization"] = "Bearer own"
        assert_kl_curve(second, np.concatenate(parts[1:4]), prefix="a/")
        assert_kl_curve(second, np.concatenate(parts[:2]), datasets=names[:2])
        wait_until(lambda: "dataset expired" in first.log.read_text() + second.log.read_text())

        for options in ({"prefix": ""}, {}):
            listed = []
            while options.get("after", "") is not None:
                page = second.http.get("/v1/datasets", params=options | {"limit": 1}).json()
                listed += [each["name"] for each in page["datasets"]]
                options["after"] = page["next"]
            assert (listed if "prefix" in options else sorted(listed)) == names
        assert (reader.download("a/é").losses == parts[3]).all()
        for name in names:
            reader.delete(name)
    assert keys(bucket) == []


def test_a_wrong_key_is_named_in_the_log(replica):
    server = replica(AWS_SECRET_ACCESS_KEY="wrong")
    refusal(server.http.get("/v1/datasets"), 503, "store_unavailable")
    assert '"store_code":"SignatureDoesNotMatch"' in server.log.read_text()


def test_a_proxy_is_used_and_a_stalled_connection_is_tried_again(replica, seaweed):
    stall = threading.Event()

    class Proxy(BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", httpx.URL(seaweed.endpoint).port)) as store:
                other = {self.request: store, store: self.request}
                while data := (source := select.select(other, [], [])[0][0]).recv(65536):
                    if stall.is_set() and b"v2%2Fnames" in data:
                        stall.clear()
                    else:
                        other[source].sendall(data)

    with ThreadingTCPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{proxy.server_address[1]}"
        with replica(AWS_PROXY_URL=url, store_timeout_seconds=1) as server:
            stall.set()
            assert server.http.get("/v1/datasets?prefix=a").json()["datasets"] == []
            assert not stall.is_set()
        proxy.shutdown()


def test_an_upload_and_a_delete_reach_the_other_replica(replica, bucket):
    first, second = replica(), replica()
    losses = draw(3_000_000)  # Large enough to go in several parts.
    dataset = first.upload(losses)
    assert_kl_curve(second, losses, dataset=dataset)
    top = second.answer("posterior", dataset=dataset, divergence="kl", lam=1, top_k=1)
    assert top["indices"] == [losses.argmin()]
    assert [each["id"] for each in second.http.get("/v1/datasets").json()["datasets"]] == [dataset]

    assert first.http.delete(f"/v1/datasets/{dataset}").status_code == 204
    time.sleep(SYNC_SECONDS)
    refusal(second.ask("curve", dataset=dataset, divergence="kl"), 404, "dataset_not_found")
    assert keys(bucket) == []


def test_a_new_replica_needs_only_the_sketch_for_a_smooth_curve(replica, bucket):
    losses = draw(200_000)
    dataset = replica().upload(losses)
    # Were the samples downloaded, this would be noticed.
    obstore.put(bucket, f"v1/datasets/{dataset}.f64", bytes(losses.nbytes))
    fresh = replica()
    assert_kl_curve(fresh, losses, dataset=dataset)
    fresh.answer("curve", dataset=dataset, divergence="hellinger", sense="max")
    question = {"dataset": dataset, "divergence": "kl", "lam": 1, "top_k": 1}
    refusal(fresh.ask("posterior", **question), 409, "dataset_damaged")
    fresh.upload(losses)
    assert replica().answer("posterior", **question)["indices"] == [losses.argmin()]


def test_a_damaged_sketch_is_rebuilt(replica, bucket):
    losses = draw(200_000)
    key = f"v1/sketches/{replica().upload(losses)}"
    sound = bytes(obstore.get(bucket, key).bytes())
    obstore.put(bucket, key, sound[:-100])
    assert_kl_curve(replica(), losses, dataset=dataset_id(losses))
    assert bytes(obstore.get(bucket, key).bytes()) == sound


def test_killing_a_replica_during_uploads_loses_nothing_acknowledged(replica):
    doomed, survivor, acknowledged = replica(), replica(), []

    def upload_until_killed():
        with pytest.raises(httpx.TransportError):
            for seed in range(1000):
                acknowledged.append(doomed.upload(draw(3_000_000, seed)))

    with ThreadPoolExecutor() as pool:
        uploading = pool.submit(upload_until_killed)
        wait_until(lambda: len(acknowledged) >= 2 or uploading.done(), 120)
        wait_until(lambda: doomed.metric("normtrace_busy_workers") or uploading.done())
        time.sleep(0.05)
        doomed.kill()
        uploading.result()

    with Client(survivor.url, "key") as client:
        listed = set(client.datasets())
        assert listed >= set(acknowledged)
        for dataset in listed:  # This needs the samples, whose hash is checked.
            assert len(client.posterior(dataset, "kl", 1)) == 3_000_000


def test_requests_get_503_while_the_store_is_down_and_then_recover(replica, seaweed):
    server, losses = replica(), draw(50_000)
    dataset = server.upload(losses)
    seaweed.kill()
    try:
        time.sleep(SYNC_SECONDS)
        for reply in (
            server.ask("curve", dataset=dataset, divergence="kl"),
            server.send(bytes(8)),
            server.http.get("/v1/datasets"),
            server.http.delete(f"/v1/datasets/{dataset}"),
        ):
            refusal(reply, 503, "store_unavailable")
            assert reply.headers["retry-after"]
        assert_kl_curve(server, losses, losses=losses.tolist())
        started_meanwhile = replica()
    finally:
        seaweed.start()
    for each in server, started_meanwhile:
        with Client(each.url, "key") as client:
            assert len(client.posterior(dataset, "kl", 1)) == len(losses)
    server.upload(draw(10))


def test_a_store_that_hangs_does_not_hold_every_worker(replica, seaweed):
    server = replica(store_timeout_seconds=1, workers=2)
    seaweed.process.send_signal(signal.SIGSTOP)
    try:
        refusal(server.http.get("/v1/datasets"), 503, "store_unavailable")
        with ThreadPoolExecutor() as pool:
            probe = pool.submit(server.http.get, "/v1/datasets")
            wait_until(lambda: server.metric("normtrace_busy_workers"))
            refusal(server.http.get("/v1/datasets"), 503, "store_unavailable")
            server.answer("curve", losses=[0, 1], divergence="kl")
            assert not probe.done()
    finally:
        seaweed.process.send_signal(signal.SIGCONT)
    assert server.http.get("/v1/datasets").is_success


def test_the_proxy_carries_on_when_a_replica_dies(replica, tmp_path):
    replicas, port, losses = [replica() for _ in range(2)], free_port(), draw(50_000)
    env = os.environ | {"BIND": "127.0.0.1", "PORT": str(port)}
    env |= {"REPLICAS": " ".join(each.url.removeprefix("http://") for each in replicas)}
    env |= {"XDG_CONFIG_HOME": str(tmp_path), "XDG_DATA_HOME": str(tmp_path)}
    proxy = subprocess.Popen(
        [program("caddy"), "run", "--config", ROOT / "docker/Caddyfile"], env=env
    )
    try:
        url = f"http://127.0.0.1:{port}"
        wait_until(lambda: answers(f"{url}/readyz"))
        with Client(url, "key") as client:
            before = client.curve(losses, "kl")
            (used,) = (each for each in replicas if "trace_curve" in each.log.read_text())
            used.kill()
            after = client.curve(losses, "kl")
            assert list(client.datasets()) == []
        assert not after.cached
        np.testing.assert_allclose(after.normalization, before.normalization, rtol=1e-12)
    finally:
        proxy.kill()
        proxy.wait()
