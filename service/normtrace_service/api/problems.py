"""The one table from errors to statuses, and errors as RFC 9457 replies."""

from http import HTTPStatus

from starlette.responses import Response

from normtrace.errors import InputError, NormtraceError
from normtrace.readers import FileTooLargeError
from normtrace_service import bodies, errors

MEDIA_TYPE = "application/problem+json"

# An error takes the status of its nearest ancestor here.
STATUSES: dict[type, int] = {
    errors.MalformedBodyError: 400,
    errors.UnauthorizedError: 401,
    errors.ForbiddenError: 403,
    errors.ForeignHostError: 403,
    errors.CrossSiteError: 403,
    errors.DatasetNotFoundError: 404,
    errors.RouteNotFoundError: 404,
    errors.MethodNotAllowedError: 405,
    errors.SlowBodyError: 408,
    errors.DatasetDamagedError: 409,
    errors.DatasetIsPairError: 409,
    errors.BodyTooLargeError: 413,
    errors.LimitExceededError: 413,
    FileTooLargeError: 413,
    errors.UnsupportedMediaError: 415,
    InputError: 422,
    errors.UnavailableError: 503,
    errors.TimeLimitError: 503,
    errors.StoreFullError: 507,
    NormtraceError: 500,
}


def status_of(kind: type[NormtraceError]) -> int:
    return next(STATUSES[ancestor] for ancestor in kind.__mro__ if ancestor in STATUSES)


def problem(error: NormtraceError) -> Response:
    status = status_of(type(error))
    body: bodies.Body = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "code": error.code,
        "detail": str(error),
    }
    for member in ("row", "columns", "conflict", "fraction", "reachable"):
        if (value := getattr(error, member, None)) is not None:
            body[member] = value
    if choices := getattr(error, "choices", None):
        body["choices"] = [{"option": option, "value": value} for option, value in choices]
    response = Response(bodies.encode(body), status, media_type=MEDIA_TYPE)
    if isinstance(error, errors.UnavailableError):
        response.headers["Retry-After"] = "1"
    if isinstance(error, errors.UnauthorizedError):
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
