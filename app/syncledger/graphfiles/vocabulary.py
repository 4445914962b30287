"""Which of a file's attributes are ids, labels and types. All the others are properties."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import networkx

from syncledger.domain import limits
from syncledger.domain.values import canonical
from syncledger.graphfiles.model import (
    NESTED,
    Attributes,
    Document,
    Edge,
    Graph,
    GraphFileError,
    Node,
    any_number,
    brief,
)
from syncledger.graphfiles.properties import properties_of

DEFAULT_TYPE = "RELATED_TO"
# Ours first, then TinkerPop's and Neo4j's.
_LABELS = "labels", "labelV"
_TYPES = "type", "labelE", "label"
_RESERVED = {"node": {"id", "labels", NESTED}, "edge": {"id", "source", "target", "key", "type", NESTED}}
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")


@dataclass(frozen=True, slots=True)
class Vocabulary:
    """The attributes that the user named."""

    id_from: str | None = None
    labels_from: str | None = None
    type_from: str | None = None


def graph_of(document: Document, vocabulary: Vocabulary) -> Graph:
    graph = Graph(notes=list(document.notes))
    renamed = _add_nodes(graph, document, vocabulary)
    type_from = _chosen(vocabulary.type_from, _TYPES, [link.attributes for link in document.links], "edge")
    untyped = 0
    for link in document.links:
        source, target = (_checked_id(renamed.get(end, end)) for end in (link.source, link.target))
        where = f"The edge from {brief(source)} to {brief(target)}"
        id, type = link.attributes.pop("id", None), link.attributes.pop(type_from, None)
        untyped += type in (None, "")
        type = DEFAULT_TYPE if type in (None, "") else _name(type, where)
        edge = Edge(source, target, type, _properties(graph, link.attributes, where), link.directed)
        if id in (None, ""):
            graph.unnamed_edges.append(edge)
        else:
            _add(graph.edges, _checked_id(as_id(id, where)), edge, "edges")
    if graph.missing_numbers:
        graph.notes.append(f"Numbers that are NaN or empty are taken as missing: {graph.missing_numbers:,}.")
    if untyped:
        graph.notes.append(
            f"Edges with no type get {DEFAULT_TYPE}: {untyped:,}. --type-from names an attribute to use."
        )
    if undirected := sum(not link.directed for link in document.links):
        graph.notes.append(f"Undirected edges are stored once each, from source to target as written: {undirected:,}.")
    return graph


def networkx_of(graph: Graph, can_hold: Callable[[str, object], bool]) -> networkx.MultiDiGraph[str]:
    """The reverse of `graph_of`."""

    def attributes(properties: Attributes, kind: str) -> Attributes:
        flat = {name: each for name, each in properties.items() if name not in _RESERVED[kind] and can_hold(name, each)}
        nested = {name: each for name, each in properties.items() if name not in flat}
        return flat | {NESTED: nested} if nested else flat

    result: networkx.MultiDiGraph[str] = networkx.MultiDiGraph()
    result.add_nodes_from(
        (id, {"labels": node.labels, **attributes(node.properties, "node")}) for id, node in graph.nodes.items()
    )
    for id, edge in graph.edges.items():
        key = result.add_edge(edge.source, edge.target)
        result.edges[edge.source, edge.target, key].update(attributes(edge.properties, "edge"), id=id, type=edge.type)
    return result


def as_id(value: object, where: str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():  # 1 and 1.0 are one node to NetworkX
        return str(int(value))
    if isinstance(value, int | float | list) and value == value:  # a list is NetworkX's tuple; NaN is no id
        return json.dumps(value, ensure_ascii=False)
    raise GraphFileError(f"{where}: {brief(value)} cannot be an id. Use text or a number.")


def _add_nodes(graph: Graph, document: Document, vocabulary: Vocabulary) -> dict[str, str]:
    """Returns the id that each endpoint, as the file's edges give it, has become."""
    labels_from = _chosen(vocabulary.labels_from, _LABELS, [attributes for _, attributes in document.nodes], "node")
    renamed: dict[str, str] = {}
    for own_id, attributes in document.nodes:
        id, where = own_id, f"The node {brief(own_id)}"
        labels = [_name(label, where) for label in _labels(attributes.pop(labels_from, None))]
        properties = _properties(graph, attributes, where)
        if vocabulary.id_from:
            if properties.get(vocabulary.id_from) is None:
                raise GraphFileError(f"{where} has no {vocabulary.id_from!r} to take its id from.")
            id = as_id(properties[vocabulary.id_from], where)
            if renamed.setdefault(own_id, id) != id:
                raise GraphFileError(f"Two different nodes have the id {brief(own_id)}. Give each its own.")
        _add(graph.nodes, _checked_id(id), Node(list(dict.fromkeys(labels)), properties), "nodes")
    return {} if document.by_position and any_number(graph.nodes) else renamed


def _chosen(named: str | None, usual: Sequence[str], elements: list[Attributes], kind: str) -> str:
    """One attribute for the whole file: the named one, or the usual one that most elements have."""
    if named and elements and not any(named in each for each in elements):
        raise GraphFileError(f"No {kind} has the attribute {named!r}.")
    return named or max(usual, key=lambda name: sum(name in each for each in elements))


def _labels(value: object) -> list[object]:
    if isinstance(value, str) and value.startswith(":"):
        return [label for label in value.split(":") if label]
    return value if isinstance(value, list) else [] if value in (None, "") else [value]


def _name(value: object, where: str) -> str:
    text = str(value) if type(value) is int else value
    if not isinstance(text, str) or not 0 < len(text) <= limits.ID_LENGTH:
        raise GraphFileError(
            f"{where} has the label or type {brief(value)}, which is not text of 1 to {limits.ID_LENGTH} characters. "
            "Name another attribute with --labels-from or --type-from."
        )
    return text


def _checked_id(id: str) -> str:
    if not 0 < len(id) <= limits.ID_LENGTH or _CONTROL.search(id):
        raise GraphFileError(f"The id {brief(id)} must have 1 to {limits.ID_LENGTH} characters, and no control ones.")
    return id


def _properties(graph: Graph, attributes: Attributes, where: str) -> Attributes:
    properties, missing = properties_of(attributes, where)
    graph.missing_numbers += missing
    return properties


def _add[Element: (Node, Edge)](elements: dict[str, Element], id: str, element: Element, kinds: str) -> None:
    first = elements.setdefault(id, element)
    if first is not element and canonical(first) != canonical(element):
        raise GraphFileError(f"Two different {kinds} have the id {brief(id)}. Give each its own.")
