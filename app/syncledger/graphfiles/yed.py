"""What yEd keeps inside its drawings: the labels that people typed, and the web edition's tags."""

from collections.abc import Container, Iterator
from xml.etree.ElementTree import Element

import msgspec

from syncledger.graphfiles.model import Attributes

_NAMESPACES = "{http://www.yworks.com/"
_WITH_LABELS = "NodeLabels", "EdgeLabels"


def wrote(element: Element) -> bool:
    return element.tag.startswith(_NAMESPACES)


def declared(key: Element) -> bool:
    """Whether a <key> is yEd's own, and not for a property of the user's."""
    uris = (text for name, text in key.items() if name.endswith("}attr.uri"))
    return "yfiles.type" in key.attrib or any("yworks.com" in uri for uri in uris)


def attributes(name: str, data: Element, taken: Container[str], dropped: set[str]) -> Attributes:
    """Labels become `label`, `label_2` and so on, or `yed_label` where the user has a property of that name."""
    if name == "UserTags" and (tags := data.findtext("{*}Json")):
        return {name: msgspec.json.decode(tags)}
    if name not in _WITH_LABELS:
        dropped.add(f"yEd's {name!r}" + ", except for labels" * name.endswith("graphics"))
    # A view state has the labels that a group shows while it is folded.
    texts = () if name.endswith("ViewState") else (text for text in _labels(data) if text.strip())
    labels = {"label" if place == 1 else f"label_{place}": text for place, text in enumerate(texts, 1)}
    return {f"yed_{name}" if name in taken else name: text for name, text in labels.items()}


def _labels(element: Element) -> Iterator[str]:
    if element.tag.endswith("}Realizers"):  # a group has one look while open and one while folded
        active = int(element.get("active", 0))
        for look in element[active : active + 1]:
            yield from _labels(look)
    elif element.tag.endswith("}Label"):  # the web edition's. It puts {} before text that starts with a brace
        yield element.findtext("{*}Label.Text") or element.get("Text", "").removeprefix("{}")
    elif element.tag.endswith("Label"):
        yield element.text or ""
    else:
        for child in element:
            yield from _labels(child)
