"""Loads the part of each graph that some changes need, at a cost that does not grow with the graph."""

from collections.abc import Mapping
from datetime import datetime

from msgspec import Struct
from sqlalchemy import Boolean, Column, Integer, case, func, select, true

from syncledger.authorities.graph.elements import Element, Kind
from syncledger.authorities.graph.rules import Needs, Neighbourhood
from syncledger.authorities.graph.tables import elements, graphs, terms
from syncledger.authorities.graph.terms import term
from syncledger.db.database import Transaction
from syncledger.db.rows import Query, as_array, given, lookup, packed

GraphKey = tuple[str, str]  # project, graph


class Head(Struct):
    project: str
    graph: str
    revision: int = 0
    node_count: int = 0
    edge_count: int = 0


class _Found(Struct):
    project: str
    graph: str
    kind: Kind
    id: str
    value: Element | None


class _Incident(Struct):
    project: str
    graph: str
    node: str
    id: str


class _Loaded(Struct):
    found: list[_Found]
    incident: list[_Incident]
    at: datetime


def _load() -> Query[_Loaded]:
    wanted = given("wanted", *elements.primary_key, Column("whole", Boolean))
    found = lookup(elements, wanted, *elements.primary_key, case((wanted.c.whole, elements.c.value)).label("value"))
    doomed = given("doomed", *graphs.primary_key, terms.c.id, terms.c.term, Column("most", Integer))
    edges = select(terms.c.id).where(terms.c.project == doomed.c.project, terms.c.term == doomed.c.term)
    some = edges.limit(doomed.c.most).lateral()
    incident = select(doomed.c.project, doomed.c.graph, doomed.c.id.label("node"), some.c.id).join(some, true())
    parts = as_array(found).label("found"), as_array(incident).label("incident"), func.clock_timestamp().label("at")
    return Query(select(*parts), _Loaded)


_LOAD = _load()


async def load(
    tx: Transaction, needs: Mapping[GraphKey, Needs], heads: Mapping[GraphKey, Head]
) -> tuple[dict[GraphKey, Neighbourhood], datetime]:
    wanted, doomed = [], []
    neighbourhoods = {}
    for (project, graph), need in needs.items():
        for kind, id in need.elements:
            wanted.append({"project": project, "graph": graph, "kind": kind, "id": id, "whole": True})
        for id in need.endpoints:
            if ("node", id) not in need.elements:
                wanted.append({"project": project, "graph": graph, "kind": "node", "id": id})
        most = len(need.elements) + 1  # one more than the changes can remove is enough to refuse
        for id in need.deleted_nodes:
            doomed.append({"project": project, "graph": graph, "id": id, "term": term(graph, "node", id), "most": most})
        edges_at: dict[str, set[str]] = {id: set() for id in need.deleted_nodes}
        neighbourhoods[project, graph] = Neighbourhood(heads[project, graph].revision, {}, set(), edges_at)

    loaded = await _LOAD.one(tx, wanted=packed(wanted), doomed=packed(doomed))
    for found in loaded.found:
        neighbourhood = neighbourhoods[found.project, found.graph]
        if found.value:
            neighbourhood.elements[found.kind, found.id] = found.value
        if found.kind == "node":
            neighbourhood.nodes.add(found.id)
    for edge in loaded.incident:
        neighbourhoods[edge.project, edge.graph].edges_at[edge.node].add(edge.id)
    return neighbourhoods, loaded.at
