import json
import re
import sys

from tests.service.harness import Server, answers, refusal, wait_until
from tests.service.known import draw


def patched(statement):
    """The command for a service in which the library has been tampered with."""
    serve = "from normtrace_service.server import serve; serve()"
    return [sys.executable, "-c", f"import time, normtrace as nt; {statement}; {serve}"]


def test_it_is_alive_but_not_ready_until_the_kernels_are_compiled(tmp_path):
    command = patched("nt.warm_up = lambda: time.sleep(600)")
    with Server(tmp_path, command, probe="/healthz") as server:
        refusal(server.http.get("/readyz"), 503, "not_ready")
        server.process.terminate()
        assert server.process.wait(30) == 0


def test_sigterm_lets_a_request_in_progress_finish(start_server):
    server = start_server(drain_seconds=2)
    with server.unfinished_upload(16, 8) as connection, server.unfinished_upload(16, 8) as late:
        wait_until(lambda: server.metric("normtrace_transit_bytes") == 16)
        server.process.terminate()
        wait_until(lambda: not answers(f"{server.url}/healthz"))
        connection.send(bytes(8))
        assert connection.getresponse().status == 201
        reply = late.getresponse()
        assert (reply.status, json.load(reply)["code"]) == (503, "unavailable")
    assert server.process.wait(30) == 0


def test_logs_are_json_with_request_ids_and_hold_no_keys_or_losses(tmp_path):
    command = patched("nt.calibrate = lambda losses, *_, **__: {}[str(losses)]")
    with Server(tmp_path, command, api_keys="right-secret") as server:
        server.http.get(
            "/v1/datasets?key=query-secret", headers={"Authorization": "Bearer wrong-secret"}
        )
        server.http.headers["Authorization"] = "Bearer right-secret"
        server.http.get("/v1/datasets/path-secret")
        server.send(b"loss\n987654\ncell-secret\n", "csv")
        server.answer("curve", losses=[0, 987654], divergence="kl")
        failed = server.ask("calibrate", losses=[0, 987654], divergence="kl", risk=1)
        assert "987654" not in refusal(failed, 500, "internal_error")
        server.http.get("/v1/divergences", headers={"X-Request-ID": "trace-7"})
        wait_until(lambda: "trace-7" in server.log.read_text())
    records = [json.loads(line) for line in server.log.read_text().splitlines()]
    assert not re.search("secret|987654", str([record | {"time": 0} for record in records]))
    crash, request = (r for r in records if r["request_id"] == failed.headers["x-request-id"])
    assert crash["exception"] == "KeyError"
    assert (request["operation"], request["status"]) == ("calibrate", 500)


def test_replies_carry_an_id_and_timings(server):
    reply = server.ask("curve", losses=draw(5000).tolist(), divergence="kl")
    assert {"parse", "queue", "work", "total"} == set(
        re.findall(r"(\w+);dur=[\d.]+", reply.headers["server-timing"])
    )
    refused = server.http.get("/nowhere", headers={"X-Request-ID": "<not plain>"})
    assert re.fullmatch("[0-9a-f]{16}", refused.headers["x-request-id"])
    assert "total" in refused.headers["server-timing"]


def test_metrics_count_requests_and_cache_hits(server):
    question = {"dataset": server.upload(draw(50, 31)), "divergence": "kl"}
    names = [
        'normtrace_request_seconds_count{operation="trace_curve",status="200"}',
        'normtrace_cache_hits_total{kind="reply"}',
    ]
    before = [server.metric(name) for name in names]
    for _ in range(3):
        server.answer("curve", **question)
    assert [server.metric(name) for name in names] == [before[0] + 3, before[1] + 2]


def test_the_docs_page_needs_no_other_host(server):
    page = server.http.get("/docs").text
    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert assets
    assert "//" not in page.replace("// ", "")
    assert not re.search("['\"]/", page)  # Relative addresses also work behind a path prefix.
    assert all(server.http.get(asset).is_success for asset in assets)
