"""Graphs and their elements."""

from datetime import datetime
from typing import Any, TypedDict, cast

from syncledger.authorities.graph.elements import Element
from syncledger.authorities.graph.reader import Revision, Stored


class GraphView(TypedDict):
    revision: int
    node_count: int
    edge_count: int


class NodeValue(TypedDict):
    labels: list[str]
    properties: dict[str, Any]


class EdgeValue(TypedDict):
    source: str
    target: str
    type: str
    properties: dict[str, Any]


class NodeView(NodeValue):
    id: str
    decision_id: str


class EdgeView(EdgeValue):
    id: str
    decision_id: str


class RevisionView(TypedDict):
    revision: int
    decision_id: str
    replay_id: str
    at: datetime


def node_view(node: Stored) -> NodeView:
    value = node.value
    return {
        "id": node.id,
        "labels": list(value.labels or ()),
        "properties": value.properties,
        "decision_id": node.decision_id,
    }


def edge_view(edge: Stored) -> EdgeView:
    source, target, type = map(str, edge.value.shape)
    return {
        "id": edge.id,
        "source": source,
        "target": target,
        "type": type,
        "properties": edge.value.properties,
        "decision_id": edge.decision_id,
    }


def value_view(element: Element | None) -> NodeValue | EdgeValue | None:
    return cast("NodeValue | EdgeValue | None", element)


def revision_view(revision: Revision) -> RevisionView:
    return cast(RevisionView, revision)
