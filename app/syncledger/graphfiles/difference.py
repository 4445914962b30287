"""The operations that bring a stored graph in line with a file."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from syncledger.domain.values import canonical
from syncledger.graphfiles.model import Attributes, Edge, Graph, Node, Ref

if TYPE_CHECKING:
    from syncledger.api.views.proposals import GraphOperationView as Operation

_NOTHING = Node([], {})


class Difference:
    """Aims at the file laid over `kept`: the part of the stored graph that stays even if the file lacks it."""

    def __init__(self, wanted: Graph, stored: Graph, kept: Graph) -> None:
        self.counts = {
            kind: dict.fromkeys(("added", "changed", "removed", "unchanged"), 0) for kind in ("nodes", "edges")
        }
        self._stored, self._kept = stored, kept
        self._nodes = {id: found for id, node in wanted.nodes.items() if (found := self._node(id, node))}
        self._edges = {id: found for id, edge in wanted.edges.items() if (found := self._edge(id, edge))}
        self._removed_nodes: list[str] = []
        self._edges_at: dict[str, list[str]] = defaultdict(list)
        if kept is not stored:
            self._remove_the_rest(wanted)

    def operations(self) -> Iterator[Operation]:
        """Each node comes just before its first edge, so that a chunk is a piece of the graph and repeats little."""
        nodes = dict(self._nodes)
        for edge in self._edges.values():
            if edge["op"] != "delete_edge":
                yield from (nodes.pop(end) for end in (edge["source"], edge["target"]) if end in nodes)
                yield edge
        yield from nodes.values()
        edges = {id: edge for id, edge in self._edges.items() if edge["op"] == "delete_edge"}
        for id in self._removed_nodes:
            yield from (edges.pop(edge_id) for edge_id in self._edges_at[id] if edge_id in edges)
            yield {"op": "delete_node", "id": id}
        yield from edges.values()

    def needs(self, operation: Operation) -> Iterator[Operation]:
        """What a chunk must hold beside this operation to be approvable first. Each is harmless to apply twice."""
        if operation["op"] == "delete_node":
            for id in self._edges_at[operation["id"]]:
                if edge := self._edges.get(id):
                    yield from self.needs(edge)
                    yield edge
        elif "source" in operation:
            for end in (operation["source"], operation["target"]):
                if end not in self._stored.nodes:
                    yield {"op": "merge_node", "id": end}

    def stored_size(self, ref: Ref) -> int:
        """At most, since other parts of this import may reach a node first."""
        kind, id = ref
        known = (self._stored.nodes.get(id), self._nodes.get(id)) if kind == "node" else (self._stored.edges.get(id),)
        return sum(len(canonical(each)) for each in known if each)

    def _node(self, id: str, node: Node) -> Operation | None:
        old, kept, found = self._stored.nodes.get(id), self._kept.nodes.get(id, _NOTHING), None
        if old is None:  # a merge, as another chunk may create it first
            found = _merge_node(id, node.labels, node.properties)
        elif set(old.labels).difference(kept.labels, node.labels) or _loses(old, kept, node):
            labels, properties = list(dict.fromkeys(kept.labels + node.labels)), kept.properties | node.properties
            found = {"op": "upsert_node", "id": id, "labels": labels, "properties": properties}
        elif (news := _news(old.properties, node.properties)) or not set(old.labels).issuperset(node.labels):
            found = _merge_node(id, node.labels, news)
        self.counts["nodes"]["added" if old is None else "changed" if found else "unchanged"] += 1
        return found

    def _edge(self, id: str, edge: Edge) -> Operation | None:
        old, kept = self._stored.edges.get(id), self._kept.edges.get(id, _NOTHING)
        found: Operation = {
            "op": "merge_edge",
            "id": id,
            "source": edge.source,
            "target": edge.target,
            "type": edge.type,
        }
        found["properties"] = edge.properties
        if old is None:
            changed = True
        elif old.shape != edge.shape:
            found["op"], changed = "upsert_edge", True
        elif _loses(old, kept, edge):
            found["op"], found["properties"], changed = "upsert_edge", kept.properties | edge.properties, True
        else:
            found["properties"] = _news(old.properties, edge.properties)
            changed = bool(found["properties"])
        self.counts["edges"]["added" if old is None else "changed" if changed else "unchanged"] += 1
        return found if changed else None

    def _remove_the_rest(self, wanted: Graph) -> None:
        in_use = {end for edge in wanted.edges.values() for end in (edge.source, edge.target)}
        for id, old in self._stored.nodes.items():
            if id in wanted.nodes:
                continue
            if (kept := self._kept.nodes.get(id)) is None and id not in in_use:
                self._removed_nodes.append(id)
            elif kept and kept != old and (found := self._node(id, kept)):
                self._nodes[id] = found
        self.counts["nodes"]["removed"] = len(self._removed_nodes)
        for id, edge in self._stored.edges.items():
            for end in {edge.source, edge.target}:
                self._edges_at[end].append(id)
            if id in wanted.edges:
                continue
            if (rest := self._kept.edges.get(id)) is None:
                self._edges[id] = {"op": "delete_edge", "id": id}
                self.counts["edges"]["removed"] += 1
            elif rest != edge and (found := self._edge(id, rest)):
                self._edges[id] = found


def _loses(old: Node | Edge, kept: Node | Edge, new: Node | Edge) -> bool:
    return kept is not old and bool(old.properties.keys() - kept.properties.keys() - new.properties.keys())


def _merge_node(id: str, labels: list[str], properties: Attributes) -> Operation:
    return {"op": "merge_node", "id": id, "labels": labels, "properties": properties}


def _same(old: object, new: object) -> bool:
    """As JSON, where 1, 1.0 and true differ."""
    return canonical(old) == canonical(new)


def _news(old: Attributes, new: Attributes) -> Attributes:
    if _same(old, new):
        return {}
    return {name: value for name, value in new.items() if name not in old or not _same(old[name], value)}
