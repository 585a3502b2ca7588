"""What one caller can take from the others: memory, workers and connections."""

import gzip
import http.client
import json
import re
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.service.harness import JSON, Server, refusal, wait_until
from tests.service.known import draw

SIZE = 24 << 20
GZIP = JSON | {"Content-Encoding": "gzip"}
SMALL = {"losses": [0, 1, 3], "divergence": "kl", "lam": 1}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    settings = {
        "workers": 2,
        "max_stall_seconds": 1,
        "max_transit_bytes": "1MB",
        "cache_bytes": "40MB",
    }
    keys = {"api_keys": "operator", "team_keys": "fraud=fraud-key"}
    with Server(tmp_path_factory.mktemp("fair"), **settings, **keys) as server:
        server.http.headers["Authorization"] = "Bearer operator"
        yield server


@pytest.fixture(scope="module")
def costly(server):
    """A batch that takes minutes, and a curve that does. The number makes one differ."""
    dataset, values = server.upload(draw(10**6)), server.upload(1e200 * draw(10**6))
    rows = [{"dataset": dataset, "lam": 1 + row} for row in range(1500)]
    curve = {"dataset": dataset, "values_dataset": values, "divergence": "jeffreys"}
    return {
        "posterior/batch": lambda n: {"divergence": "jeffreys", "top_k": n + 1, "rows": rows},
        "curve": lambda n: curve | {"range": {"num": 10_000 - n}},
    }


def begin(server, route, fields, key="operator"):
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=60)
    headers = JSON | {"Authorization": f"Bearer {key}"}
    connection.request("POST", f"/v1/{route}", json.dumps(fields), headers)
    return closing(connection)


def gauges(server):
    return server.metric("normtrace_busy_workers"), server.metric("normtrace_queue_depth")


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize(
    ("route", "start", "item", "end", "status"),
    [
        ("posterior", '"lam":1,"losses":[', "0,1,", "0]", 413),
        ("posterior", '"lam":1,"losses":[', "0,1,", "null]", 422),
        ("posterior", '"lam":1,"losses":[', "[0],", "[0]]", 413),
        ("posterior", '"lam":1,"losses":[', '"a",', "0]", 413),
        ("posterior", '"lam":1,"losses":[0],"masked":[', "0,0,0,0,0,0,1e0,", "1]", 422),
        ("posterior", '"lam":1,"losses":[', "1", "]", 413),
        ("posterior", '"lam":1,"dataset":"😀', "a", '"', 413),
        ("posterior", "", '"a":0,', '"lam":1', 413),
        ("curve", '"losses":[0,1],"lambdas":[', "1,", "1]", 413),
        ("density", '"lam":1,"losses":[0,1],"new_losses":[', "0,", "0]", 413),
        ("posterior/batch", '"rows":[', "{},", "{}]", 413),
        ("posterior/batch", '"rows":[', "[],", "[]]", 413),
        ("posterior/batch", '"rows":[{"lam":1,"losses":[', "0,1,", "0]}]", 413),
    ],
)
def test_a_small_request_cannot_take_the_memory(server, route, start, item, end, status):
    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1]) << 10

    text = f'{{"divergence":"kl",{start}{item * (SIZE // len(item))}{end}}}'
    process = Path(f"/proc/{server.process.pid}")
    (process / "clear_refs").write_text("5")
    before = peak()
    reply = server.http.post(f"/v1/{route}", content=gzip.compress(text.encode(), 1), headers=GZIP)
    assert reply.status_code == status, reply.text
    # The body, 8 bytes for each 2 of the densest numbers, and what malloc keeps for later.
    assert peak() - before < 5 * SIZE + (32 << 20)


