"""Bodies on their way in and out: bounded one by one, all together, and in time."""

import asyncio
import time
from typing import Self

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from normtrace_service import metrics
from normtrace_service.api.headers import headers_of
from normtrace_service.errors import MalformedBodyError, OverloadedError, SlowBodyError
from normtrace_service.settings import MIB, BodyLimit, Settings
from normtrace_service.wire.encoding import Stream
from normtrace_service.wire.parsing import too_large

# A body this small is never refused for lack of room. It is also the least that a longer one must
# bring in each `max_stall_seconds`.
SMALL_BYTES = 1 << 16
_MORE = {"type": "http.response.body", "more_body": True}


class BodyBudget:
    """The bytes of all bodies in memory. Only the event loop touches it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.held = 0
        metrics.TRANSIT_BYTES.set_function(lambda: self.held)


class Reservation:
    """One request's part of the budget, given back on leaving the `with` block."""

    def __init__(self, budget: BodyBudget) -> None:
        self._budget = budget
        self._held = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._budget.held -= self._held

    def take(self, size: int) -> None:
        budget = self._budget
        # A body that is alone is never refused either: waiting would not help it.
        may_wait = budget.held > self._held and self._held + size > SMALL_BYTES
        if may_wait and budget.held + size > budget.settings.max_transit_bytes:
            raise OverloadedError("too many large bodies are in transit; try again shortly")
        self._held += size
        budget.held += size

    async def read(self, request: Request, limit: BodyLimit, deadline: float) -> bytearray:
        """The body as it was sent. It is counted as it arrives, whatever length it declares."""
        settings = self._budget.settings
        most, patience = getattr(settings, limit), settings.max_stall_seconds
        if int(headers_of(request.scope).get("content-length", 0)) > most:
            raise too_large(limit, settings)
        content, due = bytearray(), SMALL_BYTES
        try:
            async with asyncio.timeout(min(patience, deadline - time.perf_counter())) as timeout:
                async for piece in request.stream():
                    if len(content) + len(piece) > most:
                        raise too_large(limit, settings)
                    self.take(len(piece))
                    content += piece
                    if len(content) >= due:
                        due = len(content) + SMALL_BYTES
                        left = min(patience, deadline - time.perf_counter())
                        timeout.reschedule(asyncio.get_running_loop().time() + left)
        except TimeoutError:
            late = time.perf_counter() > deadline - 0.01
            setting = settings.cite("max_request_seconds" if late else "max_stall_seconds")
            raise SlowBodyError(f"the body did not arrive in time ({setting})") from None
        except ClientDisconnect:
            raise MalformedBodyError("the connection closed before the body ended") from None
        return content


class StreamedReply(Response):
    """Counts against the budget until a slow reader has taken it all, or has stalled."""

    def __init__(self, stream: Stream) -> None:
        self.status_code, self.media_type, self._stream = 200, stream.media_type, stream
        self.background = None
        self.init_headers(stream.headers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        budget: BodyBudget = scope["app"].state.budget
        settings = budget.settings
        with Reservation(budget) as reservation:
            reservation.take(self._stream.nbytes)
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            if self._stream.nbytes <= MIB // 4:
                await send({"type": "http.response.body", "body": b"".join(self._stream.pieces)})
                return
            gone = asyncio.ensure_future(until_disconnected(receive))
            upcoming = self._next()
            try:
                async with asyncio.timeout(settings.max_request_seconds):
                    while (piece := await upcoming) and not gone.done():
                        upcoming = self._next()  # It is encoded while this one is sent.
                        async with asyncio.timeout(settings.max_stall_seconds):
                            await send(_MORE | {"body": piece})
                    await send({"type": "http.response.body"})
            except TimeoutError:
                raise SlowBodyError("the caller did not take the reply in time") from None
            finally:
                gone.cancel()

    def _next(self) -> asyncio.Future[bytes]:
        return asyncio.get_running_loop().run_in_executor(None, next, self._stream.pieces, b"")


async def until_disconnected(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
