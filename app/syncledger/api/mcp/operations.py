"""A REST operation as a tool sees it: one flat object of arguments, read off the OpenAPI description."""

import json
import re
from functools import cache
from typing import Any
from urllib.parse import quote, unquote, urlencode

import msgspec
from fastapi import FastAPI, Request, Response

from syncledger.api.mcp.relay import relay
from syncledger.api.naming import SCHEMAS, Schema
from syncledger.api.parsing import pointer_to
from syncledger.api.replies import problem_reply
from syncledger.domain.problems import InvalidRequest

_IDEMPOTENCY_KEY = "idempotency_key"
_PATH_DEFAULTS = {"graph": "default"}


class Operation:
    def __init__(self, method: str, path: str, described: Schema, schemas: dict[str, Schema]) -> None:
        self.method = method.upper()
        self._path = path
        self._in_path = [name for name in re.findall(r"\{(\w+)\}", path) if name != "project"]
        self._described = described
        self._schemas = schemas

    def input_schema(self) -> Schema:
        schema: Schema = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
        if body := self._described.get("requestBody"):
            schema |= self._schemas[body["content"]["application/json"]["schema"]["$ref"].removeprefix(SCHEMAS)]
        properties, required = dict(schema["properties"]), list(schema["required"])
        for parameter in self._described["parameters"]:
            name = parameter["name"].lower().replace("-", "_")
            if name in _PATH_DEFAULTS:
                properties[name] = parameter["schema"] | {"default": _PATH_DEFAULTS[name]}
            elif name != "project":
                properties[name] = parameter["schema"]
                required += [name] * parameter["required"]
        return _self_contained(schema | {"properties": properties, "required": required}, self._schemas)

    async def call(self, caller: Request, arguments: dict[str, Any]) -> Response:
        """With the caller's credential, in the project that they connected to."""
        rest = dict(arguments)
        in_path = {name: rest.pop(name, _PATH_DEFAULTS.get(name)) for name in self._in_path}
        if missing := [name for name, value in in_path.items() if value in (None, "")]:
            return problem_reply(InvalidRequest.listing((pointer_to((name,)), "Field required.") for name in missing))
        headers = {"authorization": caller.headers["authorization"], "content-type": "application/json"}
        if self.method == "GET":
            query, body = urlencode({name: value for name, value in rest.items() if value is not None}), b""
        else:
            if (key := rest.pop(_IDEMPOTENCY_KEY, None)) is not None:
                headers["idempotency-key"] = str(key)
            query, body = "", msgspec.json.encode(rest)
        escaped = {name: quote(str(value), safe="") for name, value in in_path.items()}
        path = self._path.format(project=caller.path_params["project"], **escaped)
        scope = {
            **{name: caller.scope[name] for name in ("type", "asgi", "http_version", "scheme", "server", "client")},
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


def _self_contained(schema: Schema, schemas: dict[str, Schema]) -> Schema:
    """Brings along the schemas that it refers to."""
    used: dict[str, Schema] = {}
    while True:
        text = json.dumps(schema | {"$defs": used})
        missing = set(re.findall(SCHEMAS + r"(\w+)", text)) - used.keys()
        if not missing:
            contained: Schema = json.loads(text.replace(SCHEMAS, "#/$defs/"))
            return contained
        used |= {name: schemas[name] for name in sorted(missing)}
