"""A graph as a file has it, and as the service does."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal

Attributes = dict[str, Any]
Ref = tuple[str, str]  # "node" or "edge", and an id
# Holds the properties that cannot stand beside the others: for their names or, in GraphML, their values.
NESTED = "properties"
# Holds an id that GraphML does not allow, such as one with a space.
EXACT_ID = "syncledger.id"


class GraphFileError(Exception):
    """Names the cause and the way out."""


@dataclass(frozen=True, slots=True)
class Choices:
    """What the user said about how to read a file."""

    id_from: str | None = None
    labels_from: str | None = None
    type_from: str | None = None
    endpoints: Literal["ids", "positions"] | None = None
    node_ids: Literal["check", "trust"] = "check"
    edge_ids: Literal["check", "trust", "ignore"] = "check"
    dangling: Literal["refuse", "create", "skip"] = "refuse"


@dataclass(slots=True)
class Link:
    source: str  # empty if the file leaves it blank
    target: str
    directed: bool
    attributes: Attributes
    id: str | None = None
    key: str | int | None = None  # may be its id, or only tell it from the edges with the same endpoints


@dataclass(slots=True)
class Document:
    """What a file says, whatever its format. Its attributes have no meaning yet."""

    nodes: list[tuple[str, Attributes]] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    numbered: bool = False  # its writer counts the nodes off, so another file may give an id to another node
    labels_from: str | None = None  # if the format settles it
    type_from: str | None = None
    dropped: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    @property
    def like_an_export(self) -> bool:
        return all("labels" in attributes for _, attributes in self.nodes) and all(
            "type" in link.attributes and (link.id or link.key) for link in self.links
        )


@dataclass(slots=True)
class Node:
    labels: list[str]
    properties: Attributes


@dataclass(slots=True)
class Edge:
    source: str
    target: str
    type: str
    properties: Attributes
    directed: bool = True

    @property
    def shape(self) -> tuple[str, str, str]:
        return self.source, self.target, self.type


@dataclass(slots=True)
class Graph:
    nodes: dict[str, Node] = field(default_factory=dict)
    edges: dict[str, Edge] = field(default_factory=dict)
    unnamed_edges: list[Edge] = field(default_factory=list)  # a file's, until they are matched with stored ones
    numbered: bool = False  # as in `Document`
    notes: list[str] = field(default_factory=list)


def some(names: Iterable[str], most: int = 5) -> str:
    shown = [brief(name) for name in islice(names, most + 1)]
    return ", ".join(shown[:most]) + (", …" if len(shown) > most else "")


def brief(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 80 else text[:79] + "…"
