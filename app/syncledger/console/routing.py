"""What every console request goes through: admit, recognise the browser, check its form, and show failures."""

import hmac
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.datastructures import QueryParams

from syncledger.api.load import SMALL_BYTES
from syncledger.api.prefix import own_path, prefix_of
from syncledger.api.replies import field_errors
from syncledger.api.routing import Served
from syncledger.console.addresses import ROOT, SIGN_IN, address
from syncledger.console.rendering import render
from syncledger.domain import limits
from syncledger.domain.access import Actor, Role
from syncledger.domain.problems import BodyTooLarge, Forbidden, InvalidRequest, Problem, Unauthenticated
from syncledger.domain.values import fingerprint_of
from syncledger.transfers import receive_body
from syncledger.workflow.failures import as_problem

COOKIE = "syncledger_session"
# The longest reason, at four bytes a character and three for each escaped byte, and the fields beside it.
FORM_BYTES = 12 * limits.REASON_LENGTH + 8192
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Visit(Served):
    """A request whose form, if it has one, came from one of our own pages. The sign-in page has no `caller`."""

    token: str
    fields: dict[str, str]

    @property
    def prefix(self) -> str:
        return prefix_of(self.scope)

    @property
    def form_token(self) -> str:
        """Neither another site nor a reader of the ledger can work it out."""
        return fingerprint_of(["form", self.token])

    async def actor(self, project: str, *roles: Role) -> Actor:
        return await self.service.projects.actor(self.caller, project, *roles)

    def filled[Model: BaseModel](self, form: type[Model]) -> Model:
        try:
            return form.model_validate(self.fields)
        except ValidationError as invalid:
            raise _invalid([each | {"loc": ("form", *each["loc"])} for each in invalid.errors()]) from None

    def show(self, template: str, problem: Problem | None = None, **context: object) -> Response:
        visitor = getattr(self, "caller", None)
        html = render(template, self.prefix, visitor=visitor, form_token=self.form_token, problem=problem, **context)
        return HTMLResponse(html, problem.status if problem else 200)


class Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            visit = Visit(request)
            visit.token, visit.fields = visit.cookies.get(COOKIE, ""), {}
            try:
                if self.path == SIGN_IN and visit.method == "POST":
                    # Anyone may send this form, so it holds no place until all of it is here.
                    visit.fields = await _form(visit, receive_body(visit, SMALL_BYTES))
                with visit.ticket:
                    if self.path != SIGN_IN:
                        await _prepare(visit)
                    response = await visit.ticket.outgoing(await handle(visit), refusable=visit.method == "GET")
            except Exception as error:
                response = _failure(visit, error)
            response.headers.update(_HEADERS)
            if page := response.headers.get("location"):
                response.headers["location"] = visit.prefix + page
            return response

        return guarded


def router(prefix: str = "") -> APIRouter:
    return APIRouter(prefix=ROOT + prefix, route_class=Route, include_in_schema=False)


def see(page: str) -> Response:
    return RedirectResponse(page, 303)


async def _prepare(visit: Visit) -> None:
    visit.recognise(await visit.service.sessions.caller(visit.token))
    if project := visit.path_params.get("project"):
        visit.caller.within(project)  # a stranger must not use up the project's share
    if visit.method == "POST":
        visit.fields = await _form(visit, visit.ticket.receive(visit, FORM_BYTES))


async def _form(visit: Visit, receiving: Awaitable[bytearray]) -> dict[str, str]:
    try:
        body = bytes(await receiving)
    except BodyTooLarge:
        raise BodyTooLarge(f"This form is too large. A reason may have {limits.REASON_LENGTH:,} characters.") from None
    # A browser sends each line break as two characters, having counted it as one.
    fields = {name: value.replace("\r\n", "\n") for name, value in QueryParams(body).items()}
    ours = visit.token and hmac.compare_digest(fields.pop("form_token", "").encode(), visit.form_token.encode())
    if not ours or visit.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise Forbidden("This form is out of date or came from another site, so nothing was done. Load the page again.")
    return fields


def _invalid(errors: Any) -> InvalidRequest:
    return InvalidRequest.listing(field_errors(errors, None))


def _failure(visit: Visit, error: Exception) -> Response:
    if isinstance(error, Unauthenticated):
        wanted = quote(own_path(visit.scope)) + f"?{visit.url.query}" * bool(visit.url.query)
        return see(address(SIGN_IN, next=wanted if visit.method == "GET" and wanted != ROOT else None))
    if isinstance(error, RequestValidationError):
        error = _invalid(error.errors())
    return visit.show("problem.html", as_problem(error))
