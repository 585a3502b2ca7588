import subprocess

import pytest

from normtrace_service.api.app import routed_app
from tests.service.harness import SERVE, environment, refusal

QUESTION = {"losses": [0, 1], "divergence": "kl"}
OPEN = {"/healthz", "/readyz", "/v1/divergences"}


@pytest.mark.parametrize("host", ["localhost", "localhost:1", "127.0.0.1:8000", "[::1]:8000"])
def test_its_own_names_are_served(server, host):
    assert server.http.get("/v1/datasets", headers={"Host": host}).is_success


@pytest.mark.parametrize(
    "host",
    ["example.org", "localhost.example.org", "127.0.0.1.example.org", "a@localhost", "[", ""],
)
def test_foreign_hosts_are_refused(server, host):
    for path in ("/v1/datasets", "/"):
        refusal(server.http.get(path, headers={"Host": host}), 403, "foreign_host")


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://example.org"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_cross_site_requests_are_refused_but_links_to_the_page_work(server, headers):
    refusal(
        server.http.post("/v1/curve", json=QUESTION, headers=headers), 403, "cross_site_request"
    )
    assert server.http.get("/", headers=headers).is_success


def test_its_own_page_is_served(server):
    for headers in (
        {"Origin": server.url},
        {"Origin": server.url, "Sec-Fetch-Site": "same-origin"},
    ):
        assert server.http.post("/v1/curve", json=QUESTION, headers=headers).is_success


def test_a_listed_host_is_served(start_server):
    server = start_server(allowed_hosts="Lab.example")
    assert server.http.get("/v1/datasets", headers={"Host": "lab.example:80"}).is_success
    refusal(server.http.get("/v1/datasets", headers={"Host": "example.org"}), 403, "foreign_host")


def test_with_keys_every_route_but_the_open_ones_needs_one(start_server):
    server = start_server(api_keys="first-key, second-key")
    for path, operations in routed_app().openapi()["paths"].items():
        for method in operations:
            for wrong in ("", "Bearer", "Bearer first", "Basic first-key", "Bearer é".encode()):
                reply = server.http.request(
                    method, path.format(id="0" * 64), headers={"Authorization": wrong}
                )
                if path in OPEN:
                    assert reply.is_success
                else:
                    refusal(reply, 401, "unauthorized")
                    assert reply.headers["www-authenticate"] == "Bearer"
    for key in ("first-key", "second-key"):
        headers = {"Authorization": f"bearer {key}", "Host": "any.example"}
        assert server.http.post("/v1/curve", json=QUESTION, headers=headers).is_success
    assert all(server.http.get(path).is_success for path in ("/", "/docs", "/openapi.json"))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"host": "0.0.0.0"}, "NORMTRACE_API_KEYS"),
        ({"host": "::", "api_keys": " , "}, "NORMTRACE_NO_AUTH"),
        ({"api_keys": "k", "team_keys": "a=k"}, "NORMTRACE_TEAM_KEYS: the key of a"),
        ({"cache_bytes": "plenty"}, "NORMTRACE_CACHE_BYTES"),
        ({"store": "nothing://here"}, "NORMTRACE_STORE"),
    ],
)
def test_it_says_why_it_will_not_start(tmp_path, settings, words):
    env = environment(**{"store": tmp_path, "port": 0} | settings)
    done = subprocess.run(SERVE, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode != 0
    (line,) = done.stderr.splitlines()
    assert words in line
