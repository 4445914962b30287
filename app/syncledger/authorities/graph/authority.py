"""The Graph as an authority."""

from typing import Any

from msgspec import Struct
from sqlalchemy import Select, Table, bindparam, literal, select, tuple_, union

from syncledger.authorities.graph import reindexing
from syncledger.authorities.graph.effect import apply_changes, check_changes
from syncledger.authorities.graph.post_state import post_state
from syncledger.authorities.graph.tables import elements, receipts, versions
from syncledger.authorities.store import Asked, ReceiptedStore
from syncledger.db.database import Database, Transaction
from syncledger.db.paging import Page, cursor_at, key_in
from syncledger.db.rows import ONE, Query, matching, stored_fingerprint
from syncledger.db.schema import Name
from syncledger.domain import limits
from syncledger.domain.projects import GRAPH
from syncledger.domain.testimony import PostState

_PLACE = "graph", "kind", "id"


class _Checked(Struct):
    graph: str
    kind: str
    id: str
    drifted: bool


def _checked() -> Select[Any]:
    def following(table: Table) -> Select[Any]:
        place = [table.c[name] for name in _PLACE]
        later = tuple_(*place) > tuple_(*(bindparam(name, type_=Name) for name in _PLACE))
        return select(*place).where(matching(table, "project"), later).distinct().order_by(*place).limit(page_size)

    def at(table: Table, value: Any) -> Select[Any]:
        return select(value).where(matching(table, "project"), *(table.c[name] == page.c[name] for name in _PLACE))

    page_size = literal(limits.PAGE_ITEMS)
    # An element can be missing from either side: added behind our back, or deleted behind it.
    page = union(following(elements), following(versions)).order_by(*_PLACE).limit(page_size).subquery()
    present = at(elements, stored_fingerprint(elements.c.value)).scalar_subquery()
    recorded = at(versions, versions.c.after_fingerprint).order_by(versions.c.revision.desc()).limit(ONE)
    return select(page, present.is_distinct_from(recorded.scalar_subquery()).label("drifted")).order_by(*page.c)


_CHECKED = Query(_checked(), _Checked)


class GraphAuthority(ReceiptedStore):
    def __init__(self, database: Database) -> None:
        super().__init__(GRAPH, database, receipts, apply_changes, check_changes)

    async def post_state(self, tx: Transaction, asked: Asked) -> PostState:
        return await post_state(tx, asked)

    async def drift(self, project: str, cursor: str | None) -> Page[str]:
        after = key_in(cursor, tuple[str, str, str]) if cursor else ("", "", "")
        async with self.database.read() as tx:
            rows = await _CHECKED.all(tx, project=project, **dict(zip(_PLACE, after, strict=True)))
        drifted = [f"graphs/{row.graph}/{row.kind}s/{row.id}" for row in rows if row.drifted]
        return Page(drifted, cursor_at((rows[-1].graph, rows[-1].kind, rows[-1].id)) if rows else None)

    async def unindexed(self, project: str, cursor: str | None) -> Page[str]:
        """Read-only: those of a page of elements that lack a term, and each graph whose counts are wrong."""
        async with self.database.read() as tx:
            return await reindexing.examine(tx, project, cursor, mend=False)

    async def reindex(self, project: str, cursor: str | None) -> Page[str]:
        """Mends what `unindexed` would find on the same page, and names it."""
        async with self.database.begin() as tx:
            return await reindexing.examine(tx, project, cursor, mend=True)
