"""Run the service as a child process, for tests and benchmarks."""

import http.client
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import closing

import httpx

SERVE = [sys.executable, "-m", "normtrace_service.cli", "serve"]
JSON = {"Content-Type": "application/json"}
BINARY = {"Content-Type": "application/octet-stream"}

_ports_given = set()


def free_port():
    """Never the same one twice: the last may not be bound yet."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.02)
    return result


def answers(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


def environment(**settings):
    """This process's environment, with only the given NORMTRACE_ and AWS_ settings."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("NORMTRACE_", "AWS_"))}
    return kept | {
        name if name.isupper() else f"NORMTRACE_{name.upper()}": str(value)
        for name, value in settings.items()
    }


class Server:
    """A service whose store and log are in `folder`. Lower-case keywords are its settings."""

    def __init__(self, folder, command=SERVE, probe="/readyz", **settings):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.store = folder / "store"
        self.log = folder / f"{port}.log"
        self.http = httpx.Client(base_url=self.url, timeout=300, trust_env=False)
        env = environment(**{"store": self.store, "port": port, **settings})
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
        try:
            # The first start compiles the kernels.
            wait_until(lambda: self.process.poll() is not None or answers(self.url + probe), 600)
            assert self.process.poll() is None, self.log.read_text()
        except BaseException:
            self.kill()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.http.close()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def ask(self, route, **fields):
        # json.dumps, unlike httpx, lets NaN and Infinity through.
        return self.http.post(f"/v1/{route}", content=json.dumps(fields), headers=JSON)

    def answer(self, route, **fields):
        reply = self.ask(route, **fields)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def send(self, content, format="f64", **options):
        params = {"format": format, **options}
        return self.http.post("/v1/datasets", params=params, content=content, headers=BINARY)

    def upload(self, array):
        reply = self.send(array.astype("<f8", copy=False).tobytes())
        assert reply.is_success, reply.text
        return reply.json()["id"]

    def unfinished_upload(self, declared, sent):
        """A connection on which only `sent` bytes of the body have gone."""
        connection = http.client.HTTPConnection(self.url.removeprefix("http://"), timeout=30)
        headers = {"Content-Length": declared, **self.http.headers}
        connection.request("POST", "/v1/datasets?format=f64", bytes(sent), headers)
        return closing(connection)

    def metric(self, name):
        lines = self.http.get("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name))


def refusal(reply, status, code):
    """Check that `reply` is this problem, and give its detail."""
    assert reply.status_code == status, reply.text[:500]
    assert reply.headers["content-type"] == "application/problem+json"
    problem = reply.json()
    assert (problem["status"], problem["code"]) == (status, code), problem
    return problem["detail"]
