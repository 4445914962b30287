"""The audit trail, as pages or as a stream."""

from typing import Annotated, Any

from fastapi import Header, Query, Response

from syncledger.api.dependencies import Limit, Viewer
from syncledger.api.replies import PageOf, paged
from syncledger.api.routing import Call, bearer, router
from syncledger.api.streaming import EVENT_STREAM, EventStream
from syncledger.api.views.events import EventView, event_view

routes = router("events")
Start = Annotated[str | None, Query(min_length=1, description="An event's id, a next_cursor, or `latest`.")]
Resumed = Annotated[str | None, Header(alias="Last-Event-ID", description="For a stream. Overrides `cursor`.")]
_OR_A_STREAM: dict[int | str, dict[str, Any]] = {200: {"content": {EVENT_STREAM: {"schema": {"type": "string"}}}}}


@routes.get("/events", response_model=PageOf[EventView], responses=_OR_A_STREAM)
async def list_events(
    call: Call, actor: Viewer, limit: Limit = 100, cursor: Start = None, last_event_id: Resumed = None
) -> Response:
    """The last page still has a cursor, to poll from. Following it misses nothing.

    With `Accept: text/event-stream` the answer stays open, and each message's data is one `Event`.
    """
    service, project = call.service, actor.project
    if EVENT_STREAM not in call.headers.get("accept", "").lower():
        await call.turn_to_read()
        return paged(await service.trail.page(project, cursor, limit), event_view)

    async def admit() -> None:
        (await service.access.identify(bearer(call))).within(project)

    start = (last_event_id, "/header/Last-Event-ID") if last_event_id else (cursor, "/query/cursor")
    return EventStream(service.feed, project, await service.trail.start(project, *start), admit)
