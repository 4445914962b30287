"""Values to bytes and back."""

import json
from collections.abc import Mapping
from datetime import date, time
from typing import Any
from urllib.parse import quote, urlencode
from uuid import UUID

import httpx
import msgspec

from syncledger.client.failures import UnexpectedAnswer, problem_from


def segment(id: str | UUID) -> str:
    """An id as one step of a path. A bare `.` or `..` would be resolved away."""
    text = as_text(id)
    return "%2E" * len(text) if text in (".", "..") else quote(text, safe="", errors="backslashreplace")


def query_string(query: Mapping[str, object]) -> str:
    """httpx's own would raise on a lone surrogate, which is how Python reads an argument that is not UTF-8."""
    return "?" + urlencode(query, errors="backslashreplace") if query else ""


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, date | time):
        return value.isoformat()
    raise TypeError(f"A {type(value).__name__} cannot be sent. Convert it to text or another JSON value first.")


def encode(body: object) -> bytes:
    """NaN and lone surrogates go out as they are, for the service to refuse by name. msgspec would send null."""
    text = json.dumps(body, ensure_ascii=False, separators=(",", ":"), default=as_text)
    return text.encode(errors="backslashreplace")


def decode(response: httpx.Response) -> Any:
    """Raises the problem, if the answer is one."""
    media_type = response.headers.get("content-type", "").partition(";")[0]
    try:
        body = msgspec.json.decode(response.content) if media_type.endswith("json") else None
    except msgspec.DecodeError:
        body = None
    if isinstance(body, dict) and response.is_success:
        return body
    if isinstance(body, dict) and media_type == "application/problem+json" and "code" in body:
        raise problem_from(body)
    detail = f"The answer (HTTP {response.status_code}) is not syncledger's. Check the URL and any proxy before it."
    raise UnexpectedAnswer(detail, http_status=response.status_code)
