"""An object store behind obstore, with its failures as our errors."""

import errno
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import numpy as np
import obstore
from obstore.exceptions import BaseError
from obstore.store import from_url

from normtrace._runtime import checkpoints
from normtrace_service import logs
from normtrace_service.settings import Settings
from normtrace_service.store import objects
from normtrace_service.store.objects import PART_BYTES, Bytes, Entry, R, T
from normtrace_service.timing import phase

if TYPE_CHECKING:
    from obstore import ObjectMeta

_CALLS_AT_ONCE = 16
# obstore has one class for most failures, so a full store is known only by the message.
_FULL = (
    *(os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT)),
    "Insufficient Storage",
    "QuotaExceeded",
)
# Giving obstore any client option makes it overlook the variables for all of them.
_CLIENT_VARIABLES = (
    "allow_http",
    "allow_invalid_certificates",
    "http1_only",
    "http2_only",
    "pool_idle_timeout",
    "pool_max_idle_per_host",
    "proxy_ca_certificate",
    "proxy_excludes",
    "proxy_url",
    "user_agent",
)


class Bucket:
    def __init__(self, settings: Settings) -> None:
        patience = timedelta(seconds=settings.store_timeout_seconds)
        options: Any = {
            name: value
            for name in _CLIENT_VARIABLES
            if (value := os.environ.get(f"AWS_{name.upper()}"))
        }
        options["connect_timeout"] = options["read_timeout"] = patience
        options["timeout"] = timedelta(seconds=settings.max_request_seconds)
        self._store = from_url(
            settings.store,
            client_options=options,
            # Long enough to try again after one stalled connection. The default is three minutes.
            retry_config={"max_retries": 3, "retry_timeout": 1.5 * patience},
        )
        self._down = False
        self._probe = threading.Lock()

    def head(self, key: str) -> Entry | None:
        with self._reaching(), suppress(FileNotFoundError):
            return _entry(obstore.head(self._store, key))
        return None

    def get(self, key: str) -> Bytes | None:
        with self._reaching(), suppress(FileNotFoundError):
            result = obstore.get(self._store, key)
            content = np.empty(result.meta["size"], np.uint8)
            filled = 0
            for chunk in result.stream(PART_BYTES):
                if filled:
                    checkpoints.pause()
                content[filled : filled + len(chunk)] = np.frombuffer(chunk, np.uint8)
                filled += len(chunk)
            return content[:filled]
        return None

    def put(self, key: str, pieces: Sequence[Bytes] = ()) -> None:
        with self._reaching():
            if sum(map(len, pieces)) <= PART_BYTES:
                content = b"".join(piece.data for piece in pieces)
                obstore.put(self._store, key, content, use_multipart=False)
            else:
                parts = objects.parts(pieces)
                obstore.put(self._store, key, parts, chunk_size=PART_BYTES, max_concurrency=4)

    def delete(self, key: str) -> None:
        with self._reaching(), suppress(FileNotFoundError):
            obstore.delete(self._store, key)

    def scan(self, folder: str, after: str = "") -> Iterator[Entry]:
        pages = obstore.list(self._store, folder, offset=folder + after if after else None)
        while True:
            with self._reaching():
                page = next(pages, None)
            if page is None:
                return
            yield from map(_entry, page)

    def total(self, folder: str) -> int:
        return sum(entry.size for entry in self.scan(folder))

    def each(self, task: Callable[[T], R], items: Iterable[T]) -> list[R]:
        context = copy_context()
        with ThreadPoolExecutor(_CALLS_AT_ONCE, thread_name_prefix="store") as pool:
            return list(pool.map(lambda item: context.copy().run(task, item), items))

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        # While the store is down one call at a time tries it, so that a store which hangs
        # cannot hold every worker.
        probing = self._down
        if probing and not self._probe.acquire(blocking=False):
            raise objects.unavailable()
        try:
            with phase("store"):
                yield
        except (BaseError, OSError) as error:
            code = re.search(r"<Code>([\w.]+)</Code>", str(error))
            logs.write("error", "store failed", cause=headline(error), store_code=code and code[1])
            if any(sign in str(error) for sign in _FULL):
                raise objects.disk_full() from None
            self._down = True
            raise objects.unavailable() from None
        else:
            self._down = False
        finally:
            if probing:
                self._probe.release()


def headline(error: Exception) -> str:
    return str(error).partition("\n")[0]


def _entry(meta: "ObjectMeta") -> Entry:
    return Entry(meta["path"], meta["size"], meta["last_modified"].timestamp())
