"""The FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware

from syncledger.api.description import describe
from syncledger.api.heap import map_large_blocks
from syncledger.api.load import Load
from syncledger.api.prefix import UnderPrefix
from syncledger.api.replies import problem_reply
from syncledger.api.routes import (
    decisions,
    events,
    evidence,
    graphs,
    keys,
    members,
    memories,
    metrics,
    operations,
    probes,
    projects,
    proposals,
    reviews,
)
from syncledger.api.routing import misrouted
from syncledger.api.streaming import close_on_shutdown
from syncledger.domain.problems import MethodNotAllowed, NotFound
from syncledger.settings import Settings
from syncledger.telemetry.traces import for_fastapi
from syncledger.workflow.service import Service
lazy from syncledger.api.mcp.endpoint import routes  # an optional extra, and slow to import

# Routes are tried in order, so the busiest come first.
_GROUPS = (
    reviews,
    proposals,
    decisions,
    evidence,
    memories,
    graphs,
    projects,
    events,
    keys,
    members,
    operations,
    probes,
    metrics,
)


def create_app() -> FastAPI:
    """Reads its settings from the environment."""
    settings = Settings()
    app = FastAPI(
        title="syncledger",
        version=version("syncledger"),
        summary="Carries one reviewed decision into stores that share no transaction, and says what each really did.",
        lifespan=partial(_lifespan, settings),
        redirect_slashes=False,
        redoc_url=None,
        telemetry=for_fastapi(settings.traces),
        exception_handlers={404: _no_such_route, 405: _no_such_method},
    )
    for group in _GROUPS:
        app.include_router(group.routes)
    if settings.mcp:
        app.include_router(routes)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["Retry-After", "WWW-Authenticate", "X-Request-Id"],
        )
    if settings.public_url:
        app.add_middleware(UnderPrefix, settings.public_url)
    app.openapi = cache(partial(describe, app))  # type: ignore[method-assign]
    return app


@asynccontextmanager
async def _lifespan(settings: Settings, app: FastAPI) -> AsyncIterator[None]:
    map_large_blocks()
    app.state.service = service = Service(settings)
    app.state.load = Load(settings.max_requests)
    close_on_shutdown(service.feed)
    async with service.running():
        yield


async def _no_such_route(request: Request, error: Exception) -> Response:
    return problem_reply(NotFound())


async def _no_such_method(request: Request, error: Exception) -> Response:
    if misrouted(request.scope):
        return problem_reply(NotFound())
    return problem_reply(MethodNotAllowed(), getattr(error, "headers", None))
