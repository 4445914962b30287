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
    def shape(self) -> tuple[str | None, str | None, str | None]:
        return self.source, self.target, self.type

    def applied_to(self, element: Element | None) -> Element | None:
        if self.op in ("delete_node", "delete_edge"):
            return None
        properties, labels = self.properties or {}, self.labels or ()
        if self.merges and element:
            properties, labels = element.properties | properties, (*(element.labels or ()), *labels)
            for name in self.unset or ():
                properties.pop(name, None)
        if self.type is None:
            return Element(properties, labels=tuple(dict.fromkeys(labels)))
        return Element(properties, source=self.source, target=self.target, type=self.type)


def by_element(operations: Iterable[Operation]) -> dict[Ref, list[tuple[int, Operation]]]:
    """Each element's operations with their places in the proposal."""
    grouped: dict[Ref, list[tuple[int, Operation]]] = {}
    for index, operation in enumerate(operations):
        grouped.setdefault(operation.ref, []).append((index, operation))
    return grouped


def fingerprint_or_none(value: Element | Raw | None) -> str | None:
    return None if value is None else fingerprint_of(value)
