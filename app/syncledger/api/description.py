"""The OpenAPI description, with every problem that each route can answer."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import TypeAdapter

from syncledger.api.naming import SCHEMAS, name_schemas, ref
from syncledger.api.replies import PROBLEM_JSON, ProblemDetails, problem_view
from syncledger.domain import problems
from syncledger.domain.problems import Problem

_ANYWHERE = (
    problems.Unauthenticated,
    problems.InvalidRequest,
    problems.LedgerUnavailable,
    problems.IssuerUnavailable,
    problems.Overloaded,
)


def refusing(*refusals: type[Problem]) -> dict[str, Any]:
    """For a route's `openapi_extra`: the problems that are its own."""
    return {"x-problems": [problem.code for problem in refusals]}


def describe(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(title=app.title, version=app.version, summary=app.summary, routes=app.routes)
    schemas = document["components"]["schemas"]
    details = TypeAdapter(ProblemDetails).json_schema(ref_template=SCHEMAS + "{model}")
    schemas |= details.pop("$defs") | {"ProblemDetails": details}
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    document["components"]["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
    name_schemas(document)

    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            refusals = [problems.BY_CODE[code] for code in operation.pop("x-problems", [])]
            if path.startswith("/v1"):
                operation["security"] = [{"bearer": []}]
                refusals += _ANYWHERE
                refusals += [problems.NotFound] * ("{" in path)
                refusals += [problems.Forbidden] * (method != "get") + [problems.OutcomeUnknown] * (method != "get")
                refusals += [problems.BodyTooLarge, problems.BodyTimedOut] * ("requestBody" in operation)
            operation["responses"] = dict(sorted((operation["responses"] | _responses(refusals)).items()))
    # PageOf_DecisionView_ becomes DecisionPage, and DecisionView becomes Decision.
    text = re.sub(r"PageOf_(\w+?)(?:View)?_", r"\1Page", json.dumps(document))
    described: dict[str, Any] = json.loads(re.sub(r'(?<=[a-z])View(?=")', "", text))
    described["components"]["schemas"] = dict(sorted(described["components"]["schemas"].items()))
    return described


def _responses(refusals: Iterable[type[Problem]]) -> dict[str, Any]:
    by_status = defaultdict(list)
    for problem in dict.fromkeys(refusals):
        by_status[str(problem.status)].append(problem)
    return {
        status: {
            "description": ", ".join(f"`{problem.code}`" for problem in each),
            "content": {
                PROBLEM_JSON: {
                    "schema": ref("ProblemDetails"),
                    "examples": {problem.code: {"value": problem_view(problem())} for problem in each},
                }
            },
        }
        for status, each in by_status.items()
    }
