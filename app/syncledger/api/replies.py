"""Answers, and the one place that renders a problem."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from http import HTTPStatus
from typing import Any, NotRequired, TypedDict

import msgspec
from fastapi import Response

from syncledger.api.fields import PATTERN_MEANINGS
from syncledger.api.parsing import pointer_to
from syncledger.db.paging import Page
from syncledger.domain import limits
from syncledger.domain.problems import Problem

PROBLEM_JSON = "application/problem+json"
_encode = msgspec.json.Encoder().encode
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 503: {"Retry-After": "1"}}


class Reply[View](Response):
    """A route that returns `Reply[X]` is described as answering X. Stored JSON in it goes out byte for byte."""

    media_type = "application/json"

    def __init__(self, content: View, status_code: int = 200, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(_encode(content), status_code, headers)


class PageOf[View](TypedDict):
    items: list[View]
    next_cursor: str | None


def paged[T, View](page: Page[T], view: Callable[[T], View]) -> Reply[PageOf[View]]:
    return Reply({"items": [view(item) for item in page.items], "next_cursor": page.next_cursor})


class FieldError(TypedDict):
    pointer: str
    detail: str


class ProblemDetails(TypedDict):
    type: str
    title: str
    status: int
    code: str
    detail: str
    errors: NotRequired[list[FieldError]]
    decision_id: NotRequired[str]
    authority: NotRequired[str]


def problem_view(problem: Problem) -> ProblemDetails:
    view: Any = {
        "type": "about:blank",
        "title": HTTPStatus(problem.status).phrase,
        "status": problem.status,
        "code": problem.code,
        "detail": problem.detail,
    }
    return view | problem.extra  # type: ignore[no-any-return]


def problem_reply(problem: Problem, headers: Mapping[str, str] | None = None) -> Response:
    return Response(
        _encode(problem_view(problem)), problem.status, headers or _HEADERS.get(problem.status), PROBLEM_JSON
    )


def field_errors(errors: Sequence[Any], body: Any) -> Iterator[tuple[str, str]]:
    """Pydantic's findings as JSON pointers. Outside the body, a pointer starts with /path, /query or /header."""
    for error in errors:
        where, *path = error["loc"]
        path = _in_body(path, body) if where == "body" else [where, *path]
        if error["type"].startswith("union_tag"):
            path.append("op")
        yield pointer_to(tuple(path)), _meaning(error, body)[: limits.TITLE_LENGTH]


def _in_body(path: list[Any], value: Any) -> list[Any]:
    """Pydantic puts an operation's `op` into the path, where the body has no such level."""
    steps, tag = [], None
    for step in path:
        if step == tag:
            tag = None
            continue
        steps.append(step)
        value = value.get(step) if isinstance(value, dict) else value[step] if isinstance(value, list) else None
        tag = value.get("op") if isinstance(step, int) and isinstance(value, dict) else None
    return steps


def _meaning(error: Any, body: Any) -> str:
    if isinstance(body, bytes) and error["loc"][0] == "body":
        return "Send the body as JSON, with 'Content-Type: application/json'."
    match error["type"]:
        case "string_pattern_mismatch":
            return PATTERN_MEANINGS[error["ctx"]["pattern"]]
        case "value_error":
            return str(error["ctx"]["error"])
        case "extra_forbidden":
            return "There is no such field."
        case "union_tag_invalid":
            return f"Use one of {error['ctx']['expected_tags']}."
        case "union_tag_not_found":
            return "Field required."
    return f"{error['msg']}."
