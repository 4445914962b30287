"""A REST operation as a tool sees it: one flat object of arguments, read off the OpenAPI description."""

import re
from collections.abc import Awaitable, Callable
from functools import cache, cached_property
from typing import Any
from urllib.parse import quote, unquote, urlencode

import msgspec
from fastapi import FastAPI, Request, Response

from syncledger.api.mcp.relay import relay
from syncledger.api.mcp.schemas import inlined
from syncledger.api.naming import Schema
from syncledger.api.parsing import pointer_to
from syncledger.domain.problems import refuse_if_any

Ask = Callable[[str, dict[str, Any]], Awaitable[bytes]]
_IDEMPOTENCY_KEY = "idempotency_key"
_PATH_DEFAULTS = {"graph": "default"}


class Refused(Exception):
    def __init__(self, problem: bytes) -> None:
        self.problem = problem


class Operation:
    def __init__(self, method: str, path: str, described: Schema, schemas: dict[str, Schema]) -> None:
        self.method = method.upper()
        self._path = path
        self._in_path = [name for name in re.findall(r"\{(\w+)\}", path) if name != "project"]
        self._described = described
        self._schemas = schemas

    @cached_property
    def schema(self) -> Schema:
        body = self._described.get("requestBody")
        fields = inlined(body["content"]["application/json"]["schema"], self._schemas) if body else {}
        properties, required = dict(fields.get("properties", {})), list(fields.get("required", []))
        for parameter in self._described["parameters"]:
            name, schema = parameter["name"].lower().replace("-", "_"), inlined(parameter["schema"], self._schemas)
            if name in _PATH_DEFAULTS:
                properties[name] = schema | {"default": _PATH_DEFAULTS[name]}
            elif name != "project":
                properties[name] = schema
                required += [name] * parameter["required"]
        return {"type": "object", "properties": properties, "required": required}

    async def call(self, caller: Request, arguments: dict[str, Any]) -> Response:
        """With the caller's credential, in the project that they connected to."""
        rest = dict(arguments)
        in_path = {name: rest.pop(name, _PATH_DEFAULTS.get(name)) for name in self._in_path}
        refuse_if_any((pointer_to((name,)), "Field required.") for name, value in in_path.items() if value is None)
        headers = {"authorization": caller.headers["authorization"], "content-type": "application/json"}
        if self.method == "GET":
            query, body = urlencode(rest), b""
        else:
            if key := rest.pop(_IDEMPOTENCY_KEY, None):
                headers["idempotency-key"] = key
            query, body = "", msgspec.json.encode(rest)
        escaped = {name: quote(value, safe="") for name, value in in_path.items()}
        path = self._path.format(project=caller.path_params["project"], **escaped)
        scope = {
            **{name: caller.scope[name] for name in ("type", "asgi", "http_version", "scheme", "server", "client")},
            "oauth_resource": caller.scope["oauth_resource"],
            "method": self.method,
            "path": unquote(path),
            "raw_path": path.encode(),
            "query_string": query.encode(),
            "headers": [(name.encode(), value.encode()) for name, value in headers.items()],
        }
        return await relay(caller.app, scope, body)


@cache
def operations_of(app: FastAPI) -> dict[str, Operation]:
    document = app.openapi()
    return {
        described["operationId"]: Operation(method, path, described, document["components"]["schemas"])
        for path, methods in document["paths"].items()
        for method, described in methods.items()
    }


async def ask(caller: Request, operation_id: str, arguments: dict[str, Any]) -> bytes:
    answer = await operations_of(caller.app)[operation_id].call(caller, arguments)
    if answer.status_code >= 400:
        raise Refused(bytes(answer.body))
    return bytes(answer.body)
