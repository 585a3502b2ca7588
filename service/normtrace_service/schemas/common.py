"""Types that requests and replies share."""

from typing import Annotated, Literal

from pydantic import Field
from typing_extensions import TypeAliasType

# Without a format, generated Go clients use float32.
Double = Annotated[float, Field(json_schema_extra={"format": "double"})]
Count = Annotated[int, Field(json_schema_extra={"format": "int64"})]

DATASET_ID = r"^[0-9a-f]{64}(-[0-9a-f]{64})?$"
DatasetId = Annotated[str, Field(pattern=DATASET_ID)]

DivergenceName = TypeAliasType(
    "DivergenceName",
    Literal[
        "kl",
        "reverse_kl",
        "jeffreys",
        "hellinger",
        "jensen_shannon",
        "chi_squared",
        "neyman",
        "le_cam",
        "alpha",
    ],
)
Sense = TypeAliasType("Sense", Literal["min", "max"])
