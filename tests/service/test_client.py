import asyncio
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from scipy.special import softmax

import normtrace as nt
from normtrace._data.identity import dataset_id
from normtrace_service import errors
from normtrace_service.client import AsyncClient, Client, Pool, Row
from tests.service.harness import free_port, wait_until
from tests.service.known import LAMBDAS, draw, kl_normalization


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.mark.parametrize("size", [16, 20_000])
def test_numpy_in_and_out(client, size):
    losses, weights, held_out = (draw(2 * size, seed)[::2].astype(np.float32) for seed in range(3))
    exact, q = losses.astype(float), weights.astype(float)
    p = softmax(np.log(q) - exact)

    curve = client.curve(losses, "kl", LAMBDAS, weights=weights, values=held_out)
    np.testing.assert_allclose(curve.normalization, kl_normalization(exact, LAMBDAS, q), rtol=1e-12)
    assert curve.expected[2] == pytest.approx(p @ held_out, rel=1e-12)
    assert curve.admissible.dtype == bool
    assert client.curve(losses, "kl", span=(1, 100), num=np.int64(3)).lambdas == pytest.approx(
        [1, 10, 100]
    )
    np.testing.assert_allclose(
        client.posterior(losses, "kl", np.float32(1), weights=weights), p, rtol=1e-12
    )
    assert client.solve(losses, "kl", 1, weights=weights).indices == [p.argmax()]
    assert client.calibrate(losses, "kl", weights=weights, risk=p @ exact).lam == pytest.approx(1)
    density = client.density(losses, "kl", 1, exact[:2], floor=0, weights=weights)
    assert density.density == pytest.approx((p * q.sum() / q)[:2], rel=1e-12)
    bounds = client.bounds(losses, tail=0.1, probabilities=True)
    assert bounds.upper.probabilities @ exact == pytest.approx(
        nt.risk_bounds(exact, tail=0.1).upper.risk
    )


def test_nulls_come_back_as_what_they_mean(client):
    curve = client.curve([0, 1, np.inf], "chi_squared", [1])
    assert curve.lambda_star == np.inf
    assert np.isnan(curve.standard_error).all()
    assert client.density([0, 1], "chi_squared", 1, [99]).log_density == [-np.inf]


def test_batch(client):
    first, second = client.batch([Row(np.array([0, 0, np.inf]), 1), Row([0, 1], risk=0.25)], "kl")
    assert first.probabilities == pytest.approx([0.5, 0.5, 0])
    assert second.probabilities == pytest.approx([0.75, 0.25])


def test_asking_stores_nothing_and_sends_the_samples_once(server, client):
    losses, weights, before = draw(5000, 41), draw(5000, 42), list(client.datasets())
    asked = 'normtrace_request_seconds_count{operation="get_risk_bounds"'
    dataset = client.curve(losses, "kl", weights=weights, values=losses).dataset
    count = server.metric(asked)
    client.bounds(losses, tail=0.1, weights=weights)
    assert server.metric(asked) == count + 1
    assert dataset == dataset_id(losses, weights)
    assert not client.dataset(dataset).stored
    assert list(client.datasets()) == before

    client.delete(dataset)
    with pytest.raises(errors.DatasetNotFoundError):
        client.curve(dataset, "kl")
    assert client.curve(losses, "kl", weights=weights).dataset == dataset


def test_a_weighted_dataset_is_deleted_by_its_own_id(client):
    weights = draw(5000, 44)
    mine, theirs = (client.upload(draw(5000, seed), weights) for seed in (45, 46))
    client.delete(mine)
    assert mine not in client.datasets()
    samples = client.download(theirs)
    assert (samples.losses == draw(5000, 46)).all() and (samples.weights == weights).all()


def test_it_answers_past_a_damaged_dataset(server, client):
    losses = draw(5000, 43)
    server.upload(np.ones(1))
    (server.store / "v1/datasets" / f"{dataset_id(losses)}.f64").write_bytes(b"damaged!")
    np.testing.assert_allclose(client.posterior(losses, "kl", 1), softmax(-losses), rtol=1e-12)


def test_errors_are_typed(client):
    with pytest.raises(nt.InvalidLossesError, match="index 1"):
        client.curve([0, np.nan], "kl")
    with pytest.raises(nt.UnknownDivergenceError):
        client.curve([0, 1], "total_variation")
    with pytest.raises(nt.UnreachableTargetError, match=r"^row 1: (?!row)") as caught:
        client.batch([Row([0, 1], 1), Row([0, 1], risk=9)], "kl")
    assert caught.value.row == 1
    with pytest.raises(nt.InputError, match="one-dimensional"):
        client.curve(np.ones((2000, 2)), "kl")
    with Client(f"http://127.0.0.1:{free_port()}") as lost, pytest.raises(errors.UnavailableError):
        lost.curve([0, 1], "kl")


def test_it_sends_its_key_and_waits_as_long_as_it_is_told(start_server):
    server = start_server(api_keys="key", max_transit_bytes=10, max_request_seconds=2)
    server.http.headers["Authorization"] = "Bearer key"
    with Client(server.url) as anonymous, pytest.raises(errors.UnauthorizedError):
        anonymous.curve([0, 1], "kl")
    with server.unfinished_upload(declared=99, sent=50):
        wait_until(lambda: server.metric("normtrace_transit_bytes"))
        with Client(server.url, "key", patience=0) as hasty, pytest.raises(errors.OverloadedError):
            hasty.upload(draw(10_000))
        with Client(server.url, "key") as patient:
            assert patient.upload(draw(10_000)) == dataset_id(draw(10_000))
    # It came back once a second, not as fast as it could.
    assert server.log.read_text().count('"overloaded"') <= 4


