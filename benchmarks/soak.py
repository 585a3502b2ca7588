"""The service under a minute of mixed load, and its memory while it takes 10⁸ samples."""

import random
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import orjson
from scipy.special import softmax

from benchmarks.memory import resident
from benchmarks.timing import Reading
from normtrace._data.identity import dataset_id
from normtrace_service.client import Client
from tests.service.harness import BINARY, JSON, Server
from tests.service.known import draw, kl_normalization

CLIENTS, SECONDS = 64, 60
LAMBDAS = np.geomspace(0.01, 100, 40)
# Two thirds of the datasets do not fit the cache, and half of the clients do not fit the queue.
SETTINGS = {"cache_bytes": "8MB", "max_queue": 32}
ACTIONS = {"curve": 8, "inline": 2, "posterior": 2, "calibrate": 2, "upload": 3, "delete": 1}


def comparisons() -> Iterator[Reading]:
    yield from mixed_load()
    yield large_upload()


class Case:
    """A dataset, with answers from SciPy."""

    def __init__(self, seed: int) -> None:
        self.losses = draw(5000 * (seed + 1), seed)
        self.id = dataset_id(self.losses)
        self.inline = orjson.Fragment(orjson.dumps(self.losses, option=orjson.OPT_SERIALIZE_NUMPY))
        self.normalization = kl_normalization(self.losses, LAMBDAS)
        self.probabilities = softmax(-self.losses)
        self.risk = float(self.probabilities @ self.losses)


def act(http: httpx.Client, case: Case, rng: random.Random) -> tuple[int, bool]:
    """One request's status, and whether its answer was right."""

    def ask(route: str, **fields: object) -> httpx.Response:
        content = orjson.dumps({"divergence": "kl", **fields})
        return http.post(f"/v1/{route}", content=content, headers=JSON)

    (action,) = rng.choices(list(ACTIONS), list(ACTIONS.values()))
    if action == "delete":
        return http.delete(f"/v1/datasets/{case.id}").status_code, True
    if action == "upload":
        reply = http.post("/v1/datasets?format=f64", content=case.losses.tobytes(), headers=BINARY)
        right = reply.is_error or reply.json()["id"] == case.id
    elif action == "posterior":
        reply = ask("posterior/binary", dataset=case.id, lam=1)
        right = reply.is_error or close(np.frombuffer(reply.content), case.probabilities, 1e-11)
    elif action == "calibrate":
        reply = ask("calibrate", dataset=case.id, risk=case.risk)
        right = reply.is_error or close(reply.json()["lam"], 1, 1e-9)
    else:
        chosen = rng.sample(range(len(LAMBDAS)), rng.randint(1, 20))
        data = {"losses": case.inline} if action == "inline" else {"dataset": case.id}
        reply = ask("curve", **data, lambdas=LAMBDAS[chosen].tolist())
        expected = case.normalization[chosen]
        right = reply.is_error or close(reply.json()["normalization"], expected, 2e-12)
    return reply.status_code, right


def close(found: object, expected: object, tolerance: float) -> bool:
    return np.allclose(found, expected, rtol=tolerance, atol=0)


def mixed_load() -> Iterator[Reading]:
    cases = [Case(seed) for seed in range(32)]
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder), **SETTINGS) as server:
        end = time.monotonic() + SECONDS

        def client(seed: int) -> Counter[tuple[int, bool]]:
            rng, outcomes = random.Random(seed), Counter()
            with httpx.Client(base_url=server.url, timeout=120) as http:
                while time.monotonic() < end:
                    status, right = act(http, rng.choice(cases), rng)
                    outcomes[status, right] += 1
                    time.sleep(1 if status == 503 else 0)
            return outcomes

        with ThreadPoolExecutor(CLIENTS) as pool:
            running, memory = pool.map(client, range(CLIENTS)), []
            while time.monotonic() < end:
                memory.append(resident(server.process.pid, "VmRSS"))
                time.sleep(0.25)
            outcomes = sum(running, Counter())
        misses = server.metric('normtrace_cache_misses_total{kind="dataset"}')

    work = f"{CLIENTS} mixed clients for {SECONDS} s"
    wrong = sum(count for (_, right), count in outcomes.items() if not right)
    assert not wrong and {status for status, _ in outcomes} <= {200, 201, 204, 404, 503}, outcomes
    statuses = ", ".join(f"{count:,} × {status}" for (status, _), count in sorted(outcomes.items()))
    yield Reading(f"{work}: replies", f"{statuses}; {wrong} wrong; {misses:,.0f} cache misses")
    peaks = ", ".join(f"{part.max() / 1e6:.0f}" for part in np.array_split(memory, 6))
    yield Reading(f"{work}: peak memory in each 10 s", f"{peaks} MB")


def large_upload() -> Reading:
    losses = draw(10**8)
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        with Client(server.url) as client:
            began = time.perf_counter()
            curve = client.curve(client.upload(losses), "kl", [1])
            taken = time.perf_counter() - began
        peak = resident(server.process.pid, "VmHWM")
    assert close(curve.normalization, np.log(np.exp(-losses).mean()) - 1, 2e-12)
    value = f"{peak / losses.nbytes:.2f}× their size (at most 3×), in {taken:.1f} s"
    return Reading(
        "Peak memory of the whole service, for an upload of 10⁸ losses and a curve", value
    )
