"""JSON to checked requests, and pydantic's complaints in words that never quote the input."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from normtrace.errors import (
    InputError,
    InvalidLossesError,
    InvalidParameterError,
    InvalidWeightsError,
    UnknownDivergenceError,
)
from normtrace_service.errors import InvalidRequestError, MalformedBodyError
from normtrace_service.schemas.requests import BatchRow, Range
from normtrace_service.settings import Settings

Model = TypeVar("Model", bound=BaseModel)

_NESTED: dict[str, type[BaseModel]] = {"range": Range, "rows": BatchRow}
# The same fault has the same code, whether pydantic or the library is the first to see it.
_KINDS: dict[str, type[InputError]] = {
    "losses": InvalidLossesError,
    "weights": InvalidWeightsError,
    "divergence": UnknownDivergenceError,
    **dict.fromkeys(("lam", "lambdas", "start", "stop", "alpha"), InvalidParameterError),
}


def parse(model: type[Model], content: bytearray, settings: Settings) -> Model:
    try:
        fields = from_json(content, cache_strings="keys")
    except ValueError as error:  # It gives the line and column, and none of the text.
        raise MalformedBodyError(f"the body is not JSON: {error}") from None
    try:
        return model.model_validate(fields, context=settings)
    except ValidationError as error:
        complaints = error.errors(include_url=False, include_input=False, include_context=False)
        raise explain(complaints, model.model_fields) from None


def explain(complaints: Iterable[Mapping[str, Any]], known: Iterable[str]) -> InputError:
    """The first complaint; an unknown field goes first, since it often explains a missing one."""
    complaint = min(complaints, key=lambda each: each["type"] != "extra_forbidden")
    place, row = list(complaint["loc"]), None
    if len(place) > 1 and place[0] in _NESTED:
        known = _NESTED[place[0]].model_fields
        if place[0] == "rows":
            row, place = place[1], place[2:]

    if complaint["type"] == "extra_forbidden":
        return InvalidRequestError(_unknown_field(str(place[-1]), list(known)), row)
    message = complaint["msg"].removeprefix("Value error, ")
    message = message[:1].lower() + message[1:]
    if complaint["type"] == "model_type":
        message = "input should be a JSON object"
    if not place:
        return InvalidRequestError(message, row)

    names = [part for part in place if isinstance(part, str)]
    where = f"`{'.'.join(names)}`"
    if isinstance(place[-1], int):
        where += f" at index {place[-1]}"
        if names == ["losses"]:
            message += "; for +∞, put any number there and list the index in `masked`"
    kind = _KINDS.get(names[-1]) if complaint["type"] != "missing" else None
    return (kind or InvalidRequestError)(f"{where}: {message}", row)


def _unknown_field(name: str, known: list[str]) -> str:
    nearest = difflib.get_close_matches(name[:64].lower(), known, n=1)
    hint = f", perhaps meant as `{nearest[0]}`" if nearest else ""
    return f"there is an unknown field{hint}; the fields here are {', '.join(known)}"
