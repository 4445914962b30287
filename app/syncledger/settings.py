"""The service's settings, read from SYNCLEDGER_… environment variables."""

from typing import Annotated, Self

from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict
from pydantic import AfterValidator, Field, SecretStr, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

PREFIX = "SYNCLEDGER_"


def _libpq_url(url: SecretStr) -> SecretStr:
    scheme, _, rest = url.get_secret_value().partition("://")
    if scheme not in ("postgres", "postgresql", "postgresql+psycopg"):
        raise ValueError("must start with postgresql://")
    try:
        conninfo_to_dict(f"postgresql://{rest}")
    except ProgrammingError:  # its message would show the password
        raise ValueError("is not a valid PostgreSQL URL; percent-encode special characters") from None
    return SecretStr(f"postgresql://{rest}")


def _bearer_key(key: SecretStr) -> SecretStr:
    text = key.get_secret_value()
    if len(text) < 32 or not all("!" <= character <= "~" for character in text):
        raise ValueError("must be 32 or more ASCII characters, without spaces")
    return key


PostgresUrl = Annotated[SecretStr, AfterValidator(_libpq_url)]
Seconds = Annotated[float, Field(ge=0.01, le=3600)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, hide_input_in_errors=True)

    database_url: PostgresUrl | None = None
    foundation_url: PostgresUrl | None = None
    graph_url: PostgresUrl | None = None
    admin_key: Annotated[SecretStr, AfterValidator(_bearer_key)] | None = None
    authority_timeout: Seconds = 5
    ledger_timeout: Seconds = 5
    claim_seconds: float = Field(default=30, le=86_400)
    run_executor: bool = False
    max_requests: int = Field(default=512, ge=1)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.database_url is None) != (self.foundation_url is None):
            raise ValueError(f"set both {PREFIX}DATABASE_URL and {PREFIX}FOUNDATION_URL, or neither")
        # Any shorter, and a second caller would spend an attempt on a healthy call.
        shortest_claim = round(3 * self.authority_timeout, 6)
        if "claim_seconds" not in self.model_fields_set:
            self.claim_seconds = max(self.claim_seconds, shortest_claim)
        if not self.claim_seconds >= shortest_claim:
            raise ValueError(f"{PREFIX}CLAIM_SECONDS must be at least three times {PREFIX}AUTHORITY_TIMEOUT")
        return self

    @property
    def store_urls(self) -> dict[str, str]:
        """Empty when the databases are left to `serve`."""
        if self.database_url is None or self.foundation_url is None:
            return {}
        urls = {"ledger": self.database_url, "graph": self.graph_url or self.database_url}
        return {name: url.get_secret_value() for name, url in (urls | {"foundation": self.foundation_url}).items()}
