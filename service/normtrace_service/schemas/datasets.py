"""The options and replies of the routes that keep datasets."""

from dataclasses import fields
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator
from pydantic.json_schema import SkipJsonSchema

from normtrace.readers import ReadOptions
from normtrace_service.schemas.common import Count, DatasetId, Double, Name, Prefix, Sense
from normtrace_service.schemas.replies import Reply

_CENTURY = 100 * 365 * 86400
_NO_CHOICE: Any = SkipJsonSchema[None]  # type: ignore[misc]


class Options(BaseModel):
    """A query string."""

    model_config = ConfigDict(extra="forbid")


def _reading_options() -> dict[str, Any]:
    options = {}
    for option in fields(ReadOptions):
        choices = option.metadata["choices"]
        # Without null in the schema, a generated client keeps a plain enum.
        kind = Literal[choices] | _NO_CHOICE if choices else option.type
        options[option.name] = kind, Field(option.default, description=option.metadata["help"])
    return options


if TYPE_CHECKING:
    _Reading = Options
else:
    _Reading = create_model("_Reading", __base__=Options, **_reading_options())


class UploadOptions(_Reading):
    column: list[str] = Field(
        [],
        description="The losses: a name, or a position from 1. Repeat it to make a dataset of "
        "each of several columns, named NAME/COLUMN.",
    )
    all_columns: bool = Field(False, description="Make a dataset of every column of numbers.")
    sense: Sense = Field("min", description="Which infinity is a mask: +∞, or −∞ for `max`.")
    keep: bool = Field(True, description="False only caches the dataset, like inline losses.")
    name: Name | None = Field(
        None, description="A name to ask and pool by. It replaces any upload of that name."
    )
    ttl: Double | None = Field(
        None, ge=0.001, le=_CENTURY, description="Delete this upload after so many seconds."
    )

    @model_validator(mode="after")
    def _no_rivals(self) -> Self:
        if not self.keep and (self.name or self.ttl):
            raise ValueError("`name` and `ttl` are for an upload that is kept; leave out `keep`")
        if self.column and self.all_columns:
            raise ValueError("give `column` or `all_columns`, not both")
        return self


class PageOptions(Options):
    prefix: Prefix | None = Field(
        None, description="List only the uploads whose names start with this, in order of name."
    )
    after: str | None = Field(None, max_length=400, description="The `next` of the page before.")
    limit: int = Field(1000, ge=1, le=10_000, description="The most datasets to list.")


class DownloadOptions(Options):
    format: Literal["npy", "f64"] = Field(
        "npy",
        description="With weights, `npy` has a field for each, and `f64` has all the losses and "
        "then all the weights.",
    )


class Summary(Reply):
    """The three statistics are over the finite losses that have a positive weight."""

    masked: Count
    """How many losses are infinite."""
    minimum: Double
    maximum: Double
    mean: Double
    weighted: bool


class DatasetReply(Reply):
    """One dataset."""

    id: DatasetId
    """The SHA-256 of the losses as little-endian float64; with weights, a hyphen and theirs;
    with log-weights, `-log` after that."""
    size: Count
    """How many samples."""
    stored: bool
    """False for losses sent inline, whose id works only until the cache evicts them."""
    expires: datetime | None
    """When it will be deleted. Null for never."""
    summary: Summary


class ColumnReply(DatasetReply):
    """The dataset that was made of one column."""

    name: str | None
    column: str | None
    """The column that the losses came from, if it has a name."""


class UploadReply(ColumnReply):
    """The dataset, or the first of several, and how the file was read."""

    weight_column: str | None
    dropped: Count
    """How many rows `drop_missing` left out."""
    lines: str
    """The line of each sample, in order, as ranges such as `2-5,7-100`."""
    dropped_lines: str
    """The lines that were left out, likewise."""
    unit: Literal["line", "row"]
    """What those count: a file such as Parquet has rows, and no lines."""
    columns: list[ColumnReply] | None = None
    """With several `column`, or `all_columns`: the dataset of each."""


class ListedDataset(Reply):
    """One upload."""

    id: DatasetId
    name: str | None
    size: Count
    """How many samples."""
    uploaded: datetime
    expires: datetime | None
    """When it will be deleted. Null for never."""
    damaged: bool
    """Whether its samples have been found not to match their hash."""


class DatasetPage(Reply):
    """Uploads, in order of id or, with `prefix`, of name."""

    datasets: list[ListedDataset]
    next: str | None
    """Pass this as `after` for the next page. Null on the last."""
