import gzip
import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.service.harness import BINARY, JSON, Server, refusal, wait_until
from tests.service.known import draw

LIMITS = {
    "max_json_bytes": 10_000,
    "max_upload_bytes": 100_000,
    "max_transit_bytes": 100_000,
    "max_lambdas": 10,
    "max_batch_rows": 3,
    "max_json_probabilities": 20,
    "max_products": 50,
    "max_work_bytes": 2000,
}


@pytest.fixture(scope="module")
def tight(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("tight"), **LIMITS) as server:
        yield server


def long_question(server):
    """Values this large cannot be sketched, so the answer takes 10¹⁰ densities."""
    return {
        "dataset": server.upload(draw(10**6)),
        "values_dataset": server.upload(1e200 * draw(10**6)),
        "divergence": "jeffreys",
        "range": {"num": 10_000},
    }


@pytest.mark.parametrize(
    ("path", "headers", "limit"),
    [
        ("/v1/curve", JSON, "max_json_bytes"),
        ("/v1/datasets?format=f64", BINARY, "max_upload_bytes"),
    ],
)
def test_a_body_past_the_limit_however_it_is_sent(tight, path, headers, limit):
    body = b" " * (LIMITS[limit] + 1)
    for reply in (
        tight.http.post(path, content=body, headers=headers),
        tight.http.post(path, content=iter([body[:99], body[99:]]), headers=headers),
        tight.http.post(
            path, content=gzip.compress(body), headers=headers | {"Content-Encoding": "gzip"}
        ),
    ):
        assert limit.upper() in refusal(reply, 413, "body_too_large")
    assert tight.http.post(path, content=body[1:], headers=headers).status_code != 413
    assert tight.metric("normtrace_transit_bytes") == 0


def test_a_declared_length_is_refused_before_the_body_comes(tight):
    with tight.unfinished_upload(declared=10**12, sent=0) as connection:
        assert connection.getresponse().status == 413


def test_a_small_file_that_unpacks_past_the_limit(tight):
    file = io.BytesIO()
    pq.write_table(pa.table({"loss": np.zeros(10**6)}), file)
    assert file.tell() < LIMITS["max_upload_bytes"]
    refusal(tight.send(file.getvalue(), "parquet"), 413, "file_too_large")


def test_bodies_in_transit_are_bounded_together(tight):
    with tight.unfinished_upload(declared=90_000, sent=80_000):
        wait_until(lambda: tight.metric("normtrace_transit_bytes") == 80_000)
        refusal(tight.send(bytes(70_000)), 503, "overloaded")
        assert tight.send(bytes(40_000)).is_success
    wait_until(lambda: tight.metric("normtrace_transit_bytes") == 0)
    assert tight.send(bytes(70_000)).is_success


@pytest.mark.parametrize(
    ("route", "limit", "fields"),
    [
        ("curve", "max_lambdas", lambda n: {"losses": [0, 1], "lambdas": [1] * n}),
        ("curve", "max_lambdas", lambda n: {"losses": [0, 1], "range": {"num": n}}),
        ("curve", "max_products", lambda n: {"losses": [0] * n, "values": [0] * n, "lambdas": [1]}),
        ("posterior", "max_json_probabilities", lambda n: {"losses": [0] * n, "lam": 1}),
        (
            "posterior",
            "max_json_probabilities",
            lambda n: {"losses": [0] * 99, "lam": 1, "top_k": n},
        ),
        ("posterior/batch", "max_batch_rows", lambda n: {"rows": [{"losses": [0], "lam": 1}] * n}),
        (
            "posterior/batch",
            "max_json_probabilities",
            lambda n: {"rows": [{"losses": [0] * n, "lam": 1}]},
        ),
    ],
)
def test_counts(tight, route, limit, fields):
    tight.answer(route, divergence="kl", **fields(LIMITS[limit]))
    reply = tight.ask(route, divergence="kl", **fields(LIMITS[limit] + 1))
    assert limit.upper() in refusal(reply, 413, "limit_exceeded")


