"""What an agent may do. No tool reviews, whatever roles its key has."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from mcp import MCPError, types
from mcp.server import ServerRequestContext

from syncledger.api.mcp.operations import operations_of
from syncledger.api.replies import Reply

Context = ServerRequestContext[Any, Any]
INSTRUCTIONS = (
    "You cannot write to the graph or the memories. Read the graph, add evidence, then propose changes that cite it. "
    "A reviewer decides later, and get_outcome tells you what happened."
)
_PAGED = " While next_cursor is not null, pass it as cursor to get more."
_ONCE = " With an idempotency_key of your choosing, calling again after an error files nothing twice."


@dataclass(frozen=True, slots=True)
class Tool:
    operation_id: str
    description: str


_TOOLS = {
    "add_evidence": Tool(
        "add_evidence", "Files what a change rests on, such as a quote, and returns the id for propose." + _ONCE
    ),
    "propose": Tool(
        "file_proposal",
        "Proposes changes to the graph and to memories. Nothing is written until a reviewer approves. "
        "An upsert replaces the whole element; a merge sets only what it names." + _ONCE,
    ),
    "get_outcome": Tool(
        "get_proposal",
        "Says what became of a proposal. decision is null until it is reviewed. The change is in every store only "
        "when decision.status is 'applied'. While decision.final is false, ask again later and do not propose it anew.",
    ),
    "get_node": Tool("get_node", "Reads one node of the graph."),
    "list_nodes": Tool("list_nodes", "Lists the graph's nodes, or those with a label." + _PAGED),
    "list_edges": Tool("list_edges", "Lists the graph's edges, or those at a node or of a type." + _PAGED),
}


async def list_tools(context: Context, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
    return types.ListToolsResult(tools=_described(_caller(context).app))


async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
    if params.name not in _TOOLS:
        raise MCPError(types.INVALID_PARAMS, f"There is no such tool. Use one of: {', '.join(_TOOLS)}.")
    caller = _caller(context)
    answer = await operations_of(caller.app)[_TOOLS[params.name].operation_id].call(caller, params.arguments or {})
    if params.name == "get_outcome" and answer.status_code == 200:
        answer = await _outcome(caller, answer)
    content = types.TextContent(type="text", text=str(answer.body, "utf-8"))
    return types.CallToolResult(content=[content], is_error=answer.status_code >= 400)


def _caller(context: Context) -> Request:
    assert isinstance(context.request, Request)
    return context.request


@cache
def _described(app: FastAPI) -> list[types.Tool]:
    operations = operations_of(app)
    return [
        types.Tool(
            name=name,
            description=tool.description,
            input_schema=operations[tool.operation_id].input_schema(),
            annotations=types.ToolAnnotations(
                read_only_hint=operations[tool.operation_id].method == "GET",
                destructive_hint=False,
                open_world_hint=False,
            ),
        )
        for name, tool in _TOOLS.items()
    ]


async def _outcome(caller: Request, found: Response) -> Response:
    proposal, decision = msgspec.json.decode(found.body), None
    proposal.pop("changes", None)  # the agent wrote them, and they could fill its context
    if id := proposal.get("decision_id"):
        answer = await operations_of(caller.app)["get_decision"].call(caller, {"decision_id": id})
        if answer.status_code != 200:
            return answer
        decision = msgspec.Raw(answer.body)
    return Reply({"proposal": proposal, "decision": decision})
