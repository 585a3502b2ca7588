"""A survey and its sketches as bytes: a SHA-256, then the `.npz` archive that it covers."""

import hashlib
import io
import json
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from normtrace._data.survey import Survey
from normtrace._sketch.sketch import Sketch
from normtrace.errors import StaleSketchError

VERSION = 1  # raise it when the fields, the panels or their nodes change
_DIGEST = 32
_SENSES = {"min": 1.0, "max": -1.0}
_FIELDS = [field.name for field in fields(Sketch)]


def dump(dataset_id: str, survey: Survey, sketches: dict[float, Sketch]) -> bytes:
    header = {"version": VERSION, "id": dataset_id, "survey": asdict(survey)}
    arrays: dict[str, Any] = {
        f"{sense}_{name}": getattr(sketches[sign], name)
        for sense, sign in _SENSES.items()
        for name in _FIELDS
    }
    archive = io.BytesIO()
    np.savez(archive, header=np.bytes_(json.dumps(header)), **arrays)
    return hashlib.sha256(archive.getbuffer()).digest() + archive.getvalue()


def load(blob: bytes) -> tuple[str, Survey, dict[float, Sketch]]:
    if hashlib.sha256(blob[_DIGEST:]).digest() != blob[:_DIGEST]:
        raise StaleSketchError("the stored sketch is damaged: make it again from the samples")
    archive = np.load(io.BytesIO(blob[_DIGEST:]), allow_pickle=False)
    header = json.loads(archive["header"].item())
    if header["version"] != VERSION:
        raise StaleSketchError(
            f"the stored sketch has version {header['version']}, not {VERSION}: "
            "make it again from the samples"
        )
    sketches = {
        sign: Sketch(**{name: archive[f"{sense}_{name}"][()] for name in _FIELDS})
        for sense, sign in _SENSES.items()
    }
    return header["id"], Survey(**header["survey"]), sketches
