"""Shows a reviewer what a proposal would do."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from syncledger.cli.output import fields, say
from syncledger.domain.problems import AuthorityUnavailable
lazy from syncledger.domain.projects import BUNDLED, FOUNDATION  # loads msgspec, which `--help` does without

if TYPE_CHECKING:
    from syncledger.api.views.proposals import ElementPreviewView, PreviewView, ProposalView
    from syncledger.client import Client

MOST_ITEMS = 20
LONGEST_VALUE = 300
_SIGNS = {"added": "+", "changed": "~", "removed": "-"}
_COLOURS = {"+": "green", "~": "yellow", "-": "red", "!": "red"}


def preview_of(client: Client, proposal: ProposalView) -> PreviewView | None:
    """None if it is closed, or if the Graph is down, which must not stop a review."""
    try:
        return client.preview(proposal["id"]) if proposal["status"] == "open" else None
    except AuthorityUnavailable:
        return None


class Showing:
    def __init__(self, client: Client, full: bool, err: bool = False) -> None:
        self._client, self._full, self._err = client, full, err

    def proposal(self, proposal: ProposalView) -> None:
        view: dict[str, Any] = dict(proposal)
        always = "id", "title", "status", "author", "created_at", "graph", "scope", "fingerprint"
        if_set = "decision_id", "superseded_by", "withdrawal", "refreshes", "compensates"
        fields({name: view[name] for name in (*always, *filter(view.get, if_set))}, self._err)
        preview = preview_of(self._client, proposal)
        change = self._previewed(preview) if preview else self._as_filed(proposal)
        for line in ("", *self._evidence(proposal), "", *change, *self._further(proposal)):
            say(line, _COLOURS.get(line[:1]), self._err)

    def _evidence(self, proposal: ProposalView) -> Iterator[str]:
        ids = proposal["evidence_ids"]
        for evidence in map(self._client.get_evidence, self._first(ids)):
            source = "" if evidence["source"] is None else f" from {self._value(evidence['source'])}"
            yield f"evidence {evidence['id']}{source}: {self._value(evidence['content'])}"
        yield from self._rest(ids, "pieces of evidence")

    def _previewed(self, preview: PreviewView) -> Iterator[str]:
        if counts := Counter(f"{each['kind']}s {each['change']}" for each in preview["elements"]):
            yield ", ".join(f"{what}: {count:,}" for what, count in sorted(counts.items()))
        # What destroys most comes first, so that a long list of additions cannot hide it.
        changed = [each for change in reversed(_SIGNS) for each in preview["elements"] if each["change"] == change]
        for element in self._first(changed):
            yield from self._element(element)
        yield from self._rest(changed, "elements")
        for memory in self._first(preview["memories"]):
            before = memory["before"] or ("unknown" if FOUNDATION in preview["unchecked"] else "absent")
            yield f"~ memory {self._value(memory['id'])}: {before} -> {memory['after']}"
            yield f"    {self._value(memory['content'])}"
        yield from self._rest(preview["memories"], "memories")
        yield from (f"! stale ({each['reason']}): {each['detail']}" for each in self._first(preview["stale"]))
        yield from self._rest(preview["stale"], "stale values")
        yield from (f"! would be degraded ({each['reason']}): {each['detail']}" for each in preview["warnings"])
        for name in preview["unchecked"]:
            why = "cannot be asked beforehand" if name in preview["further"] else "is down"
            yield f"! {name} {why}, so its part could not be checked"

    def _as_filed(self, proposal: ProposalView) -> Iterator[str]:
        if proposal["status"] == "open":
            yield "! graph is down, so these are the operations as filed"
        operations = [*proposal["changes"].get("graph", ()), *proposal["changes"].get("foundation", ())]
        yield from map(self._value, self._first(operations))
        yield from self._rest(operations, "operations")

    def _further(self, proposal: ProposalView) -> Iterator[str]:
        changes: dict[str, Any] = dict(proposal["changes"])
        for name in (name for name in changes if name not in BUNDLED):
            parts = changes[name] if isinstance(changes[name], list) else [changes[name]]
            yield f"~ {name}, as filed: it is checked only when it is applied"
            yield from (f"    {self._value(part)}" for part in self._first(parts))
            yield from self._rest(parts, f"parts of the change for {name}")

    def _element(self, element: ElementPreviewView) -> Iterator[str]:
        yield f"{_SIGNS[element['change']]} {element['kind']} {self._value(element['id'])}"
        before, after = _flat(element["before"]), _flat(element["after"])
        for name in before | after:
            values = [side.get(name, "absent") for side in (before, after)]
            if element["change"] != "changed":
                yield f"    {name}: {self._cut(values[element['change'] == 'added'])}"
            elif values[0] != values[1]:
                yield f"    {name}: {' -> '.join(map(self._cut, values))}"

    def _first[T](self, items: Sequence[T]) -> Sequence[T]:
        return items if self._full else items[:MOST_ITEMS]

    def _rest(self, items: Sequence[object], what: str) -> Iterator[str]:
        if hidden := len(items) - len(self._first(items)):
            yield f"… and {hidden:,} more {what}, which --full shows"

    def _value(self, value: object) -> str:
        return self._cut(_json(value))

    def _cut(self, text: str) -> str:
        hidden = 0 if self._full else len(text) - LONGEST_VALUE
        return f"{text[:LONGEST_VALUE]}… ({hidden:,} more characters, which --full shows)" if hidden > 0 else text


def _flat(value: Any) -> dict[str, str]:
    """A property's name is quoted, so that none can pass for the labels or an endpoint."""
    if value is None:
        return {}
    shape = {name: _json(each) for name, each in value.items() if name != "properties" and each}
    return shape | {_json(name): _json(each) for name, each in value["properties"].items()}


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
