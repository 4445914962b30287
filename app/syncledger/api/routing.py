"""What every route with a key goes through: authenticate, admit, read the body, and turn failures into problems."""

import re
import time
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, get_args

from fastapi import APIRouter, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.types import Scope

from syncledger.api.gates import gates_of
from syncledger.api.load import SMALL_BYTES, Ticket
from syncledger.api.parsing import parse_gently, pointer_to
from syncledger.api.replies import Reply, field_errors, problem_reply
from syncledger.domain import limits
from syncledger.domain.access import Caller, Role
from syncledger.domain.problems import (
    BodyTooLarge,
    Forbidden,
    InvalidRequest,
    NotFound,
    Unauthenticated,
    refuse_if_any,
)
from syncledger.domain.projects import FOUNDATION, GRAPH
from syncledger.domain.values import new_id
from syncledger.telemetry.logs import request_id
from syncledger.telemetry.metrics import count_request
from syncledger.workflow.failures import as_problem
from syncledger.workflow.service import Service

PROJECT = "/v1/projects/{project}"
_REQUEST_ID = re.compile(r"[A-Za-z0-9._-]{1,64}")
# By tag, the store of each group of routes whose answers can be large.
_LARGE_READS: dict[object, str] = {
    **dict.fromkeys(("evidence", "proposals", "decisions"), "ledger"),
    "graphs": GRAPH,
    "memories": FOUNDATION,
}


class Served(Request):
    """A request to the API or the console."""

    caller: Caller

    def __init__(self, request: Request) -> None:
        super().__init__(request.scope, request.receive)
        self.service: Service = request.app.state.service
        self.ticket = Ticket(request.app.state.load)

    def recognise(self, caller: Caller) -> None:
        """A request that names no project is charged to one of its caller's."""
        self.caller = caller
        self.ticket.project = self.path_params.get("project") or min(caller.grants, default="")

    async def turn_to_read(self, store: str = "ledger") -> None:
        # A store that is down has its own, quicker refusal.
        if not (store in self.service.links and self.service.links[store].outage):
            await self.ticket.turn_to_read(store)


class Call(Served):
    """A request whose caller is known and whose body has been read and checked."""

    parsed: Any = None

    async def body(self) -> bytes:
        """The bytes are not kept. FastAPI only wants to know whether there were any."""
        return b"" if self.parsed is None else b"{}"

    async def json(self) -> Any:
        return self.parsed

    def forget_body(self) -> None:
        """For a route that has frozen a body's values. FastAPI would keep the parsed ones until it has answered."""
        self.parsed.clear()


class Route(APIRoute):
    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        answer = endpoint.__annotations__["return"]
        if getattr(answer, "__origin__", None) is Reply:
            options["response_model"] = get_args(answer)[0]
        options["operation_id"] = options.get("name") or endpoint.__name__
        super().__init__(path, endpoint, **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        known_parameters = set(_query_names(self.dependant))
        gates = gates_of(self.endpoint)
        store = _LARGE_READS.get(self.tags[0]) if self.tags else None
        most_values = limits.MCP_VALUES if self.path == f"{PROJECT}/mcp" else limits.JSON_VALUES

        async def answer(call: Call) -> Response:
            # Caller and role come before the body, so that nobody else can make us read one.
            call.recognise(await call.service.access.identify(bearer(call), call.scope.get("oauth_resource")))
            if misrouted(call.scope):
                raise NotFound
            for gate in gates:
                gate.check(call.caller, call.path_params.get("project"))
            if call.scope["query_string"]:
                _refuse_unknown(call, known_parameters)
            if call.method != "GET":
                call.parsed = await _read(call, most_values)
            elif store:
                await call.turn_to_read(store)
            if call.parsed and not self.body_field:
                refuse_if_any((pointer_to((name,)), "This route takes no body.") for name in call.parsed)
            return await call.ticket.outgoing(await handle(call), refusable=call.method == "GET")

        async def guarded(request: Request) -> Response:
            call = Call(request)
            try:
                with call.ticket:
                    return await answer(call)
            except RequestValidationError as error:
                return problem_reply(InvalidRequest.listing(field_errors(error.errors(), error.body)))
            except Exception as error:
                return problem_reply(as_problem(error))
            finally:
                if call.parsed:
                    call.forget_body()  # a traceback's cycles would keep it until the next full collection

        async def observed(request: Request) -> Response:
            start, given = time.perf_counter(), request.headers.get("x-request-id", "")
            request_id.set(id := given if _REQUEST_ID.fullmatch(given) else new_id())
            response = await guarded(request)
            response.raw_headers.append((b"x-request-id", id.encode()))
            count_request(self.name, response.status_code, start)
            return response

        return observed


def router(tag: str, prefix: str = PROJECT) -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=Route)


def bearer(call: Call) -> str:
    scheme, _, secret = call.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise Unauthenticated
    return secret.strip()


def misrouted(scope: Scope) -> bool:
    """Routing takes an escaped slash for a real one and drops a final line break, so an id could choose the route."""
    escaped = scope["raw_path"].upper()
    template = scope.get("root_path", "") + getattr(scope.get("route"), "path", "")
    without_slashes = template.count("/") + (not template.endswith(":path}"))
    return escaped.endswith(b"%0A") or b"%2F" in b"/".join(escaped.split(b"/")[:without_slashes])


async def _read(call: Call, most_values: int) -> dict[str, Any] | None:
    project = call.path_params.get("project")
    only_reads = project and call.caller.roles_in(project) == {Role.VIEWER}
    try:
        body = await call.ticket.receive(call, SMALL_BYTES if only_reads else limits.BODY_BYTES)
    except BodyTooLarge:
        if only_reads:
            raise Forbidden(f"A body of over {SMALL_BYTES:,} bytes needs a role that may write.") from None
        raise
    await call.ticket.turn_to_work(len(body))
    return await parse_gently(body, most_values) if body else None


def _query_names(dependant: Dependant) -> Iterator[str]:
    yield from (parameter.alias for parameter in dependant.query_params)
    for dependency in dependant.dependencies:
        yield from _query_names(dependency)


def _refuse_unknown(call: Call, known: set[str]) -> None:
    """A mistyped filter would otherwise list everything."""
    unknown = (name for name in call.query_params if name not in known)
    refuse_if_any((pointer_to(("query", name)), "There is no such parameter.") for name in unknown)
