"""The service as teams share it: pools, large stores, and small questions among costly ones."""

import gzip
import http.client
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from benchmarks.service import draw, encode, fresh, poster
from benchmarks.timing import Comparison, Reading, duration, race
from normtrace._data.identity import dataset_id
from normtrace_service.client import Client, Pool
from tests.service.harness import JSON, Server, wait_until

HOURS = 168
LAMBDAS = np.geomspace(1e-3, 1e3, 256)


def comparisons() -> Iterator[Comparison | Reading]:
    for part in (under_load, large_store, week):
        with tempfile.TemporaryDirectory() as folder:
            yield from part(Path(folder))


def week(folder: Path) -> Iterator[Comparison | Reading]:
    hours = np.random.default_rng(0).lognormal(size=(HOURS, 10**6))
    with Server(folder) as server, Client(server.url) as client:
        for hour, losses in enumerate(hours):
            client.upload(losses, name=f"week/{hour:03}")
        began = time.perf_counter()
        pooled = client.curve(Pool("week/"), "hellinger", LAMBDAS)
        warm = time.perf_counter() - began
        with Server(folder) as replica, Client(replica.url) as newcomer:
            began = time.perf_counter()
            newcomer.curve(Pool("week/"), "hellinger", LAMBDAS)
            cold = time.perf_counter() - began
        began = time.perf_counter()
        whole = client.curve(client.upload(hours.ravel()), "hellinger", LAMBDAS)
        as_one = time.perf_counter() - began
    work, peer = f"A new curve over {HOURS} uploads of 10⁶ losses", "uploading them as one"
    yield Comparison(work, peer, warm, as_one, floor=50)
    yield Comparison(f"{work}, on a replica that has seen none", peer, cold, as_one)
    error = np.abs(pooled.normalization / whole.normalization - 1).max()
    yield Reading("The largest relative difference in N between the two", f"{error:.1e}")


def large_store(folder: Path) -> Iterator[Comparison]:
    def store_of(count: int) -> Server:
        datasets = folder / str(count) / "store/v1/datasets"
        datasets.mkdir(parents=True)
        for losses in np.arange(count, dtype="<f8")[:, None]:
            (datasets / f"{dataset_id(losses)}.f64").write_bytes(losses.tobytes())
        return Server(folder / str(count))

    with store_of(100_000) as large, store_of(100) as small:
        for work, act in {
            "A page of 50": lambda server: server.http.get("/v1/datasets?limit=50").json()["next"],
            "An upload of 8 bytes": lambda server: server.upload(np.array([fresh()])),
        }.items():
            times = race(lambda: act(large), lambda: act(small), rounds=9)  # noqa: B023
            yield Comparison(f"{work}, among 100,000 datasets", "among 100", *times, floor=0.7)


def under_load(folder: Path) -> Iterator[Comparison | Reading]:
    with Server(folder) as server, ExitStack() as callers:
        post = poster(server)

        def small_questions() -> list[float]:
            times = []
            for _ in range(300):
                body = encode({"losses": [0, 1, 3], "divergence": "kl", "lam": fresh()})
                time.sleep(0.003)
                began = time.perf_counter()
                post("/v1/posterior", body)
                times.append(time.perf_counter() - began)
            return times

        def begin(route: str, body: bytes, **headers: object) -> None:
            connection = http.client.HTTPConnection(server.url.removeprefix("http://"))
            connection.request("POST", f"/v1/{route}", body, JSON | headers)
            callers.enter_context(closing(connection))

        dataset, values = server.upload(draw(10**6)), server.upload(1e200 * draw(10**6))
        idle = small_questions()
        rows = [{"dataset": dataset, "lam": 1 + row} for row in range(5000)]
        curve = {"dataset": dataset, "values_dataset": values, "divergence": "jeffreys"}
        stalled = gzip.compress(b" " * (127 << 20), 1)
        for number in range(4):
            begin("posterior/batch", encode({"divergence": "jeffreys", "top_k": 1, "rows": rows}))
            begin("curve", encode(curve | {"range": {"num": 10_000 - number}}))
            headers = {"Content-Encoding": "gzip", "Content-Length": len(stalled)}
            begin("curve", stalled[:-4], **headers)
        wait_until(lambda: server.metric("normtrace_queue_depth"))
        busy = small_questions()
        assert server.metric("normtrace_queue_depth")
        callers.close()
        began = time.perf_counter()
        wait_until(lambda: not server.metric("normtrace_busy_workers"))
        stopping = time.perf_counter() - began
    work = "A small question among 8 costly requests and 4 stalled bodies"
    for name, percentile in ("median", 50), ("95th percentile", 95):
        times = (statistics.quantiles(each, n=100)[percentile - 1] for each in (busy, idle))
        yield Comparison(f"{work}, {name}", "the same when idle", *times, floor=0.1)
    yield Reading("From their callers leaving to every worker being free", duration(stopping))
