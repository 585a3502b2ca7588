"""Who may ask: holders of a key or, with no keys, whoever is not a foreign web page."""

import hashlib
import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.types import ASGIApp, Receive, Scope, Send

from normtrace_service.api.headers import headers_of
from normtrace_service.errors import (
    CrossSiteError,
    ForbiddenError,
    ForeignHostError,
    UnauthorizedError,
)
from normtrace_service.settings import Settings


def is_guarded(path: str) -> bool:
    """Whether a route touches data or metrics."""
    return path == "/metrics" or (path.startswith("/v1/") and path != "/v1/divergences")


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Access:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        # Comparing digests keeps the time of a comparison from giving a key away.
        self._teams = {_digest(key): team for key, team in settings.teams_by_key.items()}
        self._allowed_hosts = {host.lower() for host in settings.allowed_hosts}
        # Beyond loopback its names are known only if the operator lists them.
        self._checks_host = is_loopback(settings.host) or bool(self._allowed_hosts)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers, guarded = headers_of(scope), is_guarded(scope["path"])
            if not self._teams:
                self._check_host(headers)
                if guarded:
                    _check_site(headers)
            elif guarded:
                scope["team"] = self._team_of(headers)
                if scope["team"] and scope["path"] == "/metrics":
                    raise ForbiddenError(
                        "metrics cover every team; use a key of NORMTRACE_API_KEYS"
                    )
        await self._app(scope, receive, send)

    def _team_of(self, headers: dict[str, str]) -> str | None:
        scheme, _, key = headers.get("authorization", "").partition(" ")
        digest = _digest(key.strip())
        if scheme.lower() != "bearer" or digest not in self._teams:
            raise UnauthorizedError("send a valid key as `Authorization: Bearer KEY`")
        return self._teams[digest]

    def _check_host(self, headers: dict[str, str]) -> None:
        """A page whose own name has been pointed at this machine still sends that name."""
        name = _host_name(headers.get("host", ""))
        if self._checks_host and not (is_loopback(name) or name in self._allowed_hosts):
            raise ForeignHostError(
                "without keys the service answers only to its own names; "
                "set NORMTRACE_API_KEYS, or list this name in NORMTRACE_ALLOWED_HOSTS"
            )


def _check_site(headers: dict[str, str]) -> None:
    site, origin = headers.get("sec-fetch-site"), headers.get("origin")
    if site is not None:
        own = site in ("same-origin", "none")
    else:
        own = origin is None or origin.partition("://")[2] == headers.get("host")
    if not own:
        raise CrossSiteError("without keys the service refuses requests from other sites' pages")


@lru_cache(maxsize=64)
def _host_name(header: str) -> str:
    try:
        return "" if "@" in header else urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()
