"""Every setting, read from the environment as NORMTRACE_<NAME>."""

import os
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, ByteSize, Field, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from normtrace_service.errors import LimitExceededError, SettingsError

MIB, GIB = 2**20, 2**30

Words = Annotated[
    tuple[str, ...],
    NoDecode,
    BeforeValidator(lambda text: text.replace(",", " ").split() if isinstance(text, str) else text),
]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]

CountLimit = Literal["max_lambdas", "max_batch_rows", "max_json_probabilities", "max_products"]
_PAST_LIMIT: dict[CountLimit, str] = {
    "max_lambdas": "too many λ; ask for the curve in parts",
    "max_batch_rows": "too many rows; send the batch in parts",
    "max_json_probabilities": "too many probabilities; use `top_k` or /v1/posterior/binary",
    "max_products": "too many λ × values; ask for fewer λ",
}


class Settings(BaseSettings):
    """docs/deployment.md explains each of these."""

    model_config = SettingsConfigDict(env_prefix="NORMTRACE_", env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    api_keys: Words = Field((), repr=False)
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
    max_lambdas: PositiveInt = 10_000
    max_batch_rows: PositiveInt = 100_000
    max_json_probabilities: PositiveInt = 10_000_000
    max_products: PositiveInt = 10_000_000_000
    max_request_seconds: Seconds = 300

    workers: PositiveInt = max(4, os.cpu_count() or 1)
    max_queue: int = Field(256, ge=0)
    drain_seconds: PositiveInt = 30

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
            raise SettingsError(f"{source}: {first['msg']}") from None

    def enforce(self, limit: CountLimit, count: int) -> None:
        if count > getattr(self, limit):
            raise LimitExceededError(f"{_PAST_LIMIT[limit]} ({self.cite(limit)})")

    def cite(self, setting: str) -> str:
        """For a refusal, so that it says which setting to change."""
        return f"{_variable(setting)} is {getattr(self, setting):,.15g}"


def _variable(setting: str) -> str:
    return f"NORMTRACE_{setting.upper()}"
