"""What waits in several projects at once. From the ledger alone, so it works while an authority is down."""

from collections.abc import Sequence

from syncledger.db.database import Database
from syncledger.db.paging import Page, Paging
from syncledger.domain.decisions import Decision
from syncledger.ledger import inbox


class Inbox:
    def __init__(self, ledger: Database) -> None:
        self._ledger = ledger

    async def proposals(self, projects: Sequence[str], paging: Paging) -> Page[inbox.OpenProposal]:
        async with self._ledger.read() as tx:
            return await inbox.open_proposals(tx, projects, paging)

    async def decisions(self, projects: Sequence[str], shelf: inbox.Shelf, paging: Paging) -> Page[Decision]:
        async with self._ledger.read() as tx:
            return await inbox.shelved(tx, projects, shelf, paging)

    async def locate(self, projects: Sequence[str], id: str) -> inbox.Entry | None:
        async with self._ledger.read() as tx:
            return await inbox.locate(tx, projects, id)
