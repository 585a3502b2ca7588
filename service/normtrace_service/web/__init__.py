"""The page at `/`: static files that use the public API, as any other caller would."""

import json
from dataclasses import asdict, fields
from pathlib import Path

from fastapi import APIRouter, HTTPException, Response

from normtrace.figure import FIGURE
from normtrace.readers import ReadOptions

_MEDIA_TYPES = {
    ".css": "text/css",
    ".csv": "text/csv",
    ".html": "text/html",
    ".js": "text/javascript",
    ".json": "application/json",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_READING = [
    {
        "name": option.name,
        "help": option.metadata["help"],
        "default": option.default,
        "choices": ("true", "false") if option.type == bool | None else option.metadata["choices"],
    }
    for option in fields(ReadOptions)
]
_ASSETS = {
    path.name: path.read_bytes()
    for path in Path(__file__).with_name("assets").iterdir()
    if path.suffix in _MEDIA_TYPES
} | {
    "figure.json": json.dumps(asdict(FIGURE)).encode(),
    "reading.json": json.dumps(_READING).encode(),
}

router = APIRouter(include_in_schema=False)


@router.api_route("/", methods=["GET", "HEAD"])
async def page() -> Response:
    return await asset("index.html")


@router.api_route("/assets/{name}", methods=["GET", "HEAD"])
async def asset(name: str) -> Response:
    if name not in _ASSETS:
        raise HTTPException(404)
    return Response(_ASSETS[name], headers=_HEADERS, media_type=_MEDIA_TYPES[Path(name).suffix])
