"""One JSON object a line on standard error. Nothing that a request carries is passed to it."""

import logging
import sys
import traceback
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime

import orjson

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def write(level: str, event: str, **fields: object) -> None:
    # Not through `logging`, which alone would take a third of a cached request's time.
    record = {
        "time": datetime.now(UTC),
        "level": level,
        "event": event,
        "request_id": request_id.get(),
        **fields,
    }
    with suppress(OSError):  # A full disk under the log must not fail requests.
        sys.stderr.buffer.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))
        sys.stderr.buffer.flush()


def write_failure(event: str, error: BaseException) -> None:
    """Where it happened but not its message, which may quote the losses."""
    frames = traceback.extract_tb(error.__traceback__)
    stack = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
    write("error", event, exception=type(error).__name__, stack=stack)


class _Forward(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and record.exc_info[1]:
            write_failure(record.getMessage(), record.exc_info[1])
        else:
            write(record.levelname.lower(), record.getMessage())


def capture_libraries() -> None:
    """Put uvicorn's messages, and all warnings, in the same form."""
    logging.basicConfig(handlers=[_Forward()], force=True)
    logging.getLogger("uvicorn.error").setLevel(logging.INFO)
    logging.captureWarnings(True)
