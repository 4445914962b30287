"""An idempotency key as a header can hold it."""

from urllib.parse import quote

from syncledger.domain import limits
from syncledger.domain.values import fingerprint


def as_header(key: str) -> str:
    """Escaping makes a letter up to twelve characters, and that must not make a key too long."""
    escaped = quote(key, safe="", errors="backslashreplace")
    return fingerprint(escaped.encode()) if len(key) <= limits.ID_LENGTH < len(escaped) else escaped
