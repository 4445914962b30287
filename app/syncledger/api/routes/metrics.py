"""Prometheus metrics."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST

from syncledger.api.routing import Call, Route
from syncledger.domain.access import ALL_PROJECTS
from syncledger.domain.problems import Forbidden
from syncledger.telemetry.metrics import exposition
from syncledger.workflow.gauges import gauges

routes = APIRouter(route_class=Route, include_in_schema=False)


@routes.get("/metrics")
async def get_metrics(call: Call) -> Response:
    if not call.caller.roles_in(ALL_PROJECTS):
        raise Forbidden("This needs a key that holds in all projects. Mint one with POST /v1/keys.")
    return Response(exposition(await gauges(call.service.ledger, call.service.links)), media_type=CONTENT_TYPE_LATEST)
