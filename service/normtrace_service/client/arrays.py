"""How a question's arrays travel: small ones as JSON, and large ones by hash or in binary."""

import math
from contextlib import suppress
from typing import Any

import httpx
import numpy as np
import orjson
from numpy.typing import ArrayLike

from normtrace._data import identity
from normtrace.errors import (
    InputError,
    InvalidLossesError,
    InvalidParameterError,
    InvalidWeightsError,
)
from normtrace_service.bodies import Floats
from normtrace_service.client.results import Pool
from normtrace_service.client.steps import Call, Send
from normtrace_service.errors import DatasetDamagedError, DatasetNotFoundError
from normtrace_service.schemas.common import FRAMED, JSON
from normtrace_service.wire.array_files import ArrayFile

Source = ArrayLike | Pool
"""Losses; the id or name of a dataset; a list of those; or a `Pool`."""

_INLINE = 1024  # So few samples are quicker sent along than looked for.
_ERRORS: dict[str, type[InputError]] = {
    "losses": InvalidLossesError,
    "weights": InvalidWeightsError,
    "log_weights": InvalidWeightsError,
}


def ask(
    route: str, fields: dict[str, Any], losses: Source, **others: ArrayLike | None
) -> Call[httpx.Response]:
    """Ask about `losses`, with `others` such as `weights`. Nothing is stored."""
    named = _named(losses)
    arrays = vectors(**others) if named else vectors(losses=losses, **others)
    samples = {name: arrays[name] for name in _ERRORS if name in arrays}
    if not named and len(samples["losses"]) > _INLINE:
        rest = {name: array for name, array in arrays.items() if name not in samples}
        dataset_id = identity.dataset_id(samples.pop("losses"), **samples)
        with suppress(DatasetNotFoundError, DatasetDamagedError):
            return (yield question(route, fields | {"dataset": dataset_id}, rest))
    # In one request with the question, since the next may go to another replica.
    return (yield question(route, fields | named, arrays))


def question(route: str, fields: dict[str, Any], arrays: dict[str, Floats] | None = None) -> Send:
    """`arrays` go in binary if they are long, or hold what JSON cannot spell."""
    fields, arrays = given(fields), arrays or {}
    attached = {
        name: array
        for name, array in arrays.items()
        if len(array) > _INLINE or not np.isfinite(array).all()
    }
    for name in (name for name in arrays if name not in attached):
        field, dot, member = name.partition(".")  # As in `table.COLUMN`.
        fields[field] = fields.get(field, {}) | {member: arrays[name]} if dot else arrays[name]
    if not attached:
        return Send("POST", f"/v1/{route}", content=_encode(fields), media_type=JSON)
    line = _encode(fields | {"arrays": {name: len(array) for name, array in attached.items()}})
    line += b" " * (-(len(line) + 1) % 8) + b"\n"  # Aligned, the service need not copy them.
    return Send("POST", f"/v1/{route}", content=ArrayFile(attached, "f64", line), media_type=FRAMED)


def given(fields: dict[str, Any]) -> dict[str, Any]:
    for name, value in fields.items():  # JSON would spell it as null, which means "not given".
        if isinstance(value, float | np.floating) and not math.isfinite(value):
            raise InvalidParameterError(f"`{name}` is {value}: it must be finite")
    return {name: value for name, value in fields.items() if value is not None}


def vectors(**arrays: Any) -> dict[str, Floats]:
    columns = {name: vector(array, name) for name, array in arrays.items() if array is not None}
    if "weights" in columns and "log_weights" in columns:
        raise InvalidWeightsError("give `weights` or `log_weights`, not both")
    if "losses" in columns and any(
        len(columns[name]) != len(columns["losses"]) for name in _ERRORS if name in columns
    ):
        raise InvalidWeightsError("lengths differ: give one weight for each loss")
    return columns


def vector(numbers: ArrayLike, name: str) -> Floats:
    """Raw bytes carry no shape and no mask, so the service could not tell that either was lost."""
    array = np.asarray(numbers)
    if array.ndim > 1 or array.dtype.kind not in "fiub" or np.ma.is_masked(numbers):
        raise InputError(f"{name} must be a plain one-dimensional array of real numbers")
    # An upload's error would speak of a file, and not say which array it was.
    if array.size > _INLINE and np.isnan(array.min()):
        kind = _ERRORS.get(name, InvalidParameterError)
        raise kind(f"`{name}` at index {np.isnan(array).argmax()} is NaN: remove or replace it")
    return np.ascontiguousarray(array, "<f8")


def json_of(response: httpx.Response) -> Any:
    return orjson.loads(response.content)


def _named(losses: Source) -> dict[str, Any]:
    if isinstance(losses, Pool):
        return {"prefix": losses.prefix}
    if isinstance(losses, str):
        return {"dataset": losses}
    if isinstance(losses, list | tuple) and losses and isinstance(losses[0], str):
        return {"datasets": losses}
    return {}


def _encode(fields: dict[str, Any]) -> bytes:
    # Not straight from NumPy: orjson would write a float32 with the digits of a float32.
    return orjson.dumps(fields, default=lambda value: np.asarray(value).tolist())
