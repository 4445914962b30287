"""Loads the part of each graph that some changes need, at a cost that does not grow with the graph."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct
from sqlalchemy import Boolean, Column, Integer, Label, case, func, select, true

from syncledger.authorities.graph.elements import Element, Kind, Operation
from syncledger.authorities.graph.rules import Needs, Neighbourhood
from syncledger.authorities.graph.tables import elements, graphs, receipts, terms
from syncledger.authorities.graph.terms import term
from syncledger.authorities.interface import Holding
from syncledger.db.database import Transaction
from syncledger.db.rows import Query, as_array, given, keys_of, lookup, packed
from syncledger.db.writes import locked_or_added

GraphKey = tuple[str, str]  # project, graph


class Head(Struct):
    project: str
    graph: str
    revision: int = 0
    node_count: int = 0
    edge_count: int = 0

    @property
    def key(self) -> GraphKey:
        return self.project, self.graph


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


class Loaded(Struct):
    heads: list[Head]
    found: list[_Found]
    incident: list[_Incident]
    at: datetime

    def neighbourhoods(self, needs: Mapping[GraphKey, Needs]) -> dict[GraphKey, Neighbourhood]:
        revisions = {head.key: head.revision for head in self.heads}
        neighbourhoods = {
            key: Neighbourhood(revisions.get(key, 0), {}, set(), {id: set() for id in need.deleted_nodes})
            for key, need in needs.items()
        }
        for found in self.found:
            neighbourhood = neighbourhoods[found.project, found.graph]
            if found.value:
                neighbourhood.elements[found.kind, found.id] = found.value
            if found.kind == "node":
                neighbourhood.nodes.add(found.id)
        for edge in self.incident:
            neighbourhoods[edge.project, edge.graph].edges_at[edge.node].add(edge.id)
        return neighbourhoods


class Locked(Loaded):
    holdings: list[Holding]
    locked_heads: list[Head]

    @property
    def outdated(self) -> bool:
        """A statement reads the graphs as they were when it began, which may be before it got their locks."""
        read = {head.key: head.revision for head in self.heads}
        return any(head.revision != read.get(head.key, 0) for head in self.locked_heads)


def _loaded() -> list[Label[Any]]:
    wanted = given("wanted", *elements.primary_key, Column("whole", Boolean))
    found = lookup(elements, wanted, *elements.primary_key, case((wanted.c.whole, elements.c.value)).label("value"))
    doomed = given("doomed", *graphs.primary_key, terms.c.id, terms.c.term, Column("most", Integer))
    some = select(terms.c.id).where(terms.c.term == doomed.c.term).limit(doomed.c.most).lateral()
    incident = select(doomed.c.project, doomed.c.graph, doomed.c.id.label("node"), some.c.id).join(some, true())
    parts = {"heads": lookup(graphs, "graphs"), "found": found, "incident": incident}
    return [*(as_array(rows).label(name) for name, rows in parts.items()), func.clock_timestamp().label("at")]


# Every write takes the next revision, so a head's lock also covers the graph's elements, present or not.
_HEADS = select(locked_or_added(graphs, "graphs", revision="0", node_count="0", edge_count="0"))
_LOAD = Query(select(*_loaded()), Loaded)
_LOCK = Query(
    select(as_array(receipts.locked).label("holdings"), as_array(_HEADS).label("locked_heads"), *_loaded()), Locked
)


async def lock(tx: Transaction, tickets: str, needs: Mapping[GraphKey, Needs]) -> Locked:
    """Locks the receipts and then the graphs, and loads what is needed."""
    parameters = _parameters(needs) | {"tickets": tickets}
    locked = await _LOCK.one(tx, **parameters)
    return await _LOCK.one(tx, **parameters) if locked.outdated else locked


def _parameters(needs: Mapping[GraphKey, Needs]) -> dict[str, str]:
    wanted: list[tuple[str, str, Kind, str, bool]] = []
    doomed = []
    for (project, graph), need in needs.items():
        wanted += [(project, graph, kind, id, True) for kind, id in need.elements]
        wanted += [(project, graph, "node", id, False) for id in need.endpoints if ("node", id) not in need.elements]
        most = len(need.elements) + 1  # one more than the changes can remove is enough to refuse
        doomed += [(project, graph, id, term(project, graph, "node", id), most) for id in need.deleted_nodes]
    return {"graphs": keys_of(needs), "wanted": packed(wanted), "doomed": packed(doomed)}


async def neighbourhoods_of(
    tx: Transaction, asked: Sequence[tuple[GraphKey, Sequence[Operation]]]
) -> list[Neighbourhood]:
    """For reading only: operations on the same graph share one."""
    needs = needs_of(asked)
    neighbourhoods = (await _LOAD.one(tx, **_parameters(needs))).neighbourhoods(needs)
    return [neighbourhoods[key] for key, _ in asked]


def needs_of(changes: Iterable[tuple[GraphKey, Sequence[Operation]]]) -> dict[GraphKey, Needs]:
    needs: dict[GraphKey, Needs] = defaultdict(Needs)
    for key, operations in changes:
        needs[key].add(operations)
    return needs
