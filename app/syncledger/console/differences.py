"""An element's before and after, field by field."""

from dataclasses import dataclass

from syncledger.authorities.graph.elements import Element
from syncledger.domain.values import canonical
from syncledger.workflow.dossiers import ElementChange


@dataclass(frozen=True, slots=True)
class Difference:
    """Values are JSON, so that 1 and "1" differ. None is a field that is absent."""

    name: str
    is_property: bool  # a property may be called "labels" too
    before: str | None
    after: str | None


def differences(change: ElementChange) -> list[Difference]:
    """Only the fields that differ."""
    before, after = _fields(change.before), _fields(change.after)
    named = ((key, before.get(key), after.get(key)) for key in before | after)
    unset = [Difference(name, True, None, None) for name in change.unset]
    return [Difference(*key, old, new) for key, old, new in named if old != new] + unset


def _fields(element: Element | None) -> dict[tuple[str, bool], str]:
    if element is None:
        return {}
    if element.endpoints:
        own = {("joins", False): "{} – {} → {}".format(*map(_json, (element.source, element.type, element.target)))}
    else:
        own = {("labels", False): ", ".join(map(_json, element.labels))} if element.labels else {}
    return own | {(name, True): _json(value) for name, value in element.properties.items()}


def _json(value: object) -> str:
    return canonical(value).decode()
