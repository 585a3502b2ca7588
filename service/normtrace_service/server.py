"""`normtrace serve`: run the application until a signal says to drain and stop."""

import signal
import sys

import uvicorn

from normtrace_service import logs
from normtrace_service.api.access import is_loopback
from normtrace_service.api.app import create_app
from normtrace_service.api.protocol import protocol_with_limits
from normtrace_service.errors import SettingsError
from normtrace_service.settings import Settings


def serve(host: str | None = None, port: int | None = None) -> None:
    settings = Settings.load(host, port)
    is_exposed = not (is_loopback(settings.host) or settings.teams_by_key)
    if is_exposed and not settings.no_auth:
        raise SettingsError(
            f"will not listen on {settings.host} without keys: set NORMTRACE_API_KEYS, "
            "or NORMTRACE_NO_AUTH=true if something else guards the port"
        )
    app = create_app(settings)
    logs.capture_libraries()
    if is_exposed:
        logs.write("warning", "listening beyond loopback without keys")
    # After draining, uvicorn raises the signal again. A clean drain should exit with 0.
    signal.signal(signal.SIGTERM, lambda *_: None)
    # A small request needs the interpreter a dozen times, and by default waits 5 ms for each.
    sys.setswitchinterval(0.0001)
    uvicorn.run(
        app,
        host=settings.host,
        port=settings.port,
        workers=1,
        http=protocol_with_limits(settings),
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        # Longer than proxies keep an idle connection, so that none is closed as it is reused.
        timeout_keep_alive=130,
        timeout_graceful_shutdown=settings.drain_seconds,
    )
