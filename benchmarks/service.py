"""The service beside stock FastAPI, and each route beside the library call that it makes."""

import http.client
import itertools
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import orjson

import normtrace as nt
from benchmarks.timing import Comparison, race
from tests.service.harness import JSON, Server

STOCK = [sys.executable, str(Path(__file__).with_name("stock_app.py"))]
SIZES = {"16": 16, "10⁴": 10**4, "10⁶": 10**6}
NEW_LOSSES = np.linspace(0.5, 5, 100)
ROW_LENGTH = 16

# Each takes a number near 1 that differs from call to call, so that no kept reply can answer.
Route = tuple[Callable[[float], dict[str, Any]], Callable[[Any, float], object]]
ROUTES: dict[str, Route] = {
    "curve": (
        lambda x: {"range": {"start": 1e-3 * x, "stop": 1e3 * x}},
        lambda data, x: (curve := nt.trace(data, "hellinger", (1e-3, 1e3))).at(curve.grid()),
    ),
    "posterior": (lambda x: {"lam": x}, lambda data, x: nt.posterior(data, "hellinger", x)),
    "posterior/binary": (lambda x: {"lam": x}, lambda data, x: nt.posterior(data, "hellinger", x)),
    "density": (
        lambda x: {"lam": x, "new_losses": NEW_LOSSES},
        lambda data, x: nt.solve(data, "hellinger", x).density(NEW_LOSSES),
    ),
    "calibrate": (
        lambda x: {"distance": 0.1 * x},
        lambda data, x: nt.calibrate(data, "hellinger", distance=0.1 * x),
    ),
    "bounds": (
        lambda x: {"radius": 0.1 * x},
        lambda data, x: ((both := nt.risk_bounds(data, "hellinger", 0.1 * x)).lower, both.upper),
    ),
}
_calls = itertools.count(1)


def comparisons() -> Iterator[Comparison]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder)) as ours,
        Server(Path(folder), STOCK, probe="/docs") as stock,
    ):
        yield repeated_curve(ours, stock, Path(folder))
        yield from inline_requests(ours, stock)
        for label, size in SIZES.items():
            yield from every_route(ours, label, draw(size))


def repeated_curve(ours: Server, stock: Server, folder: Path) -> Comparison:
    question = {"dataset": ours.upload(draw(10**6)), "divergence": "hellinger"}
    ours.answer("curve", **question)
    stock.http.post("/reply", content=ours.ask("curve", **question).content).raise_for_status()
    script = folder / "post.lua"
    script.write_text(
        f"wrk.method = 'POST'; wrk.body = '{orjson.dumps(question).decode()}'\n"
        "wrk.headers['Content-Type'] = 'application/json'\n"
    )

    def seconds_a_request(url: str) -> float:
        report = subprocess.check_output(
            ["wrk", "-t1", "-c16", "-d2s", "-s", script, url], text=True
        )
        assert "Non-2xx" not in report and "Socket errors" not in report, report
        return 1 / float(re.findall(r"Requests/sec:\s+([\d.]+)", report)[0])

    urls = f"{ours.url}/v1/curve", f"{stock.url}/bare"
    rounds = [[seconds_a_request(url) for url in urls] for _ in range(5)]
    times = map(statistics.median, zip(*rounds, strict=True))
    work = "Repeated 256-point curve by id, 16 connections"
    return Comparison(work, "a bare FastAPI route with the same reply", *times, floor=0.5)


def inline_requests(ours: Server, stock: Server) -> Iterator[Comparison]:
    losses, to_ours, to_stock = draw(10**6), poster(ours), poster(stock)
    body = inline(losses, ROUTES["curve"][0])
    work, parsing = "Curve of 10⁶ new inline losses", "orjson.loads of the body alone"
    times = race(lambda: to_ours("/v1/curve", body()), lambda: to_stock("/floats", body()))
    yield Comparison(work, "a FastAPI list[float] route that computes nothing", *times, floor=2)
    one = bytes(body())
    times = race(lambda: to_ours("/v1/curve", body()), lambda: orjson.loads(one))
    yield Comparison(work, parsing, *times, floor=1, aim=1.5)

    batch = batch_of(losses.reshape(-1, ROW_LENGTH))
    times = race(lambda: to_ours("/v1/posterior/batch", batch), lambda: orjson.loads(batch))
    yield Comparison("/v1/posterior/batch, 62,500 rows of 16", parsing, *times, floor=0.65, aim=1)


def every_route(server: Server, label: str, losses: np.ndarray) -> Iterator[Comparison]:
    post, dataset, held = poster(server), server.upload(losses), nt.Losses(losses)
    for route, (fields, call) in ROUTES.items():
        for way, body, data in (
            ("inline", inline(losses, fields), losses),
            ("by id", by_id(dataset, fields), held),
        ):
            times = race(
                lambda: post(f"/v1/{route}", body()),  # noqa: B023
                lambda: call(data, fresh()),  # noqa: B023
                rounds=3,
            )
            yield Comparison(f"/v1/{route}, {label} losses {way}", "the library alone", *times)

    rows = losses.reshape(-1, ROW_LENGTH)
    batch = batch_of(rows)
    times = race(
        lambda: post("/v1/posterior/batch", batch),
        lambda: nt.solve(rows, "hellinger", 1.0, axis=-1).probabilities(),
        rounds=3,
    )
    yield Comparison(
        f"/v1/posterior/batch, {label} losses in rows of 16", "the library alone", *times
    )

    def upload() -> None:
        losses[0] = fresh()
        post("/v1/datasets?format=f64", losses.tobytes(), {})

    times = race(upload, lambda: nt.Losses(losses).sketch_bytes(), rounds=3)
    yield Comparison(f"/v1/datasets, {label} losses", "hashing and sketching alone", *times)


def draw(size: int) -> np.ndarray:
    return np.random.default_rng(size).lognormal(size=size)


def fresh() -> float:
    return 1 + 1e-7 * next(_calls)


def encode(fields: object) -> bytes:
    return orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)


def batch_of(rows: np.ndarray) -> bytes:
    return encode({"divergence": "hellinger", "rows": [{"losses": row, "lam": 1} for row in rows]})


def by_id(dataset: str, fields: Callable[[float], dict[str, Any]]) -> Callable[[], bytes]:
    return lambda: encode({"dataset": dataset, "divergence": "hellinger", **fields(fresh())})


def inline(
    losses: np.ndarray, fields: Callable[[float], dict[str, Any]]
) -> Callable[[], bytearray]:
    """Bodies whose first loss differs, so that each is a dataset never seen before."""
    room = 0

    def start() -> bytes:
        head = encode({"divergence": "hellinger", **fields(fresh())})[:-1]
        return (b'%s,"losses":[%r,' % (head, fresh())).ljust(room)

    room = len(start()) + 64
    content = bytearray(start() + encode(losses[1:])[1:] + b"}")

    def body() -> bytearray:
        content[:room] = start()  # In place: building it anew would be timed with the request.
        return content

    return body


def poster(server: Server) -> Callable[..., bytes]:
    """On http.client, whose own cost is a fraction of httpx's."""
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"))

    def post(path: str, body: bytes, headers: dict[str, str] = JSON) -> bytes:
        connection.request("POST", path, body, headers)
        response = connection.getresponse()
        content = response.read()
        assert response.status in (200, 201), content
        return content

    return post
