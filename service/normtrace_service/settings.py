"""Every setting, read from the environment as NORMTRACE_<NAME>."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    ByteSize,
    Field,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from normtrace._runtime.threads import CORES
from normtrace_service.errors import LimitExceededError, SettingsError

MIB, GIB = 2**20, 2**30

Words = Annotated[
    tuple[str, ...],
    NoDecode,
    BeforeValidator(lambda text: text.replace(",", " ").split() if isinstance(text, str) else text),
]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]

BodyLimit = Literal["max_json_bytes", "max_upload_bytes"]
CountLimit = Literal[
    "max_json_numbers",
    "max_lambdas",
    "max_batch_rows",
    "max_pooled_datasets",
    "max_json_probabilities",
    "max_products",
    "max_work_bytes",
]
_PAST_LIMIT: dict[CountLimit, str] = {
    "max_json_numbers": "too many numbers; upload the losses to /v1/datasets and ask by id",
    "max_pooled_datasets": "too many datasets at once; name fewer, or use a longer prefix",
    "max_lambdas": "too many λ; ask for the curve in parts",
    "max_batch_rows": "too many rows; send the batch in parts",
    "max_json_probabilities": (
        "the reply would list too many numbers; ask in parts, or use `top_k` or "
        "/v1/posterior/binary"
    ),
    "max_products": "too many λ × values; ask for fewer λ",
    "max_work_bytes": "this would take too much memory; use fewer samples or columns",
}


class Settings(BaseSettings):
    """docs/deployment.md explains each of these."""

    model_config = SettingsConfigDict(env_prefix="NORMTRACE_", env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    api_keys: Words = Field((), repr=False)
    team_keys: Words = Field((), repr=False)
    no_auth: bool = False
    allowed_hosts: Words = ()

    store: str = str(Path("~", ".normtrace", "store"))
    store_quota_bytes: ByteSize = ByteSize(100 * GIB)
    store_sync_seconds: Seconds = 2
    store_timeout_seconds: Seconds = 10
    cache_bytes: ByteSize = ByteSize(2 * GIB)

    max_upload_bytes: ByteSize = ByteSize(2 * GIB)
    max_json_bytes: ByteSize = ByteSize(128 * MIB)
    max_transit_bytes: ByteSize = ByteSize(4 * GIB)
    max_work_bytes: ByteSize = ByteSize(4 * GIB)
    max_json_numbers: PositiveInt = 2**24
    max_pooled_datasets: PositiveInt = 10_000
    max_lambdas: PositiveInt = 10_000
    max_batch_rows: PositiveInt = 100_000
    max_json_probabilities: PositiveInt = 10_000_000
    max_products: PositiveInt = 10_000_000_000
    max_request_seconds: Seconds = 300
    max_stall_seconds: Seconds = 20

    workers: PositiveInt = max(4, CORES)
    max_queue: int = Field(256, ge=0)
    drain_seconds: PositiveInt = 30

    @field_validator("team_keys")
    @classmethod
    def _each_names_one_team(
        cls, entries: tuple[str, ...], info: ValidationInfo
    ) -> tuple[str, ...]:
        teams = dict.fromkeys(info.data.get("api_keys", ()), "")
        for entry in entries:
            team, _, key = entry.partition("=")
            if not (re.fullmatch(r"[a-z0-9_-]{1,64}", team) and key):
                raise ValueError("write each as TEAM=KEY, with a-z, 0-9, - and _ in the team")
            if teams.setdefault(key, team) != team:
                raise ValueError(f"the key of {team} is another's too; give each team its own")
        return entries

    @property
    def teams_by_key(self) -> dict[str, str | None]:
        """The keys of `api_keys` have the team None, as do all callers where there are no keys."""
        entries = (entry.partition("=") for entry in self.team_keys)
        return {**dict.fromkeys(self.api_keys), **{key: team for team, _, key in entries}}

    @classmethod
    def load(cls, host: str | None = None, port: int | None = None) -> Self:
        """The environment's settings, with `host` and `port` in their place where given."""
        given = {"host": host, "port": port}
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})  # type: ignore[arg-type]
        except ValidationError as error:
            first = error.errors()[0]
            name = str(first["loc"][0])
            source = _variable(name) if given.get(name) is None else f"--{name}"
            raise SettingsError(f"{source}: {first['msg'].removeprefix('Value error, ')}") from None

    def enforce(self, limit: CountLimit, count: int, cause: str | None = None) -> None:
        if count > getattr(self, limit):
            raise LimitExceededError(f"{cause or _PAST_LIMIT[limit]} ({self.cite(limit)})")

    def cite(self, setting: str) -> str:
        """For a refusal, so that it says which setting to change."""
        return f"{_variable(setting)} is {getattr(self, setting):,.15g}"


def _variable(setting: str) -> str:
    return f"NORMTRACE_{setting.upper()}"
