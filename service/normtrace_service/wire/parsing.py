"""A question's body, in JSON or with binary arrays, as a checked request."""

import zlib
from typing import Any, TypeVar

import numpy as np

from normtrace._runtime import checkpoints
from normtrace_service.errors import BodyTooLargeError, MalformedBodyError
from normtrace_service.schemas.requests import SAMPLE_FIELDS, Strict
from normtrace_service.settings import MIB, BodyLimit, Settings
from normtrace_service.wire.document import Document, loads, quoted, repeated
from normtrace_service.wire.validation import validate

Model = TypeVar("Model", bound=Strict)

# Up to this size, parsing takes less time than handing the body to a thread.
SMALL_BODY_BYTES = 8192
_GZIP = 16 + zlib.MAX_WBITS


def parse(model: type[Model], content: bytearray, settings: Settings) -> Model:
    return validate(model, _fields(model, content, settings))


def parse_framed(model: type[Model], content: bytearray, settings: Settings) -> Model:
    """A line of JSON whose member `arrays` gives lengths by field, then those arrays' bytes."""
    start = content.find(b"\n", 0, settings.max_json_bytes) + 1
    fields = _fields(model, content[:start], settings, also="arrays") if start else None
    lengths = fields.pop("arrays", None) if isinstance(fields, dict) else None
    if not (
        isinstance(fields, dict)
        and isinstance(lengths, dict)
        and all(type(length) is int and length > 0 for length in lengths.values())
        and 8 * sum(lengths.values()) == len(content) - start
    ):
        raise MalformedBodyError(
            "the body must be one line of JSON, whose `arrays` gives the length of each array, "
            "and then exactly those arrays as little-endian float64"
        )
    # The cache may keep the samples, and must not keep other arrays alive through them.
    copy_samples = not lengths.keys() <= SAMPLE_FIELDS
    for path, length in lengths.items():
        field, dotted, member = path.partition(".")  # `table.a` is a member of the object `table`.
        if field in model.model_fields and field not in model.array_fields():
            raise MalformedBodyError(f"{quoted(field)} belongs in the JSON, not in `arrays`")
        holder, name = (fields.setdefault(field, {}), member) if dotted else (fields, field)
        if not isinstance(holder, dict) or name in holder:
            raise repeated(path)
        array = np.frombuffer(content, "<f8", length, start)
        holder[name] = array.copy() if copy_samples and path in SAMPLE_FIELDS else array
        start += array.nbytes
    return validate(model, fields)


def resolve(model: type[Strict], outline: Any, document: Document, also: str = "") -> Any:
    """The arrays of an unknown field are left unread: its name is enough to refuse it."""
    if not isinstance(outline, dict):
        return outline
    try:
        return {
            name: document.resolve(value, as_arrays=name in model.array_fields())
            if name in model.model_fields or name == also
            else None
            for name, value in outline.items()
        }
    except RecursionError:
        raise MalformedBodyError("the body is nested too deeply") from None


def inflate(packed: bytearray, limit: BodyLimit, settings: Settings) -> bytearray:
    """A piece at a time, so that a small body cannot unpack to a huge one in a single step."""
    content, inflater = bytearray(), zlib.decompressobj(_GZIP)
    for start in range(0, len(packed), 1 << 16):
        rest = bytes(packed[start : start + (1 << 16)])
        while rest:
            checkpoints.pause()
            if inflater.eof:  # A gzip file may be several, end to end.
                inflater = zlib.decompressobj(_GZIP)
            try:
                content += inflater.decompress(rest, MIB)
            except zlib.error:
                raise MalformedBodyError("the body is not valid gzip") from None
            if len(content) > getattr(settings, limit):
                raise too_large(limit, settings)
            rest = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
    if not inflater.eof:
        raise MalformedBodyError("the gzip body ends early")
    return content


def too_large(limit: BodyLimit, settings: Settings) -> BodyTooLargeError:
    hint = "; upload the losses to /v1/datasets and ask by id" if limit == "max_json_bytes" else ""
    return BodyTooLargeError(f"the body is too large{hint} ({settings.cite(limit)})")


def _fields(model: type[Strict], content: bytearray, settings: Settings, also: str = "") -> Any:
    if len(content) <= SMALL_BODY_BYTES:
        return loads(content)
    document = Document(content, settings)
    return resolve(model, document.outline, document, also)
