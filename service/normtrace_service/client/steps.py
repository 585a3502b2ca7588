"""Calls as generators that do no I/O, so that one logic serves both clients.

A call yields a `Send` and gets the response back, or yields a number of seconds to wait.
"""

import random
import time
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any, TypeAlias, TypeVar

import httpx
import orjson

from normtrace.errors import ConflictingTargetsError, NormtraceError
from normtrace.readers import ReadError
from normtrace_service.errors import ServiceError, UnavailableError, error_kinds
from normtrace_service.wire.array_files import ArrayFile

T = TypeVar("T")

_RECONNECTS = 2


@dataclass(frozen=True)
class Send:
    method: str
    path: str
    params: dict[str, Any] = field(default_factory=dict)
    content: bytes | ArrayFile | None = None
    media_type: str | None = None

    @property
    def headers(self) -> dict[str, str]:
        headers = {"Content-Type": self.media_type} if self.media_type else {}
        if isinstance(self.content, ArrayFile):
            headers["Content-Length"] = str(self.content.nbytes)
        return headers


Call: TypeAlias = Generator[Send, httpx.Response, T]
"""It gets only successes. A refusal is raised where it yielded."""
Outcome: TypeAlias = httpx.Response | httpx.TransportError | None
Steps: TypeAlias = Generator[Send | float, Outcome, T]


def patiently(call: Call[T], patience: float) -> Steps[T]:
    """`call`, with each request repeated while the service is busy or a connection is lost."""
    try:
        request = next(call)
        while True:
            try:
                response = yield from _repeated(request, time.monotonic() + patience)
            except NormtraceError as error:
                request = call.throw(error)
            else:
                request = call.send(response)
    except StopIteration as stop:
        result: T = stop.value
        return result


def _repeated(request: Send, give_up: float) -> Steps[httpx.Response]:
    reconnects = _RECONNECTS
    while True:
        response = yield request
        if not isinstance(response, httpx.Response):
            if not reconnects or isinstance(response, httpx.TimeoutException):
                raise UnavailableError(f"the service did not answer: {response!r}") from response
            reconnects -= 1
        elif response.is_success:
            return response
        elif response.status_code == 502 and reconnects:  # A proxy lost its replica.
            reconnects -= 1
        else:
            wait = _retry_after(response)
            if wait is None or time.monotonic() + wait > give_up:
                raise _typed(response)
            # Clients that were refused together should not all come back together.
            yield wait + random.uniform(0, 0.25)


def _retry_after(response: httpx.Response) -> float | None:
    header = response.headers.get("retry-after", "")
    if header.isdecimal():
        return float(header)
    with suppress(ValueError):
        return max(parsedate_to_datetime(header).timestamp() - time.time(), 0)
    return None


def _typed(response: httpx.Response) -> NormtraceError:
    """A proxy's refusal may be anything, even a problem without our `code`."""
    problem: Any = None
    if response.headers.get("content-type", "").lower().startswith("application/problem+json"):
        with suppress(ValueError):
            problem = orjson.loads(response.content)
    problem = problem if isinstance(problem, dict) else {}
    kind = next((kind for kind in error_kinds() if kind.code == problem.get("code")), None)
    row, detail = problem.get("row"), str(problem.get("detail", ""))
    if kind is None:
        kind = UnavailableError if response.status_code in (502, 503, 504) else ServiceError
        status = f"HTTP {response.status_code} {response.reason_phrase}"
        return kind(f"{status}: {detail}" if detail else status)
    error = kind(detail.removeprefix(f"row {row}: "), row)
    if isinstance(error, ConflictingTargetsError):
        vars(error).update({name: problem[name] for name in ("conflict", "fraction", "reachable")})
    if isinstance(error, ReadError):
        error.offering([(each["option"], each["value"]) for each in problem.get("choices", ())])
    return error
