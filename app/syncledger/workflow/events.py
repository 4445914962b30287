"""Reading a project's audit trail."""

from syncledger.db.database import Database
from syncledger.db.paging import Page, Position, cursor_at, key_in
from syncledger.domain.events import Event
from syncledger.ledger import events


class Trail:
    def __init__(self, ledger: Database) -> None:
        self._ledger = ledger

    async def page(self, project: str, cursor: str | None, limit: int) -> Page[Event]:
        """Even the last page has a cursor, to poll from."""
        after = key_in(cursor, Position) if cursor else 0
        found = await events.following(self._ledger, project, after, limit)
        return Page(found, cursor_at(found[-1].position if found else after))
