"""Types that requests and replies share."""

import re
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field
from typing_extensions import TypeAliasType

from normtrace import DIVERGENCES

JSON, BINARY = "application/json", "application/octet-stream"
FRAMED = "application/vnd.normtrace.arrays"

DATASET_ID = r"^[0-9a-f]{64}(-[0-9a-f]{64}(-log)?)?$"
_NAME_BYTES = 100  # Twice that, in hexadecimal, has to fit in a file's name.


def is_id(text: str) -> bool:
    return re.fullmatch(DATASET_ID, text) is not None


def check_prefix(text: str) -> str:
    if not text.isprintable() or len(text.encode()) > _NAME_BYTES:
        raise ValueError(f"a name is at most {_NAME_BYTES} bytes of printable text")
    return text


def check_name(text: str) -> str:
    if is_id(text) or text in ("", ".", ".."):  # The dots cannot be put in a URL's path.
        raise ValueError("a name cannot be empty, only one or two dots, or the same as an id")
    return check_prefix(text)


def _check_id_or_name(text: str) -> str:
    return text if is_id(text) else check_name(text)


def _whole(value: object) -> object:
    """JSON has one kind of number, so 2.0 is as whole as 2."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


# Without a format, generated Go clients use float32.
Double = Annotated[float, Field(json_schema_extra={"format": "double"})]
Count = Annotated[int, Field(json_schema_extra={"format": "int64"})]
PositiveCount = Annotated[Count, Field(ge=1, le=2**53), BeforeValidator(_whole)]

DatasetId = Annotated[str, Field(pattern=DATASET_ID)]
Name = Annotated[str, AfterValidator(check_name)]
Prefix = Annotated[str, AfterValidator(check_prefix)]
IdOrName = Annotated[str, AfterValidator(_check_id_or_name)]

if TYPE_CHECKING:
    DivergenceName = str
else:
    DivergenceName = TypeAliasType("DivergenceName", Literal[*DIVERGENCES])
Unreachable = TypeAliasType("Unreachable", Literal["raise", "nearest"])
Sense = TypeAliasType("Sense", Literal["min", "max"])
