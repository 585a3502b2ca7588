"""Datasets from files, and back to files."""

from collections import deque
from dataclasses import fields
from typing import Any

from normtrace._runtime import checkpoints
from normtrace.readers import ReadOptions, read_columns
from normtrace_service.bodies import Body
from normtrace_service.core.context import Context
from normtrace_service.core.uploads import Uploads
from normtrace_service.errors import InvalidRequestError
from normtrace_service.schemas.common import check_name
from normtrace_service.schemas.datasets import UploadOptions
from normtrace_service.settings import Settings
from normtrace_service.store.samples import columns_of
from normtrace_service.timing import phase
from normtrace_service.wire.array_files import ArrayFile
from normtrace_service.wire.document import quoted
from normtrace_service.wire.encoding import Stream, binary

_READING = {option.name for option in fields(ReadOptions)} - {"column"}


def upload(
    uploads: Uploads, options: UploadOptions, settings: Settings, content: bytearray
) -> tuple[Body, bool]:
    """The reply, and whether any dataset is new to the store."""
    several = options.all_columns or len(options.column) > 1
    with phase("parse"):
        reading = options.model_dump(include=_READING)
        wanted: Any = None if options.all_columns else options.column or [None]
        read = read_columns(content, wanted, **reading, max_bytes=settings.max_upload_bytes)
        settings.enforce("max_pooled_datasets", len(read.names))
        columns = read.samples()
        # Every column is checked before any is stored.
        names = [_name(options.name, each.column) if several else options.name for each in columns]
        checked = deque(each.losses(sense=options.sense) for each in columns)
    if options.name and len(set(names)) < len(names):
        raise InvalidRequestError("two columns have the same name; choose one by its position")
    if options.name and several:
        uploads.require_only(f"{options.name.removesuffix('/')}/", set(names))

    replies, any_new = [], False
    for column, name in zip(columns, names, strict=True):
        checkpoints.pause()
        if options.keep:
            description, is_new = uploads.keep(checked.popleft(), name, options.ttl)
            any_new |= is_new
        else:
            description = uploads.cache(checked.popleft())
        replies.append(description | {"name": name, "column": column.column})
    return replies[0] | columns[0].report() | ({"columns": replies} if several else {}), any_new


def _name(table: str | None, column: str | None) -> str | None:
    try:
        return table and check_name(f"{table.removesuffix('/')}/{column or 1}")
    except ValueError as error:
        raise InvalidRequestError(f"`name`, with {quoted(column or '')} added: {error}") from None


def download(context: Context, id_or_name: str, format: str) -> Stream:
    columns = context.run(lambda: columns_of(context.dataset(id_or_name).losses))
    return binary(ArrayFile(columns, format), {})
