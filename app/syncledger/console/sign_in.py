"""Signing in with an API key, and out again."""

import re

from fastapi import Response

from syncledger.console.addresses import ROOT, SIGN_IN
from syncledger.console.routing import COOKIE, Visit, router, see
from syncledger.domain.problems import Unauthenticated
from syncledger.workflow.sessions import new_token

routes = router()
_OUR_PAGE = re.compile(rf"{ROOT}([/?][!-~]*)?")


@routes.get("/sign-in")
async def ask_for_key(visit: Visit, next: str = ROOT) -> Response:
    if visit.token:
        return visit.show("sign_in.html", next=next)
    # It opens nothing. It only ties the form to this browser, so that no other site can sign it in.
    visit.token = new_token()
    return _with_cookie(visit, visit.show("sign_in.html", next=next), visit.token)


@routes.post("/sign-in")
async def sign_in(visit: Visit) -> Response:
    next = visit.fields.get("next", "")
    try:
        token = await visit.service.sessions.open(visit.fields.get("key", "").strip(), replacing=visit.token)
    except Unauthenticated:
        return visit.show("sign_in.html", Unauthenticated("This key is unknown, expired or revoked."), next=next)
    return _with_cookie(visit, see(next if _OUR_PAGE.fullmatch(next) else ROOT), token)


@routes.post("/sign-out")
async def sign_out(visit: Visit) -> Response:
    await visit.service.sessions.close(visit.token)
    return see(SIGN_IN)


def _with_cookie(visit: Visit, response: Response, token: str) -> Response:
    # Behind a proxy that ends TLS, only the browser knows the scheme. Lax, so that a link in a chat opens signed in.
    secure = visit.headers.get("origin", "").startswith("https:")
    response.set_cookie(COOKIE, token, path=visit.prefix + ROOT, secure=secure, httponly=True, samesite="lax")
    return response
