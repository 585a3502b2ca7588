"""Around every request: its id, its timing, its log line, and a problem body if it fails."""

import asyncio
import random
import re
import time

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from normtrace.errors import NormtraceError
from normtrace_service import logs, metrics, timing
from normtrace_service.api.headers import headers_of
from normtrace_service.api.problems import problem
from normtrace_service.errors import InternalError, OverloadedError, UnavailableError

_PLAIN_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)
_CALLER_LEFT = 499  # As nginx logs it. Nothing is sent.
_PROBES = ("check_health", "check_ready")


class Observe:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began = scope["began"] = time.perf_counter()
        given = headers_of(scope).get("x-request-id", "")
        request_id = given if _PLAIN_ID.fullmatch(given) else random.randbytes(8).hex()
        logs.request_id.set(request_id)
        phases = timing.begin()
        status, code = 0, None

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                spent = phases | {"total": time.perf_counter() - began}
                entries = [f"{name};dur={1000 * seconds:.2f}" for name, seconds in spent.items()]
                message["headers"] = [
                    *message["headers"],
                    (b"x-request-id", request_id.encode()),
                    (b"server-timing", ", ".join(entries).encode()),
                ]
            await send(message)

        try:
            await self._app(scope, receive, send_marked)
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(error, ClientDisconnect):
                status, code = _CALLER_LEFT, "caller_left"
                return
            refusal = _as_refusal(error)
            code = refusal.code
            # Its frames hold the body, in cycles that would wait for the garbage collector.
            error.__traceback__ = error.__context__ = error.__cause__ = None
            if not status:
                await problem(refusal)(scope, receive, send_marked)
        finally:
            _report(scope, status, code, time.perf_counter() - began)


def _as_refusal(error: BaseException) -> NormtraceError:
    if isinstance(error, NormtraceError):
        return error
    if isinstance(error, asyncio.CancelledError):  # The time for draining has run out.
        return UnavailableError("the service is shutting down; try again shortly")
    logs.write_failure("request failed", error)
    if isinstance(error, MemoryError):
        return OverloadedError("the service is out of memory; try again shortly")
    return InternalError("the service failed; its log has more under this X-Request-ID")


def _report(scope: Scope, status: int, code: str | None, seconds: float) -> None:
    # The route's name, never the path or query: those are the caller's text.
    operation = getattr(scope.get("endpoint"), "__name__", "other")
    metrics.latency(operation, status).observe(seconds)
    if operation not in _PROBES:
        logs.write(
            "error" if status >= 500 else "info",
            "request",
            operation=operation,
            status=status,
            code=code,
            ms=round(1000 * seconds, 2),
        )
