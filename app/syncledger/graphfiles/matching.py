"""Fits a file's edges to the stored graph: their endpoints, their direction and their ids."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable
from typing import Literal

from syncledger.domain.values import canonical, derived_id
from syncledger.graphfiles.model import Edge, Graph, GraphFileError, Node, some

Dangling = Literal["refuse", "create", "skip"]
EdgeIds = Literal["check", "trust", "ignore"]


def fit(wanted: Graph, stored: Graph, dangling: Dangling, edge_ids: EdgeIds) -> None:
    """Afterwards every edge of `wanted` has an id, and both its endpoints are there or stored."""
    _settle_dangling(wanted, stored, dangling)
    unnamed, wanted.unnamed_edges = wanted.unnamed_edges, []
    if edge_ids == "ignore":
        unnamed, wanted.edges = [*wanted.edges.values(), *unnamed], {}
    # Equal ones first, so that reordering parallel edges or removing one of them leaves the others alone.
    unnamed = _adopt_ids(unnamed, wanted, stored, lambda edge: canonical(edge.properties))
    unnamed = _adopt_ids(unnamed, wanted, stored, lambda edge: None)
    _derive_ids(unnamed, wanted, stored)
    for id, edge in wanted.edges.items():
        if not edge.directed and (old := stored.edges.get(id)) and old.shape == _turned(edge):
            edge.source, edge.target = old.source, old.target
    _settle_taken_ids(wanted, stored, edge_ids)


def _settle_taken_ids(wanted: Graph, stored: Graph, edge_ids: EdgeIds) -> None:
    """Gephi, yEd and Neo4j number each file's edges afresh, so the same id need not mean the same edge."""
    taken = [id for id, edge in wanted.edges.items() if id in stored.edges and stored.edges[id].shape != edge.shape]
    if not taken:
        return
    found = f"Stored edges with other endpoints or types have {len(taken):,} of the file's edge ids ({some(taken)})."
    if edge_ids == "check":
        raise GraphFileError(
            f"{found} Pass --edge-ids ignore to keep those edges, or --edge-ids trust to replace them."
        )
    wanted.notes.append(f"{found} Those edges are replaced.")


def _settle_dangling(wanted: Graph, stored: Graph, dangling: Dangling) -> None:
    edges = [*wanted.edges.values(), *wanted.unnamed_edges]
    ends = (end for edge in edges for end in (edge.source, edge.target))
    missing = dict.fromkeys(end for end in ends if end not in wanted.nodes and end not in stored.nodes)
    if not missing:
        return

    def dangles(edge: Edge) -> bool:
        return edge.source in missing or edge.target in missing

    found = (
        f"{sum(map(dangles, edges)):,} of the edges name nodes that neither the file nor the graph has "
        f"({len(missing):,} in all: {some(missing)})."
    )
    if dangling == "refuse":
        raise GraphFileError(f"{found} Add them, or pass --dangling create or --dangling skip.")
    if dangling == "create":
        wanted.nodes.update((id, Node([], {})) for id in missing)
        wanted.notes.append(f"{found} Those nodes are added, empty.")
    else:
        wanted.edges = {id: edge for id, edge in wanted.edges.items() if not dangles(edge)}
        wanted.unnamed_edges = [edge for edge in wanted.unnamed_edges if not dangles(edge)]
        wanted.notes.append(f"{found} Those edges are skipped.")


def _adopt_ids(edges: list[Edge], wanted: Graph, stored: Graph, likeness: Callable[[Edge], Hashable]) -> list[Edge]:
    """An edge takes the id of a stored one with its endpoints, type and likeness. Returns those that found none."""
    free: dict[Hashable, deque[str]] = defaultdict(deque)
    for id, old in stored.edges.items() if edges else ():
        if id not in wanted.edges:
            free[old.shape, likeness(old)].append(id)
    if not free:
        return edges
    left = []
    for edge in edges:
        like = likeness(edge)
        if ids := free.get((edge.shape, like)) or (not edge.directed and free.get((_turned(edge), like))):
            wanted.edges[ids.popleft()] = edge
        else:
            left.append(edge)
    return left


def _derive_ids(edges: list[Edge], wanted: Graph, stored: Graph) -> None:
    """Repeatably, so that two imports of one edge cannot add it twice."""
    used: Counter[tuple[str, str, str]] = Counter()
    for edge in edges:
        shape = edge.shape if edge.directed else min(edge.shape, _turned(edge))
        while (id := derived_id(*shape, str(used[shape]))) in wanted.edges or id in stored.edges:
            used[shape] += 1
        used[shape] += 1
        wanted.edges[id] = edge


def _turned(edge: Edge) -> tuple[str, str, str]:
    return edge.target, edge.source, edge.type
