import gzip
import json

import numpy as np
import pytest

from tests.service.harness import JSON, refusal

SECRET = "zq-secret-text"


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"losses": []}, "invalid_losses", "at least 1"),
        ({"losses": [0, True]}, "invalid_losses", "index 1"),
        ({"losses": [0, "1"]}, "invalid_losses", "index 1"),
        ({"losses": [0, SECRET]}, "invalid_losses", "`masked`"),
        ({"losses": [0, [1]]}, "invalid_losses", "index 1"),
        ({"losses": [0] * 100_000 + [None]}, "invalid_losses", "index 100000"),
        ({"losses": [SECRET] * 100_000}, "invalid_losses", "index 0"),
        ({"losses": None}, "invalid_request", "exactly one of `losses`, `dataset`"),
        ({"dataset": "0" * 64}, "invalid_request", "exactly one"),
        ({"losses": None, "dataset": SECRET * 9}, "invalid_request", "`dataset`"),
        ({"losses": None, "prefix": "a", "weights": [1]}, "invalid_request", "a pool"),
        ({"masked": [2]}, "invalid_losses", "`masked`"),
        ({"masked": [-1]}, "invalid_request", "`masked`"),
        ({"weights": [1]}, "invalid_weights", "2 losses but 1"),
        ({"weights": [1, -1]}, "invalid_weights", "index 1"),
        ({"divergence": SECRET}, "unknown_divergence", "hellinger"),
        ({"divergence": "alpha"}, "invalid_parameter", "alpha"),
        ({"alpha": 2}, "invalid_parameter", "alpha"),
        ({"lambdas": [1, 0]}, "invalid_parameter", "index 1"),
        ({"lambdas": [1], "range": {}}, "invalid_request", "at most one"),
        ({"range": {"num": 0}}, "invalid_request", "`range.num`"),
        ({"range": {"step": SECRET}}, "invalid_request", "start, stop"),
        ({"lambda": [1]}, "invalid_request", "meant as `lambdas`"),
        ({"colour": SECRET}, "invalid_request", "`colour` is an unknown field"),
        ({"loses": [0] * 200_000}, "invalid_request", "meant as `losses`"),
        ({"x" * 5000: 1}, "invalid_request", "x…` is an unknown field"),
    ],
)
@pytest.mark.parametrize("padding", [0, 10_000], ids=["small", "large"])
def test_the_error_names_the_cause_and_not_the_input(server, fields, code, words, padding):
    body = json.dumps({"losses": [0, 1], "divergence": "kl"} | fields) + " " * padding
    reply = server.http.post("/v1/curve", content=body, headers=JSON)
    assert words in refusal(reply, 422, code)
    assert SECRET not in reply.text
    assert len(reply.text) < 600


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"{",
        SECRET.encode(),
        np.arange(9000.0).tobytes(),
        b"[" * 100_000,
        b'{"\xff": 1}',
        b'"\\ud800"',
    ],
    ids=lambda content: repr(content[:8]),
)
def test_a_body_that_is_not_json(server, content):
    reply = server.http.post("/v1/curve", content=content, headers=JSON)
    assert SECRET not in refusal(reply, 400, "malformed_body")


@pytest.mark.parametrize(
    "members",
    [
        '"losses": [-0.0, -0, 1e-400, 5e-324, 0.1, 9007199254740993, 18446744073709551615]',
        '"losses": [0, 123456789012345678901234567890]',
        '"losses": [0, 1e999], "range": {"num": 2}',
        '"losses": [0, 1,], "weights": [1, 2]',
        '"losses": [0, 1], "weights": [1, 2] "lambdas": [1]',
        '"losses": [0, 1], "masked": [], "lambdas": [ 1 ], "alpha": null',
        '"losses": [0, 1], "masked": [0.5]',
        '"losses": [0, 1], "masked": [true]',
        '"dataset": "a\\"[1,2]:\\\\", "lambdas": [1]',
        '"losses": [0, 1, 2], "masked": [1], "weights": [1, 2, 3], "lambdas": [1]',
        '"losses": [0, 1], "sense": "min", "sense": "max"',
        '"losses": [[], [0, 1]]',
        '"losses": [0, 1], "\\u0000": 1',
    ],
)
def test_a_large_body_is_read_exactly_as_a_small_one(server, members):
    bodies = (f'{{"divergence": "kl", {members}}}' + " " * padding for padding in (0, 10_000))
    small, large = (server.http.post("/v1/curve", content=b, headers=JSON).json() for b in bodies)
    assert small | {"cached": True} == large | {"cached": True}


