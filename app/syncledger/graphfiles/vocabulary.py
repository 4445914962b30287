"""Which of a file's attributes are ids, labels and types. All the others are properties."""

from collections import Counter
from collections.abc import Sequence

from syncledger.domain import limits
from syncledger.domain.values import canonical
from syncledger.graphfiles.ids import as_id, checked_id, is_blank, name_edges
from syncledger.graphfiles.model import Attributes, Choices, Document, Edge, Graph, GraphFileError, Node, brief, some
from syncledger.graphfiles.properties import properties_of

DEFAULT_TYPE = "RELATED_TO"
# The flag that chooses, then our attribute, TinkerPop's, and any others.
_USUAL = {"node": ("--labels-from", "labels", "labelV"), "edge": ("--type-from", "type", "labelE", "label")}


def graph_of(document: Document, choices: Choices) -> Graph:
    name_edges(document, ignore=choices.edge_ids == "ignore")
    exported = document.like_an_export
    nodes, links = [attributes for _, attributes in document.nodes], [link.attributes for link in document.links]
    labels_from = _chosen("node", nodes, choices.labels_from, document.labels_from, exported)
    type_from = _chosen("edge", links, choices.type_from, document.type_from, exported)

    graph = Graph(numbered=document.numbered and not choices.id_from, notes=document.notes)
    missing: Counter[str] = Counter()
    renamed = _add_nodes(graph, document, choices.id_from, labels_from, missing)
    untyped = 0
    for link in document.links:
        source, target = renamed.get(link.source, link.source), renamed.get(link.target, link.target)
        where = f"The edge from {brief(source)} to {brief(target)}"
        type = link.attributes.pop(type_from, None)
        untyped += is_blank(type)
        type = DEFAULT_TYPE if is_blank(type) else _name(type, where)
        edge = Edge(source, target, type, _properties(link.attributes, where, missing), link.directed)
        if link.id is None or choices.edge_ids == "ignore":
            graph.unnamed_edges.append(edge)
        elif not _add(graph.edges, link.id, edge):
            raise GraphFileError(
                f"Two different edges have the id {brief(link.id)}. Give each its own, or pass --edge-ids ignore."
            )

    if choices.edge_ids == "ignore" and any(link.id and "id" not in link.attributes for link in document.links):
        document.dropped.add("the edges' ids")
    if document.dropped:
        graph.notes.append(f"Not imported: {'; '.join(sorted(document.dropped))}.")
    if missing:
        graph.notes.append(f"Numbers that are NaN or empty are left out: {missing.total():,}, under {some(missing)}.")
    if untyped:
        graph.notes.append(
            f"Edges with no type get {DEFAULT_TYPE}: {untyped:,}. --type-from names an attribute to use."
        )
    if undirected := sum(not link.directed for link in document.links):
        graph.notes.append(f"Undirected edges are stored once each, from source to target as written: {undirected:,}.")
    return graph


def _add_nodes(
    graph: Graph, document: Document, id_from: str | None, labels_from: str, missing: Counter[str]
) -> dict[str, str]:
    """Returns the id that each endpoint, as the file's edges give it, has become."""
    renamed: dict[str, str] = {}
    for own_id, attributes in document.nodes:
        id, where = own_id, f"The node {brief(own_id)}"
        labels = [_name(label, where) for label in _labels(attributes.pop(labels_from, None))]
        properties = _properties(attributes, where, missing)
        if id_from:
            if is_blank(properties.get(id_from)):
                raise GraphFileError(f"{where} has no {id_from!r} to take its id from.")
            id = as_id(properties[id_from], where)
            if renamed.setdefault(own_id, id) != id:
                raise GraphFileError(f"Two different nodes have the id {brief(own_id)}. Give each its own.")
        if not _add(graph.nodes, id, Node(list(dict.fromkeys(labels)), properties)):
            raise GraphFileError(f"Two different nodes have the id {brief(id)}. Give each its own.")
    if merged := [id for id, uses in Counter(renamed.values()).items() if uses > 1]:
        graph.notes.append(f"Nodes that share their {id_from!r} become one: {len(merged):,} ({some(merged)}).")
    if not document.numbered and any(own_id != id for own_id, id in renamed.items()):
        document.dropped.add("the nodes' own ids")
    return renamed


def _chosen(kind: str, elements: Sequence[Attributes], named: str | None, settled: str | None, exported: bool) -> str:
    """The attribute that holds the labels or the type, throughout the file."""
    flag, ours, tinkerpops, *others = _USUAL[kind]
    if named and elements and not any(named in each for each in elements):
        raise GraphFileError(f"No {kind} has the attribute {named!r}.")
    if certain := named or settled or (exported and ours):
        return certain
    if all(tinkerpops in each for each in elements):
        return tinkerpops
    first, *rivals = [name for name in (ours, tinkerpops, *others) if any(name in each for each in elements)] or [ours]
    for rival in rivals:
        if any(rival in each and each[rival] != each.get(first) for each in elements):
            raise GraphFileError(
                f"The {kind}s have both {first!r} and {rival!r}. Pass {flag} {first} or {flag} {rival}, "
                "and the other stays a property."
            )
    return first


def _labels(value: object) -> list[object]:
    if isinstance(value, str) and value.startswith(":"):
        return [label for label in value.split(":") if label]
    return value if isinstance(value, list) else [] if is_blank(value) else [value]


def _name(value: object, where: str) -> str:
    text = str(value) if type(value) is int else value
    if not isinstance(text, str) or not 0 < len(text) <= limits.ID_LENGTH:
        raise GraphFileError(
            f"{where} has the label or type {brief(value)}, which is not text of 1 to {limits.ID_LENGTH} characters. "
            "Name another attribute with --labels-from or --type-from."
        )
    return text


def _properties(attributes: Attributes, where: str, missing: Counter[str]) -> Attributes:
    properties, names = properties_of(attributes, where)
    for name in names:
        missing[name] += 1
    return properties


def _add[Element: (Node, Edge)](elements: dict[str, Element], id: str, element: Element) -> bool:
    """False if a different element has that id."""
    first = elements.setdefault(checked_id(id), element)
    return first is element or canonical(first) == canonical(element)
