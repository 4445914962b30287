"""Archivals outside review. The ledger keeps them so that a replay never leaves an archived memory active."""

from datetime import datetime

from msgspec import Struct
from sqlalchemy import select

from syncledger.db.database import Transaction
from syncledger.db.paging import Listing, Page, Paging
from syncledger.db.rows import matching
from syncledger.db.writes import Delete, Insert, write
from syncledger.domain.events import event
from syncledger.ledger.events import ADD_EVENTS
from syncledger.ledger.tables import archivals


class Archival(Struct, frozen=True):
    project: str
    id: str
    memory_id: str
    by: str
    reason: str
    at: datetime
    confirmed: bool = False  # saved before Foundation is called, or a crash in between would lose it


_SAVE, _FORGET = Insert(archivals, existing="replace"), Delete(archivals)
_LISTING = Listing(lambda _: select(archivals).where(matching(archivals, "project")), "id", Archival)


async def save(tx: Transaction, archival: Archival) -> None:
    told = event(archival.project, "memory.archived", archival.by, memory_id=archival.memory_id, reason=archival.reason)
    await write(tx, {_SAVE: [archival], ADD_EVENTS: [told] if archival.confirmed else []})


async def forget(tx: Transaction, archival: Archival) -> None:
    await write(tx, {_FORGET: [archival]})


async def page(tx: Transaction, project: str, paging: Paging) -> Page[Archival]:
    return await _LISTING.page(tx, paging, project=project)
