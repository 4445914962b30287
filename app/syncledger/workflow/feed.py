"""Events as they happen. A worker polls the ledger once for all its listeners, as LISTEN would rule out PgBouncer."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from syncledger.db.database import Database
from syncledger.db.failures import StoreFailure
from syncledger.domain.events import Cursor, Event
from syncledger.domain.limits import PAGE_ITEMS
from syncledger.domain.problems import IssuerUnavailable, Overloaded
from syncledger.ledger import events
from syncledger.ledger.events import LostCursor
from syncledger.workflow.recent import CACHE_SECONDS

POLL_SECONDS = 0.1
# When many listeners come back at once, reviews must still find a free connection.
MOST_CATCHING_UP = 2
log = logging.getLogger(__name__)


@dataclass(slots=True)
class Channel:
    """What the listeners of one project share."""

    project: str
    listeners: int = 0
    newest: list[Event] = field(default_factory=list)
    previous: Cursor | None = None  # what `newest` follows
    closed: bool = False
    woken: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def cursor(self) -> Cursor:
        return self.newest[-1].cursor if self.newest else Cursor()

    async def next_wake(self) -> None:
        if not self.closed:
            await self.woken.wait()

    def wake(self) -> None:
        self.woken.set()
        self.woken.clear()

    def close(self) -> None:
        self.closed = True
        self.wake()


class Feed:
    def __init__(self, ledger: Database, most_listeners: int) -> None:
        self._ledger = ledger
        self._room = most_listeners
        self._channels: dict[str, Channel] = {}
        self._catching_up = asyncio.Semaphore(MOST_CATCHING_UP)
        self._closed = False

    @contextmanager
    def listening(self, project: str) -> Iterator[Channel]:
        if not self._room or self._closed:
            raise Overloaded("This worker takes no more event streams. Try again after Retry-After seconds.")
        channel = self._channels.setdefault(project, Channel(project))
        channel.listeners += 1
        self._room -= 1
        try:
            yield channel
        finally:
            self._room += 1
            channel.listeners -= 1
            if not channel.listeners and not channel.closed:
                del self._channels[project]

    async def follow(
        self, channel: Channel, after: Cursor, admit: Callable[[], Awaitable[object]]
    ) -> AsyncIterator[list[Event]]:
        """The events after a cursor, and an empty list for each quiet second. Ends with what `admit` raises."""
        while not channel.closed:
            try:
                found = await self._after(channel, after)
                await admit()
            except StoreFailure, IssuerUnavailable:
                # The listener stays, and gets nothing until we know that it still may.
                yield []
                await channel.next_wake()
                continue
            yield found
            after = found[-1].cursor if found else after
            if after.position >= channel.cursor.position:
                await channel.next_wake()

    def close(self) -> None:
        """Ends every stream, and takes no more."""
        self._closed = True
        for channel in self._channels.values():
            channel.close()

    async def watch(self) -> None:
        woken_at = 0.0
        while True:
            more = False
            try:
                more = bool(self._channels) and await self._poll()
            except StoreFailure:
                pass  # logged where it happened
            except Exception:
                log.exception("Polling for events failed")
            # All at once, so that checking their callers takes one query.
            if time.monotonic() - woken_at >= CACHE_SECONDS:
                woken_at = time.monotonic()
                for channel in self._channels.values():
                    channel.wake()
            await asyncio.sleep(0 if more else POLL_SECONDS)

    async def _poll(self) -> bool:
        """Says whether more events may be waiting."""
        channels, more = dict(self._channels), False
        for end in await events.ends(self._ledger, list(channels)):
            channel = channels[end.project]
            if end.position == channel.cursor.position and not end.more:
                continue
            try:
                found = await events.following(self._ledger, end.project, channel.cursor, PAGE_ITEMS, wait=False)
                if end.position - PAGE_ITEMS > channel.cursor.position:  # listeners fetch what is older themselves
                    found = await events.following(
                        self._ledger, end.project, Cursor(end.position - PAGE_ITEMS), PAGE_ITEMS, wait=False
                    )
            except LostCursor:
                # The ledger went back. Each listener learns on its return whether its own cursor still holds.
                self._channels.pop(end.project, channel).close()
                continue
            if found:
                follows = found[0].position == channel.cursor.position + 1
                channel.previous, channel.newest = channel.cursor if follows else None, found
            channel.wake()
            more = more or len(found) == PAGE_ITEMS
        return more

    async def _after(self, channel: Channel, after: Cursor) -> list[Event]:
        if after.position >= channel.cursor.position:
            return []
        # Positions have no gaps.
        had = after.position + 1 - channel.newest[0].position
        if had >= 0 and after in (channel.previous, channel.newest[had - 1].cursor):
            return channel.newest[had:]
        async with self._catching_up:
            # Cancelling a query costs its connection, and a listener may leave at any time.
            return await asyncio.shield(events.following(self._ledger, channel.project, after, PAGE_ITEMS))
