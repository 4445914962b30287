"""Loads the part of each graph that some changes need, at a cost that does not grow with the graph."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct
from sqlalchemy import Column, Integer, Label, bindparam, case, func, select, true, tuple_

from syncledger.authorities.graph.elements import Element, Kind, Operation
from syncledger.authorities.graph.rules import EDGES_NAMED, LOADED_BYTES, Needs, Neighbourhood
from syncledger.authorities.graph.tables import elements, graphs, receipts, terms
from syncledger.authorities.graph.terms import term
from syncledger.authorities.interface import Holding
from syncledger.db.database import Transaction
from syncledger.db.failures import TooMuchTogether
from syncledger.db.rows import Query, as_array, constant, given, keys_of, lookup, packed
from syncledger.db.writes import locked_or_added
from syncledger.domain import limits

GraphKey = tuple[str, str]  # project, graph
_ANY_SIZE = 2**31 - 1
_EDGES_LOADED = 1000  # shared among the nodes to delete, though each gets one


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
    size: int
    needed: bool  # else it is only an endpoint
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

    @property
    def partial(self) -> bool:
        return any(found.needed and not found.value for found in self.found)

    @property
    def sizes(self) -> list[int]:
        return [found.size for found in self.found if found.needed]

    @property
    def worth_completing(self) -> bool:
        """One element is loaded whatever its size, or it could never be shrunk or deleted."""
        return self.partial and (len(self.sizes) == 1 or sum(self.sizes) <= LOADED_BYTES)

    def neighbourhoods(self, needs: Mapping[GraphKey, Needs]) -> dict[GraphKey, Neighbourhood]:
        revisions = {head.key: head.revision for head in self.heads}
        neighbourhoods = {
            key: Neighbourhood(revisions.get(key, 0), {}, set(), {id: set() for id in need.deleted_nodes})
            for key, need in needs.items()
        }
        for found in self.found:
            neighbourhood = neighbourhoods[found.project, found.graph]
            neighbourhood.sizes[found.kind, found.id] = found.size
            if found.kind == "node":
                neighbourhood.nodes.add(found.id)
            if found.value:
                neighbourhood.elements[found.kind, found.id] = found.value
                for node in found.value.endpoints:
                    neighbourhood.edges_at.get(node, set()).add(found.id)
            elif found.needed:
                neighbourhood.unread.add((found.kind, found.id))
        for edge in self.incident:
            neighbourhoods[edge.project, edge.graph].edges_at[edge.node].add(edge.id)
        return neighbourhoods


class Locked(Loaded):
    holdings: list[Holding]
    witnessed: list[Holding]
    locked_heads: list[Head]

    @property
    def outdated(self) -> bool:
        """A statement reads the graphs as they were when it began, which may be before it got their locks."""
        read = {head.key: head.revision for head in self.heads}
        return any(head.revision != read.get(head.key, 0) for head in self.locked_heads)


def _loaded() -> list[Label[Any]]:
    wanted = given("wanted", *elements.primary_key, Column("largest", Integer))
    value = case((elements.c.size <= wanted.c.largest, elements.c.value)).label("value")
    needed = (wanted.c.largest > 0).label("needed")
    found = lookup(elements, wanted, *elements.primary_key, elements.c.size, needed, value)
    # One edge that no change names is enough to keep a node from being deleted, and a hub has millions.
    doomed = given("doomed", *graphs.primary_key, terms.c.id, terms.c.term)
    named = given("wanted", *elements.primary_key)
    edges = select(named.c.project, named.c.graph, named.c.id).where(named.c.kind == constant("edge"))
    unnamed = tuple_(doomed.c.project, doomed.c.graph, terms.c.id).not_in(edges)
    others = select(terms.c.id).where(terms.c.term == doomed.c.term, unnamed).order_by(terms.c.id)
    first = others.limit(bindparam("edges", type_=Integer)).lateral()
    incident = select(doomed.c.project, doomed.c.graph, doomed.c.id.label("node"), first.c.id).join(first, true())
    parts = {"heads": lookup(graphs, "graphs"), "found": found, "incident": incident}
    return [*(as_array(rows).label(name) for name, rows in parts.items()), func.clock_timestamp().label("at")]


# Every write takes the next revision, so a head's lock also covers the graph's elements, present or not.
_HEADS = select(locked_or_added(graphs, "graphs", revision="0", node_count="0", edge_count="0"))
_LOAD = Query(select(*_loaded()), Loaded)
_LOCK = Query(select(*receipts.locking, as_array(_HEADS).label("locked_heads"), *_loaded()), Locked)


async def lock(tx: Transaction, tickets: dict[str, str], needs: Mapping[GraphKey, Needs], shared: bool) -> Locked:
    """Locks the receipts and then the graphs, and loads what is needed. `shared` is for several changes at once."""
    parameters = _parameters(needs) | tickets
    locked = await _LOCK.one(tx, **parameters)
    if locked.outdated:
        locked = await _LOCK.one(tx, **parameters)
    if shared and sum(locked.sizes) > limits.BODY_BYTES:
        raise TooMuchTogether
    return await _LOCK.one(tx, **_parameters(needs, _ANY_SIZE), **tickets) if locked.worth_completing else locked


async def neighbourhood_of(tx: Transaction, key: GraphKey, operations: Sequence[Operation]) -> Neighbourhood:
    """For reading only, in one snapshot."""
    needs = needs_of([(key, operations)])
    return (await load(tx, needs)).neighbourhoods(needs)[key]


async def load(tx: Transaction, needs: Mapping[GraphKey, Needs], shared: bool = False) -> Loaded:
    loaded = await _LOAD.one(tx, **_parameters(needs))
    if shared and sum(loaded.sizes) > limits.BODY_BYTES:
        raise TooMuchTogether
    return await _LOAD.one(tx, **_parameters(needs, _ANY_SIZE)) if loaded.worth_completing else loaded


def _parameters(needs: Mapping[GraphKey, Needs], largest: int | None = None) -> dict[str, Any]:
    """Sizes are unknown until they are read, so by default each element gets an equal share of what is safe to load."""
    largest = largest or limits.BODY_BYTES // max(1, sum(len(need.elements) for need in needs.values()))
    wanted: list[tuple[str, str, Kind, str, int]] = []
    doomed = []
    for (project, graph), need in needs.items():
        wanted += [(project, graph, kind, id, largest) for kind, id in need.elements]
        wanted += [(project, graph, "node", id, 0) for id in need.endpoints if ("node", id) not in need.elements]
        doomed += [(project, graph, id, term(project, graph, "node", id)) for id in need.deleted_nodes]
    edges = min(EDGES_NAMED, 1 + _EDGES_LOADED // max(1, len(doomed)))
    return {"graphs": keys_of(needs), "wanted": packed(wanted), "doomed": packed(doomed), "edges": edges}


async def neighbourhoods_of(
    tx: Transaction, asked: Sequence[tuple[GraphKey, Sequence[Operation]]], largest: int
) -> list[Neighbourhood]:
    """For reading only: operations on the same graph share one. Of an element past `largest`, only the size is read."""
    needs = needs_of(asked)
    neighbourhoods = (await _LOAD.one(tx, **_parameters(needs, largest))).neighbourhoods(needs)
    return [neighbourhoods[key] for key, _ in asked]


def needs_of(changes: Iterable[tuple[GraphKey, Sequence[Operation]]]) -> dict[GraphKey, Needs]:
    needs: dict[GraphKey, Needs] = defaultdict(Needs)
    for key, operations in changes:
        needs[key].add(operations)
    return needs
