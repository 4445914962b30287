"""Foundation as an authority."""

from msgspec import Struct
from sqlalchemy import bindparam, func, or_, select, union

from syncledger.authorities.foundation.effect import apply_changes, check_changes
from syncledger.authorities.foundation.post_state import post_state
from syncledger.authorities.foundation.tables import memories, receipts, transitions
from syncledger.authorities.store import Asked, ReceiptedStore
from syncledger.db.database import Database, Transaction
from syncledger.db.paging import Page, cursor_at, key_in
from syncledger.db.rows import ONE, Query, matching, stored_fingerprint
from syncledger.domain import limits
from syncledger.domain.projects import FOUNDATION
from syncledger.domain.testimony import PostState


class _Checked(Struct):
    id: str
    drifted: bool


def _checked() -> Query[_Checked]:
    sides = (
        select(id.label("id"))
        .where(matching(id.table, "project"), id > bindparam("after"))
        .distinct()
        .order_by(id)
        .limit(limits.PAGE_ITEMS)
        for id in (memories.c.id, transitions.c.memory_id)
    )
    page = union(*sides).order_by("id").limit(limits.PAGE_ITEMS).subquery()
    recorded = (
        select(transitions.c.to_state)
        .where(matching(transitions, "project"), transitions.c.memory_id == memories.c.id)
        .order_by(transitions.c.version.desc())
        .limit(ONE)
        .scalar_subquery()
    )
    differs = or_(
        memories.c.state.is_distinct_from(recorded), memories.c.fingerprint != stored_fingerprint(memories.c.content)
    )
    present = select(differs).where(matching(memories, "project"), memories.c.id == page.c.id).scalar_subquery()
    return Query(select(page, func.coalesce(present, True).label("drifted")).order_by(page.c.id), _Checked)


_CHECKED = _checked()


class FoundationAuthority(ReceiptedStore):
    def __init__(self, database: Database) -> None:
        super().__init__(FOUNDATION, database, receipts, apply_changes, check_changes)

    async def post_state(self, tx: Transaction, asked: Asked) -> PostState:
        return await post_state(tx, asked)

    async def drift(self, project: str, cursor: str | None) -> Page[str]:
        async with self.database.read() as tx:
            rows = await _CHECKED.all(tx, project=project, after=key_in(cursor, str) if cursor else "")
        return Page([f"memories/{row.id}" for row in rows if row.drifted], cursor_at(rows[-1].id) if rows else None)
