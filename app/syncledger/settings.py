"""The service's settings, read from SYNCLEDGER_… environment variables."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from ipaddress import ip_address
from typing import Annotated, Self
from urllib.parse import urlsplit

import httpx
from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from syncledger.domain import limits
from syncledger.domain.projects import BUNDLED

PREFIX = "SYNCLEDGER_"
_RESERVED_NAMES = *BUNDLED, "ledger"


def libpq_url(url: str) -> str:
    scheme, _, rest = url.partition("://")
    if scheme not in ("postgres", "postgresql", "postgresql+psycopg"):
        raise ValueError("must start with postgresql://")
    # libpq would take part of such a password for a host, port or database, and name it in its errors.
    in_doubt = re.search("[/?@].*@", rest, re.DOTALL)
    with suppress(ProgrammingError, UnicodeError):  # their messages would show the password
        ports = conninfo_to_dict(f"postgresql://{rest}").get("port", "")
        if not in_doubt and re.fullmatch("[0-9,]*", str(ports)):
            return f"postgresql://{rest}"
    raise ValueError(
        "cannot be read safely; percent-encode special characters, and each @ but the one before the host (%40)"
    )


def http_url(url: str) -> str:
    found = re.fullmatch(r"https?://([A-Za-z0-9_.-]+|\[[0-9A-Fa-f:]+\])(:(?P<port>[0-9]{1,5}))?(/[\w./~%-]*)?", url)
    with suppress(httpx.InvalidURL, ValueError):
        if found and int(found["port"] or 0) <= 65535 and httpx.URL(url).host.encode("idna"):
            return url
    raise ValueError("must be an http:// or https:// address, with no password, query or fragment")


def _is_http(url: str) -> bool:
    return url.startswith("http")


def _store_url(url: str) -> str:
    return http_url(url) if _is_http(url) else libpq_url(url)


def header_safe(token: str) -> str:
    if not re.fullmatch("[!-~]+", token):
        raise ValueError("must be ASCII characters, without spaces")
    return token


def bearer_key(key: str) -> str:
    if not re.fullmatch("[!-~]{32,}", key):
        raise ValueError("must be 32 or more ASCII characters, without spaces")
    return key


def authority_name(name: str) -> str:
    if name in _RESERVED_NAMES:
        raise ValueError(f"may not be any of: {', '.join(_RESERVED_NAMES)}")
    if len(name) > limits.AUTHORITY_NAME_LENGTH or not re.fullmatch("[a-z][a-z0-9]*(_[a-z0-9]+)*", name):
        raise ValueError(f"must be at most {limits.AUTHORITY_NAME_LENGTH} lower-case letters, digits and single '_'")
    return name


def _secretly(check: Callable[[str], str]) -> AfterValidator:
    return AfterValidator(lambda secret: SecretStr(check(secret.get_secret_value())))


def is_protected(url: str) -> bool:
    """Whether what is sent there is encrypted, or never leaves this machine."""
    parts = urlsplit(url)
    if parts.scheme != "http":
        return parts.scheme == "https" and bool(parts.hostname)
    with suppress(ValueError):
        return ip_address(parts.hostname or "").is_loopback
    return parts.hostname == "localhost"


def tamper_proof_url(url: str) -> str:
    """Whoever could change the issuer's keys on their way here could sign in as anyone."""
    if not is_protected(url):
        raise ValueError("must be an https:// address, or an http:// one on loopback")
    return url


def _origins(listed: str | list[str]) -> list[str]:
    """As browsers send them. Any other spelling would never match."""
    origins = listed.lower().replace(",", " ").split() if isinstance(listed, str) else listed
    if not all(re.fullmatch(r"[a-z][a-z0-9+.-]*://([\w.-]+|\[[0-9a-f:]+\])(:\d+)?", origin) for origin in origins):
        raise ValueError("must be origins such as https://app.example.com, separated by commas, with no path or '*'")
    return [re.sub(r"^(https://.*):443$|^(http://.*):80$", r"\1\2", origin) for origin in origins]


def _scopes(listed: str | list[str]) -> list[str]:
    scopes = listed.replace(",", " ").split() if isinstance(listed, str) else listed
    if not all(re.fullmatch(r"[!#-\[\]-~]+", scope) for scope in scopes):
        raise ValueError("must be OAuth scopes, separated by spaces: ASCII, with no quotes or backslashes")
    return scopes


def _needs_extra(extra: str, module: str) -> AfterValidator:
    def installed(wanted: bool) -> bool:
        if wanted and not find_spec(module):
            raise ValueError(f"needs the extra '{extra}': in a checkout, pip install '.[{extra}]'")
        return wanted

    return AfterValidator(installed)


