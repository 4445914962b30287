"""The protocol's OpenAPI description."""

import json
import re
from typing import Any

import msgspec

from syncledger.authorities.remote.wire import CALLS, LEDGER_HEADER, NAME_HEADER, Call

_NAME = {
    "name": NAME_HEADER,
    "in": "header",
    "schema": {"type": "string"},
    "description": "The name of the authority that the caller means. Answer 403 to another's. May be absent.",
}
_LEDGER = {
    "name": LEDGER_HEADER,
    "in": "header",
    "schema": {"type": "string"},
    "description": "The caller's ledger. A store may keep the first, and answer others 403 with the `code` NOT_OURS.",
}
_ERRORS = {
    "401": {"description": "The token is wrong, and nothing was done. The record becomes `degraded`."},
    "403": {"description": "The caller is not allowed, and nothing was done. The record becomes `degraded`."},
    "default": {"description": "Any other status leaves every item of a write `unknown`."},
}


def describe() -> dict[str, Any]:
    types = [each for call in CALLS for each in (call.question, call.reply)]
    refs, schemas = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    paths = {call.path: {"post": _operation(call, *refs[2 * place :][:2])} for place, call in enumerate(CALLS)}
    document = {
        "openapi": "3.1.0",
        "info": {"title": "syncledger authority", "version": "1", "summary": "What syncledger asks of a store."},
        "paths": paths,
        "security": [{"bearer": []}],
        "components": {"schemas": schemas, "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}}},
    }
    # Generic types are named after their parameters, which each Python version spells in its own way.
    text = re.sub(r'\bItems[_\[][^"]*Applied[^"]*(?=")', "Answers", json.dumps(document))
    text = re.sub(r'\bItems[_\[][^"]*Refused[^"]*(?=")', "Refusals", text)
    described: dict[str, Any] = json.loads(re.sub(r'\b(Batch|Items|Page)[_\[](\w+?)[_\]](?=")', _named, text))
    return described


def _named(generic: re.Match[str]) -> str:
    return generic[2].capitalize() + generic[1]


def _operation(call: Call[Any, Any], question: dict[str, Any], reply: dict[str, Any]) -> dict[str, Any]:
    return {
        "operationId": call.name.replace("/", "_"),
        "summary": call.summary,
        "parameters": [_NAME, _LEDGER],
        "requestBody": {"required": True, "content": {"application/json": {"schema": question}}},
        "responses": {"200": {"description": "The answer.", "content": {"application/json": {"schema": reply}}}}
        | _ERRORS,
    }
