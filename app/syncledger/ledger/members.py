"""Members: the roles of single sign-on subjects."""

from collections.abc import Sequence

from sqlalchemy import ARRAY, Text, any_, bindparam, select

from syncledger.db.database import Transaction
from syncledger.db.paging import Listing, Page, Paging
from syncledger.db.rows import Query, matching
from syncledger.db.writes import Delete, Insert, write
from syncledger.domain.access import Member, Role
from syncledger.domain.events import Event
from syncledger.ledger import projects
from syncledger.ledger.events import ADD_EVENTS
from syncledger.ledger.tables import members

_OF = Query(select(members).where(members.c.subject == any_(bindparam("subjects", type_=ARRAY(Text)))), Member)
_FIND = Query(select(members).where(matching(members, "project", "subject")), Member)
_LISTING = Listing(lambda _: select(members).where(matching(members, "project")), "subject", Member)
_SAVE, _REMOVE = Insert(members, existing="replace"), Delete(members)


async def grants(tx: Transaction, subjects: Sequence[str]) -> dict[str, dict[str, frozenset[Role]]]:
    """By subject, then by project."""
    found: dict[str, dict[str, frozenset[Role]]] = {}
    for member in await _OF.all(tx, subjects=subjects):
        found.setdefault(member.subject, {})[member.project] = frozenset(member.roles)
    return found


async def lock(tx: Transaction, project: str, subject: str) -> Member | None:
    """Locks the project, since a member who is about to be added has no row to lock."""
    await projects.lock(tx, project)
    return await _FIND.first(tx, project=project, subject=subject)


async def page(tx: Transaction, project: str, paging: Paging) -> Page[Member]:
    return await _LISTING.page(tx, paging, project=project)


async def save(tx: Transaction, member: Member, event: Event) -> None:
    await write(tx, {_SAVE: [member], ADD_EVENTS: [event]})


async def remove(tx: Transaction, member: Member, event: Event) -> None:
    await write(tx, {_REMOVE: [member], ADD_EVENTS: [event]})