def _needs_collector(traces: bool) -> bool:
    if traces and not (os.getenv("OTEL_EXPORTER_OTLP_ENDPOINT") or os.getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")):
        raise ValueError("needs OTEL_EXPORTER_OTLP_ENDPOINT, the address of a collector")
    return traces


PostgresUrl = Annotated[SecretStr, _secretly(libpq_url)]
BearerKey = Annotated[SecretStr, _secretly(bearer_key)]
Seconds = Annotated[float, Field(ge=0.01, le=3600)]


class Remote(BaseModel):
    """An authority over HTTP."""

    model_config = ConfigDict(extra="forbid")
    url: Annotated[str, AfterValidator(http_url)]
    token: Annotated[SecretStr, _secretly(header_safe)]


class _FromEnvironment(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_nested_delimiter="__", env_ignore_empty=True, hide_input_in_errors=True
    )


class FoundationDatabase(_FromEnvironment):
    """For `foundation migrate`."""

    foundation_url: PostgresUrl


class ProcessSettings(_FromEnvironment):
    """For every command that keeps running."""

    authority_timeout: Seconds = 5
    pool_size: int = Field(default=8, ge=2, le=1000)
    traces: Annotated[bool, _needs_extra("traces", "opentelemetry.sdk"), AfterValidator(_needs_collector)] = False
    metrics_host: str = "127.0.0.1"
    metrics_port: int | None = Field(default=None, ge=1, le=65535)


class FoundationSettings(FoundationDatabase, ProcessSettings):
    """For `foundation serve`."""

    foundation_token: BearerKey


class Settings(ProcessSettings):
    database_url: PostgresUrl | None = None
    foundation_url: Annotated[SecretStr, _secretly(_store_url)] | None = None
    foundation_token: BearerKey | None = None
    graph_url: PostgresUrl | None = None
    authorities: Annotated[dict[Annotated[str, AfterValidator(authority_name)], Remote], NoDecode] = {}
    private_network: bool = False
    admin_key: BearerKey | None = None
    ledger_timeout: Seconds = 5
    claim_seconds: float = Field(default=30, le=86_400)
    run_executor: bool = False
    max_requests: int = Field(default=512, ge=1)
    max_streams: int = Field(default=500, ge=0)
    oidc_issuer: Annotated[str, AfterValidator(tamper_proof_url)] | None = None
    oidc_audience: str | None = None
    oidc_subject_claim: str = "sub"
    oidc_accept_id_tokens: bool = False
    oidc_refresh_seconds: Seconds = 300
    cors_origins: Annotated[list[str], NoDecode, BeforeValidator(_origins)] = []
    public_url: Annotated[str, AfterValidator(http_url)] | None = None
    mcp: Annotated[bool, _needs_extra("mcp", "mcp")] = False
    mcp_scopes: Annotated[list[str], NoDecode, BeforeValidator(_scopes)] = []

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.database_url is None) != (self.foundation_url is None):
            raise ValueError(f"set both {PREFIX}DATABASE_URL and {PREFIX}FOUNDATION_URL, or neither")
        if self.foundation_url and _is_http(self.foundation_url.get_secret_value()) and not self.foundation_token:
            raise ValueError(f"set {PREFIX}FOUNDATION_TOKEN, since {PREFIX}FOUNDATION_URL is an HTTP address")
        if (self.oidc_issuer is None) != (self.oidc_audience is None):
            raise ValueError(f"set both {PREFIX}OIDC_ISSUER and {PREFIX}OIDC_AUDIENCE, or neither")
        # Any shorter, and a second caller would spend an attempt on a healthy call.
        shortest_claim = round(3 * self.authority_timeout, 6)
        if "claim_seconds" not in self.model_fields_set:
            self.claim_seconds = max(self.claim_seconds, shortest_claim)
        if not self.claim_seconds >= shortest_claim:
            raise ValueError(f"{PREFIX}CLAIM_SECONDS must be at least three times {PREFIX}AUTHORITY_TIMEOUT")
        return self

    @model_validator(mode="after")
    def _tokens_travel_safely(self) -> Self:
        remotes = {f"AUTHORITIES__{name.upper()}__URL": remote for name, remote in self.authorities.items()}
        for variable, remote in (remotes | {"FOUNDATION_URL": self.remote_foundation}).items():
            if remote and not (self.private_network or is_protected(remote.url)):
                raise ValueError(
                    f"{PREFIX}{variable} would send its token unencrypted; "
                    f"use https://, or set {PREFIX}PRIVATE_NETWORK=true if nobody else can read that network"
                )
        return self

    @property
    def store_urls(self) -> dict[str, str]:
        """Empty when the databases are left to `serve`."""
        if self.database_url is None or self.foundation_url is None:
            return {}
        urls = {"ledger": self.database_url, "graph": self.graph_url or self.database_url}
        urls |= {} if self.remote_foundation else {"foundation": self.foundation_url}
        return {name: url.get_secret_value() for name, url in urls.items()}

    @property
    def remote_foundation(self) -> Remote | None:
        url = self.foundation_url.get_secret_value() if self.foundation_url else ""
        return Remote(url=url, token=self.foundation_token) if self.foundation_token and _is_http(url) else None
