"""The geometry of the affected part of a graph. The template turns it into SVG, and escapes its text."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from unicodedata import east_asian_width

import msgspec

from syncledger.authorities.graph.elements import Element, Ref
from syncledger.console.layout import arrange
from syncledger.workflow.dossiers import ElementChange
from syncledger.workflow.preview import ChangeKind

MOST_NODES, MOST_EDGES = 12, 16  # more could not be read
NODE_WIDTH, NODE_HEIGHT = 172, 48
COLUMN_GAP, ROW_GAP, MARGIN = 116, 22, 12
_UNTOUCHED = ElementChange("unchanged", None, None)


@dataclass(frozen=True, slots=True)
class Box:
    id: str
    kind: ChangeKind
    caption: str
    labels: str
    x: float
    y: float


@dataclass(frozen=True, slots=True)
class Arrow:
    id: str
    kind: ChangeKind
    caption: str
    path: str
    x: float  # of the caption
    y: float


@dataclass(frozen=True, slots=True)
class Picture:
    boxes: list[Box]
    arrows: list[Arrow]
    drawn: int  # of the elements asked for
    width: float
    height: float
    node_size: tuple[int, int] = NODE_WIDTH, NODE_HEIGHT


_Edge = tuple[str, ChangeKind, Element]
_Point = tuple[float, float]


def draw(refs: Sequence[Ref], changes: Mapping[Ref, ElementChange]) -> Picture | None:
    """As many of `refs` as fit, with the nodes that their edges join."""
    nodes, edges = _as_many_as_fit(refs, changes)
    if not nodes:
        return None
    places = arrange(nodes, [(each.endpoints[0], each.endpoints[1]) for _, _, each in edges])
    boxes = {id: _box(id, changes.get(("node", id), _UNTOUCHED), *places[id]) for id in nodes}
    ports = _ports(edges, boxes)
    arrows = [_arrow(edge, ports[index, 0], ports[index, 1]) for index, edge in enumerate(edges)]

    shown = {("node", id) for id in boxes} | {("edge", arrow.id) for arrow in arrows}
    width = max([box.x + NODE_WIDTH for box in boxes.values()] + [arrow.x + COLUMN_GAP / 2 for arrow in arrows])
    height = max(box.y for box in boxes.values()) + NODE_HEIGHT
    return Picture(list(boxes.values()), arrows, len(shown.intersection(refs)), width + MARGIN, height + MARGIN)


def _as_many_as_fit(refs: Sequence[Ref], changes: Mapping[Ref, ElementChange]) -> tuple[list[str], list[_Edge]]:
    nodes: dict[str, None] = {}
    edges: list[_Edge] = []
    for kind, id in sorted(refs, key=lambda ref: ref[0] == "node"):
        lines = list(_lines(id, changes[kind, id])) if kind == "edge" else []
        needed = dict.fromkeys([id] if kind == "node" else (end for _, _, each in lines for end in each.endpoints))
        if len(nodes | needed) <= MOST_NODES and len(edges) + len(lines) <= MOST_EDGES:
            nodes |= needed
            edges += lines
    return list(nodes), edges


def _lines(id: str, change: ElementChange) -> Iterator[_Edge]:
    before, after = change.before, change.after
    if before and after and before.endpoints != after.endpoints:
        yield from ((id, "removed", before), (id, "added", after))
    elif element := after or before:
        yield id, change.kind, element


def _box(id: str, change: ElementChange, column: int, row: float) -> Box:
    element = change.after or change.before or Element({})
    name = bytes(element.properties.get("name", b""))
    caption = (name.startswith(b'"') and msgspec.json.decode(name, type=str)) or id
    x, y = MARGIN + column * (NODE_WIDTH + COLUMN_GAP), MARGIN + row * (NODE_HEIGHT + ROW_GAP)
    return Box(id, change.kind, _fitted(caption, 16), _fitted(", ".join(element.labels or ()), 21), x, y)


def _ports(edges: Sequence[_Edge], boxes: Mapping[str, Box]) -> dict[tuple[int, int], _Point]:
    """Where each end of each edge meets its node. At one shared point, no arrowhead could be told from another's."""
    sides = defaultdict(list)
    for index, (_, _, element) in enumerate(edges):
        ends = [boxes[id] for id in element.endpoints]
        for end, (near, far) in enumerate((ends, ends[::-1])):
            sides[near.x + NODE_WIDTH * (near.x <= far.x), near.y].append((far.y, index, end))
    return {
        (index, end): (x, top + NODE_HEIGHT * (rank + 0.5) / len(side))
        for (x, top), side in sides.items()
        for rank, (_, index, end) in enumerate(sorted(side))
    }


def _arrow(edge: _Edge, start: _Point, finish: _Point) -> Arrow:
    (id, kind, element), (x1, y1), (x2, y2) = edge, start, finish
    bend = x = (x1 + x2) / 2
    if x1 == x2:  # within a column: out to the right and back
        bend, x = x1 + COLUMN_GAP * 0.6, x1 + COLUMN_GAP / 2
    path = f"M{x1:g} {y1:g}C{bend:g} {y1:g} {bend:g} {y2:g} {x2:g} {y2:g}"
    return Arrow(id, kind, _fitted(element.type or "", 13), path, x, (y1 + y2) / 2)


def _fitted(text: str, room: int) -> str:
    """A Chinese character takes the room of two letters."""
    used = 0
    for index, character in enumerate(text):
        used += 2 if east_asian_width(character) in "WF" else 1
        if used > room:
            return text[: index - 1] + "…"
    return text
