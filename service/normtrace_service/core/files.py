"""Datasets from files, and back to files."""

from collections import deque
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import normtrace as nt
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
        reading |= {
            "max_bytes": settings.max_upload_bytes,
            "max_work_bytes": settings.max_work_bytes,
        }
        read = read_columns(content, wanted, **reading)
        settings.enforce("max_pooled_datasets", len(read.names))
        columns = read.samples()
        # Every column is checked before any is stored.
        checked = deque(each.losses(sense=options.sense) for each in columns)

    def in_turn() -> Iterator[nt.Losses]:
        while checked:
            checkpoints.pause()
            yield checked.popleft()

    names: list[Any] = [options.name] * len(columns)
    if not options.keep:
        kept = [(uploads.cache(losses), False) for losses in in_turn()]
    elif not options.name:
        kept = [uploads.keep(losses, options.ttl) for losses in in_turn()]
    else:
        table = f"{options.name.removesuffix('/')}/" if several else ""
        names = [_name(table, each.column) for each in columns] if several else names
        if len(set(names)) < len(names):
            raise InvalidRequestError("two columns have the same name; choose one by its position")
        kept = uploads.keep_named(names, in_turn(), options.ttl, table)
    replies = [
        description | {"name": name, "column": column.column}
        for (description, _), name, column in zip(kept, names, columns, strict=True)
    ]
    reply = replies[0] | columns[0].report() | ({"columns": replies} if several else {})
    return reply, any(is_new for _, is_new in kept)


def _name(table: str, column: str | None) -> str:
    try:
        return check_name(f"{table}{column or 1}")
    except ValueError as error:
        raise InvalidRequestError(f"`name`, with {quoted(column or '')} added: {error}") from None


def download(context: Context, id_or_name: str, format: str) -> Stream:
    columns = context.run(lambda: columns_of(context.dataset(id_or_name).losses))
    return binary(ArrayFile(columns, format), {})
