"""Pydantic's complaints, in words that quote no value of the input."""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from normtrace.errors import (
    InputError,
    InvalidLossesError,
    InvalidParameterError,
    InvalidWeightsError,
    UnknownDivergenceError,
)
from normtrace_service.errors import InvalidRequestError
from normtrace_service.wire.document import quoted

Model = TypeVar("Model", bound=BaseModel)

# The same fault has the same code, whether pydantic or the library is the first to see it.
_KINDS: dict[str, type[InputError]] = {
    "losses": InvalidLossesError,
    "weights": InvalidWeightsError,
    "log_weights": InvalidWeightsError,
    "divergence": UnknownDivergenceError,
    **dict.fromkeys(("lam", "lambdas", "start", "stop", "alpha"), InvalidParameterError),
}
# What pydantic puts in a place for the member of a union that it tried.
_UNION_MEMBER = re.compile(r"(literal|list|dict)\[.*\]|constrained-float|float")


def validate(model: type[Model], fields: Any) -> Model:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise explain(error.errors(include_url=False, include_input=False), model) from None


def explain(complaints: Iterable[Mapping[str, Any]], model: type[BaseModel]) -> InputError:
    """The first complaint; an unknown field goes first, since it often explains a missing one."""
    complaint = min(complaints, key=lambda each: each["type"] != "extra_forbidden")
    place, row = list(complaint["loc"]), None
    if "index" in complaint.get("ctx", ()):
        place.append(complaint["ctx"]["index"])
    if complaint["type"] == "extra_forbidden":
        for name in place[:-1]:
            if name in model.model_fields:
                model = _model_in(model.model_fields[name].annotation) or model
    if len(place) > 1 and place[0] == "rows":
        row, place = place[1], place[2:]

    if complaint["type"] == "extra_forbidden":
        return InvalidRequestError(_unknown_field(str(place[-1]), list(model.model_fields)), row)
    message = complaint["msg"].removeprefix("Value error, ")
    message = message[:1].lower() + message[1:]
    if complaint["type"] == "model_type":
        message = "input should be a JSON object"
    if not place:
        return InvalidRequestError(message, row)

    names = [part for part in place if isinstance(part, str) and not _UNION_MEMBER.fullmatch(part)]
    where = quoted(".".join(names))
    if isinstance(place[-1], int):
        where += f" at index {place[-1]}"
        if names == ["losses"]:
            message += "; for +∞, put any number there and list the index in `masked`"
    kind = _KINDS.get(names[-1]) if complaint["type"] != "missing" else None
    return (kind or InvalidRequestError)(f"{where}: {message}", row)


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _unknown_field(name: str, known: list[str]) -> str:
    nearest = difflib.get_close_matches(name[:64].lower(), known, n=1)
    hint = f", perhaps meant as `{nearest[0]}`" if nearest else ""
    return f"{quoted(name)} is an unknown field{hint}; the fields here are {', '.join(known)}"
