"""The terms that an element can be found by."""

from hashlib import blake2b
from typing import Literal

from syncledger.authorities.graph.elements import Element


def term(graph: str, facet: Literal["label", "type", "node"], text: str) -> str:
    return blake2b(f"{graph}\0{facet}\0{text}".encode(), digest_size=16).hexdigest()


def terms_of(graph: str, element: Element | None) -> set[str]:
    if element is None:
        return set()
    if element.type is None:
        return {term(graph, "label", label) for label in element.labels or ()}
    return {term(graph, "type", element.type), *(term(graph, "node", node) for node in element.endpoints)}
