"""Statistics and sketches as bytes: a SHA-256, then the `.npz` archive that it covers."""

import hashlib
import io
import json
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from normtrace._data.statistics import Statistics
from normtrace._sketch.sketch import Sketch
from normtrace.errors import StaleSketchError

VERSION = 2  # raise it when the fields, the panels or their nodes change
_DIGEST = 32
_SENSES = {"min": 1.0, "max": -1.0}
# The name in the archive of each field of a sketch.
_NAMES = {field.name: field.name for field in fields(Sketch)} | {"panel_weights": "bulk"}


def dump(dataset_id: str, statistics: Statistics, sketches: dict[float, Sketch]) -> bytes:
    header = {"version": VERSION, "id": dataset_id, "survey": asdict(statistics)}
    arrays: dict[str, Any] = {
        f"{sense}_{name}": getattr(sketches[sign], field)
        for sense, sign in _SENSES.items()
        for field, name in _NAMES.items()
    }
    archive = io.BytesIO()
    np.savez(archive, header=np.bytes_(json.dumps(header)), **arrays)
    return hashlib.sha256(archive.getbuffer()).digest() + archive.getvalue()


def load(blob: bytes) -> tuple[str, Statistics, dict[float, Sketch]]:
    if hashlib.sha256(blob[_DIGEST:]).digest() != blob[:_DIGEST]:
        raise StaleSketchError("the stored sketch is damaged: make it again from the samples")
    archive = np.load(io.BytesIO(blob[_DIGEST:]), allow_pickle=False)
    header = json.loads(archive["header"].item())
    if not 1 <= header["version"] <= VERSION:
        raise StaleSketchError(
            f"the stored sketch has version {header['version']}, newer than {VERSION}: "
            "make it again from the samples"
        )
    sketches = {
        sign: Sketch(**{field: archive[f"{sense}_{name}"][()] for field, name in _NAMES.items()})
        for sense, sign in _SENSES.items()
    }
    stored = header["survey"]
    if header["version"] == 1:  # it did not record a rescaling, which left the heaviest weight at 1
        stored["rescaled"] = stored["weighted"] and stored["heaviest"] == 1
    return header["id"], Statistics(**stored), sketches
