"""Limits on what comes before a request's body. uvicorn has none on its time or its size."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from normtrace_service.settings import MIB, Settings


def protocol_with_limits(settings: Settings) -> type[asyncio.Protocol]:
    class Protocol(HttpToolsProtocol):
        """Closes a connection that is open, or sending, with no request to show for it."""

        _timer: asyncio.TimerHandle | None = None
        _header_bytes: int | None = None  # None outside the headers.

        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            self._start_timer()

        def connection_lost(self, exc: Exception | None) -> None:
            self._stop_timer()
            super().connection_lost(exc)

        def data_received(self, data: bytes | memoryview) -> None:
            super().data_received(data)
            if self._header_bytes is not None:
                self._header_bytes += len(data)
                if self._header_bytes > MIB:
                    self.send_400_response("The request's headers are too large.")
            if self.cycle is None or self.cycle.response_complete:
                self._start_timer()

        def on_message_begin(self) -> None:
            self._header_bytes = 0
            super().on_message_begin()

        def on_headers_complete(self) -> None:
            self._header_bytes = None
            self._stop_timer()
            super().on_headers_complete()

        def _start_timer(self) -> None:
            if self._timer is None:
                self._timer = self.loop.call_later(settings.max_stall_seconds, self.transport.close)

        def _stop_timer(self) -> None:
            if self._timer is not None:
                self._timer.cancel()
                self._timer = None

    return Protocol
