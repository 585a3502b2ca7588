"""Bodies on their way in and out: bounded one by one, all together, and in time."""

import asyncio
import time
import zlib
from collections.abc import AsyncIterator
from typing import Literal, Self

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from normtrace_service import metrics
from normtrace_service.api.headers import headers_of
from normtrace_service.errors import (
    BodyTooLargeError,
    MalformedBodyError,
    OverloadedError,
    SlowBodyError,
    UnsupportedMediaError,
)
from normtrace_service.settings import MIB, Settings

BodyLimit = Literal["max_json_bytes", "max_upload_bytes"]

_PIECE_BYTES = MIB
_GZIP = 16 + zlib.MAX_WBITS


class Transit:
    """The bytes of all bodies in memory. Only the event loop touches it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.held = 0
        metrics.TRANSIT_BYTES.set_function(lambda: self.held)


class Share:
    """One request's part of `Transit`, given back on leaving the `with` block."""

    def __init__(self, transit: Transit) -> None:
        self._transit = transit
        self._held = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._transit.held -= self._held

    def take(self, size: int) -> None:
        transit = self._transit
        # A body that is alone is never refused here: waiting would not help it.
        others = transit.held - self._held
        if others and transit.held + size > transit.settings.max_transit_bytes:
            raise OverloadedError("too many large bodies are in transit; try again shortly")
        self._held += size
        transit.held += size

    async def read(self, request: Request, limit: BodyLimit, deadline: float) -> bytearray:
        """The body, decompressed. It is counted as it arrives, whatever length it declares."""
        settings = self._transit.settings
        most = getattr(settings, limit)
        if int(headers_of(request.scope).get("content-length", 0)) > most:
            raise _too_large(limit, settings)
        content = bytearray()
        try:
            async with asyncio.timeout(deadline - time.perf_counter()):
                async for piece in _decoded(request):
                    if len(content) + len(piece) > most:
                        raise _too_large(limit, settings)
                    self.take(len(piece))
                    content += piece
        except TimeoutError:
            cause = f"the body did not arrive in time ({settings.cite('max_request_seconds')})"
            raise SlowBodyError(cause) from None
        except ClientDisconnect:
            raise MalformedBodyError("the connection closed before the body ended") from None
        return content


class Reply(Response):
    """Sends a large body in pieces, and counts it until a slow reader has taken them all."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if len(self.body) <= _PIECE_BYTES:
            await super().__call__(scope, receive, send)
            return
        transit: Transit = scope["app"].state.transit
        body = memoryview(self.body)
        with Share(transit) as share:
            share.take(len(body))
            start = {"status": self.status_code, "headers": self.raw_headers}
            await send({"type": "http.response.start", **start})
            async with asyncio.timeout(transit.settings.max_request_seconds):
                for offset in range(0, len(body), _PIECE_BYTES):
                    piece = bytes(body[offset : offset + _PIECE_BYTES])
                    await send({"type": "http.response.body", "body": piece, "more_body": True})
                await send({"type": "http.response.body"})


def _decoded(request: Request) -> AsyncIterator[bytes]:
    encoding = headers_of(request.scope).get("content-encoding", "identity").lower()
    if encoding == "identity":
        return request.stream()
    if encoding == "gzip":
        return _inflated(request.stream())
    raise UnsupportedMediaError("Content-Encoding must be gzip, or be left out")


async def _inflated(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """A piece at a time, so that a small body cannot unpack to a huge one in a single step."""
    inflater = zlib.decompressobj(_GZIP)
    async for chunk in chunks:
        while chunk:
            if inflater.eof:  # A gzip file may be several, end to end.
                inflater = zlib.decompressobj(_GZIP)
            try:
                yield inflater.decompress(chunk, _PIECE_BYTES)
            except zlib.error:
                raise MalformedBodyError("the body is not valid gzip") from None
            chunk = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            await asyncio.sleep(0)
    if not inflater.eof:
        raise MalformedBodyError("the gzip body ends early")


def _too_large(limit: BodyLimit, settings: Settings) -> BodyTooLargeError:
    hint = "; upload the losses to /v1/datasets and ask by id" if limit == "max_json_bytes" else ""
    return BodyTooLargeError(f"the body is too large{hint} ({settings.cite(limit)})")
