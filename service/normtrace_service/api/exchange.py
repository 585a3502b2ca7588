"""The path from a route to a worker and back, for as long as the caller waits."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from normtrace_service import timing
from normtrace_service.api.body_budget import (
    SMALL_BYTES,
    Reservation,
    StreamedReply,
    until_disconnected,
)
from normtrace_service.api.headers import headers_of
from normtrace_service.core.context import Context
from normtrace_service.core.service import Service
from normtrace_service.errors import TimeLimitError, UnsupportedMediaError
from normtrace_service.questions.question import Question, recall
from normtrace_service.schemas.common import FRAMED, JSON
from normtrace_service.settings import BodyLimit
from normtrace_service.wire import parsing
from normtrace_service.wire.encoding import Stream, encode

T = TypeVar("T")

_FORMS = ("application/x-www-form-urlencoded", "multipart/form-data")
_WATCH_AFTER_SECONDS = 0.05  # Most requests are over by then, and are spared the watching.


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def team_of(request: Request) -> str | None:
    team: str | None = request.scope.get("team")
    return team


async def ask(request: Request, question: Question[Any]) -> Response:
    service, media_type = service_of(request), _media_type(request)
    limit: BodyLimit = "max_json_bytes"
    parse: Callable[..., Any] = question.parse or partial(parsing.parse, question.request)
    if media_type == FRAMED and not question.parse:
        limit, parse = "max_upload_bytes", partial(parsing.parse_framed, question.request)
    elif media_type != JSON:
        raise UnsupportedMediaError(
            "this route takes `Content-Type: application/json`; files go to /v1/datasets"
        )
    context = Context(service.datasets[team_of(request)])
    with Reservation(request.app.state.budget) as reservation:
        body = _Body(request, limit)
        await body.receive(reservation)
        checked = None

        def parsed() -> Any:
            nonlocal checked
            if checked is not None:
                return checked
            with timing.phase("parse"):
                fresh = parse(body.decoded(), service.settings)
            # For the next attempt. A packed body waits packed, which is how the budget counts it.
            if not body.packed:
                checked = fresh
                body.discard()
            return fresh

        def answer() -> bytes | Stream:
            reply = context.run(partial(question.answer, parsed(), context))
            return encode(reply) if isinstance(reply, dict) else reply

        is_tiny = body.size <= parsing.SMALL_BODY_BYTES and not (body.packed or question.parse)
        reply = recall(parsed(), context.datasets) if is_tiny else None
        return respond(reply or await work(request, answer, small=body.size <= SMALL_BYTES))


async def take_file(request: Request, handler: Callable[[bytearray], T]) -> T:
    # A form's framing would be read as numbers, and `curl -d` drops a file's line ends.
    if _media_type(request) in _FORMS:
        raise UnsupportedMediaError(
            "send the file itself as `Content-Type: application/octet-stream`, not a form; "
            "with curl, use --data-binary and set that header"
        )
    with Reservation(request.app.state.budget) as reservation:
        body = _Body(request, "max_upload_bytes")
        await body.receive(reservation)
        return await work(request, lambda: handler(body.decoded()), small=body.size <= SMALL_BYTES)


async def work(request: Request, task: Callable[[], T], *, small: bool = True) -> T:
    """Run `task` on a worker, and stop it at the deadline or when the caller leaves."""
    service, loop = service_of(request), asyncio.get_running_loop()
    watchers: list[asyncio.Task[None]] = []

    async def watch() -> None:
        await until_disconnected(request.receive)
        if not timeout.expired():
            timeout.reschedule(0)

    later = loop.call_later(
        _WATCH_AFTER_SECONDS, lambda: watchers.append(loop.create_task(watch()))
    )
    try:
        async with asyncio.timeout(_deadline(request) - time.perf_counter()) as timeout:
            return await service.workers.run(task, team_of(request), small=small)
    except TimeoutError:
        if watchers and watchers[0].done():
            raise ClientDisconnect from None
        setting = service.settings.cite("max_request_seconds")
        raise TimeLimitError(f"the work did not finish in time ({setting})") from None
    finally:
        later.cancel()
        for watcher in watchers:
            watcher.cancel()


def respond(reply: bytes | Stream) -> Response:
    return StreamedReply(reply) if isinstance(reply, Stream) else Response(reply, media_type=JSON)


class _Body:
    """It stays packed until a worker takes it, so that one which stalls holds little."""

    def __init__(self, request: Request, limit: BodyLimit) -> None:
        encoding = headers_of(request.scope).get("content-encoding", "identity").lower()
        if encoding not in ("identity", "gzip"):
            raise UnsupportedMediaError("Content-Encoding must be gzip, or be left out")
        self._request, self._limit, self.packed = request, limit, encoding == "gzip"

    async def receive(self, reservation: Reservation) -> None:
        self._content = await reservation.read(self._request, self._limit, _deadline(self._request))
        self.size = len(self._content)

    def decoded(self) -> bytearray:
        if self.packed:
            return parsing.inflate(self._content, self._limit, service_of(self._request).settings)
        # Parsing overwrites a body, and a small one may be parsed again after an interruption.
        return self._content.copy() if self.size <= SMALL_BYTES else self._content

    def discard(self) -> None:
        del self._content


def _deadline(request: Request) -> float:
    began: float = request.scope["began"]
    return began + service_of(request).settings.max_request_seconds


def _media_type(request: Request) -> str:
    return headers_of(request.scope).get("content-type", "").partition(";")[0].strip().lower()
