"""Fetching a stored graph."""

from collections.abc import Iterable
from typing import Protocol

from syncledger.client import Client
from syncledger.graphfiles.model import Edge, Graph, GraphFileError, Node

MOST_READINGS = 3


class Track(Protocol):
    """Passes items through, and shows how far they have got."""

    def __call__[T](self, items: Iterable[T], description: str, total: int) -> Iterable[T]: ...


def fetch(client: Client, name: str, track: Track) -> tuple[Graph, int]:
    """The graph and its revision when reading began. Pages are not a snapshot, so it may hold later changes."""
    head, graph = client.get_graph(name), Graph()
    for node in track(client.nodes(graph=name), "Reading nodes", head["node_count"]):
        graph.nodes[node["id"]] = Node(node["labels"], node["properties"])
    for edge in track(client.edges(graph=name), "Reading edges", head["edge_count"]):
        graph.edges[edge["id"]] = Edge(edge["source"], edge["target"], edge["type"], edge["properties"])
    return graph, head["revision"]


def snapshot(client: Client, name: str, track: Track) -> tuple[Graph, int]:
    """The graph at exactly one revision."""
    for _ in range(MOST_READINGS):
        graph, revision = fetch(client, name, track)
        if client.get_graph(name)["revision"] == revision:
            return graph, revision
    raise GraphFileError(f"The graph changed during each of {MOST_READINGS} readings. Export when reviews pause.")
