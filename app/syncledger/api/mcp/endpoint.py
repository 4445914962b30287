"""The route that MCP clients connect to. It keeps no sessions, so any replica can answer any call."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import msgspec
from fastapi import APIRouter, FastAPI, Response
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from syncledger.api.dependencies import Viewer
from syncledger.api.mcp.arguments import ArgumentReader
from syncledger.api.mcp.authorization import ENDPOINT, METADATA, McpRoute, resource_metadata
from syncledger.api.mcp.relay import relay
from syncledger.api.mcp.tools import INSTRUCTIONS, call_tool, list_tools
from syncledger.api.routing import Call
from syncledger.domain import limits


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    server = Server(
        app.title, version=app.version, instructions=INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call_tool
    )
    app.state.mcp = StreamableHTTPSessionManager(
        server, json_response=True, stateless=True, max_request_body_size=limits.BODY_BYTES
    )
    async with app.state.mcp.run():
        yield


async def exchange(call: Call, actor: Viewer, message: dict[str, Any]) -> Response:
    """Asking for `message` has the body read under the same limits as any other."""
    match message:
        # Some hosts pass on the model's text without parsing it.
        case {"method": "tools/call", "params": {"arguments": str(text)} as params}:
            params["arguments"] = ArgumentReader().json_in(text or "{}", ("params", "arguments"))
    return await relay(call.app.state.mcp.handle_request, call.scope, msgspec.json.encode(message))


routes = APIRouter(lifespan=_lifespan, include_in_schema=False)
routes.add_api_route(ENDPOINT, exchange, methods=["POST"], route_class_override=McpRoute)
routes.add_api_route(METADATA + ENDPOINT, resource_metadata)
