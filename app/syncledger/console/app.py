"""Adds the console to the API's application, outside its OpenAPI description."""

from fastapi import FastAPI, Response
from fastapi.staticfiles import StaticFiles

from syncledger.console import actions, inbox, panel, sign_in
from syncledger.console.addresses import ROOT
from syncledger.console.rendering import STATIC
from syncledger.console.routing import router
from syncledger.domain.problems import NotFound

_elsewhere = router()


@_elsewhere.get("/{path:path}")
async def no_such_page() -> Response:
    raise NotFound


def with_console(app: FastAPI) -> FastAPI:
    app.mount(f"{ROOT}/static", StaticFiles(directory=STATIC))
    for routes in (sign_in.routes, inbox.routes, panel.routes, actions.routes, _elsewhere):
        app.include_router(routes)
    return app
