"""Writes a graph as GraphML or node-link JSON, so that importing it gives the same graph."""

import json
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from html import escape
from xml.parsers import expat

import msgspec

from syncledger.graphfiles.graphml_keys import MIXED_NUMBERS
from syncledger.graphfiles.model import EXACT_ID, NESTED, Attributes, Graph, GraphFileError, brief

_RESERVED = {
    "node": {"id", "labels", NESTED, EXACT_ID},
    "edge": {"id", "source", "target", "key", "type", NESTED, EXACT_ID},
}
_NAMESPACE = "http://graphml.graphdrawing.org/xmlns"
_HEAD = f"""<?xml version="1.0" encoding="UTF-8"?>
<graphml xmlns="{_NAMESPACE}" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="{_NAMESPACE} {_NAMESPACE}/1.0/graphml.xsd">
"""
# XML has no way to write most of these, and reads a carriage return as a line feed.
_UNWRITABLE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")
# The second part finds what would pass for an escape.
_MAY_NEED_ESCAPE = re.compile("[^A-Za-z0-9._:-]|_(?=x[0-9A-F]{4})")


def as_json(graph: Graph) -> Iterator[bytes]:
    nodes = [{"id": id, "labels": node.labels} | _split(node.properties, "node") for id, node in graph.nodes.items()]
    edges = []
    parallel: Counter[tuple[str, str]] = Counter()
    for id, edge in graph.edges.items():
        ends = edge.source, edge.target
        own = {"id": id, "source": edge.source, "target": edge.target, "key": parallel[ends], "type": edge.type}
        edges.append(own | _split(edge.properties, "edge"))
        parallel[ends] += 1
    top = {"directed": True, "multigraph": True, "graph": {}, "nodes": nodes, "edges": edges}
    yield msgspec.json.format(msgspec.json.encode(top), indent=1) + b"\n"


def as_graphml(graph: Graph) -> Iterator[bytes]:
    nodes = _Columns("node", "labels", [node.properties for node in graph.nodes.values()], 0)
    edges = _Columns("edge", "type", [edge.properties for edge in graph.edges.values()], len(nodes.keys))
    body = []
    for id, node in graph.nodes.items():
        plain = not any(":" in label or _UNWRITABLE.search(label) for label in node.labels)
        labels = "".join(f":{label}" for label in node.labels) if plain else json.dumps(node.labels)
        token = _token(id)
        data = nodes.data({"labels": labels} | ({EXACT_ID: id} if token != id else {}), node.properties)
        body.append(f'    <node id="{token}">\n{data}    </node>\n'.encode())
    for id, edge in graph.edges.items():
        token = _token(id)
        # A bare number would be read as NetworkX's count of parallel edges.
        exact = {EXACT_ID: id} if token != id or id.isdecimal() else {}
        data = edges.data({"type": edge.type} | exact, edge.properties)
        ends = f'source="{_token(edge.source)}" target="{_token(edge.target)}"'
        body.append(f'    <edge id="{token}" {ends}>\n{data}    </edge>\n'.encode())
    yield f'{_HEAD}{nodes.declarations()}{edges.declarations()}  <graph edgedefault="directed">\n'.encode()
    yield from body
    yield b"  </graph>\n</graphml>\n"


def _split(properties: Attributes, kind: str, fits: Callable[[str, object], bool] = lambda *_: True) -> Attributes:
    flat = {name: value for name, value in properties.items() if name not in _RESERVED[kind] and fits(name, value)}
    nested = {name: value for name, value in properties.items() if name not in flat}
    return flat | {NESTED: nested} if nested else flat


class _Columns:
    """The <key>s for nodes or for edges. igraph allows a name one type, so each gets its commonest."""

    def __init__(self, kind: str, own: str, elements: Iterable[Attributes], first: int) -> None:
        self._kind, self._used = kind, set[str]()
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for properties in elements:
            for name, value in properties.items():
                if type := _type_of(value):
                    counts[name][type] += 1
        self._types = {name: {"string"} for name in (own, EXACT_ID, NESTED)}
        for name, types in counts.items():
            if name and name not in _RESERVED[kind] and _token(name) == name:
                [(commonest, _)] = types.most_common(1)
                self._types[name] = (
                    types.keys() & {"long", "double"} if commonest in ("long", "double") else {commonest}
                )
        self.keys = {
            name: f"{MIXED_NUMBERS if len(types) > 1 else 'd'}{index}"
            for index, (name, types) in enumerate(self._types.items(), first)
        }

    def data(self, own: dict[str, str], properties: Attributes) -> str:
        for text in filter(_UNWRITABLE.search, own.values()):
            raise GraphFileError(f"XML cannot hold the id or type {brief(text)}. Export to .json instead.")
        values = own | _split(properties, self._kind, self._fits)
        self._used.update(values)
        return "".join(f'      <data key="{self.keys[name]}">{_text(value)}</data>\n' for name, value in values.items())

    def declarations(self) -> str:
        return "".join(
            f'  <key id="{self.keys[name]}" for="{self._kind}" attr.name="{name}" attr.type="{min(types)}"/>\n'
            for name, types in self._types.items()  # of long and double, the lesser is double
            if name in self._used
        )

    def _fits(self, name: str, value: object) -> bool:
        return _type_of(value) in self._types.get(name, ())


def _type_of(value: object) -> str | None:
    match value:
        case str() if not _UNWRITABLE.search(value):
            return "string"
        case bool():
            return "boolean"
        case int() if value.bit_length() < 64:
            return "long"
        case float() if not 0 < abs(value) < sys.float_info.min:  # igraph refuses a file with a smaller one
            return "double"
    return None


def _text(value: object) -> str:
    if isinstance(value, str | dict):
        return escape(value if isinstance(value, str) else json.dumps(value), quote=False)
    return str(value).lower()


def _token(text: str) -> str:
    """GraphML's ids and names are XML name tokens. Any other character is escaped, a space as `_x0020_`."""
    return _MAY_NEED_ESCAPE.sub(lambda found: _escaped(found[0]), text)


@cache
def _escaped(character: str) -> str:
    try:
        expat.ParserCreate().Parse(f"<a{character}a/>", True)
    except expat.ExpatError:
        return f"_x{ord(character):04X}_"
    return "_x005F_" if character == "_" else character
