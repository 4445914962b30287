"""GraphML. NetworkX decodes the values, yEd's too.

The structure is walked here, since `networkx.read_graphml` invents missing endpoints, merges repeated nodes, turns
undirected edges round, and passes over defaults and nested graphs.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, BinaryIO, cast
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import networkx
from networkx.readwrite.graphml import GraphML, GraphMLReader

from syncledger.graphfiles.model import NESTED, Attributes, Document, GraphFileError, Link, brief

_NS = f"{{{GraphML.NS_GRAPHML}}}"
_STRUCTURE = frozenset({"id", "source", "target", "directed"})
# XML has no way to write most of these, and reads a carriage return as a line feed.
_UNWRITABLE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")


def read(data: bytes) -> Document:
    root = _parsed(data)
    graphs = root.findall(_NS + "graph")
    if len(graphs) != 1:
        raise GraphFileError(f"A GraphML file must hold one <graph>, and this has {len(graphs)}.")
    if root.find(f".//{_NS}hyperedge") is not None:
        raise GraphFileError("It has a <hyperedge>. An edge can join only two nodes; make it a node with edges.")

    values, document, xml_ids = _Values(root), Document(), []
    for graph in root.iter(_NS + "graph"):
        for node in graph.iterfind(_NS + "node"):
            id = _required(node, "id")
            document.nodes.append((id, values.of(node, "node", id)))
        for edge in graph.iterfind(_NS + "edge"):
            ends = _required(edge, "source"), _required(edge, "target")
            directed = edge.get("directed", "false" if graph.get("edgedefault") == "undirected" else "true")
            document.links.append(Link(*ends, directed in ("true", "1"), values.of(edge, "edge", ends)))
            xml_ids.append(edge.get("id"))
    _name_edges(document, xml_ids)

    if graphs[0].find(f".//{_NS}graph") is not None:
        document.notes.append("Nested graphs are imported flat, without their nesting.")
    if graphs[0].find(_NS + "data") is not None:
        document.notes.append("Attributes of the graph as a whole are not imported.")
    return document


def write(graph: networkx.MultiDiGraph[str], file: BinaryIO) -> None:
    for id, node in graph.nodes(data=True):
        labels = node["labels"]
        plain = all(":" not in label and can_hold("", label) for label in labels)
        node["labels"] = "".join(f":{label}" for label in labels) if plain else json.dumps(labels)
        _make_writable(node, id)
    for _, _, edge in graph.edges(data=True):
        _make_writable(edge, edge["id"], edge["type"])
    networkx.write_graphml_xml(graph, file, edge_id_from_attribute="id")


def can_hold(name: str, value: object) -> bool:
    if not name.isprintable():
        return False
    if isinstance(value, str):
        return not _UNWRITABLE.search(value)
    return isinstance(value, float) or (isinstance(value, int) and value.bit_length() < 64)


def _make_writable(attributes: Attributes, *names: str) -> None:
    if NESTED in attributes:
        attributes[NESTED] = json.dumps(attributes[NESTED])
    for name in filter(_UNWRITABLE.search, names):
        raise GraphFileError(f"XML cannot hold the id or type {brief(name)}. Export to .json instead.")


def _parsed(data: bytes) -> Element:
    try:
        root = ElementTree.fromstring(data)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise GraphFileError(f"This is not XML that can be read: {error}.") from None
    namespace, _, name = root.tag.rpartition("}")
    if name != "graphml":
        raise GraphFileError(f"This is not GraphML: it starts with <{name}>, not <graphml>.")
    if root.tag != _NS + name:  # left out, or that of a draft of the standard
        for element in root.iter():
            own, _, name = element.tag.rpartition("}")
            element.tag = _NS + name if own == namespace else element.tag
    return root


def _required(element: Element, name: str) -> str:
    if (value := element.get(name)) is None:
        raise GraphFileError(f"A <{element.tag.removeprefix(_NS)}> has no {name!r}, only {brief(element.attrib)}.")
    return value


def _name_edges(document: Document, xml_ids: list[str | None]) -> None:
    """NetworkX writes as an edge's id its key, which tells it only from the edges with the same endpoints."""
    given = [(link, id) for link, id in zip(document.links, xml_ids, strict=True) if id and "id" not in link.attributes]
    repeated = len({id for _, id in given}) < len(given)
    pairs = Counter((link.source, link.target) for link, _ in given)
    counted = all(id.isdecimal() and len(id) < 10 and int(id) < pairs[link.source, link.target] for link, id in given)
    for link, id in () if counted else given:
        if not repeated:
            link.attributes["id"] = id
        elif not id.isdecimal():
            link.attributes.setdefault("key", id)
    if repeated and not counted:
        document.notes.append("The edges' ids repeat, so they are not used as ids.")


