"""Refusals as exceptions: the service's own problems, and those that only a client can meet."""

from typing import Any

from syncledger.domain.problems import BY_CODE, Problem


class NotConfigured(ValueError):
    """The URL, key or project is missing or malformed. Nothing was sent."""


class Unreachable(Problem):
    status, code = 503, "unreachable"
    detail = "The service could not be reached, and this request recorded nothing."


class UnexpectedAnswer(Problem):
    status, code = 502, "unexpected_answer"
    detail = "The answer is not one that this client knows."


def problem_from(body: dict[str, Any]) -> Problem:
    extra = {name: value for name, value in body.items() if name not in ("type", "title", "status", "code", "detail")}
    if body["code"] not in BY_CODE:  # a newer service
        return UnexpectedAnswer(body.get("detail"), **extra, http_status=body.get("status"), code=body["code"])
    return noted(BY_CODE[body["code"]](body.get("detail"), **extra))


def noted(problem: Problem) -> Problem:
    """So that a traceback, or a command's message, names the fields."""
    errors: Any = problem.extra.get("errors", ())
    for error in errors:
        problem.add_note(f"{error['pointer']}: {error['detail']}")
    return problem
