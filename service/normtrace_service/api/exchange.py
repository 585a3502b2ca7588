"""The path from a route to a worker and back, within the request's time limit."""

from collections.abc import Callable
from typing import TypeVar, cast

from starlette.requests import Request

from normtrace_service import timing
from normtrace_service.api.headers import headers_of
from normtrace_service.api.transit import Share
from normtrace_service.api.validation import parse
from normtrace_service.core.service import Service
from normtrace_service.errors import UnsupportedMediaError
from normtrace_service.schemas.requests import Strict, UploadOptions

T = TypeVar("T")
Model = TypeVar("Model", bound=Strict)

# Up to this size, parsing takes less time than handing the body to a thread.
_SMALL_BODY_BYTES = 8192
_FORMS = ("application/x-www-form-urlencoded", "multipart/form-data")


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def ask(request: Request, model: type[Model], handler: Callable[[Service, Model], T]) -> T:
    """Answer a JSON request."""
    if _media_type(request) != "application/json":
        raise UnsupportedMediaError(
            "this route takes `Content-Type: application/json`; files go to /v1/datasets"
        )
    service = service_of(request)
    with Share(request.app.state.transit) as share:
        content = await share.read(request, "max_json_bytes", _deadline(request))
        if len(content) <= _SMALL_BODY_BYTES:
            question = parse(model, content, service.settings)
            known = cast("T | None", service.recall(question))
            return known or await work(request, lambda: handler(service, question))

        def parse_and_answer() -> T:
            with timing.phase("parse"):
                question = parse(model, content, service.settings)
            return handler(service, question)

        return await work(request, parse_and_answer)


async def take_file(
    request: Request,
    options: UploadOptions,
    handler: Callable[[Service, bytearray, UploadOptions], T],
) -> T:
    """Answer an upload."""
    # A form's framing would be read as numbers, and `curl -d` drops a file's line ends.
    if _media_type(request) in _FORMS:
        raise UnsupportedMediaError(
            "send the file itself as `Content-Type: application/octet-stream`, not a form; "
            "with curl, use --data-binary and set that header"
        )
    with Share(request.app.state.transit) as share:
        content = await share.read(request, "max_upload_bytes", _deadline(request))
        return await work(request, lambda: handler(service_of(request), content, options))


async def work(request: Request, job: Callable[[], T]) -> T:
    return await service_of(request).workers.run(job, _deadline(request))


def _deadline(request: Request) -> float:
    began: float = request.scope["began"]
    return began + service_of(request).settings.max_request_seconds


def _media_type(request: Request) -> str:
    return headers_of(request.scope).get("content-type", "").partition(";")[0].strip().lower()
