"""What an agent may do. No tool reviews, whatever roles its key has."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from fastapi import FastAPI, Request
from mcp import MCPError, types
from mcp.server import ServerRequestContext

from syncledger.api.mcp import results
from syncledger.api.mcp.arguments import ArgumentReader
from syncledger.api.mcp.operations import Ask, Refused, ask, operations_of
from syncledger.api.mcp.schemas import portable
from syncledger.api.mcp.shortening import RESULT_SIZE, Members, encode, members_of, shortened
from syncledger.api.naming import Schema
from syncledger.api.replies import problem_view
from syncledger.domain.problems import Problem

Context = ServerRequestContext[Any, Any]
INSTRUCTIONS = (
    "You cannot write to the graph or the memories. Read the graph, add evidence, then propose changes that cite it. "
    "A reviewer decides later, and get_outcome tells you what happened."
)
_PAGED = " A page may hold fewer than limit. While next_cursor is not null, pass it as cursor to get more."
_ONCE = " With an idempotency_key of your choosing, calling again after an error files nothing twice."
_IN_PARTS = {
    "property": {"type": "string", "description": "Reads only this property, as JSON text. For one that was left out."},
    "part": {
        "type": "integer",
        "minimum": 0,
        "description": "Which part of that text, from 1. With no property, the text is all properties. 0 is unset.",
    },
}


@dataclass(frozen=True, slots=True)
class Tool:
    operation_id: str
    result: Callable[[Ask, str, results.Arguments], Awaitable[Members]]
    description: str
    own_arguments: dict[str, Any] = field(default_factory=dict)

    def schema(self, app: FastAPI) -> Schema:
        schema = operations_of(app)[self.operation_id].schema
        return schema | {"properties": schema["properties"] | self.own_arguments}


_TOOLS = {
    "add_evidence": Tool(
        "add_evidence",
        results.filed,
        "Files what a change rests on, such as a quote, and returns the id for propose." + _ONCE,
    ),
    "propose": Tool(
        "file_proposal",
        results.filed,
        "Proposes changes to the graph and to memories. Nothing is written until a reviewer approves. "
        "An upsert replaces the whole element; a merge sets only what it names. An example of changes: "
        '{"graph": [{"op": "merge_node", "id": "ada", "labels": ["Person"], "properties": {"employer": "Acme"}}], '
        '"foundation": [{"op": "create", "memory_id": "m1", "content": "Ada works at Acme."}]}.' + _ONCE,
    ),
    "get_outcome": Tool(
        "get_proposal",
        results.outcome,
        "Says what became of a proposal. decision is null until it is reviewed. The change is in every store only "
        "when decision.status is 'applied'. While decision.final is false, ask again later and do not propose it anew.",
    ),
    "get_node": Tool("get_node", results.element, "Reads one node of the graph.", _IN_PARTS),
    "get_edge": Tool("get_edge", results.element, "Reads one edge of the graph.", _IN_PARTS),
    "list_nodes": Tool("list_nodes", results.page, "Lists the graph's nodes, or those with a label." + _PAGED),
    "list_edges": Tool(
        "list_edges", results.page, "Lists the graph's edges, or those at a node or of a type." + _PAGED
    ),
}


async def list_tools(context: Context, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
    return types.ListToolsResult(tools=_described(_caller(context).app))


async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
    if params.name not in _TOOLS:
        raise MCPError(types.INVALID_PARAMS, f"There is no such tool. Use one of: {', '.join(_TOOLS)}.")
    caller, tool = _caller(context), _TOOLS[params.name]
    try:
        arguments = ArgumentReader().fields(params.arguments or {}, tool.schema(caller.app))
        return _as_text(await tool.result(partial(ask, caller), tool.operation_id, arguments), is_error=False)
    except (Refused, Problem) as refusal:
        problem = refusal.problem if isinstance(refusal, Refused) else encode(problem_view(refusal))
        return _as_text(shortened(members_of(problem), RESULT_SIZE), is_error=True)


def _as_text(result: Members, is_error: bool) -> types.CallToolResult:
    content = types.TextContent(type="text", text=encode(result).decode())
    return types.CallToolResult(content=[content], is_error=is_error)


def _caller(context: Context) -> Request:
    assert isinstance(context.request, Request)
    return context.request


@cache
def _described(app: FastAPI) -> list[types.Tool]:
    return [
        types.Tool(
            name=name,
            description=tool.description,
            input_schema=portable(tool.schema(app)),
            annotations=types.ToolAnnotations(
                read_only_hint=operations_of(app)[tool.operation_id].method == "GET",
                destructive_hint=False,
                open_world_hint=False,
            ),
        )
        for name, tool in _TOOLS.items()
    ]
