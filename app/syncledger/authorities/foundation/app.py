"""Foundation as its own service."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.routing import APIRoute

from syncledger.authorities.foundation.authority import FoundationAuthority
from syncledger.authorities.foundation.memories import StoredMemories
from syncledger.authorities.foundation.remote import CALLS
from syncledger.authorities.remote import wire
from syncledger.authorities.remote.routes import AuthorityRoutes
from syncledger.db.database import Database
from syncledger.telemetry.metrics import count_request
from syncledger.telemetry.traces import for_fastapi

_LIVENESS = "/healthz"
_PROBES = _LIVENESS, wire.HEALTH.path


class _CountedRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def counted(request: Request) -> Response:
            start, status = time.perf_counter(), 500
            try:
                response = await handle(request)
                status = response.status_code
                return response
            finally:
                count_request(self.name, status, start)

        return handle if self.path in _PROBES else counted


def foundation_app(database: Database, token: str, traces: bool) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        watcher = asyncio.create_task(database.watch())
        yield
        watcher.cancel()
        await asyncio.wait([watcher])
        await database.close()

    async def answer(name: str, arguments: tuple[Any, ...]) -> Any:
        return await getattr(StoredMemories(database), name)(*arguments)

    async def check_liveness() -> dict[str, str]:
        return {"status": "ok"}

    telemetry = for_fastapi(traces)
    telemetry["exclude"] = lambda scope: scope["path"] in _PROBES
    app = FastAPI(lifespan=lifespan, openapi_url=None, redirect_slashes=False, telemetry=telemetry)
    app.router.route_class = _CountedRoute
    routes = AuthorityRoutes(app.router, FoundationAuthority(database), token, database.timeout)
    for name, call in CALLS.items():
        routes.serve(call, partial(answer, name))
    app.add_api_route(_LIVENESS, check_liveness)
    return app
