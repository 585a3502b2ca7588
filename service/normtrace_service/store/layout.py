"""The keys of the stored format, and the uploads that they describe.

docs/deployment.md lists the keys. Version 1 holds uploads that have no name and never expire.
Version 2 holds the others, each with its own copy of the samples. A version 2 key is written
once, and says all there is to know of its upload. So a listing reads no object, nothing is
counted by reference, and replicas need no lock between them.
"""

import math
import re
from dataclasses import dataclass
from typing import Self

from normtrace_service.schemas.common import DATASET_ID
from normtrace_service.store.objects import Entry

PLAIN, PLAIN_SKETCHES, PAIR_SKETCHES = "v1/datasets/", "v1/sketches/", "v1/pairs/"
COPIES, SKETCHES, NAMES = "v2/datasets/", "v2/sketches/", "v2/names/"
EXPIRY, DAMAGED, DELETED = "v2/expiry/", "v2/damaged/", "v2/deleted/"

_ID = f"(?P<id>{DATASET_ID.strip('^$')})"
_NAME, _TIMES = "(?P<name>(?:[0-9a-f]{2})*)", r"(?P<stamp>\d{16})\.(?P<expiry>\d{16})"
_TABLE = r"(?:\.t(?P<table_length>\d+)\.(?P<table_stamp>\d+))?"
_KEYS = [
    re.compile(rf"{PLAIN}{_ID}\.f64"),
    re.compile(rf"{COPIES}{_ID}\.copies/n{_NAME}\.{_TIMES}\.f64"),
    re.compile(rf"{NAMES}{_NAME}/{_TIMES}\.(?P<nbytes>\d+)\.{_ID}{_TABLE}"),
]


@dataclass(frozen=True)
class Upload:
    id: str
    nbytes: int
    name: str | None = None
    stamp: int = 0
    """When it was made, in microseconds since 1970; 0 in version 1."""
    expiry: int = 0
    """When it expires, likewise; 0 for never."""
    modified: float = 0
    table: tuple[str, int] | None = None
    """For a column: the start of the name that all its table's share, and the first one's stamp."""

    @classmethod
    def listed(cls, entry: Entry) -> Self | None:
        """From the entry of its samples or of its name. None for a file that is not ours."""
        found = next(filter(None, (pattern.fullmatch(entry.key) for pattern in _KEYS)), None)
        if found is None:
            return None
        fields = found.groupdict()
        name = bytes.fromhex(fields.get("name", "")).decode(errors="replace")
        length = fields.get("table_length")
        return cls(
            fields["id"],
            int(fields.get("nbytes", entry.size)),
            name or None,
            int(fields.get("stamp", 0)),
            int(fields.get("expiry", 0)),
            entry.modified,
            (name[: int(length)], int(fields["table_stamp"])) if length else None,
        )

    @property
    def size(self) -> int:
        return self.nbytes // (8 * columns(self.id))

    @property
    def expires(self) -> float:
        return self.expiry / 1e6 if self.expiry else math.inf

    @property
    def cursor(self) -> str:
        """The key of its samples, within their folder. Uploads are listed in this order."""
        if not self.stamp:
            return f"{self.id}.f64"
        return f"{copies_folder(self.id)}n{spelled(self.name or '')}.{self._times}.f64"

    @property
    def samples_key(self) -> str:
        return (COPIES if self.stamp else PLAIN) + self.cursor

    @property
    def sketch_key(self) -> str:
        return f"{SKETCHES}{self.id}.{self.stamp}" if self.stamp else PLAIN_SKETCHES + self.id

    @property
    def name_key(self) -> str:
        assert self.name
        table = f".t{len(self.table[0])}.{self.table[1]}" if self.table else ""
        return f"{NAMES}{spelled(self.name)}/{self._times}.{self.nbytes}.{self.id}{table}"

    @property
    def expiry_key(self) -> str:
        return f"{EXPIRY}{self.expiry:016}.{self.stamp}.{self.id}"

    @property
    def _times(self) -> str:
        return f"{self.stamp:016}.{self.expiry:016}"


def copies_folder(dataset_id: str) -> str:
    # With a suffix, stores that sort by folder and those that sort whole keys agree on the order.
    return f"{dataset_id}.copies/"


def spelled(name: str) -> str:
    """In hexadecimal, which keeps prefixes and order, and cannot be taken for a path."""
    return name.encode().hex()


def digests(dataset_id: str) -> list[str]:
    """The ids that the losses, and any weights, would have as uploads of their own."""
    return dataset_id.split("-")[:2]


def columns(dataset_id: str) -> int:
    return len(digests(dataset_id))
