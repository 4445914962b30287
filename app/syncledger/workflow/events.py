"""Reading a project's audit trail."""

from contextlib import suppress

from syncledger.db.database import Database
from syncledger.db.paging import Page, Position, cursor_at, key_in
from syncledger.domain import limits
from syncledger.domain.events import Cursor, Event
from syncledger.domain.problems import InvalidRequest, NotFound
from syncledger.ledger import events
from syncledger.ledger.events import LostCursor

# A cursor that skips all that has happened so far.
LATEST = "latest"


class Trail:
    def __init__(self, ledger: Database) -> None:
        self._ledger = ledger

    async def page(self, project: str, cursor: str | None, limit: int) -> Page[Event]:
        """Even the last page has a cursor, to poll from."""
        after = await self._read(project, cursor)
        found = await events.following(self._ledger, project, after, limit)
        return Page(found, cursor_at(found[-1].cursor if found else after))

    async def start(self, project: str, cursor: str | None, pointer: str) -> Cursor:
        """For a stream, which can refuse a cursor only before it begins."""
        after = await self._read(project, cursor, pointer)
        try:
            await events.following(self._ledger, project, after, 0)
        except LostCursor:
            raise LostCursor(pointer) from None
        return after

    async def _read(self, project: str, cursor: str | None, pointer: str = "/query/cursor") -> Cursor:
        if cursor == LATEST:
            return await self._end(project)
        if not cursor:
            return Cursor()
        # Not as one union of both forms, on which msgspec crashes the process.
        with suppress(InvalidRequest):
            return Cursor(*key_in(cursor, tuple[Position, int | None], pointer))
        return Cursor(key_in(cursor, Position, pointer))  # as the first release gave them out

    async def _end(self, project: str) -> Cursor:
        ends = await events.ends(self._ledger, [project])
        if not ends:
            raise NotFound.no("project")
        last = Cursor(max(ends[0].position - 1, 0))
        while True:
            found = await events.following(self._ledger, project, last, limits.PAGE_ITEMS)
            last = found[-1].cursor if found else last
            if len(found) < limits.PAGE_ITEMS:
                return last
