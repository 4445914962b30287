"""Reading a project's audit trail."""

from syncledger.db.database import Database
from syncledger.db.paging import Page, Position, cursor_at, key_in
from syncledger.domain import limits
from syncledger.domain.events import Event
from syncledger.domain.problems import InvalidRequest, NotFound
from syncledger.ledger import events

# A cursor that skips all that has happened so far.
LATEST = "latest"


class Trail:
    def __init__(self, ledger: Database) -> None:
        self._ledger = ledger

    async def page(self, project: str, cursor: str | None, limit: int) -> Page[Event]:
        """Even the last page has a cursor, to poll from."""
        after = await self.position(project, cursor)
        found = await events.following(self._ledger, project, after, limit)
        return Page(found, cursor_at(found[-1].position if found else after))

    async def position(self, project: str, cursor: str | None, pointer: str = "/query/cursor") -> int:
        """Of the last event that the holder of this cursor has had."""
        if not cursor:
            return 0
        ends = await events.ends(self._ledger, [project])
        if not ends:
            raise NotFound.no("project")
        (end,) = ends
        if cursor == LATEST:
            return await self._number_all(project, end.position)
        after: int = key_in(cursor, Position, pointer)
        # Its holder would silently miss every event up to there.
        if after > end.position:
            raise InvalidRequest.at(
                pointer, "This cursor is past the trail's end: it is another project's, or predates a restore."
            )
        return after

    async def _number_all(self, project: str, last: int) -> int:
        while True:
            found = await events.following(self._ledger, project, last, limits.PAGE_ITEMS)
            last += len(found)
            if len(found) < limits.PAGE_ITEMS:
                return last
