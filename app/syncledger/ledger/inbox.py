"""Lists that span projects: what waits for a person, and what is finished."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from msgspec import Struct
from sqlalchemy import ARRAY, ColumnElement, Integer, Select, Text, any_, bindparam, func, select, true, union_all

from syncledger.db.database import Database, Transaction
from syncledger.db.paging import Order, Page, Paging, cursor_at, key_in
from syncledger.db.rows import Query, constant
from syncledger.db.schema import Id
from syncledger.domain.decisions import Decision
from syncledger.ledger import decisions, tables
from syncledger.ledger.projects import BACKLOG_STATE
from syncledger.ledger.tables import proposals, standings

Shelf = Literal["attention", "pending", "degraded", "stale", "conflict", "exhausted", "finished"]
_PROJECTS = bindparam("projects", type_=ARRAY(Text))


class Entry(Struct, frozen=True):
    project: str
    id: str


class OpenProposal(Entry, frozen=True):
    title: str
    author: str
    created_at: datetime
    change_fingerprints: dict[str, str]


class _Merged[AnyEntry: Entry]:
    """Takes a page from each project's own index and merges them, so the cost does not grow with any project."""

    def __init__(self, rows: Select[Any], row_type: type[AnyEntry], order: Order = "asc") -> None:
        def ordered(statement: Select[Any]) -> Select[Any]:
            id = statement.selected_columns.id
            return statement.order_by(id if order == "asc" else id.desc()).limit(bindparam("most", type_=Integer))

        projects = func.unnest(_PROJECTS).table_valued("name").render_derived()
        columns, after = rows.selected_columns, bindparam("after", type_=Id)
        beyond = columns.id > after if order == "asc" else columns.id < after
        each = ordered(rows.where(columns.project == projects.c.name, beyond)).lateral()
        self._query = Query(ordered(select(each).select_from(projects.join(each, true()))), row_type)
        self._start = UUID(int=0 if order == "asc" else 2**128 - 1)

    async def page(self, tx: Transaction, projects: Sequence[str], paging: Paging) -> Page[AnyEntry]:
        after = key_in(paging.cursor, UUID) if paging.cursor else self._start
        rows = await self._query.all(tx, projects=list(projects), after=str(after), most=paging.limit + 1)
        items = rows[: paging.limit]
        return Page(items, cursor_at(items[-1].id) if len(rows) > len(items) else None)


def _shelf(*conditions: ColumnElement[bool], order: Order = "asc") -> _Merged[Entry]:
    return _Merged(select(standings.c.project, standings.c.decision_id.label("id")).where(*conditions), Entry, order)


def _located() -> Select[Any]:
    def by(id: ColumnElement[str], project: ColumnElement[str], proposal_id: ColumnElement[str]) -> Select[str, str]:
        return select(project, proposal_id.label("id")).where(project == any_(_PROJECTS), id == bindparam("wanted"))

    frozen = tables.decisions.c
    decided = (by(id, frozen.project, frozen.proposal_id) for id in (frozen.id, frozen.replay_id))
    return select(union_all(by(proposals.c.id, proposals.c.project, proposals.c.id), *decided).subquery())


_OPEN = _Merged(
    select(*(proposals.c[name] for name in OpenProposal.__struct_fields__)).where(
        proposals.c.status == constant("open")
    ),
    OpenProposal,
)
_SHELVES = {
    "attention": _shelf(standings.c.needs_attention),
    "exhausted": _shelf(standings.c.exhausted),
    "finished": _shelf(~standings.c.needs_attention, order="desc"),
} | {
    state: _shelf(standings.c.needs_attention, constant(state) == BACKLOG_STATE)
    for state in ("pending", "degraded", "stale", "conflict")
}
_LOCATE = Query(_located(), Entry)


async def open_proposals(ledger: Database, projects: Sequence[str], paging: Paging) -> Page[OpenProposal]:
    async with ledger.read() as tx:
        return await _OPEN.page(tx, projects, paging)


async def shelved(ledger: Database, projects: Sequence[str], shelf: Shelf, paging: Paging) -> Page[Decision]:
    async with ledger.read() as tx:
        listed = await _SHELVES[shelf].page(tx, projects, paging)
        keys = [(entry.project, entry.id) for entry in listed.items]
        found = await decisions.find(tx, keys)
    return Page([found[key] for key in keys], listed.next_cursor)


async def locate(ledger: Database, projects: Sequence[str], id: str) -> Entry | None:
    """The proposal that has this id, or whose decision has it as its id or replay id."""
    async with ledger.read() as tx:
        return await _LOCATE.first(tx, projects=list(projects), wanted=id)
