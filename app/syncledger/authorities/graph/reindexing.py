"""Checks and rebuilds what is derived from a graph's elements: their terms, and its counts."""

from collections.abc import Sequence

from msgspec import Struct
from sqlalchemy import Label, bindparam, func, select

from syncledger.authorities.graph.effect import ADD_TERMS, SAVE_HEADS
from syncledger.authorities.graph.elements import Kind
from syncledger.authorities.graph.loading import Head
from syncledger.authorities.graph.reader import ELEMENTS, Stored
from syncledger.authorities.graph.tables import elements, graphs, terms
from syncledger.authorities.graph.terms import terms_of
from syncledger.db.database import Transaction
from syncledger.db.paging import Page, Paging, cursor_at, key_in
from syncledger.db.rows import ONE, Query, constant, given, keys_of, matching, same_key
from syncledger.db.writes import write
from syncledger.domain import limits

_Place = tuple[str, Kind, str | None]  # a graph, and a cursor among its nodes or, after those, its edges


class _Term(Struct):
    term: str
    id: str


def _count(kind: Kind) -> Label[int]:
    of_kind = matching(elements, "project", "graph"), elements.c.kind == constant(kind)
    return select(func.count()).select_from(elements).where(*of_kind).label(f"{kind}_count")


def _missing() -> Query[_Term]:
    keys = given("keys", *terms.primary_key)
    present = select(ONE).select_from(terms).where(same_key(terms, keys)).correlate(keys).scalar_subquery()
    return Query(select(keys).where(present.is_(None)), _Term)


_HEADS = select(graphs).where(matching(graphs, "project")).order_by(graphs.c.graph).limit(ONE)
_FROM = _HEADS.where(graphs.c.graph >= bindparam("graph"))
_HEAD, _LOCK = Query(_FROM, Head), Query(_FROM.with_for_update(key_share=True), Head)
_NEXT_HEAD = Query(_HEADS.where(graphs.c.graph > bindparam("graph")), Head)
_RECOUNTED = Query(
    select(*graphs.primary_key, graphs.c.revision, _count("node"), _count("edge")).where(
        matching(graphs, "project", "graph")
    ),
    Head,
)
_MISSING = _missing()


async def examine(tx: Transaction, project: str, cursor: str | None, mend: bool) -> Page[str]:
    """Mending holds the graph's head, or it could put back the term of an element that is just being changed."""
    start: _Place = key_in(cursor, _Place) if cursor else ("", "node", None)
    graph, kind, within = start
    head = await (_LOCK if mend else _HEAD).first(tx, project=project, graph=graph)
    if head is None:
        return Page([], None)
    page = await ELEMENTS.page(tx, Paging(limits.PAGE_ITEMS, within), project=project, graph=head.graph, kind=kind)
    missing = await _missing_terms(tx, head, page.items)
    found = [f"graphs/{head.graph}/{kind}s/{id}" for id in sorted({each.id for each in missing})]

    miscounted = []
    place: _Place | None
    if page.next_cursor:
        place = head.graph, kind, page.next_cursor
    elif kind == "node":
        place = head.graph, "edge", None
    else:
        if (counted := await _RECOUNTED.one(tx, project=project, graph=head.graph)) != head:
            miscounted.append(counted)
            found.append(f"graphs/{head.graph}")
        following = await _NEXT_HEAD.first(tx, project=project, graph=head.graph)
        place = (following.graph, "node", None) if following else None

    if mend:
        rows = [{"project": project, "term": each.term, "id": each.id} for each in missing]
        await write(tx, {ADD_TERMS: rows, SAVE_HEADS: miscounted})
    return Page(found, cursor_at(place) if place else None)


async def _missing_terms(tx: Transaction, head: Head, stored: Sequence[Stored]) -> list[_Term]:
    due = ((term, each.id) for each in stored for term in terms_of(head.project, head.graph, each.value))
    return await _MISSING.all(tx, keys=keys_of(due))
