"""Loads the part of each graph that some changes need, at a cost that does not grow with the graph."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct
from sqlalchemy import Boolean, Column, Integer, case, func, select, true

from syncledger.authorities.graph.elements import Element, Kind, Operation
from syncledger.authorities.graph.rules import Needs, Neighbourhood
from syncledger.authorities.graph.tables import elements, graphs, terms
from syncledger.authorities.graph.terms import term
from syncledger.db.database import Transaction
from syncledger.db.rows import Query, as_array, given, keys_of, lookup, packed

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
    heads: list[Head]
    found: list[_Found]
    incident: list[_Incident]
    at: datetime


class Loaded(NamedTuple):
    heads: dict[GraphKey, Head]
    neighbourhoods: dict[GraphKey, Neighbourhood]
    at: datetime


def _load() -> Query[_Loaded]:
    wanted = given("wanted", *elements.primary_key, Column("whole", Boolean))
    found = lookup(elements, wanted, *elements.primary_key, case((wanted.c.whole, elements.c.value)).label("value"))
    doomed = given("doomed", *graphs.primary_key, terms.c.id, terms.c.term, Column("most", Integer))
    edges = select(terms.c.id).where(terms.c.project == doomed.c.project, terms.c.term == doomed.c.term)
    some = edges.limit(doomed.c.most).lateral()
    incident = select(doomed.c.project, doomed.c.graph, doomed.c.id.label("node"), some.c.id).join(some, true())
    parts = {"heads": lookup(graphs, "graphs"), "found": found, "incident": incident}
    arrays = (as_array(rows).label(name) for name, rows in parts.items())
    return Query(select(*arrays, func.clock_timestamp().label("at")), _Loaded)


_LOAD = _load()


async def load(tx: Transaction, needs: Mapping[GraphKey, Needs]) -> Loaded:
    wanted: list[tuple[str, str, Kind, str, bool]] = []
    doomed = []
    for (project, graph), need in needs.items():
        wanted += [(project, graph, kind, id, True) for kind, id in need.elements]
        wanted += [(project, graph, "node", id, False) for id in need.endpoints if ("node", id) not in need.elements]
        most = len(need.elements) + 1  # one more than the changes can remove is enough to refuse
        doomed += [(project, graph, id, term(graph, "node", id), most) for id in need.deleted_nodes]
    loaded = await _LOAD.one(tx, graphs=keys_of(needs), wanted=packed(wanted), doomed=packed(doomed))

    heads = {key: Head(*key) for key in needs} | {(head.project, head.graph): head for head in loaded.heads}
    neighbourhoods = {
        key: Neighbourhood(heads[key].revision, {}, set(), {id: set() for id in need.deleted_nodes})
        for key, need in needs.items()
    }
    for found in loaded.found:
        neighbourhood = neighbourhoods[found.project, found.graph]
        if found.value:
            neighbourhood.elements[found.kind, found.id] = found.value
        if found.kind == "node":
            neighbourhood.nodes.add(found.id)
    for edge in loaded.incident:
        neighbourhoods[edge.project, edge.graph].edges_at[edge.node].add(edge.id)
    return Loaded(heads, neighbourhoods, loaded.at)


async def neighbourhoods_of(
    tx: Transaction, asked: Sequence[tuple[GraphKey, Sequence[Operation]]]
) -> list[Neighbourhood]:
    """For reading only: operations on the same graph share one."""
    loaded = await load(tx, needs_of(asked))
    return [loaded.neighbourhoods[key] for key, _ in asked]


def needs_of(changes: Iterable[tuple[GraphKey, Sequence[Operation]]]) -> dict[GraphKey, Needs]:
    needs: dict[GraphKey, Needs] = defaultdict(Needs)
    for key, operations in changes:
        needs[key].add(operations)
    return needs
