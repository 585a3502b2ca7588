"""One team's uploads as keys: finding, listing, adding and removing them."""

import heapq
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from itertools import groupby, takewhile
from operator import attrgetter

import numpy as np

from normtrace_service.errors import StoreFullError, StoreUnavailableError, UnavailableError
from normtrace_service.settings import Settings
from normtrace_service.store import layout
from normtrace_service.store.layout import Upload
from normtrace_service.store.objects import Bytes, Entry, Objects
from normtrace_service.store.quota import Quota


class TeamObjects:
    """The part of the store that belongs to one team. The keys without a team have the root."""

    def __init__(self, objects: Objects, team: str | None) -> None:
        self._objects = objects
        self._root = f"teams/{team}/" if team else ""
        self.each = objects.each

    def head(self, key: str) -> Entry | None:
        entry = self._objects.head(self._root + key)
        return entry and entry._replace(key=key)

    def get(self, key: str) -> Bytes | None:
        return self._objects.get(self._root + key)

    def put(self, key: str, pieces: Sequence[Bytes] = ()) -> None:
        self._objects.put(self._root + key, pieces)

    def delete(self, key: str) -> None:
        self._objects.delete(self._root + key)

    def scan(self, folder: str, after: str = "") -> Iterator[Entry]:
        for entry in self._objects.scan(self._root + folder, after):
            yield entry._replace(key=entry.key.removeprefix(self._root))

    def total(self) -> int:
        return sum(self._objects.total(self._root + version) for version in ("v1/", "v2/"))

    def get_text(self, key: str) -> str | None:
        content = self.get(key)
        return None if content is None else content.tobytes().decode(errors="replace")

    def put_text(self, key: str, text: str) -> None:
        self.put(key, [np.frombuffer(text.encode(), np.uint8)])


