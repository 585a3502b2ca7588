import json
import re
from pathlib import Path

import pytest

import normtrace as nt
from normtrace_service.api.app import routed_app
from normtrace_service.questions import QUESTIONS
from normtrace_service.settings import Settings

ROOT = Path(__file__).parents[2]
SPEC = routed_app().openapi()
OPERATIONS = {
    (path, method): op for path, ops in SPEC["paths"].items() for method, op in ops.items()
}


def nodes(tree):
    if isinstance(tree, dict):
        yield tree
    for branch in tree.values() if isinstance(tree, dict) else tree:
        if isinstance(branch, dict | list):
            yield from nodes(branch)


def json_of(part):
    return part.get("content", {}).get("application/json")


def test_the_committed_document_is_current():
    committed = json.loads((ROOT / "openapi/openapi.json").read_text(encoding="utf-8"))
    assert committed == SPEC, "run `make openapi`"


def test_every_number_is_a_double():
    assert {node.get("format") for node in nodes(SPEC) if node.get("type") == "number"} == {
        "double"
    }


def test_the_names_are_the_librarys():
    assert SPEC["components"]["schemas"]["DivergenceName"]["enum"] == list(nt.DIVERGENCES)


def test_operations_are_described_and_errors_are_problems():
    for operation in OPERATIONS.values():
        assert re.fullmatch(r"[a-z]+(_[a-z]+){0,2}", operation["operationId"])
        assert operation["description"]
        for status, response in operation["responses"].items():
            if int(status) >= 400:
                assert list(response["content"]) == ["application/problem+json"]


@pytest.mark.parametrize(
    "key", [key for key, op in OPERATIONS.items() if json_of(op.get("requestBody", {}))], ids=str
)
def test_each_example_gets_a_reply_of_exactly_the_declared_shape(server, key):
    operation = OPERATIONS[key]
    reply = server.http.post(key[0], json=json_of(operation["requestBody"])["example"])
    assert list(operation["responses"]["200"]["content"]) == [reply.headers["content-type"]]
    if declared := json_of(operation["responses"]["200"]):
        (model,) = (each.reply for each in QUESTIONS if key[0] == f"/v1{each.path}")
        assert declared["example"].keys() == reply.json().keys()
        parsed = model.model_validate_json(reply.content, strict=True)
        assert parsed.model_dump(exclude_unset=True) == reply.json()


def test_every_setting_and_error_code_is_documented():
    deployment, api = (
        (ROOT / "docs" / page).read_text(encoding="utf-8")
        for page in ("deployment.md", "http-api.md")
    )
    assert [
        name for name in Settings.model_fields if f"`NORMTRACE_{name.upper()}`" not in deployment
    ] == []
    codes = re.findall(r"`(\w+)`", " ".join(re.findall(r"Codes: [^.]*", json.dumps(SPEC))))
    assert {code for code in codes if f"`{code}`" not in api} == set()
