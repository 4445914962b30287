"""An element's before and after, field by field."""

from dataclasses import dataclass

from syncledger.authorities.graph.elements import Element
from syncledger.domain.values import canonical
from syncledger.workflow.dossiers import ElementChange


@dataclass(frozen=True, slots=True)
class Difference:
    """Values are JSON, so that 1 and "1" differ. None is a field that is absent."""

    name: str
    is_property: bool  # a property may be called "type" or "labels" too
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
    own = {(name, False): getattr(element, name) for name in ("labels", "type", "source", "target")}
    fields = {key: value for key, value in own.items() if value}
    fields |= {(name, True): value for name, value in element.properties.items()}
    return {key: canonical(value).decode() for key, value in fields.items()}
