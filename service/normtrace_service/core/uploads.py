"""Keeping one team's datasets: upload, describe, list, delete and expire."""

import math
import time
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from itertools import islice

import normtrace as nt
from normtrace_service import logs
from normtrace_service.bodies import Body, finite
from normtrace_service.core.datasets import Datasets
from normtrace_service.errors import (
    DatasetIsPairError,
    InvalidRequestError,
    LimitExceededError,
    NameInUseError,
    StoreUnavailableError,
)
from normtrace_service.schemas.common import is_id
from normtrace_service.schemas.datasets import PageOptions
from normtrace_service.store.layout import Upload
from normtrace_service.store.samples import columns_of, not_found


class Uploads:
    def __init__(self, datasets: Datasets) -> None:
        self._datasets = datasets
        self._catalog, self._store = datasets.catalog, datasets.store

    def cache(self, losses: nt.Losses) -> Body:
        """Hold `losses` in memory only."""
        description = _description(losses)
        dataset = self._datasets.hold(losses, time.time())
        if dataset.nbytes > self._datasets.settings.cache_bytes:
            raise LimitExceededError(
                "this dataset is larger than the cache, so it has to be kept: leave out `keep` "
                f"({self._datasets.settings.cite('cache_bytes')})"
            )
        return description | {"stored": dataset.trusted_until < math.inf, "expires": None}

    def keep(self, losses: nt.Losses, ttl: float | None) -> tuple[Body, bool]:
        """Store `losses` without a name. Give its description, and whether the store lacked it."""
        description, began, is_new = _description(losses), time.time(), not self._unnamed(losses.id)
        stamp = int(began * 1e6) if ttl else 0
        upload = Upload(losses.id, _nbytes(losses), None, stamp, _expiry(began, ttl))
        self._save(upload, losses, began)
        # It is never cut short by another upload of the same samples.
        by_expiry = sorted(self._unnamed(losses.id), key=lambda each: (each.expires, each.stamp))
        *replaced, lasting = by_expiry or [upload]
        self._remove(replaced, "replaced")
        return description | {"stored": True, "expires": _moment(lasting.expires)}, is_new

    def keep_named(
        self, names: Sequence[str], columns: Iterable[nt.Losses], ttl: float | None, table: str = ""
    ) -> list[tuple[Body, bool]]:
        """Likewise under these names, all or none. `table` starts those of a table's columns."""
        if table:
            self._require_only(table, set(names))
        earlier = [each for name in names for each in self._catalog.versions(name)]
        began = time.time()
        held = {(each.name, each.id) for each in earlier if each.expires > began}
        # Later than what it replaces, even if another replica's clock is ahead.
        first = max([int(began * 1e6), *(upload.stamp + 1 for upload in earlier)])
        expiry, of_table = _expiry(began, ttl), (table, first) if table else None
        saved: list[Upload] = []
        replies = []
        try:
            for stamp, (name, losses) in enumerate(zip(names, columns, strict=True), first):
                upload = Upload(losses.id, _nbytes(losses), name, stamp, expiry, table=of_table)
                reply = _description(losses) | {"stored": True, "expires": _moment(upload.expires)}
                self._save(upload, losses, began)
                saved.append(upload)
                replies.append((reply, (name, losses.id) not in held))
        except BaseException:
            with suppress(StoreUnavailableError):
                self._remove(saved, "withdrawn")
            raise
        self._remove(self._replaced_by(saved), "replaced")
        return replies

    def _save(self, upload: Upload, losses: nt.Losses, began: float) -> None:
        self._store.save(upload, losses)
        self._datasets.trust(self._datasets.hold(losses, began), began, upload.expires)

    def _replaced_by(self, saved: list[Upload]) -> list[Upload]:
        """And `saved` too once all have later versions; a table with fewer may yet be withdrawn."""
        versions = {own.name_key: self._catalog.versions(own.name or "") for own in saved}
        outdated = all(each and each[-1].name_key > own for own, each in versions.items())
        return [
            version
            for own, each in versions.items()
            for version in each[:-1]
            if outdated or version.name_key < own
        ]

    def _require_only(self, prefix: str, names: Container[str | None]) -> None:
        """Or a column that a table no longer has would pass for one of its own."""
        if other := next((u for u in self._catalog.by_name(prefix) if u.name not in names), None):
            raise NameInUseError(
                f"the upload {other.name!r} is under this name, and is not a column of this "
                "table; delete it, or choose another `name`"
            )

    def describe(self, id_or_name: str) -> Body:
        named = None if is_id(id_or_name) else self._catalog.find(id_or_name)
        losses = self._datasets.get(named.id if named else id_or_name).losses
        stored = self._store.locate(losses.id)
        if stored:
            self._store.require_sound(stored)
            self._store.require_sound(stored, len(losses))
        source = named or stored
        expires = _moment(source.expires) if source else None
        return _description(losses) | {"stored": bool(stored), "expires": expires}

    def page(self, options: PageOptions) -> Body:
        if options.prefix is None:
            uploads = self._catalog.by_id(_cursor(options.after))
        else:
            uploads = self._catalog.by_name(options.prefix, options.after)
        page = list(islice(uploads, options.limit))
        following = None
        if next(uploads, None):
            last = page[-1]
            following = last.cursor.removesuffix(".f64") if options.prefix is None else last.name
        damaged = self._store.damaged()
        return {"datasets": [_listed(each, each.id in damaged) for each in page], "next": following}

    def delete(self, id_or_name: str) -> None:
        """An id takes every upload of those samples with it; a name, only its own."""
        if not is_id(id_or_name):
            versions = self._catalog.versions(id_or_name)
            self._remove(versions, "deleted")
            if not versions or versions[-1].expires < time.time():
                raise not_found()
            return
        stored = self._store.locate(id_or_name)
        if stored and stored.is_pair:
            raise DatasetIsPairError("this id only pairs two uploads; delete each by its own id")
        cached = self._datasets.peek(id_or_name)
        if copies := self._catalog.copies(id_or_name, expired=True):
            self._remove(copies, "deleted")
        else:
            self._remove_traces(id_or_name)
            if cached:
                self._log(id_or_name, "deleted")
        # An upload may have arrived since the first look. Removing it must not answer 404.
        if not (stored or cached or any(each.expires > time.time() for each in copies)):
            raise not_found()

    def sweep(self) -> None:
        """Remove what has expired. It stopped being served at that moment."""
        for upload in self._catalog.expired():
            # With what it replaced, if that was interrupted: the name must not fall back to it.
            versions = self._catalog.versions(upload.name) if upload.name else []
            if upload in versions:  # One that was killed before it took the name replaced nothing.
                self._remove([each for each in versions if each.stamp < upload.stamp], "replaced")
            self._remove([upload], "expired")
        self._datasets.notices.remove_old()

    def _unnamed(self, dataset_id: str) -> list[Upload]:
        return [each for each in self._catalog.copies(dataset_id) if not each.name]

    def _remove(self, uploads: list[Upload], cause: str) -> None:
        for upload in uploads:
            self._catalog.remove(upload)
        for dataset_id in {upload.id for upload in uploads}:
            self._log(dataset_id, cause)
            if not self._catalog.copies(dataset_id):
                self._remove_traces(dataset_id)

    def _remove_traces(self, dataset_id: str) -> None:
        self._datasets.forget(dataset_id)
        self._store.forget_damage(dataset_id)
        self._catalog.remove_old_sketches(dataset_id)

    def _log(self, dataset_id: str, cause: str) -> None:
        logs.write("info", f"dataset {cause}", team=self._datasets.team, dataset=dataset_id)


def _nbytes(losses: nt.Losses) -> int:
    return 8 * len(losses) * len(columns_of(losses))


def _expiry(began: float, ttl: float | None) -> int:
    return int((began + ttl) * 1e6) if ttl else 0


def _cursor(after: str | None) -> str:
    if after is None:
        return ""
    if not (after.isascii() and is_id(after.partition(".")[0])):
        raise InvalidRequestError("`after` must be the `next` of the page before")
    return f"{after}.f64"


def _description(losses: nt.Losses) -> Body:
    summary = asdict(losses.summary)
    finite("mean", summary["mean"])
    return {"id": losses.id, "size": summary.pop("size"), "summary": summary}


def _listed(upload: Upload, damaged: bool) -> Body:
    return {
        "id": upload.id,
        "name": upload.name,
        "size": upload.size,
        "uploaded": _moment(upload.stamp / 1e6 or upload.modified),
        "expires": _moment(upload.expires),
        "damaged": damaged,
    }


def _moment(seconds: float) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds < math.inf else None
