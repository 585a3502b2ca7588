"""Writes openapi.json, with replies recorded from the application. Run it as `make openapi`."""

import asyncio
import json
import tempfile
from pathlib import Path
from typing import Any

import httpx

from normtrace_service.api.app import create_app, routed_app
from normtrace_service.api.openapi import EXAMPLES
from normtrace_service.settings import Settings


async def record(store: str) -> dict[str, dict[int, Any]]:
    app = create_app(Settings.model_construct(store=store))
    examples: dict[str, dict[int, Any]] = {}
    transport = httpx.ASGITransport(app)
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:

        async def add(method: str, path: str, url: str | None = None, **options: Any) -> None:
            reply = await http.request(method, url or path, **options)
            if "json" in reply.headers["content-type"]:
                operation = paths[path][method]["operationId"]
                examples.setdefault(operation, {})[reply.status_code] = steady(reply.json())

        paths = app.openapi()["paths"]
        upload = {"format": "csv", "name": "fraud/eu/15h", "ttl": 604800}
        for _ in range(2):
            await add("post", "/v1/datasets", params=upload, content=b"loss\n0\n1\n3\n")
        await add("post", "/v1/datasets", params=upload, content=b"a,b\n0,1\n")
        for path, operations in paths.items():
            content = operations.get("post", {}).get("requestBody", {}).get("content", {})
            if example := content.get("application/json", {}).get("example"):
                await add("post", path, json=example)
                await add("post", path, json=example | {"wieghts": [1]})
        for name in (upload["name"], "missing"):
            await add("get", "/v1/datasets/{id}", f"/v1/datasets/{name}")
        for path in ("/v1/datasets", "/v1/divergences", "/healthz"):
            await add("get", path)
    return examples


def steady(value: Any, name: str = "") -> Any:
    """Without the times and last digits that differ from run to run."""
    if isinstance(value, dict):
        return {key: steady(member, key) for key, member in value.items()}
    if isinstance(value, list):
        return [steady(item) for item in value]
    if value and name in ("uploaded", "expires"):
        return f"2027-01-{4 if name == 'uploaded' else 11:02}T15:00:00+00:00"
    return round(value, 6) + 0.0 if isinstance(value, float) else value


def write(path: Path, document: object) -> None:
    path.write_text(json.dumps(document, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    write(EXAMPLES, {})
    with tempfile.TemporaryDirectory() as folder:
        write(EXAMPLES, asyncio.run(record(folder)))
    write(Path(__file__).with_name("openapi.json"), routed_app().openapi())
