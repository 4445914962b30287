"""A project's events as server-sent events."""

import asyncio
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from types import FrameType
from typing import Any

import msgspec
from fastapi import Response
from fastapi.sse import KEEPALIVE_COMMENT, EventSourceResponse, format_sse_event
from starlette.types import Receive, Scope, Send

from syncledger.api.replies import problem_reply, problem_view
from syncledger.api.views.events import event_view
from syncledger.db.paging import cursor_at
from syncledger.domain.events import Cursor, Event
from syncledger.domain.problems import Overloaded, Problem
from syncledger.workflow.feed import Feed

EVENT_STREAM = "text/event-stream"
# Proxies drop a connection that is silent for long.
KEEPALIVE_SECONDS = 15
RECONNECT_MILLISECONDS = 1000
_HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}


class EventStream(Response):
    """Holds a place in the feed for exactly as long as it is being sent."""

    def __init__(self, feed: Feed, project: str, after: Cursor, admit: Callable[[], Awaitable[object]]) -> None:
        super().__init__()
        self._feed = feed
        self._project = project
        self._after = after
        self._admit = admit

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            with self._feed.listening(self._project) as channel:
                frames = _frames(self._after, self._feed.follow(channel, self._after, self._admit))
                await EventSourceResponse(frames, headers=_HEADERS)(scope, receive, send)
        except Overloaded as problem:
            await problem_reply(problem)(scope, receive, send)


def close_on_shutdown(feed: Feed) -> None:
    """Uvicorn tells the application of a shutdown only when all answers have ended, and a stream never would."""
    loop = asyncio.get_running_loop()

    def close_first(uvicorn_handler: Any, number: int, frame: FrameType | None) -> None:
        loop.call_soon_threadsafe(feed.close)
        uvicorn_handler(number, frame)

    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, partial(close_first, signal.getsignal(number)))


async def _frames(after: Cursor, batches: AsyncIterator[list[Event]]) -> AsyncIterator[bytes]:
    # With this id, a listener that began at `latest` and has had no event yet still resumes from here.
    yield format_sse_event(id=cursor_at(after), retry=RECONNECT_MILLISECONDS)
    sent_at = time.monotonic()
    try:
        async for batch in batches:
            if batch or time.monotonic() - sent_at >= KEEPALIVE_SECONDS:
                views = map(event_view, batch)
                yield b"".join(_frame(view, id=view["id"]) for view in views) or KEEPALIVE_COMMENT
                sent_at = time.monotonic()
    except Problem as problem:
        yield _frame(problem_view(problem), event="problem")


def _frame(view: object, id: str | None = None, event: str | None = None) -> bytes:
    return format_sse_event(data_str=msgspec.json.encode(view).decode(), id=id, event=event)
