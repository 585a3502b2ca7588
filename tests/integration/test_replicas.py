import os
import signal
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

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
    return lambda **more: start_server(**settings, **more)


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
    assert obstore.list(bucket).collect() == []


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

    with Client(survivor.url) as client:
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
        with Client(each.url) as client:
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
    replicas, port, losses = [replica(api_keys="key") for _ in range(2)], free_port(), draw(50_000)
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
            after = client.curve(before.dataset, "kl")
        assert not after.cached
        np.testing.assert_allclose(after.normalization, before.normalization, rtol=1e-12)
    finally:
        proxy.kill()
        proxy.wait()
