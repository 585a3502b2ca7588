"""The OpenAPI document.

The routes read their own bodies, to keep large ones off the event loop, so FastAPI cannot see
their models. They are declared here instead.
"""

import json
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from normtrace_service.api.access import is_guarded
from normtrace_service.api.problems import MEDIA_TYPE, status_of
from normtrace_service.errors import InternalError, error_kinds
from normtrace_service.schemas.common import BINARY, JSON
from normtrace_service.schemas.replies import Problem

EXAMPLES = Path(__file__).with_name("examples.json")
"""A real reply of each operation, recorded by openapi/generate.py."""

_REFERENCE = "#/components/schemas/{model}"
BYTES = {BINARY: {"schema": {"type": "string", "format": "binary"}}}
FILE_BODY = {"requestBody": {"required": True, "description": "The file.", "content": BYTES}}

_MEANINGS = {
    400: "The body cannot be decoded.",
    401: "The service has keys, and none of them was sent.",
    403: "The request is from a foreign host or site, or its key is not for this route.",
    404: "Nothing has that id, name or address.",
    408: "The body came too slowly.",
    409: "The dataset is not in a state that allows this.",
    413: "The request is past a limit.",
    415: "The Content-Type or Content-Encoding is wrong.",
    422: "The question cannot be answered as it was asked.",
    503: "Not now. Where Retry-After is set, ask again after that long.",
    507: "The store is full. Nothing was written.",
}
_declared: list[type[BaseModel]] = [Problem]


def question(request: type[BaseModel], reply: type[BaseModel] | None) -> dict[str, Any]:
    """The decorator's arguments for a JSON route. With no `reply` model it answers in binary."""
    _declared.append(request)
    example = request.model_json_schema()["examples"][0]
    content = {JSON: {"schema": _reference(request), "example": example}}
    options: dict[str, Any] = {
        "response_model": reply,
        "responses": problems(400, 404, 408, 409, 413, 415, 422, 503),
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
    }
    if reply is None:
        lam = _header("The λ that was given or found.", type="number", format="double")
        options["response_class"] = Response
        reached = _header("Whether it meets the target.", type="boolean")
        headers = {"Normtrace-Lambda": lam, "Normtrace-Reached": reached}
        options["responses"][200] = {"content": BYTES, "headers": headers}
    return options


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Declare these statuses, each with the codes that the table gives it."""
    declared: dict[int | str, dict[str, Any]] = {}
    for status in statuses:
        listed = ", ".join(f"`{code}`" for code in _codes(status))
        declared[status] = {
            "description": f"{_MEANINGS[status]} Codes: {listed}.",
            "content": {MEDIA_TYPE: {"schema": _reference(Problem)}},
        }
        if status == 503:
            declared[status]["headers"] = {"Retry-After": _header("Seconds.", type="integer")}
    return declared


def document(app: FastAPI) -> dict[str, Any]:
    spec = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    _, models = models_json_schema(
        [(model, "validation") for model in _declared], ref_template=_REFERENCE
    )
    components = spec["components"]
    components["schemas"] = dict(sorted((components["schemas"] | models["$defs"]).items()))
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    components["schemas"]["ErrorCode"] = {
        "title": "ErrorCode",
        "description": "Every `code` of this version. A later one may add more.",
        "type": "string",
        "enum": sorted(
            {code for status in (*_MEANINGS, 405) for code in _codes(status)} | {InternalError.code}
        ),
    }
    spec["servers"] = [{"url": ".", "description": "Wherever this document is served from."}]
    examples = json.loads(EXAMPLES.read_text(encoding="utf-8"))
    for path, operations in spec["paths"].items():
        for operation in operations.values():
            refusals = problems(401, 403) if is_guarded(path) else problems(403)
            responses = operation["responses"] | {str(k): v for k, v in refusals.items()}
            operation["responses"] = dict(sorted(responses.items()))
            for status, example in examples.get(operation["operationId"], {}).items():
                next(iter(responses[status]["content"].values()))["example"] = example
            if is_guarded(path):
                operation["security"] = [{"key": []}]
    return spec


def _codes(status: int) -> list[str]:
    return sorted({kind.code for kind in error_kinds() if status_of(kind) == status})


def _reference(model: type[BaseModel]) -> dict[str, str]:
    return {"$ref": _REFERENCE.format(model=model.__name__)}


def _header(description: str, **schema: str) -> dict[str, Any]:
    return {"description": description, "schema": schema}
