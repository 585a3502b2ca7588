"""What the service refuses, beyond the library's own errors. Server and client share these."""

from normtrace.errors import InputError, NormtraceError


class ServiceError(NormtraceError):
    code = "service_error"


class SettingsError(ServiceError):
    """The service will not start as it is configured."""

    code = "invalid_settings"


class InvalidRequestError(InputError):
    """A field is unknown, missing or of the wrong type."""

    code = "invalid_request"


class MalformedBodyError(ServiceError):
    code = "malformed_body"


class UnsupportedMediaError(ServiceError):
    code = "unsupported_media_type"


class UnauthorizedError(ServiceError):
    code = "unauthorized"


class ForbiddenError(ServiceError):
    """The key is valid, but not for this route."""

    code = "forbidden"


class ForeignHostError(ServiceError):
    code = "foreign_host"


class CrossSiteError(ServiceError):
    code = "cross_site_request"


class RouteNotFoundError(ServiceError):
    code = "route_not_found"


class MethodNotAllowedError(ServiceError):
    code = "method_not_allowed"


class DatasetNotFoundError(ServiceError):
    code = "dataset_not_found"


class DatasetDamagedError(ServiceError):
    """The stored samples no longer match their hash. Uploading them again mends the dataset."""

    code = "dataset_damaged"


class DatasetIsPairError(ServiceError):
    """The id joins two uploads, and has nothing of its own to delete."""

    code = "dataset_is_pair"


class NameInUseError(InputError):
    """A table's name has uploads under it that the table would not replace."""

    code = "name_in_use"


class BodyTooLargeError(ServiceError):
    code = "body_too_large"


class LimitExceededError(ServiceError):
    code = "limit_exceeded"


class SlowBodyError(ServiceError):
    code = "slow_body"


class TimeLimitError(ServiceError):
    code = "time_limit_exceeded"


class StoreFullError(ServiceError):
    code = "store_full"


class UnavailableError(ServiceError):
    """The same request may well succeed in a moment."""

    code = "unavailable"


class OverloadedError(UnavailableError):
    code = "overloaded"


class NotReadyError(UnavailableError):
    code = "not_ready"


class StoreUnavailableError(UnavailableError):
    code = "store_unavailable"


class InternalError(ServiceError):
    code = "internal_error"


def error_kinds(root: type[NormtraceError] = NormtraceError) -> list[type[NormtraceError]]:
    """`root` and every class below it."""
    return [root, *(kind for child in root.__subclasses__() for kind in error_kinds(child))]
