"""A folder as an object store.

A file system cannot list a folder in order or in part, so an SQLite file indexes the keys. It is
derived from the files, and brought in step with them at every start. Its write lock also keeps
processes that share the folder from removing a subfolder that another is about to use.
"""

import errno
import os
import sqlite3
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from normtrace._runtime import checkpoints
from normtrace_service import logs
from normtrace_service.store import objects
from normtrace_service.store.objects import PART_BYTES, Bytes, Entry, R, T
from normtrace_service.timing import phase

_INDEX = "index-v1.sqlite"
_INCOMING = "incoming"
_INDEXED = ("v1", "v2", "teams")
_ABANDONED_SECONDS = 600
_PAGE = 64
_LAST = "\x7f"  # Sorts after every character of a key.


class Folder:
    def __init__(self, root: Path) -> None:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._root = root.resolve()
        self._lock = threading.Lock()
        index = self._root / _INDEX
        try:
            self._open_index(index if os.access(root, os.W_OK) else ":memory:")
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError:  # A power cut can damage it, since it is never flushed.
            self._index.close()
            index.unlink()
            self._open_index(index)
        self._remove_abandoned()

    def head(self, key: str) -> Entry | None:
        with _reaching(), suppress(FileNotFoundError):
            status = (self._root / key).stat()
            return Entry(key, status.st_size, status.st_mtime)
        return None

    def get(self, key: str) -> Bytes | None:
        with _reaching(), suppress(FileNotFoundError), (self._root / key).open("rb") as file:
            content = np.empty(os.fstat(file.fileno()).st_size, np.uint8)
            filled = 0
            while count := file.readinto(content[filled : filled + PART_BYTES].data):
                filled += count
                if filled < len(content):
                    checkpoints.pause()
            return content[:filled]
        return None

    def put(self, key: str, pieces: Sequence[Bytes] = ()) -> None:
        staged, path = self._root / _INCOMING / uuid.uuid4().hex, self._root / key
        with _reaching():
            self._remove_abandoned()
            staged.parent.mkdir(exist_ok=True)
            try:
                with staged.open("wb") as file:
                    for number, part in enumerate(objects.parts(pieces)):
                        if number:
                            checkpoints.pause()
                        file.write(part)
                    file.flush()
                    # Or a power cut could put an empty file in the place of a good one.
                    os.fsync(file.fileno())
                with self._changing() as index:
                    index.execute(
                        "REPLACE INTO objects VALUES (?, ?)", (key, sum(map(len, pieces)))
                    )
                    path.parent.mkdir(parents=True, exist_ok=True)
                    staged.replace(path)
            finally:
                staged.unlink(missing_ok=True)
            for parent in Path(key).parents:
                _flush_folder(self._root / parent)

    def delete(self, key: str) -> None:
        path = self._root / key
        with _reaching():
            if not path.exists():
                return
            with self._changing() as index:
                path.unlink(missing_ok=True)  # First: on a full disk, the index needs the room.
                index.execute("DELETE FROM objects WHERE key = ?", (key,))
                with suppress(OSError):  # A subfolder's own name is an id or a dataset's name.
                    path.parent.rmdir()
            _flush_folder(path.parent if path.parent.exists() else path.parent.parent)

    def scan(self, folder: str, after: str = "") -> Iterator[Entry]:
        query = "SELECT key FROM objects WHERE key > ? AND key < ? ORDER BY key LIMIT ?"
        start = folder + after
        while True:
            with _reaching(), self._lock:
                page = self._index.execute(query, (start, folder + _LAST, _PAGE)).fetchall()
            for (start,) in page:
                if not (entry := self.head(start)):
                    break  # Ask again: a key that replaced it may be newer than this page.
                yield entry
            else:
                if len(page) < _PAGE:
                    return

    def total(self, folder: str) -> int:
        query = "SELECT total(size) FROM objects WHERE key > ? AND key < ?"
        with _reaching(), self._lock:
            return int(self._index.execute(query, (folder, folder + _LAST)).fetchone()[0])

    def each(self, task: Callable[[T], R], items: Iterable[T]) -> list[R]:
        return list(map(task, items))

    def _open_index(self, place: Path | str) -> None:
        self._index = sqlite3.connect(place, 60, isolation_level=None, check_same_thread=False)
        self._index.executescript(
            "PRAGMA synchronous = OFF; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;"
            "CREATE TABLE IF NOT EXISTS objects (key TEXT PRIMARY KEY, size INTEGER) WITHOUT ROWID"
        )
        with self._changing() as index:
            indexed, present = set(index.execute("SELECT * FROM objects")), set(self._files())
            index.executemany("DELETE FROM objects WHERE key = ? AND size = ?", indexed - present)
            index.executemany("REPLACE INTO objects VALUES (?, ?)", sorted(present - indexed))

    def _files(self) -> Iterator[tuple[str, int]]:
        folders = list(_INDEXED)
        for folder in folders:
            with suppress(FileNotFoundError), os.scandir(self._root / folder) as entries:
                for entry in entries:
                    if entry.is_dir():
                        folders.append(f"{folder}/{entry.name}")
                    elif entry.name.isascii() and entry.is_file():
                        yield f"{folder}/{entry.name}", entry.stat().st_size

    @contextmanager
    def _changing(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._index:
            self._index.execute("BEGIN IMMEDIATE")
            yield self._index

    def _remove_abandoned(self) -> None:
        """What killed writers left. Younger files may be another replica's, in progress."""
        for file in (self._root / _INCOMING).glob("*"):
            with suppress(OSError):
                if time.time() - file.stat().st_mtime > _ABANDONED_SECONDS:
                    file.unlink()


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        with phase("store"):
            yield
    except (OSError, sqlite3.Error) as error:
        # Not an OSError's whole message: its path can spell out a dataset's name.
        logs.write("error", "store failed", cause=getattr(error, "strerror", None) or str(error))
        full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        if full or getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
            raise objects.disk_full() from None
        raise objects.unavailable() from None


def _flush_folder(path: Path) -> None:
    # Windows cannot open a folder, and a delete may have just removed this one.
    with suppress(PermissionError, FileNotFoundError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
