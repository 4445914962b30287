"""A graph as a file has it, and as the service does."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

Attributes = dict[str, Any]
# Holds the properties that cannot stand beside the others: for their names or, in GraphML, their values.
NESTED = "properties"


class GraphFileError(Exception):
    """Names the cause and the way out."""


@dataclass(slots=True)
class Link:
    source: str
    target: str
    directed: bool
    attributes: Attributes


@dataclass(slots=True)
class Document:
    """What a file says, whatever its format. Its attributes have no meaning yet."""

    nodes: list[tuple[str, Attributes]] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    by_position: bool = False  # its nodes have no ids of their own
    notes: list[str] = field(default_factory=list)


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
    missing_numbers: int = 0
    notes: list[str] = field(default_factory=list)


def any_number(ids: Iterable[str]) -> bool:
    """If so, an endpoint that is a number means an id, and not a position."""
    return any(id.lstrip("-").isdecimal() for id in ids)


def some(names: Iterable[str], most: int = 5) -> str:
    shown = [brief(name) for name in islice(names, most + 1)]
    return ", ".join(shown[:most]) + (", …" if len(shown) > most else "")


def brief(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 80 else text[:79] + "…"
