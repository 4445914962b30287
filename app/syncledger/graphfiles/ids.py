"""What may be an id, and which of the things that a file says about an edge is its id."""

import json
import re
from collections import Counter

from syncledger.domain import limits
from syncledger.graphfiles.model import Document, GraphFileError, Link, brief, some

_ID = re.compile(f"[^\x00-\x1f\x7f-\x9f]{{1,{limits.ID_LENGTH}}}")


def is_id(text: str) -> bool:
    return bool(_ID.fullmatch(text))


def checked_id(text: str) -> str:
    if not is_id(text):
        raise GraphFileError(f"The id {brief(text)} must have 1 to {limits.ID_LENGTH} characters, and no control ones.")
    return text


def as_id(value: object, where: str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():  # 1 and 1.0 are one node to NetworkX
        return str(int(value))
    if isinstance(value, int | float | list) and value == value:  # a list is NetworkX's tuple; NaN is no id
        return json.dumps(value, ensure_ascii=False)
    raise GraphFileError(f"{where}: {brief(value)} cannot be an id. Use text or a number.")


def is_blank(value: object) -> bool:
    return value is None or value == "" or value != value


def name_edges(document: Document, ignore: bool) -> None:
    """Gives each link its key as its id, or else its attribute `id`. Whichever is not its id stays an attribute."""
    _use_keys(document)
    unnamed = []
    for link in document.links:
        if link.id is None and is_blank(link.attributes.get("id")):
            link.attributes.pop("id", None)
        elif link.id is None:
            link.id = as_id(link.attributes["id"], f"The edge from {brief(link.source)} to {brief(link.target)}")
            unnamed.append(link)
        elif str(link.attributes.get("id", "")) == link.id:
            del link.attributes["id"]
    if not ignore or len({link.id for link in unnamed}) == len(unnamed):
        for link in unnamed:
            del link.attributes["id"]


def _use_keys(document: Document) -> None:
    keyed = _without_counts([link for link in document.links if link.key is not None])
    repeated = [str(key) for key, uses in Counter(link.key for link in keyed).items() if uses > 1]
    for link in keyed:
        if isinstance(link.key, str) and not repeated:
            link.id = link.key
        elif link.attributes.setdefault("key", link.key) != link.key:
            document.dropped.add("the repeated ids of edges that have an attribute 'key'")
    if repeated:
        document.notes.append(f"The edges' ids or keys repeat ({some(repeated)}), so they are kept as 'key'.")


def _without_counts(links: list[Link]) -> list[Link]:
    """NetworkX numbers the edges between each two nodes from 0, which says nothing about them."""
    parallel = Counter((link.source, link.target) for link in links)
    numbers = [link for link in links if str(link.key).isdecimal()]
    if all(float(str(link.key)) < parallel[link.source, link.target] for link in numbers):
        return [link for link in links if not str(link.key).isdecimal()]
    return links
