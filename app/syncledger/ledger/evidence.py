"""Evidence."""

from collections.abc import Iterable

from msgspec import Struct
from sqlalchemy import select

from syncledger.db.database import Transaction
from syncledger.db.paging import Listing, Page, Paging
from syncledger.db.rows import Query, keys_of, lookup, matching
from syncledger.db.writes import Insert, Update, write
from syncledger.domain.events import event
from syncledger.domain.proposals import Evidence, Withdrawal
from syncledger.ledger.events import ADD_EVENTS
from syncledger.ledger.tables import evidence


class Citation(Struct, frozen=True):
    project: str
    id: str
    fingerprint: str
    withdrawal: Withdrawal | None


_ONE = select(evidence).where(matching(evidence, "project", "id"))
_FIND, _LOCK = Query(_ONE, Evidence), Query(_ONE.with_for_update(), Evidence)
CITED = lookup(evidence, "keys", *(evidence.c[name] for name in Citation.__struct_fields__))
_CITATIONS = Query(CITED, Citation)
_LISTING = Listing(lambda _: select(evidence).where(matching(evidence, "project")), "id", Evidence)
_ADD, _WITHDRAW = Insert(evidence), Update(evidence, "withdrawal")


async def find(tx: Transaction, project: str, id: str, lock: bool = False) -> Evidence | None:
    return await (_LOCK if lock else _FIND).first(tx, project=project, id=id)


async def citations(tx: Transaction, project: str, ids: Iterable[str]) -> dict[str, Citation]:
    found = await _CITATIONS.all(tx, keys=keys_of((project, id) for id in ids))
    return {citation.id: citation for citation in found}


async def page(tx: Transaction, project: str, paging: Paging) -> Page[Evidence]:
    return await _LISTING.page(tx, paging, project=project)


async def add(tx: Transaction, new: Evidence) -> None:
    await write(tx, {_ADD: [new], ADD_EVENTS: [event(new.project, "evidence.added", new.author, evidence_id=new.id)]})


async def withdraw(tx: Transaction, project: str, id: str, withdrawal: Withdrawal) -> None:
    told = event(project, "evidence.withdrawn", withdrawal.by, evidence_id=id, reason=withdrawal.reason)
    await write(tx, {_WITHDRAW: [{"project": project, "id": id, "withdrawal": withdrawal}], ADD_EVENTS: [told]})
