"""Reading the Graph."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct
from sqlalchemy import ScalarSelect, Select, bindparam, func, select, true

from syncledger.authorities.graph.elements import Element, Kind, Operation, Ref
from syncledger.authorities.graph.loading import Head, neighbourhood_of
from syncledger.authorities.graph.rules import Neighbourhood
from syncledger.authorities.graph.tables import elements, graphs, terms, timeline, versions
from syncledger.authorities.graph.terms import term
from syncledger.db.database import Database, Transaction
from syncledger.db.paging import Listing, Page, Paging
from syncledger.db.rows import ONE, Compiled, Query, keys_of, lookup, matching
from syncledger.domain.problems import NotFound

_MOST_USES_COUNTED = 1000


class Stored(Struct, frozen=True):
    id: str
    decision_id: str
    size: int
    value: Element


class Revision(Struct, frozen=True):
    revision: int
    decision_id: str
    replay_id: str
    at: datetime


class _BeforeImage(Struct, frozen=True):
    kind: Kind
    id: str
    before: Element | None


def _elements(filters: frozenset[str]) -> Select[Any]:
    stored = select(elements.c.decision_id, elements.c.size, elements.c.value)
    stored = stored.where(matching(elements, "project", "graph", "kind"))
    if "term" not in filters:
        return stored.add_columns(elements.c.id)
    found = stored.where(elements.c.id == terms.c.id).limit(ONE).lateral()
    statement = select(terms.c.id, found).join_from(terms, found, true()).where(matching(terms, "term"))
    if "second_term" in filters:
        also = terms.alias()
        second = select(true()).where(also.c.term == bindparam("second_term"))
        statement = statement.where(second.where(also.c.id == terms.c.id).scalar_subquery())
    return statement


def _revisions(filters: frozenset[str]) -> Select[Any]:
    causes = select(timeline.c.decision_id, timeline.c.replay_id, timeline.c.at)
    causes = causes.where(matching(timeline, "project", "graph"))
    if "id" not in filters:
        return causes.add_columns(timeline.c.revision)
    cause = causes.where(timeline.c.revision == versions.c.revision).limit(ONE).lateral()
    statement = select(versions.c.revision, cause).join_from(versions, cause, true())
    return statement.where(matching(versions, "project", "graph", "kind", "id"))


def _comparing() -> Select[Any]:
    def uses(parameter: str, most: Any) -> ScalarSelect[int]:
        some = select(ONE).where(terms.c.term == bindparam(parameter)).limit(most).correlate_except(terms).subquery()
        return select(func.count()).select_from(some).scalar_subquery()

    second = select(uses("second", _MOST_USES_COUNTED).label("uses")).cte().prefix_with("MATERIALIZED").c.uses
    return select((second < _MOST_USES_COUNTED) & (second < uses("first", second + ONE)))


_SECOND_IS_RARER = Compiled(_comparing())
_HEAD = Query(select(graphs).where(matching(graphs, "project", "graph")), Head)
_ELEMENT = Query(select(elements).where(matching(elements, "project", "graph", "kind", "id")), Stored)
ELEMENTS = Listing(_elements, "id", Stored)
_REVISIONS = Listing(_revisions, "revision", Revision)
_BEFORE_IMAGES = Query(lookup(versions, "keys"), _BeforeImage)


async def _second_is_rarer(tx: Transaction, first: str, second: str) -> bool:
    ((rarer,),) = await _SECOND_IS_RARER.run(tx, {"first": first, "second": second})
    return bool(rarer)


class GraphReader:
    def __init__(self, database: Database) -> None:
        self.database = database

    async def head(self, project: str, graph: str) -> Head:
        async with self.database.read() as tx:
            return await _HEAD.first(tx, project=project, graph=graph) or Head(project, graph)

    async def element(self, project: str, graph: str, kind: Kind, id: str) -> Stored:
        async with self.database.read() as tx:
            found = await _ELEMENT.first(tx, project=project, graph=graph, kind=kind, id=id)
        if found is None:
            raise NotFound.no(kind)
        return found

    async def nodes(self, project: str, graph: str, paging: Paging, label: str | None) -> Page[Stored]:
        async with self.database.read() as tx:
            by_label = label and term(project, graph, "label", label)
            return await ELEMENTS.page(tx, paging, project=project, graph=graph, kind="node", term=by_label)

    async def edges(self, project: str, graph: str, paging: Paging, node: str | None, type: str | None) -> Page[Stored]:
        wanted = [term(project, graph, "node", node)] if node else []
        wanted += [term(project, graph, "type", type)] if type else []
        async with self.database.read() as tx:
            # The first term's edges are walked, and a hub can have millions.
            if node and type and await _second_is_rarer(tx, *wanted):
                wanted.reverse()
            filters = dict(zip(("term", "second_term"), wanted, strict=False))
            return await ELEMENTS.page(tx, paging, project=project, graph=graph, kind="edge", **filters)

    async def timeline(self, project: str, graph: str, paging: Paging, of: Ref | None) -> Page[Revision]:
        kind, id = of or (None, None)
        async with self.database.read() as tx:
            return await _REVISIONS.page(tx, paging, project=project, graph=graph, kind=kind, id=id)

    async def neighbourhood(self, project: str, graph: str, operations: Sequence[Operation]) -> Neighbourhood:
        async with self.database.read() as tx:
            return await neighbourhood_of(tx, (project, graph), operations)

    async def before_images(
        self, project: str, graph: str, revision: int, refs: Iterable[Ref]
    ) -> dict[Ref, Element | None]:
        """How each element that a revision changed was before it."""
        keys = keys_of(((project, graph, kind, id, revision) for kind, id in refs))
        async with self.database.read() as tx:
            return {(image.kind, image.id): image.before for image in await _BEFORE_IMAGES.all(tx, keys=keys)}