class Catalog:
    """An upload exists while its samples do. Whoever writes an object that is derived from them
    then checks that they are still there, and whoever deletes them then removes what is derived.
    So in a race, one of the two cleans up.
    """

    def __init__(self, objects: TeamObjects, settings: Settings) -> None:
        self._objects = objects
        self.quota = Quota(objects.total, settings)

    def copies(self, dataset_id: str, *, expired: bool = False) -> list[Upload]:
        """Every upload of these samples."""
        plain = self._objects.head(Upload(dataset_id, 0).samples_key)
        uploads = list(self._uploads(layout.COPIES + layout.copies_folder(dataset_id)))
        if plain:
            uploads.append(Upload(dataset_id, plain.size, modified=plain.modified))
        return uploads if expired else list(filter(_is_live, uploads))

    def by_id(self, after: str = "") -> Iterator[Upload]:
        """All uploads, from the one past the cursor `after`."""
        folders = (self._uploads(folder, after) for folder in (layout.PLAIN, layout.COPIES))
        return filter(_is_live, heapq.merge(*folders, key=attrgetter("cursor")))

    def by_name(self, prefix: str, after: str | None = None) -> Iterator[Upload]:
        """The uploads whose names start with `prefix`, from the one past the name `after`."""
        # Just short of the prefix: SeaweedFS skips a folder that has the very name to start after.
        first = layout.spelled(prefix)
        start = first and f"{first[:-1]}{chr(ord(first[-1]) - 1)}~"
        if after:  # The keys of a name continue with a slash and digits, which sort before `/:`.
            start = max(start, f"{layout.spelled(after)}/:")
        uploads = self._uploads(layout.NAMES, start)
        matching = takewhile(lambda upload: (upload.name or "").startswith(prefix), uploads)
        versions = groupby(matching, attrgetter("name"))
        return filter(_is_live, (list(same)[-1] for _, same in versions))

    def versions(self, name: str) -> list[Upload]:
        """Oldest first. There are several only while one is replacing another."""
        return list(self._uploads(f"{layout.NAMES}{layout.spelled(name)}/"))

    def find(self, name: str) -> Upload | None:
        return next(filter(_is_live, self.versions(name)[-1:]), None)

    def whole_tables(self, latest: list[Upload]) -> list[Upload]:
        """With the old columns of any table that is partly replaced, so that none is a mixture."""
        oldest = dict(sorted((upload.table for upload in latest if upload.table), reverse=True))

        def in_step(upload: Upload) -> Upload:
            table = upload.table and (upload.table[0], oldest[upload.table[0]])
            if not table or table == upload.table:
                return upload
            for version in filter(_is_live, self.versions(upload.name or "")):
                if version.table == table:
                    return version
            raise UnavailableError(
                f"the table {table[0]!r} is only partly replaced; try again shortly, or if its "
                "upload was cut off, upload it again"
            )

        return list(map(in_step, latest))

    def add(self, upload: Upload, samples: Sequence[Bytes], sketch: Bytes | None) -> None:
        # Replacing an object is always allowed: that is how a damaged one is mended.
        mending = not upload.stamp and self._objects.head(upload.samples_key)
        with nullcontext() if mending else self.quota.reserve(upload.nbytes):
            if upload.expiry:  # First, so that even an interrupted upload is removed in time.
                self._objects.put_text(upload.expiry_key, upload.name or "")
            try:
                self._objects.put(upload.samples_key, samples)
                if upload.name:
                    self._objects.put(upload.name_key)
            except BaseException:
                if upload.stamp:
                    with suppress(StoreUnavailableError):
                        self.remove(upload, counted=False)
                raise
        self.add_sketch(upload, sketch)

    def add_sketch(self, upload: Upload, sketch: Bytes | None) -> None:
        if sketch is not None:  # It is only a short cut, and not worth a failure.
            with suppress(StoreFullError, StoreUnavailableError), self.quota.reserve(len(sketch)):
                self._objects.put(upload.sketch_key, [sketch])
        if not self._objects.head(upload.samples_key):
            self._remove_derived(upload)

    def remove(self, upload: Upload, *, counted: bool = True) -> None:
        # Before as well as after, so that an interrupted delete leaves samples to delete again.
        self._remove_derived(upload)
        self._objects.delete(upload.samples_key)
        self._remove_derived(upload)
        if upload.expiry:
            self._objects.delete(upload.expiry_key)
        if counted:
            self.quota.release(upload.nbytes)

    def remove_old_sketches(self, dataset_id: str) -> None:
        """Those that the first release kept for pairs, or left behind in a race."""
        self._objects.delete(layout.PLAIN_SKETCHES + dataset_id)
        for entry in list(self._objects.scan(layout.PAIR_SKETCHES)):
            pair = entry.key.removeprefix(layout.PAIR_SKETCHES)
            if dataset_id in (pair, *layout.digests(pair)):
                self._objects.delete(entry.key)

    def expired(self) -> Iterator[Upload]:
        now = f"{layout.EXPIRY}{int(time.time() * 1e6):016}"
        for entry in takewhile(lambda entry: entry.key < now, self._objects.scan(layout.EXPIRY)):
            expiry, stamp, dataset_id = entry.key.removeprefix(layout.EXPIRY).split(".")
            name = self._objects.get_text(entry.key)
            if name is None:  # Another replica got there first.
                continue
            uploads = self.versions(name) if name else []
            uploads += self.copies(dataset_id, expired=True)
            unfinished = Upload(dataset_id, 0, name or None, int(stamp), int(expiry))
            yield next((each for each in uploads if each.stamp == int(stamp)), unfinished)

    def _remove_derived(self, upload: Upload) -> None:
        # By listing, since the key of a name holds a size, which damage may have changed.
        for version in self.versions(upload.name) if upload.name else ():
            if (version.stamp, version.id) == (upload.stamp, upload.id):
                self._objects.delete(version.name_key)
        self._objects.delete(upload.sketch_key)

    def _uploads(self, folder: str, after: str = "") -> Iterator[Upload]:
        return filter(None, map(Upload.listed, self._objects.scan(folder, after)))


def _is_live(upload: Upload) -> bool:
    return upload.expires > time.time()
