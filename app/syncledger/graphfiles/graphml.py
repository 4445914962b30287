"""Reading GraphML: its graphs, nodes and edges.

`networkx.read_graphml` would invent missing endpoints, merge repeated nodes, mix up keys that share an id, and pass
over defaults and nested graphs.
"""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from syncledger.graphfiles import yed
from syncledger.graphfiles.graphml_keys import Key, Keys
from syncledger.graphfiles.model import EXACT_ID, NESTED, Attributes, Choices, Document, GraphFileError, Link, brief

# The last two are Neo4j's, for the type of each endpoint's id.
_STRUCTURE = {"node": {"id"}, "edge": {"id", "source", "target", "directed", "sourceType", "targetType"}}
_PORTS = frozenset({"port", "sourceport", "targetport"})
_READ_INSIDE = {"graphml": {"key", "graph"}, "graph": {"node", "edge", "graph"}, "node": {"graph"}, "edge": {"graph"}}
_DIRECTED = {"directed": True, "true": True, "1": True, "undirected": False, "false": False, "0": False}
# As igraph, yEd and Neo4j number nodes.
_NUMBERED = re.compile(r"n\d+(::n\d+)*")


def read(data: bytes, choices: Choices) -> Document:
    root = _parsed(data)
    graphs = root.findall("graph")
    if len(graphs) != 1:
        raise GraphFileError(f"A GraphML file must hold one <graph>, and this has {len(graphs)}.")
    if root.find(".//hyperedge") is not None:
        raise GraphFileError("It has a <hyperedge>. An edge can join only two nodes; make it a node with edges.")
    return _Reader(root).read(graphs[0])


class _Reader:
    def __init__(self, root: Element) -> None:
        self._root, self._keys = root, Keys(root)
        # Neo4j has labels and types in XML attributes, and Gephi types.
        self._document = Document(
            labels_from="labels" if any(node.get("labels") for node in root.iter("node")) else None,
            type_from="label" if any(edge.get("label") for edge in root.iter("edge")) else None,
        )
        self._inline = {"node": self._document.labels_from, "edge": self._document.type_from}
        self._exact_ids: dict[str, str] = {}

    def read(self, top: Element) -> Document:
        document = self._document
        for graph in top.iter("graph"):
            directed = _direction(graph, "edgedefault", True)
            for element in graph:
                if element.tag == "node":
                    self._add_node(element)
                elif element.tag == "edge":
                    self._add_link(element, directed)
                else:
                    self._pass_over(element, graph)
            if graph is not top:
                document.dropped.add("which group each node is in")
        for element in self._root:
            self._pass_over(element, self._root)
        for link in document.links if self._exact_ids else ():
            link.source, link.target = (self._exact_ids.get(end, end) for end in (link.source, link.target))

        # Cytoscape's ids are SUIDs, which last for one sitting.
        numbered = "SUID" in self._keys.names["node"] or all(
            _NUMBERED.fullmatch(node.get("id", "")) for node in top.iter("node")
        )
        document.numbered = numbered and not (self._keys.like_an_export and document.like_an_export)
        document.notes += self._keys.notes()
        return document

    def _add_node(self, element: Element) -> None:
        if (id := element.get("id")) is None:
            raise GraphFileError(f"A <node> has no 'id', only {brief(element.attrib)}.")
        attributes = self._attributes(element, id)
        if exact := attributes.pop(EXACT_ID, None):
            self._exact_ids[id] = str(exact)
            if "id" in attributes:  # igraph has moved the escaped id here
                attributes["id"] = exact
        self._document.nodes.append((self._exact_ids.get(id, id), attributes))

    def _add_link(self, element: Element, directed: bool) -> None:
        ends = element.get("source", ""), element.get("target", "")
        link = Link(*ends, _direction(element, "directed", directed), self._attributes(element, ends))
        if exact := link.attributes.pop(EXACT_ID, None):
            link.id = str(exact)
        else:
            link.key = element.get("id") or None
        self._document.links.append(link)

    def _attributes(self, element: Element, which: object) -> Attributes:
        try:
            found = self._data(element)
        except ValueError as error:
            raise GraphFileError(f"The {element.tag} {brief(which)} cannot be read: {error}.") from None
        for name, text in element.items():
            if name in _PORTS:
                self._document.dropped.add("ports")
            elif name not in _STRUCTURE[element.tag] and ("." in name or str(found.setdefault(name, text)) != text):
                self._document.dropped.add(f"the XML attribute {name!r} of <{element.tag}>")
        if (element.text or "").strip():
            self._document.dropped.add(f"text inside <{element.tag}>")
        return self._keys.defaults[element.tag] | found

    def _data(self, element: Element) -> Attributes:
        kind = element.tag
        found: Attributes = {}
        inline = self._inline[kind]
        copy = inline and element.get(inline)  # Neo4j repeats it as <data>, before any property of that name
        for entry in element:
            if entry.tag != "data":
                self._pass_over(entry, element)
                continue
            key = self._keys.find(kind, entry.get("key"))
            if key.drawing or (len(entry) and yed.wrote(entry[0])):
                found |= yed.attributes(key.name, entry, self._keys.names[kind], self._document.dropped)
            elif key.name == inline and copy and entry.text == copy:
                copy = None
            elif key.name in found:
                raise ValueError(f"{brief(key.name)} is given twice")
            elif (value := _value(key, entry)) != "" or key.name != NESTED:  # igraph fills each gap with ""
                found[key.name] = value
        if inline in found and isinstance(nested := found.setdefault(NESTED, {}), dict):
            nested[inline] = found.pop(inline)
        return found

    def _pass_over(self, element: Element, parent: Element) -> None:
        if element.tag == "data":
            name = self._keys.name_of(element.get("key"))
            if len(element) or (element.text or "").strip():
                self._document.dropped.add(f"the graph's attribute {name!r}")
        elif element.tag in _PORTS:
            self._document.dropped.add("ports")
        elif element.tag not in _READ_INSIDE[parent.tag]:
            self._document.dropped.add(f"<{element.tag}> inside <{parent.tag}>")


def _value(key: Key, entry: Element) -> object:
    if len(entry):
        raise ValueError(f"{brief(key.name)} holds XML elements; escape them")
    return key.value(entry.text or "")


def _direction(element: Element, name: str, otherwise: bool) -> bool:
    if not (text := element.get(name)):
        return otherwise
    if (directed := _DIRECTED.get(text.strip().lower())) is None:
        raise GraphFileError(f"{name}={brief(text)} says neither directed nor undirected.")
    return directed


def _parsed(data: bytes) -> Element:
    """Without the root's namespace, which files leave out or take from a draft of the standard."""
    try:
        root = ElementTree.fromstring(data)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise GraphFileError(f"This is not XML that can be read: {error}.") from None
    name = root.tag.rpartition("}")[2]
    if name != "graphml":
        raise GraphFileError(f"This is not GraphML: it starts with <{name}>, not <graphml>.")
    namespace = root.tag.removesuffix(name)
    for element in root.iter():
        element.tag = element.tag.removeprefix(namespace)
    return root