@pytest.mark.parametrize("route", ["posterior/batch", "curve"])
def test_a_small_question_passes_costly_ones_which_stop_when_their_callers_leave(
    server, costly, route
):
    with ExitStack() as callers:
        for number in range(4):
            callers.enter_context(begin(server, route, costly[route](number)))
        wait_until(lambda: gauges(server) == (2, 2))
        server.answer("posterior", **SMALL)
        assert gauges(server) == (2, 2)
    wait_until(lambda: gauges(server) == (0, 0), 5)


def test_equal_requests_hold_one_worker_until_the_last_leaves(server, costly):
    with ExitStack() as followers:
        with begin(server, "curve", costly["curve"](0)):
            wait_until(lambda: gauges(server) == (1, 0))
            missed = server.metric('normtrace_cache_misses_total{kind="reply"}')
            for _ in range(7):
                followers.enter_context(begin(server, "curve", costly["curve"](0)))
            wait_until(
                lambda: server.metric('normtrace_cache_misses_total{kind="reply"}') == missed + 7
            )
            wait_until(lambda: gauges(server) == (1, 0))
            left = server.log.read_text().count("caller_left")
        wait_until(lambda: server.log.read_text().count("caller_left") > left)
        assert gauges(server) == (1, 0)
        assert server.metric('normtrace_cache_misses_total{kind="reply"}') == missed + 7
    wait_until(lambda: gauges(server) == (0, 0), 5)


def test_a_free_worker_goes_to_the_team_that_has_fewest(server, costly):
    large = SMALL | {"losses": [0, 1] * 20_000, "top_k": 1}
    with ExitStack() as callers, ThreadPoolExecutor() as pool:
        first = callers.enter_context(begin(server, "curve", costly["curve"](0)))
        wait_until(lambda: gauges(server) == (1, 0))
        for number in range(1, 4):
            callers.enter_context(begin(server, "curve", costly["curve"](number)))
        wait_until(lambda: gauges(server) == (2, 2))
        with begin(server, "posterior", large, "fraud-key") as latecomer:
            wait_until(lambda: gauges(server) == (2, 3))
            first.close()
            assert pool.submit(latecomer.getresponse).result(10).status == 200
    wait_until(lambda: gauges(server) == (0, 0), 5)


def test_stalled_bodies_hold_little_and_not_for_long(server):
    packed = gzip.compress(b" " * SIZE)
    with ExitStack() as stack:
        callers = []
        for _ in range(2):
            caller = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=30)
            headers = {**server.http.headers, **GZIP, "Content-Length": len(packed)}
            caller.request("POST", "/v1/curve", packed[:-4], headers)
            callers.append(stack.enter_context(closing(caller)))
        server.answer("posterior", **SMALL | {"losses": [0, 1] * 20_000})
        for caller in callers:
            reply = caller.getresponse()
            assert (reply.status, b"MAX_STALL_SECONDS" in reply.read()) == (408, True)
    assert server.metric("normtrace_transit_bytes") == 0


def test_headers_that_never_end(server):
    address = "127.0.0.1", server.http.base_url.port
    request = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
    with ExitStack() as stack:
        callers = [stack.enter_context(socket.create_connection(address, 30)) for _ in range(3)]
        callers[1].sendall(request)
        callers[2].sendall(request + b"\r\n")
        assert callers[2].recv(999).startswith(b"HTTP/1.1 200")
        callers[2].sendall(request)
        assert all(b"HTTP" not in caller.makefile("rb").read() for caller in callers)
    with socket.create_connection(address, 30) as caller, pytest.raises(ConnectionError):
        caller.sendall(request + b"X: " + b"x" * SIZE)


def test_a_caller_who_does_not_read_its_reply_is_dropped(server, costly):
    question = {"dataset": costly["curve"](0)["dataset"], "divergence": "kl", "lam": 1}
    with begin(server, "posterior", question):
        # The question's own body is in transit before that.
        wait_until(lambda: server.metric("normtrace_transit_bytes") > 10**6)
        refusal(server.send(bytes(100_000)), 503, "overloaded")
        wait_until(lambda: not server.metric("normtrace_transit_bytes"), 10)
