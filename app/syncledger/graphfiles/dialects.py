"""Where each convention for graphs in JSON keeps its ids, endpoints and attributes."""

from dataclasses import dataclass
from typing import Any, Literal

from syncledger.graphfiles.model import Attributes, Document, GraphFileError, some

# By a field at the top of the file.
_NOT_READ = {
    "adjacency": "NetworkX's adjacency JSON",
    "children": "a tree, as D3 and NetworkX write it",
    "relationships": "Neo4j's JSON",
    "rels": "Neo4j's JSON",
    "vertices": "TinkerPop's GraphSON",
    "@type": "TinkerPop's GraphSON",
    "graphs": "JSON Graph Format",
    "graph": "JSON Graph Format",
}
_READ = "Import reads GraphML, node-link JSON ('nodes', and 'edges' or 'links'), and graphology's and Cytoscape's JSON."


@dataclass(slots=True)
class Item:
    """A node or an edge, with values as the file has them."""

    id: Any
    attributes: Attributes
    ends: tuple[Any, ...] = ()
    directed: bool = True


@dataclass(slots=True)
class Listed:
    nodes: list[Item]
    edges: list[Item]
    edges_name: str = "edges"
    multigraph: bool = False  # NetworkX's, whose edges have a key
    endpoints: Literal["ids", "positions"] | None = None  # what its writer means by a number


def listed(top: Any, document: Document) -> Listed:
    if isinstance(top, list) and top and _all_have(top, "data"):
        top = {"elements": top}
    if not isinstance(top, dict):
        raise GraphFileError(f"This is not node-link JSON. {_READ}")
    if "elements" in top and "nodes" not in top:
        found = _cytoscape(top, top.pop("elements"), document)
    elif (nodes := top.get("nodes")) and _all_have(nodes, "data") and not _any_has(nodes, "id"):
        found = _cytoscape(top, {name: top.pop(name, []) for name in ("nodes", "edges")}, document)
    elif _is_graphologys(top):
        found = _graphology(top, document)
    else:
        found = _node_link(top)
    for name, value in top.items():
        if name in ("graph", "attributes", "data") and isinstance(value, dict):
            document.dropped.update(f"the graph's attribute {each!r}" for each in value)
        elif value not in ([], None):
            document.dropped.add(f"the file's field {name!r}")
    return found


def _node_link(top: Attributes) -> Listed:
    lists = {name: top.pop(name) for name in ("edges", "links") if name in top}
    if "nodes" not in top or not lists:
        known = [name for field, name in _NOT_READ.items() if isinstance(top.get(field), str | list) or top.get(field)]
        raise GraphFileError(f"This is not node-link JSON{f', but looks like {known[0]}' if known else ''}. {_READ}")
    if len(lists) > 1 and all(lists.values()) and lists["edges"] != lists["links"]:
        raise GraphFileError("It has both 'edges' and 'links', and they differ. Keep one.")
    name = max(lists, key=lambda name: bool(lists[name]))
    directed, multigraph = _flag(top, "directed", True), top.pop("multigraph", None)
    nodes = [Item(node.pop("id", None), node) for node in _objects(top.pop("nodes"), "nodes")]
    edges = [Item(None, edge, _ends(edge), directed) for edge in _with_ends(_objects(lists[name], name), name)]
    found = Listed(nodes, edges, name, bool(multigraph))
    # NetworkX wrote `graph` as a list only while it wrote positions, and `edges` only since it writes ids.
    if multigraph is not None and name == "edges":
        found.endpoints = "ids"
    elif multigraph is not None and isinstance(top.get("graph"), list):
        found.endpoints = "positions"
    return found


def _is_graphologys(top: Attributes) -> bool:
    nodes = top.get("nodes")
    if "links" in top or not _all_have(nodes, "key") or _any_has(nodes, "id"):
        return False
    return "options" in top or _any_has(nodes, "attributes") or any(len(node) == 1 for node in top["nodes"])


def _graphology(top: Attributes, document: Document) -> Listed:
    options = top.pop("options", None)
    undirected = isinstance(options, dict) and options.get("type") == "undirected"
    nodes = [Item(node.pop("key"), _inner(node, "attributes", document)) for node in top.pop("nodes")]
    edges = []
    for edge in _with_ends(_objects(top.pop("edges", []), "edges"), "edges"):
        key, ends, directed = edge.pop("key", None), _ends(edge), not _flag(edge, "undirected", undirected)
        # It makes up these keys anew for each graph.
        id = None if str(key).startswith(("geid_", "_geid")) else key
        edges.append(Item(id, _inner(edge, "attributes", document), ends, directed))
    return Listed(nodes, edges)


def _cytoscape(top: Attributes, elements: Any, document: Document) -> Listed:
    groups: list[tuple[str | None, Attributes]]
    if isinstance(elements, dict):
        document.dropped.update(f"the field {name!r} of 'elements'" for name in elements.keys() - {"nodes", "edges"})
        groups = [(name, each) for name in ("nodes", "edges") for each in _objects(elements.get(name, []), name)]
    else:
        groups = [(each.get("group"), each) for each in _objects(elements, "elements")]
    directed, multigraph = _flag(top, "directed", True), top.pop("multigraph", None)
    found = Listed([], [], multigraph=bool(multigraph), endpoints="ids")
    for group, element in groups:
        element.pop("group", None)
        data = _inner(element, "data", document)
        if group == "edges" or (group is None and data.keys() >= {"source", "target"}):
            found.edges.append(Item(None, data, _ends(data), directed))
        elif multigraph is not None and "value" in data:  # NetworkX's, whose edges name a node's `value`
            if data.get("id") == str(id := data.pop("value")):
                del data["id"]
            found.nodes.append(Item(id, data))
        else:
            found.nodes.append(Item(data.pop("id", None), data))
    # The desktop edition's ids are SUIDs, which last for one sitting.
    document.numbered = any("SUID" in node.attributes for node in found.nodes)
    return found


def _inner(item: Attributes, name: str, document: Document) -> Attributes:
    """The attributes under `name`. Whatever else is left in the item is dropped."""
    inner = item.pop(name, None) or {}
    if not isinstance(inner, dict):
        raise GraphFileError(f"{name!r} must be an object in each node and edge.")
    document.dropped.update(f"the field {each!r} of nodes or edges" for each in item)
    return inner


def _with_ends(edges: list[Attributes], name: str) -> list[Attributes]:
    for end in ("source", "target"):
        if edges and not _any_has(edges, end):
            whose = " This looks like vis.js's JSON." * (edges[0].keys() >= {"from", "to"})
            raise GraphFileError(f"/{name}/0 has no {end!r}, only {some(edges[0])}.{whose} {_READ}")
    return edges


def _ends(edge: Attributes) -> tuple[Any, Any]:
    return edge.pop("source", None), edge.pop("target", None)


def _flag(item: Attributes, name: str, otherwise: bool) -> bool:
    if (value := item.pop(name, None)) is not None and not isinstance(value, bool):
        raise GraphFileError(f"{name!r} must be true or false.")
    return otherwise if value is None else value


def _objects(items: Any, name: str) -> list[Attributes]:
    if not isinstance(items, list) or not all(isinstance(each, dict) for each in items):
        raise GraphFileError(f"/{name} must be a list of objects.")
    return items


def _all_have(items: Any, name: str) -> bool:
    return isinstance(items, list) and all(isinstance(each, dict) and name in each for each in items)


def _any_has(items: Any, name: str) -> bool:
    return any(name in each for each in items)
