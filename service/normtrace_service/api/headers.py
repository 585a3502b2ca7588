"""A request's headers as a dictionary, made once: Starlette's look-ups are scans."""

from starlette.types import Scope


def headers_of(scope: Scope) -> dict[str, str]:
    headers: dict[str, str] | None = scope.get("normtrace.headers")
    if headers is None:
        headers = scope["normtrace.headers"] = {
            name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]
        }
    return headers
