"""Named blobs behind obstore: atomic, durable writes, and its failures as our errors."""

import errno
import os
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import obstore
from numpy.typing import NDArray
from obstore.exceptions import BaseError
from obstore.store import LocalStore, from_url

from normtrace_service import logs
from normtrace_service.errors import SettingsError, StoreFullError, StoreUnavailableError
from normtrace_service.settings import MIB, Settings
from normtrace_service.timing import phase

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import ObjectStore

Bytes = NDArray[np.uint8]

_PART_BYTES = 8 * MIB
_INCOMING = "incoming"
_ABANDONED_SECONDS = 600
# obstore has one class for most failures, so a full store is known only by the message.
_FULL = (
    *(f"os error {number})" for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)),
    *(os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT)),
    "Insufficient Storage",
    "QuotaExceeded",
)
_UNAVAILABLE = "the dataset store is not answering; try again shortly"


class Objects:
    def __init__(self, settings: Settings) -> None:
        try:
            self._store = _connect(settings)
        except (BaseError, OSError, ValueError) as error:
            raise SettingsError(f"NORMTRACE_STORE cannot be opened: {_headline(error)}") from None
        self._folder = self._store.prefix if isinstance(self._store, LocalStore) else None
        self._down = False
        self._probe = threading.Lock()
        self._sweep()

    def exists(self, key: str) -> bool:
        with self._reaching(), suppress(FileNotFoundError):
            obstore.head(self._store, key)
            return True
        return False

    def get(self, key: str) -> Bytes | None:
        with self._reaching(), suppress(FileNotFoundError):
            result = obstore.get(self._store, key)
            content = np.empty(result.meta["size"], np.uint8)
            filled = 0
            for chunk in result.stream(_PART_BYTES):
                content[filled : filled + len(chunk)] = np.frombuffer(chunk, np.uint8)
                filled += len(chunk)
            return content[:filled]
        return None

    def list(self, prefix: str) -> Sequence["ObjectMeta"]:
        """In no particular order."""
        with self._reaching():
            return obstore.list(self._store, prefix).collect()

    def put(self, key: str, pieces: Sequence[Bytes]) -> None:
        """Store the pieces end to end. The object appears whole and on disk, or not at all."""
        with self._reaching():
            if self._folder is None:
                self._write(key, pieces)
                return
            # obstore does not fsync. Without that before the rename, a power cut could put an
            # empty file in the place of a good one.
            self._sweep()
            staged = f"{_INCOMING}/{uuid.uuid4().hex}"
            try:
                self._write(staged, pieces)
                _fsync(self._folder / staged)
                obstore.rename(self._store, staged, key)
            finally:
                (self._folder / staged).unlink(missing_ok=True)
            for parent in Path(key).parents:
                _fsync(self._folder / parent)

    def delete(self, key: str) -> None:
        with self._reaching(), suppress(FileNotFoundError):
            obstore.delete(self._store, key)

    def _write(self, key: str, pieces: Sequence[Bytes]) -> None:
        if sum(map(len, pieces)) <= _PART_BYTES:
            obstore.put(self._store, key, b"".join(p.data for p in pieces), use_multipart=False)
            return
        parts = (
            piece[start : start + _PART_BYTES].data
            for piece in pieces
            for start in range(0, len(piece), _PART_BYTES)
        )
        obstore.put(self._store, key, parts, chunk_size=_PART_BYTES, max_concurrency=4)

    def _sweep(self) -> None:
        """Remove what killed writers left. Younger files may be another replica's, in progress."""
        if self._folder is not None:
            for file in (self._folder / _INCOMING).glob("*"):
                with suppress(OSError):
                    if time.time() - file.stat().st_mtime > _ABANDONED_SECONDS:
                        file.unlink()

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        # While the store is down one call at a time tries it, so that a store which hangs
        # cannot hold every worker.
        probing = self._down
        if probing and not self._probe.acquire(blocking=False):
            raise StoreUnavailableError(_UNAVAILABLE)
        try:
            with phase("store"):
                yield
        except (BaseError, OSError) as error:
            logs.write("error", "store failed", cause=_headline(error))
            if any(sign in str(error) for sign in _FULL):
                raise StoreFullError("the store's disk is full; delete some datasets") from None
            self._down = self._folder is None
            raise StoreUnavailableError(_UNAVAILABLE) from None
        else:
            self._down = False
        finally:
            if probing:
                self._probe.release()


def _connect(settings: Settings) -> "ObjectStore":
    location = settings.store
    if location.startswith("file://"):
        return LocalStore.from_url(location, mkdir=True)
    if "://" not in location:
        folder = Path(location).expanduser().resolve()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return LocalStore(folder)
    patience = timedelta(seconds=settings.store_timeout_seconds)
    return from_url(
        location,
        client_options={
            # Giving any option makes obstore overlook this variable.
            "allow_http": os.environ.get("AWS_ALLOW_HTTP", "").lower() in ("true", "1"),
            "connect_timeout": patience,
            "read_timeout": patience,
            "timeout": timedelta(seconds=settings.max_request_seconds),
        },
        # obstore's default keeps retrying for three minutes.
        retry_config={"max_retries": 3, "retry_timeout": patience},
    )


def _fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _headline(error: Exception) -> str:
    return str(error).partition("\n")[0]