def test_it_loads_neither_the_solver_nor_the_server():
    code = "import sys, normtrace_service.client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "scipy", "fastapi", "pyarrow"} & set(loaded)


def test_a_mask_or_a_nan_is_named_before_anything_is_sent(live_server):
    masked, spoilt = np.ma.masked_equal([0, 1, 2.0], 0), np.append(np.ones(2000), np.nan)
    with Client(live_server) as client:
        with pytest.raises(nt.InputError, match=r"row 1: .*plain"):
            client.batch([Row([0, 1], lam=1), Row(masked, lam=1)], "kl")
        with pytest.raises(nt.InvalidWeightsError, match="index 2000 is NaN"):
            client.curve(np.ones(2001), "kl", weights=spoilt)


@pytest.mark.parametrize("copies", [1, 2000])
def test_weights_that_underflow(client, copies):
    losses, logs = np.repeat([1000.0, 0.0], copies), np.repeat([0.0, -800.0], copies)
    expected = np.repeat([-200.0, 0.0], copies) - np.log(copies)
    stored = client.upload(losses, log_weights=logs)
    for source, options in [
        (losses, {"log_weights": logs}),
        (client.upload(losses), {"log_weights": logs}),
        (stored, {}),
        (f"{dataset_id(losses)}-{client.upload(logs)}-log", {}),
        ([stored], {}),
    ]:
        assert client.posterior(source, "kl", 1, log=True, **options) == pytest.approx(expected)
    rows = [Row(losses, 1, log_weights=logs), Row([0, 1, 5000], 1, log_weights=[0, -np.inf, 0])]
    first, second = client.batch(rows, "kl", log_probabilities=True)
    assert first.log_probabilities == pytest.approx(expected)
    assert np.exp(second.log_probabilities).tolist() == [1, 0, 0]
    top = client.solve([9000, 0, 5000], "kl", 1, top_k=3, log_probabilities=True)
    assert top.indices.tolist() == [1, 2, 0]
    assert top.log_probabilities == pytest.approx([0, -5000, -9000])


def test_targets_counts_and_reasons(client):
    point = client.calibrate([0, 1, 2, 3], "kl", effective_samples=2, top_k=4)
    assert (point.effective_samples, point.probabilities @ point.probabilities) == pytest.approx(
        (2, 0.5)
    )
    assert point.reached and "too few samples" in point.why_withheld
    assert not client.calibrate([1, 1], "kl", distance=0.1, unreachable="nearest").reached
    rows = [Row([1, 1], distance=0.1), Row([0, 5], distance=0.1)]
    assert [row.reached for row in client.batch(rows, "kl", unreachable="nearest")] == [False, True]
    ends = client.bounds([0, 1], confidence=0.95, weights=[9000, 1000], sample_size=10_000)
    assert (ends.lower.risk, ends.upper.risk) == pytest.approx((0.094, 0.106), abs=5e-4)
    with pytest.raises(nt.InvalidParameterError, match="`floor` is -inf"):
        client.density([0, 1], "kl", 1, [0], floor=-np.inf)


def test_the_async_client_has_every_method_and_the_same_answers(server, client):
    def public(kind):
        return {name for name in dir(kind) if not name.startswith("_")}

    assert public(Client) ^ public(AsyncClient) == {"close", "aclose"}
    losses = draw(5000, 47)

    async def use():
        async with AsyncClient(server.url) as client:
            dataset = await client.upload(losses, losses, name="async/1")
            assert [each async for each in client.datasets("async/")] == [dataset]
            with pytest.raises(nt.UnreachableTargetError):
                await client.calibrate(Pool("async/"), "kl", risk=-1)
            return await asyncio.gather(*(client.posterior(losses, "kl", lam) for lam in (1, 2)))

    expected = softmax(-losses), softmax(-losses / 2)
    np.testing.assert_allclose(asyncio.run(use()), expected, rtol=1e-12)


def test_a_key_is_never_quoted():
    with pytest.raises(nt.InvalidParameterError) as caught:
        Client(api_key="secret\nkey")
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (504, b'{"title": "Timeout"}', errors.UnavailableError),
        (429, b"[]", errors.ServiceError),
        (500, b"not JSON", errors.ServiceError),
        (404, b'{"code": "dataset_not_found", "detail": "no"}', errors.DatasetNotFoundError),
    ],
)
def test_a_gateways_replies(status, body, kind):
    keys = []

    class Gateway(BaseHTTPRequestHandler):
        def do_GET(self):
            keys.append(self.headers["Authorization"])
            self.send_response(status if keys[1:] else 503)
            self.send_header("Content-Type", "application/problem+json; charset=utf-8")
            if not keys[1:]:
                self.send_header("Retry-After", self.date_time_string())
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Gateway) as gateway:
        threading.Thread(target=gateway.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{gateway.server_port}"
        with Client(url, "key\n") as client, pytest.raises(errors.ServiceError) as caught:
            client.dataset("name")
        gateway.shutdown()
    assert (type(caught.value), keys) == (kind, ["Bearer key"] * 2)
