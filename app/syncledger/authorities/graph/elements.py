"""Nodes, edges, and the operations on them. Property values stay the bytes that they were filed as."""

from collections.abc import Iterable
from typing import Literal, get_args

from msgspec import Raw, Struct

from syncledger.domain.values import fingerprint_of

Kind = Literal["node", "edge"]
Ref = tuple[Kind, str]
Op = Literal["upsert_node", "merge_node", "delete_node", "upsert_edge", "merge_edge", "delete_edge"]
_KINDS: dict[Op, Kind] = {op: "node" if op.endswith("node") else "edge" for op in get_args(Op)}


class Element(Struct, frozen=True, omit_defaults=True):
    properties: dict[str, Raw]
    labels: tuple[str, ...] | None = None
    source: str | None = None
    target: str | None = None
    type: str | None = None

    @property
    def shape(self) -> tuple[str | None, str | None, str | None]:
        return self.source, self.target, self.type

    @property
    def endpoints(self) -> tuple[str, ...]:
        return () if self.source is None or self.target is None else (self.source, self.target)


class Operation(Struct, frozen=True, omit_defaults=True):
    op: Op
    id: str
    labels: tuple[str, ...] | None = None
    source: str | None = None
    target: str | None = None
    type: str | None = None
    properties: dict[str, Raw] | None = None
    unset: tuple[str, ...] | None = None

    @property
    def ref(self) -> Ref:
        return _KINDS[self.op], self.id

    @property
    def merges(self) -> bool:
        return self.op in ("merge_node", "merge_edge")

    @property
    def deletes(self) -> bool:
        return self.op in ("delete_node", "delete_edge")

    @property
    def shape(self) -> tuple[str | None, str | None, str | None]:
        return self.source, self.target, self.type


Steps = list[tuple[int, Operation]]  # one element's operations, with their places in the proposal


def by_element(operations: Iterable[Operation]) -> dict[Ref, Steps]:
    grouped: dict[Ref, Steps] = {}
    for index, operation in enumerate(operations):
        grouped.setdefault(operation.ref, []).append((index, operation))
    return grouped


def result_of(steps: Steps, before: Element | None) -> Element | None:
    last = steps[-1][1]
    if last.deletes:
        return None
    # Changed in place: a copy for each step would make many merges into one element quadratic.
    properties, labels = (dict(before.properties), list(before.labels or ())) if before else ({}, [])
    for _, operation in steps:
        if not operation.merges:
            properties, labels = {}, []
        properties.update(operation.properties or ())
        labels += operation.labels or ()
        for name in operation.unset or ():
            properties.pop(name, None)
    if last.type is None:
        return Element(properties, labels=tuple(dict.fromkeys(labels)))
    return Element(properties, source=last.source, target=last.target, type=last.type)


def fingerprint_or_none(value: Element | Raw | None) -> str | None:
    return None if value is None else fingerprint_of(value)
