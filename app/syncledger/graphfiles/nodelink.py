"""Node-link JSON, as NetworkX and D3 write it.

`networkx.node_link_graph` is not used for reading: it invents missing endpoints, and merges repeated nodes and edges.
"""

import json
from collections import Counter
from typing import Any, BinaryIO

import msgspec
import networkx

from syncledger.graphfiles.model import Attributes, Document, GraphFileError, Link, any_number, brief
from syncledger.graphfiles.vocabulary import as_id


def read(data: bytes) -> Document:
    top = _parsed(data)
    names = [name for name in ("edges", "links") if name in top]
    if "nodes" not in top or not names:
        raise GraphFileError("This is not node-link JSON, which has the lists 'nodes' and either 'edges' or 'links'.")
    if len(names) > 1 and top["edges"] and top["links"] and top["edges"] != top["links"]:
        raise GraphFileError("It has both 'edges' and 'links', and they differ. Keep one.")
    name = max(names, key=lambda name: bool(top[name]))
    nodes, links = _objects(top, "nodes"), _objects(top, name)
    directed = top.get("directed", True)
    if not isinstance(directed, bool):
        raise GraphFileError("/directed must be true or false.")

    named = any("id" in node for node in nodes)
    document = Document(by_position=not named)
    for index, node in enumerate(nodes):
        document.nodes.append((_take(node, "id", f"/nodes/{index}") if named else str(index), node))
    if nodes and not named:
        document.notes.append("No node has an 'id', so each is known by its position, unless --id-from names another.")
    by_position = _positions(document, links)
    for index, link in enumerate(links):
        source, target = (_take(link, end, f"/{name}/{index}") for end in ("source", "target"))
        if top.get("multigraph") and type(link.get("key")) is int:
            del link["key"]  # NetworkX's count of parallel edges
        document.links.append(Link(by_position.get(source, source), by_position.get(target, target), directed, link))
    if left_out := sorted(top.keys() - {"nodes", "edges", "links", "directed", "multigraph", "graph"}):
        document.notes.append(f"These fields of the file are not imported: {', '.join(left_out)}.")
    if top.get("graph"):
        document.notes.append("Attributes of the graph as a whole are not imported.")
    return document


def write(graph: networkx.MultiDiGraph[str], file: BinaryIO) -> None:
    file.write(
        msgspec.json.format(msgspec.json.encode(networkx.node_link_data(graph, edges="edges")), indent=1) + b"\n"
    )


def can_hold(name: str, value: object) -> bool:
    return True


def _parsed(data: bytes) -> dict[str, Any]:
    try:
        top = json.loads(data, object_pairs_hook=_object)
        msgspec.json.encode(top)  # finds half of a surrogate pair
    except UnicodeEncodeError as error:
        raise GraphFileError(f"The text {brief(error.object)} has half of a surrogate pair.") from None
    except (ValueError, RecursionError) as error:
        raise GraphFileError(f"This is not JSON that can be read: {error}.") from None
    return top if isinstance(top, dict) else {}


def _object(pairs: list[tuple[str, Any]]) -> Attributes:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise GraphFileError(f"The key {brief(name)} appears twice in {brief(found)}.")
    return found


def _objects(top: dict[str, Any], name: str) -> list[Attributes]:
    items = top[name]
    if not isinstance(items, list) or not all(isinstance(each, dict) for each in items):
        raise GraphFileError(f"/{name} must be a list of objects.")
    return items


def _take(item: Attributes, name: str, pointer: str) -> str:
    if item.get(name) is None:
        raise GraphFileError(f"{pointer} has no {name!r}.")
    value = item.pop(name)
    # D3's simulation replaces each endpoint with the node itself.
    return as_id(value["id"] if isinstance(value, dict) and "id" in value else value, f"{pointer}/{name}")


def _positions(document: Document, links: list[Attributes]) -> dict[str, str]:
    """Older NetworkX and D3 give an endpoint as the node's position. That is certain only if no id is a number."""
    numbered = links and all(type(link.get("source")) is type(link.get("target")) is int for link in links)
    if not numbered or any_number(id for id, _ in document.nodes) or not document.nodes:
        return {}
    document.notes.append("The edges' endpoints are numbers and no node's id is, so they are read as positions from 0.")
    return {str(index): id for index, (id, _) in enumerate(document.nodes)}
