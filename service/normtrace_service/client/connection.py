"""Requests that wait out a busy service, and failures as typed errors."""

import random
import time
from collections.abc import Iterator
from typing import Any

import httpx
import orjson

from normtrace.errors import NormtraceError
from normtrace.readers import ColumnError
from normtrace_service.errors import ServiceError, UnavailableError, error_kinds

_PIECE_BYTES = 2**20
_RECONNECTS = 2


class Connection:
    def __init__(self, url: str, api_key: str | None, timeout: float, patience: float) -> None:
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self.http = httpx.Client(base_url=url, headers=headers, timeout=timeout)
        self._patience = patience

    def call(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Every route is safe to repeat, since datasets are named by their content."""
        give_up, reconnects = time.monotonic() + self._patience, _RECONNECTS
        while True:
            try:
                response = self.http.request(method, path, **options)
            except httpx.TransportError as error:
                if not reconnects or isinstance(error, httpx.TimeoutException):
                    raise UnavailableError(f"the service did not answer: {error!r}") from error
                reconnects -= 1
                continue
            if response.is_success:
                return response
            if response.status_code == 502 and reconnects:  # A proxy lost its replica.
                reconnects -= 1
                continue
            wait = response.headers.get("retry-after", "")
            if not wait.isdecimal() or time.monotonic() + int(wait) > give_up:
                raise _typed(response)
            # Clients that were refused together should not all come back together.
            time.sleep(int(wait) + random.uniform(0, 0.25))


class Pieces:
    """A buffer as a body that can be sent again, and is never copied whole."""

    def __init__(self, buffer: memoryview) -> None:
        self._bytes = buffer.cast("B")

    def __iter__(self) -> Iterator[bytes]:
        for start in range(0, len(self._bytes), _PIECE_BYTES):
            yield bytes(self._bytes[start : start + _PIECE_BYTES])


def _typed(response: httpx.Response) -> NormtraceError:
    if response.headers.get("content-type") != "application/problem+json":  # From a proxy.
        kind = UnavailableError if response.status_code in (502, 503, 504) else ServiceError
        return kind(f"HTTP {response.status_code} {response.reason_phrase}")
    problem = orjson.loads(response.content)
    kinds = (kind for kind in error_kinds() if kind.code == problem["code"])
    row = problem.get("row")
    error = next(kinds, ServiceError)(problem["detail"].removeprefix(f"row {row}: "), row)
    return error.offering(problem["columns"]) if isinstance(error, ColumnError) else error
