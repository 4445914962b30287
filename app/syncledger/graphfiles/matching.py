"""Fits a file to the stored graph: its nodes' ids, and its edges' endpoints, direction and ids."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable

from syncledger.domain.values import canonical, derived_id
from syncledger.graphfiles.ids import is_id
from syncledger.graphfiles.model import Choices, Edge, Graph, GraphFileError, Node, some


def fit(wanted: Graph, stored: Graph, choices: Choices) -> None:
    """Afterwards every edge of `wanted` has an id, and both its endpoints are there or stored."""
    if wanted.numbered and wanted.nodes and choices.node_ids == "check":
        _check_numbered_nodes(wanted, stored)
    _settle_dangling(wanted, stored, choices.dangling)
    unnamed, wanted.unnamed_edges = wanted.unnamed_edges, []
    # Equal ones first, so that reordering parallel edges or removing one of them leaves the others alone.
    unnamed = _adopt_ids(unnamed, wanted, stored, lambda edge: canonical(edge.properties))
    unnamed = _adopt_ids(unnamed, wanted, stored, lambda edge: None)
    _derive_ids(unnamed, wanted, stored)
    for id, edge in wanted.edges.items():
        if not edge.directed and (old := stored.edges.get(id)) and old.shape == _turned(edge):
            edge.source, edge.target = old.source, old.target
    _settle_taken_ids(wanted, stored, choices.edge_ids)


def _check_numbered_nodes(wanted: Graph, stored: Graph) -> None:
    """An edited node looks just like another node that has taken over its number."""
    if unlike := [id for id, node in wanted.nodes.items() if id in stored.nodes and _unlike(stored.nodes[id], node)]:
        raise GraphFileError(
            f"The nodes' ids are only numbers, and stored nodes with other values have {len(unlike):,} of them "
            f"({some(unlike)}). Pass --id-from with an attribute that identifies each node, "
            "or --node-ids trust if these are the same nodes."
        )
    wanted.notes.append(
        f"The nodes' ids ({some(wanted.nodes, 2)}) are only numbers, which the next file may give to other nodes. "
        "--id-from names an attribute to use instead."
    )


def _unlike(old: Node, new: Node) -> bool:
    if old.labels and new.labels and set(old.labels).isdisjoint(new.labels):
        return True
    shared = old.properties.keys() & new.properties.keys()
    if not shared:
        return bool(old.properties)
    return any(old.properties[name] != new.properties[name] for name in shared)


def _settle_taken_ids(wanted: Graph, stored: Graph, edge_ids: str) -> None:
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


def _settle_dangling(wanted: Graph, stored: Graph, dangling: str) -> None:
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
    if dangling != "skip" and not all(map(is_id, missing)):
        raise GraphFileError(f"{found} Some are blank or cannot be ids. Mend those edges, or pass --dangling skip.")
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
