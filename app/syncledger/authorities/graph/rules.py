"""What a change does to a graph, and when it no longer may."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import nsmallest
from typing import Literal

import msgspec
from msgspec import Struct

from syncledger.authorities.graph.elements import (
    Element,
    Kind,
    Operation,
    Ref,
    by_element,
    fingerprint_or_none,
    result_of,
)
from syncledger.domain.outcomes import NOT_REFRESHABLE, Refusal
from syncledger.domain.problems import GraphBaselineChanged
from syncledger.domain.proposals import Baseline
from syncledger.domain.values import canonical, fingerprint_of

ELEMENT_BYTES = 16 * 1024 * 1024
# What one change may load. Twice what it may name when filed: a compensation also names what its original added.
LOADED_BYTES = 2 * ELEMENT_BYTES
EDGES_NAMED = 10  # of those that keep a node from being deleted

_TOO_LARGE = "it would grow past 16 MiB. Keep large values outside the graph, or spread them over several elements"
_TOO_MUCH = "The elements that this names have grown past 32 MiB together. Split the proposal."


class Expected(Struct, frozen=True, omit_defaults=True):
    """What a change would overwrite in one element, when it was filed. A fingerprint of None means absent."""

    existed: bool = False
    element: str | None = None  # for an upsert or a delete
    properties: dict[str, str | None] | None = None  # for merges alone


class GraphChange(Struct, frozen=True):
    operations: list[Operation]
    expected: dict[Kind, dict[str, Expected]]


read_change = msgspec.json.Decoder(GraphChange).decode


class Transition(Struct, frozen=True):
    before: Element | None
    after: Element | None

    @property
    def change(self) -> Literal["added", "changed", "removed", "unchanged"]:
        if self.before == self.after:
            return "unchanged"
        return "added" if self.before is None else "removed" if self.after is None else "changed"


class Objection(Struct, frozen=True):
    pointer: str
    detail: str
    hopeless: bool = False  # it is refused when filed
    refreshable: bool = False  # the same operations on today's baseline would not meet it


@dataclass(slots=True)
class Needs:
    """What must be loaded to judge some changes."""

    elements: set[Ref] = field(default_factory=set)
    endpoints: set[str] = field(default_factory=set)
    deleted_nodes: set[str] = field(default_factory=set)

    def add(self, operations: Iterable[Operation]) -> Needs:
        for operation in operations:
            self.elements.add(operation.ref)
            if operation.source is not None and operation.target is not None:
                self.endpoints.update((operation.source, operation.target))
            elif operation.op == "delete_node":
                self.deleted_nodes.add(operation.id)
        return self


@dataclass(slots=True)
class Neighbourhood:
    """The part of one graph that was loaded."""

    revision: int
    elements: dict[Ref, Element]
    nodes: set[str]  # known to exist
    edges_at: dict[str, set[str]]  # for nodes to delete: their edges that the changes name, and a few others
    sizes: dict[Ref, int] = field(default_factory=dict)  # as stored
    unread: set[Ref] = field(default_factory=set)  # stored, but too large to load with the rest

    def sizes_under(self, operations: Iterable[Operation]) -> list[int]:
        """Of the stored elements that these would overwrite."""
        return [self.sizes[ref] for ref in {operation.ref for operation in operations} & self.sizes.keys()]

    def advance(self, transitions: Mapping[Ref, Transition]) -> None:
        self.revision += 1
        for (kind, id), transition in transitions.items():
            if transition.after is None:
                self.elements.pop((kind, id), None)
            else:
                self.elements[kind, id] = transition.after
            if kind == "node":
                (self.nodes.add if transition.after else self.nodes.discard)(id)
            elif self.edges_at:
                for node in transition.before.endpoints if transition.before else ():
                    self.edges_at.get(node, set()).discard(id)
                for node in transition.after.endpoints if transition.after else ():
                    self.edges_at.get(node, set()).add(id)


def draw_up(
    operations: list[Operation], elements: Mapping[Ref, Element], revision: int
) -> tuple[GraphChange, Baseline]:
    """Binds operations to the values that they would overwrite in `elements`."""
    expected: dict[Kind, dict[str, Expected]] = {"node": {}, "edge": {}}
    for (kind, id), steps in by_element(operations).items():
        element = elements.get((kind, id))
        if all(operation.merges for _, operation in steps):
            now = element.properties if element else {}
            names = (name for _, each in steps for name in (*(each.properties or ()), *(each.unset or ())))
            values = {name: fingerprint_or_none(now.get(name)) for name in names}
            expected[kind][id] = Expected(element is not None, properties=values)
        else:
            expected[kind][id] = Expected(element is not None, element=fingerprint_or_none(element))
    return GraphChange(operations, expected), Baseline(revision, fingerprint_of(expected))


def judge(
    change: GraphChange, graph: Neighbourhood, exact_revision: int | None = None
) -> tuple[dict[Ref, Transition], list[Objection]]:
    """Each named element before and after, and every reason why the change may not be applied."""
    steps_of = by_element(change.operations)
    if graph.unread and not graph.unread.isdisjoint(steps_of):
        return {}, [Objection("/changes/graph", _TOO_MUCH, hopeless=True)]

    objections = []
    if exact_revision is not None and graph.revision != exact_revision:
        detail = f"The graph is at revision {graph.revision}, not {exact_revision}."
        objections.append(Objection("/baseline", detail, refreshable=True))

    transitions = {}
    for ref, steps in steps_of.items():
        before = graph.elements.get(ref)
        shape = before and before.shape
        for step in steps:
            operation = step[1]
            if shape and operation.merges and shape != operation.shape:
                objections.append(_objection(step, "the edge has other endpoints or another type", hopeless=True))
            shape = None if operation.deletes else operation.shape
        after = result_of(steps, before)
        transitions[ref] = Transition(before, after)
        if moved := _moved(change.expected[ref[0]][ref[1]], before, after):
            objections.append(_objection(steps[0], moved, refreshable=True))
        if _outgrows(before, after):
            objections.append(_objection(steps[-1], _TOO_LARGE, hopeless=True))

    # Judged on the result, so the order of a proposal's operations on different elements does not matter.
    for (kind, id), transition in transitions.items():
        if kind == "edge" and transition.after:
            for end, node in zip(("source", "target"), transition.after.endpoints, strict=True):
                own = transitions.get(("node", node))
                if not (own.after if own else node in graph.nodes):
                    fault = f"its {end} {node!r} is neither in the graph nor left there by this proposal"
                    objections.append(_objection(steps_of[kind, id][-1], fault, f"/{end}", hopeless=True))
        elif kind == "node" and transition.after is None:
            left = (edge for edge in graph.edges_at.get(id, ()) if ("edge", edge) not in transitions)
            if edges := ", ".join(map(repr, nsmallest(EDGES_NAMED, left))):
                fault = f"the node still has edges, including {edges}. File a proposal that deletes its edges too"
                objections.append(_objection(steps_of[kind, id][-1], fault))
    return transitions, objections


def refusal_for(objections: Sequence[Objection]) -> Refusal:
    """One that would outlast a refresh comes first, or the advice would be to refresh in vain."""
    worst = min(objections, key=lambda each: each.refreshable)
    return Refusal("stale", GraphBaselineChanged.code, worst.detail, None if worst.refreshable else NOT_REFRESHABLE)


def inverse(operations: Sequence[Operation], transitions: Mapping[Ref, Transition]) -> list[Operation]:
    """Operations that put back what these changed. A merge is undone by a merge, which spares others' properties."""
    undo = []
    for (kind, id), steps in by_element(operations).items():
        if (transition := transitions.get((kind, id))) is None:
            continue
        before, after = transition.before, transition.after
        if before is None:
            undo.append(Operation("delete_node" if kind == "node" else "delete_edge", id))
        elif after and after.labels == before.labels and all(operation.merges for _, operation in steps):
            old = {name: value for name, value in before.properties.items() if after.properties.get(name) != value}
            new = tuple(name for name in after.properties if name not in before.properties)
            undo.append(Operation("merge_node" if kind == "node" else "merge_edge", id, None, *before.shape, old, new))
        else:
            undo.append(
                Operation(
                    "upsert_node" if kind == "node" else "upsert_edge",
                    id,
                    before.labels,
                    *before.shape,
                    before.properties,
                )
            )
    return undo


def _moved(expected: Expected, before: Element | None, after: Element | None) -> str | None:
    """A value that is already what the change would write has not moved."""
    if expected.properties is None:
        return None if before == after or fingerprint_or_none(before) == expected.element else "it has changed"
    if before is None or after is None:
        return "it has been deleted" if expected.existed else None
    for name, filed in expected.properties.items():
        value = before.properties.get(name)
        if value != after.properties.get(name) and fingerprint_or_none(value) != filed:
            return f"its property {name!r} has changed"
    return None


def _outgrows(before: Element | None, after: Element | None) -> bool:
    """An element that is already past the limit may still shrink."""
    size = len(canonical(after))
    return size > ELEMENT_BYTES and size > len(canonical(before))


def _objection(step: tuple[int, Operation], fault: str, field: str = "", **outlook: bool) -> Objection:
    index, operation = step
    detail = f"Graph operation {index + 1} ({operation.op} {operation.id!r}): {fault}."
    return Objection(f"/changes/graph/{index}{field}", detail, **outlook)
