"""The service's settings, read from SYNCLEDGER_… environment variables."""

import re
from importlib.util import find_spec
from typing import Annotated, Self
from urllib.parse import urlsplit

from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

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


def tamper_proof_url(url: str) -> str:
    """Whoever could change the issuer's keys on their way here could sign in as anyone."""
    parts = urlsplit(url)
    on_loopback = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
    if not (on_loopback or (parts.scheme == "https" and parts.hostname)):
        raise ValueError("must be an https:// address, or an http:// one on loopback")
    return url


def _origins(listed: str | list[str]) -> list[str]:
    """As browsers send them. Any other spelling would never match."""
    origins = listed.lower().replace(",", " ").split() if isinstance(listed, str) else listed
    if not all(re.fullmatch(r"[a-z][a-z0-9+.-]*://([\w.-]+|\[[0-9a-f:]+\])(:\d+)?", origin) for origin in origins):
        raise ValueError("must be origins such as https://app.example.com, separated by commas, with no path or '*'")
    return [re.sub(r"^(https://.*):443$|^(http://.*):80$", r"\1\2", origin) for origin in origins]


def _needs_extra(extra: str, module: str) -> AfterValidator:
    def installed(wanted: bool) -> bool:
        if wanted and not find_spec(module):
            raise ValueError(f"needs the extra '{extra}': in a checkout, pip install '.[{extra}]'")
        return wanted

    return AfterValidator(installed)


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
    max_streams: int = Field(default=500, ge=0)
    oidc_issuer: Annotated[str, AfterValidator(tamper_proof_url)] | None = None
    oidc_audience: str | None = None
    oidc_refresh_seconds: Seconds = 300
    cors_origins: Annotated[list[str], NoDecode, BeforeValidator(_origins)] = []
    mcp: Annotated[bool, _needs_extra("mcp", "mcp")] = False
    traces: Annotated[bool, _needs_extra("traces", "opentelemetry.sdk")] = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.database_url is None) != (self.foundation_url is None):
            raise ValueError(f"set both {PREFIX}DATABASE_URL and {PREFIX}FOUNDATION_URL, or neither")
        if (self.oidc_issuer is None) != (self.oidc_audience is None):
            raise ValueError(f"set both {PREFIX}OIDC_ISSUER and {PREFIX}OIDC_AUDIENCE, or neither")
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