class _Values:
    def __init__(self, root: Element) -> None:
        self._reader = cast(Any, GraphMLReader())
        self._lists: set[str] = set()
        for key in root.iterfind(_NS + "key"):
            self._complete(key)
        try:
            self._keys, defaults = self._reader.find_graphml_keys(root)
        except (KeyError, ValueError) as error:
            raise GraphFileError(f"A <key> has an unknown type, or a default of another type: {error}.") from None
        texts = {key["name"] for key in self._keys.values() if key["type"] is str}
        self._typed = {key["name"] for key in self._keys.values()} - texts
        self._defaults: dict[str, Attributes] = {"node": {}, "edge": {}}
        for id, value in defaults.items():
            for kind, values in self._defaults.items():
                if self._keys[id]["for"] in (kind, "all", None):
                    values[self._keys[id]["name"]] = value

    def of(self, element: Element, kind: str, which: object) -> Attributes:
        try:
            self._prepare(element, element.findall(_NS + "data"))
            own = self._reader.decode_data_elements(self._keys, element)
            # Neo4j has labels and types in XML attributes.
            inline = {name: text for name, text in element.items() if name not in _STRUCTURE and "." not in name}
            return self._finished(self._defaults[kind] | inline | own, kind)
        except (ValueError, KeyError) as error:
            fault = f"{error} is not true or false" if isinstance(error, KeyError) else error
            raise GraphFileError(f"The {kind} {brief(which)} has a value that cannot be read: {fault}.") from None

    def _complete(self, key: Element) -> None:
        """Fills in what the standard lets a file leave out and NetworkX does not."""
        name = key.attrib.setdefault("attr.name", _required(key, "id"))
        key.attrib.setdefault("attr.type", "string")
        if "attr.list" in key.attrib:  # Neo4j's arrays, as JSON
            key.set("attr.type", "string")
            self._lists.add(name)
        for default in key.findall(_NS + "default"):
            if not (default.text or "").strip():
                key.remove(default)
            elif key.get("attr.type") != "string":
                default.text = (default.text or "").strip()

    def _prepare(self, element: Element, entries: Iterable[Element]) -> None:
        """Refuses what NetworkX would drop without a word."""
        names = set()
        for entry in entries:
            if (key := self._keys.get(entry.get("key"))) is None:
                raise ValueError(f"no <key> declares {brief(entry.get('key'))}")
            if key["name"] in names:
                raise ValueError(f"{brief(key['name'])} is given twice")
            names.add(key["name"])
            if len(entry) and "yworks.com" not in entry[0].tag:
                raise ValueError(f"{brief(key['name'])} holds XML elements; escape them")
            if key["type"] is not str:
                entry.text = (entry.text or "").strip() or None

    def _finished(self, values: Attributes, kind: str) -> Attributes:
        for name, value in list(values.items()):
            if value is None:  # yEd's empty label
                del values[name]
            elif value == "" and name in self._typed:
                values[name] = math.nan
            elif type(value) is str and (name in self._lists or name == NESTED or (kind, name) == ("node", "labels")):
                values[name] = _as_json(value)
        return values


def _as_json(text: str) -> Any:
    """A list or an object, if the text is just one."""
    try:
        return json.loads(text) if text[:1] + text[-1:] in ("[]", "{}") else text
    except ValueError, RecursionError:
        return text
