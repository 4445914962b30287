"""Values to bytes and back."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlencode

import httpx
import msgspec

from syncledger.client.failures import UnexpectedAnswer, problem_from

# Users choose what these hold, so nothing in them is taken for a time.
_VERBATIM = frozenset({"content", "source", "properties", "changes", "data", "result", "roles", "change_fingerprints"})


def segment(id: str) -> str:
    """An id as one step of a path. A bare `.` or `..` would be resolved away."""
    return "%2E" * len(id) if id in (".", "..") else quote(id, safe="", errors="backslashreplace")


def query_string(query: Mapping[str, object]) -> str:
    """httpx's own would raise on a lone surrogate, which is how Python reads an argument that is not UTF-8."""
    return "?" + urlencode(query, errors="backslashreplace") if query else ""


def plain(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat()
    raise TypeError(f"A {type(value).__name__} cannot be sent as JSON.")


def encode(body: object) -> bytes:
    """NaN and lone surrogates go out as they are, for the service to refuse by name. msgspec would send null."""
    text = json.dumps(body, ensure_ascii=False, separators=(",", ":"), default=plain)
    return text.encode(errors="backslashreplace")


def decode(response: httpx.Response) -> Any:
    """The answer with its times as datetimes. Raises the problem, if it is one."""
    media_type = response.headers.get("content-type", "").partition(";")[0]
    try:
        body = msgspec.json.decode(response.content) if media_type.endswith("json") else None
    except msgspec.DecodeError:
        body = None
    if isinstance(body, dict) and response.is_success:
        return _with_times(body)
    if isinstance(body, dict) and media_type == "application/problem+json" and "code" in body:
        raise problem_from(body)
    detail = f"The answer (HTTP {response.status_code}) is not syncledger's. Check the URL and any proxy before it."
    raise UnexpectedAnswer(detail, http_status=response.status_code)


def _with_times(view: dict[str, Any]) -> dict[str, Any]:
    for name, value in view.items():
        kind = type(value)
        if kind is str:
            if name.endswith("_at") or name in ("at", "since"):
                view[name] = datetime.fromisoformat(value)
        elif (kind is dict or kind is list) and name not in _VERBATIM:
            for each in value if kind is list else (value,):
                if type(each) is dict:
                    _with_times(each)
    return view