@pytest.mark.parametrize(
    ("route", "fields"),
    [
        ("reweight", {"means": {"a": 2}, "probabilities": False}),
        ("tail-risk", {"contributions": True}),
    ],
)
def test_a_table_that_would_take_too_much_memory(tight, route, fields):
    reply = tight.ask(route, table={"a": list(range(24))}, **fields)
    assert "MAX_WORK_BYTES" in refusal(reply, 413, "limit_exceeded")


@pytest.mark.parametrize(("format", "item"), [("csv", b"1\n"), ("json", b"1\n"), ("list", b"1,")])
def test_a_text_that_would_take_too_much_memory(tight, format, item):
    assert tight.send(b"x\n1\n", "csv").is_success
    assert "memory" in refusal(tight.send(item * 100, format), 413, "file_too_large")


def test_too_many_categories(server):
    reply = server.ask("reweight", table={"a": list(range(100_001))}, shares={"a": {"1": 0.5}})
    assert "100,000 categories" in refusal(reply, 413, "limit_exceeded")


def test_the_time_limit_stops_the_work_and_a_slow_body(start_server):
    server = start_server(max_request_seconds=2)
    question = long_question(start_server())
    with server.unfinished_upload(declared=16, sent=8) as connection:
        refusal(server.ask("curve", **question), 503, "time_limit_exceeded")
        assert connection.getresponse().status == 408
    wait_until(lambda: server.metric("normtrace_busy_workers") == 0, 10)


def test_the_time_limit_stops_the_reading_of_a_file(start_server):
    server = start_server(max_request_seconds=0.3)
    slow = gzip.compress(b"a;loss\n" + "x;(1 234,5 €)\ny;n/a\n".encode() * 3_000_000, 1)
    refusal(server.send(slow, "csv", drop_missing=True), 503, "time_limit_exceeded")
    wait_until(lambda: server.metric("normtrace_busy_workers") == 0, 5)
    assert server.http.get("/v1/datasets").json()["datasets"] == []


def test_under_overload_the_queue_is_bounded_and_probes_answer(start_server):
    server = start_server(workers=1, max_queue=1)
    question = long_question(server)
    repeated = {
        "dataset": server.answer("curve", losses=[0, 1], divergence="kl")["dataset"],
        "divergence": "kl",
    }
    with ThreadPoolExecutor() as pool:
        try:
            for divergence in ("jeffreys", "hellinger"):
                pool.submit(server.ask, "curve", **question | {"divergence": divergence})
            wait_until(lambda: server.metric("normtrace_queue_depth") == 1)
            reply = server.ask("curve", **question | {"divergence": "neyman"})
            refusal(reply, 503, "overloaded")
            assert reply.headers["retry-after"] == "1"
            assert server.http.get("/healthz").is_success
            assert server.http.get("/readyz").is_success
            assert server.answer("curve", **repeated)["cached"]
            server.answer("calibrate", losses=[0, 2], divergence="kl", risk=0.5)
        finally:
            server.kill()


def test_refused_and_evicted_samples_are_freed_at_once(start_server):
    server = start_server(cache_bytes="50MB", max_upload_bytes="50MB", store_quota_bytes=1)
    losses, memory = draw(5 * 10**6), []
    for first in range(6):
        losses[0] = first
        question = {
            "dataset": server.send(losses.tobytes(), keep=False).json()["id"],
            "divergence": "kl",
        }
        server.answer("curve", **question)
        refusal(server.ask("calibrate", **question, risk=-1), 422, "unreachable_target")
        refusal(server.send(losses.tobytes()), 507, "store_full")
        refusal(server.send(iter(2 * [losses.tobytes()])), 413, "body_too_large")
        memory.append(psutil.Process(server.process.pid).memory_info().rss)
    assert memory[-1] - memory[1] < 2 * losses.nbytes
