"""The terms that an element can be found by."""

from hashlib import blake2b
from typing import Literal

from syncledger.authorities.graph.elements import Element


def term(project: str, graph: str, facet: Literal["label", "type", "node"], text: str) -> str:
    return blake2b(f"{project}\0{graph}\0{facet}\0{text}".encode(), digest_size=16).hexdigest()


def terms_of(project: str, graph: str, element: Element | None) -> set[str]:
    if element is None:
        return set()
    if element.type is None:
        return {term(project, graph, "label", label) for label in element.labels or ()}
    return {
        term(project, graph, "type", element.type),
        *(term(project, graph, "node", node) for node in element.endpoints),
    }
