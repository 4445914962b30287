"""Liveness and readiness, the only routes without a key."""

from fastapi import APIRouter, Request, Response

from syncledger.api.description import refusing
from syncledger.api.replies import Reply, problem_reply
from syncledger.api.views.operations import HealthView
from syncledger.db.failures import StoreFailure
from syncledger.domain.problems import LedgerUnavailable

routes = APIRouter(tags=["probes"])


@routes.get("/healthz", operation_id="check_liveness")
async def check_liveness() -> HealthView:
    return {"status": "ok"}


@routes.get(
    "/readyz", operation_id="check_readiness", response_model=HealthView, openapi_extra=refusing(LedgerUnavailable)
)
async def check_readiness(request: Request) -> Response:
    """Depends on the ledger only: reviews go on while an authority is down."""
    try:
        await request.app.state.service.ledger.check()
    except StoreFailure as failure:
        return problem_reply(LedgerUnavailable(f"ledger: {failure.cause.value}"))
    return Reply(await check_liveness())