def test_json_that_is_no_object(server):
    assert "object" in refusal(server.http.post("/v1/curve", json=[1]), 422, "invalid_request")


def test_wrong_media_types(server):
    for reply in (
        server.http.post("/v1/curve", content=b"{}"),
        server.http.post("/v1/curve", content=b"{}", headers=JSON | {"Content-Encoding": "br"}),
        server.http.post("/v1/datasets?format=f64", files={"file": bytes(8)}),
        server.http.post("/v1/datasets?format=txt", data={"1": "2"}),
    ):
        refusal(reply, 415, "unsupported_media_type")


def test_gzip(server):
    body = json.dumps({"losses": [0] * 10**6, "divergence": "kl", "lambdas": [1]}).encode()

    def post(content):
        return server.http.post(
            "/v1/curve", content=content, headers=JSON | {"Content-Encoding": "gzip"}
        )

    for packed in (gzip.compress(body), gzip.compress(body[:9]) + gzip.compress(body[9:])):
        assert post(packed).json()["normalization"] == [-1]
    for broken in (body, gzip.compress(body)[:-4], gzip.compress(body) + b"more"):
        refusal(post(broken), 400, "malformed_body")


def test_unknown_routes_methods_and_parameters(server):
    assert SECRET not in refusal(server.http.get(f"/v1/{SECRET}"), 404, "route_not_found")
    reply = server.http.put("/v1/datasets")
    refusal(reply, 405, "method_not_allowed")
    assert reply.headers["allow"] == "POST, GET"
    assert "`format`" in refusal(server.send(bytes(8), "xml"), 422, "invalid_request")
    assert "`negate`" in refusal(server.send(bytes(8), negat=True), 422, "invalid_request")
    assert SECRET not in refusal(
        server.http.get(f"/v1/datasets/{SECRET * 9}"), 422, "invalid_request"
    )


@pytest.mark.parametrize("padding", [0, 10_000], ids=["small", "large"])
@pytest.mark.parametrize(
    ("route", "members"),
    [
        ("posterior", '"losses": [0, 1], "lam": 1, "lam": 2'),
        ("posterior", '"dataset": "15:00", "lam": 1, "l\\u0061m": 2'),
        ("posterior/batch", '"rows": [{"losses": [0], "lam": 1, "lam": 2}]'),
    ],
)
def test_a_repeated_field(server, route, members, padding):
    body = f'{{"divergence": "kl", {members}}}' + " " * padding
    reply = server.http.post(f"/v1/{route}", content=body, headers=JSON)
    assert "`lam` is given more than once" in refusal(reply, 422, "invalid_request")


def test_a_whole_number_may_have_a_point(server):
    question = {"losses": [1, 0, 3], "divergence": "kl", "lam": 1}
    assert server.answer("posterior", **question, top_k=2.0, masked=[2.0])["indices"] == [1, 0]
    refusal(server.ask("posterior", **question, top_k=2.5), 422, "invalid_request")


@pytest.mark.parametrize(
    ("line", "size", "status"),
    [
        ({"arrays": {"losses": 2}}, 16, 200),
        ({"arrays": {"losses": 2}}, 15, 400),
        ({"arrays": {"losses": 3, "weights": -1}}, 16, 400),
        ({"arrays": {"losses": 1, "alpha": 1}}, 16, 400),
        ({"arrays": [2]}, 16, 400),
        ({"losses": [0, 1]}, 0, 400),
        ({"losses": [0, 1], "arrays": {"losses": 2}}, 16, 422),
        ({"arrays": {"loses": 2}}, 16, 422),
    ],
)
def test_arrays_in_binary(server, line, size, status):
    body = json.dumps(line | {"divergence": "kl", "lam": 1}).encode() + b"\n" + bytes(size)
    headers = {"Content-Type": "application/vnd.normtrace.arrays"}
    reply = server.http.post("/v1/posterior", content=body, headers=headers)
    assert reply.status_code == status
    assert status != 200 or reply.json()["probabilities"] == [0.5, 0.5]
