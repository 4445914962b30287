"""Reading JSON: node-link, as NetworkX and D3 write it, and the conventions that `dialects` turns into that.

`networkx.node_link_graph` would invent missing endpoints, and merge repeated nodes and edges.
"""

import json
from collections import Counter
from typing import Any

import msgspec

from syncledger.graphfiles import dialects
from syncledger.graphfiles.endpoints import are_positions, check_nameless, check_positions
from syncledger.graphfiles.ids import as_id, is_blank
from syncledger.graphfiles.model import NESTED, Attributes, Choices, Document, GraphFileError, Link, brief


def read(data: bytes, choices: Choices) -> Document:
    document = Document()
    listed = dialects.listed(_parsed(data), document)
    ids = [node.id for node in listed.nodes]
    nameless = [_flat(node.attributes) for node in listed.nodes] if all(id is None for id in ids) else []
    if nameless:
        document.numbered = True
        ids = [node.get(choices.id_from or "", index) for index, node in enumerate(nameless)]
    for index, (id, node) in enumerate(zip(ids, listed.nodes, strict=True)):
        if id is None:
            raise GraphFileError(f"/nodes/{index} has no 'id'.")
        document.nodes.append((as_id(id, f"/nodes/{index}/id"), node.attributes))

    ends = [end for edge in listed.edges for end in edge.ends if not is_blank(end)]
    if nameless and not choices.id_from and choices.endpoints != "positions":
        check_nameless(nameless, ends)
    if positions := choices.endpoints == "positions":
        check_positions(ends, len(ids))
    elif choices.endpoints is None:
        positions = are_positions(ids, ends, listed.endpoints, document.notes)

    def node_at(end: object, pointer: str) -> str:
        if isinstance(end, dict):  # D3's simulation replaces each endpoint with the node itself
            return as_id(end.get("id", end.get(choices.id_from or "index", end)), pointer)
        id = "" if is_blank(end) else as_id(end, pointer)
        return document.nodes[int(id)][0] if positions and id else id

    for index, edge in enumerate(listed.edges):
        pointer = f"/{listed.edges_name}/{index}"
        source, target = (node_at(end, pointer) for end in edge.ends)
        link = Link(source, target, edge.directed, edge.attributes)
        link.id = None if is_blank(edge.id) else as_id(edge.id, pointer)
        # A text key beside an `id` is one more attribute.
        key = edge.attributes.get("key") if listed.multigraph else None
        if type(key) is int or not (is_blank(key) or "id" in edge.attributes):
            del edge.attributes["key"]
            link.key = key if type(key) is int else as_id(key, pointer)
        document.links.append(link)
    return document


def _flat(attributes: Attributes) -> Attributes:
    return attributes | nested if isinstance(nested := attributes.get(NESTED), dict) else attributes


def _parsed(data: bytes) -> Any:
    try:
        top = json.loads(data, object_pairs_hook=_object)
        msgspec.json.encode(top)  # finds half of a surrogate pair
    except UnicodeEncodeError as error:
        raise GraphFileError(f"The text {brief(error.object)} has half of a surrogate pair.") from None
    except (ValueError, RecursionError) as error:
        raise GraphFileError(f"This is not JSON that can be read: {error}.") from None
    return top


def _object(pairs: list[tuple[str, Any]]) -> Attributes:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise GraphFileError(f"The key {brief(name)} appears twice in {brief(found)}.")
    return found
