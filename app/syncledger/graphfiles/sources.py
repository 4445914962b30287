"""Which parts of a stored graph one source wrote.

Nothing is stored for this. An import's evidence names its source, and the graph's timeline says which proposals were
applied and in what order, so replaying them shows who wrote each label and value last.
"""

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from syncledger.client import Client
from syncledger.domain.values import canonical
from syncledger.graphfiles.chunks import ref_of
from syncledger.graphfiles.model import Edge, Graph, Node, Ref, some
from syncledger.graphfiles.stored import Track

if TYPE_CHECKING:
    from syncledger.api.views.proposals import GraphOperationView as Operation
    from syncledger.api.views.proposals import ProposalSummaryView

# One thing that is true of an element, and has one writer: that it exists, a label, or a property.
type Fact = tuple[str, str]
type Facts = dict[Fact, object]
_EXISTS = "exists", ""
_ABSENT = object()


class History:
    def __init__(self, client: Client, graph: str, source: str, track: Track) -> None:
        self._client, self._graph, self._source, self._track = client, graph, source, track
        self._evidence, self._operations = cache(client.get_evidence), cache(self._fetch_operations)
        self._applied = [revision["decision_id"] for revision in client.timeline(graph=graph, order="asc")]
        self._proposals: dict[str, str] = {}  # by decision
        self._imports: set[str] = set()  # the source's decisions
        for proposal in client.proposals():
            if (decision := proposal["decision_id"]) and proposal["graph"] == graph:
                self._proposals[decision] = proposal["id"]
                # By the title too, as anyone may cite an import's evidence for a change of their own.
                if proposal["title"].startswith("Import ") and self._is_from_source(proposal):
                    self._imports.add(decision)
        # The last value that the source gave for each fact. Others may have written over it, or first.
        self.written: dict[Ref, Facts] = {}
        for _, operation in self._replay(self._imports):
            self.written.setdefault(ref_of(operation), {}).update(_facts_in(operation))

    def notes(self, wanted: Graph, stored: Graph) -> Iterator[str]:
        if not self.written:
            yield f"The source {self._source!r} has written nothing to this graph yet."
        reverted = [
            f"{ref[1]}: {name}"
            for ref, written in self.written.items()
            if (old := _element(stored, ref)) and (new := _element(wanted, ref))
            for name in old.properties.keys() & new.properties.keys()
            if old.properties[name] != new.properties[name]
            and written.get(("property", name), old.properties[name]) != old.properties[name]
        ]
        if reverted:
            yield f"The file overwrites values that others changed: {len(reverted):,} ({some(sorted(reverted))})."

    def kept(self, wanted: Graph, stored: Graph) -> Graph:
        """The stored graph, without what the source wrote and the file no longer has."""
        lacking = {}
        for ref, written in self.written.items():
            if old := _element(stored, ref):
                new = _element(wanted, ref)
                if facts := (_facts_of(old).keys() - (_facts_of(new) if new else ())) & written.keys():
                    lacking[ref] = facts
        kept, shared = Graph(dict(stored.nodes), dict(stored.edges)), []
        owned = self._owned(lacking)
        for ref, facts in lacking.items():
            kind, id = ref
            old = stored.nodes[id] if kind == "node" else stored.edges[id]
            now = _facts_of(old)
            gone = {fact for fact in facts if _same(owned[ref].get(fact, _ABSENT), now[fact])}
            if gone == now.keys():
                del (kept.nodes if kind == "node" else kept.edges)[id]
            elif _EXISTS in gone:
                shared.append(id)
            elif isinstance(old, Node):
                labels = [label for label in old.labels if ("label", label) not in gone]
                kept.nodes[id] = Node(labels, _properties_without(old, gone))
            else:
                kept.edges[id] = replace(old, properties=_properties_without(old, gone))
        for id, edge in kept.edges.items():
            for end in () if id in wanted.edges else (edge.source, edge.target):
                if end not in kept.nodes and end in stored.nodes:
                    kept.nodes[end] = stored.nodes[end]
                    shared.append(end)
        if shared := sorted(shared):
            wanted.notes.append(
                f"Elements that the file lacks stay, as others have built on them: {len(shared):,} ({some(shared)})."
            )
        return kept

    def _owned(self, refs: dict[Ref, set[Fact]]) -> dict[Ref, Facts]:
        """Of each element, the facts that the source was the last to change."""
        # Whichever takes fewer requests: each proposal that was ever applied, or each element's own timeline.
        few = len(refs) < len(self._applied) - len(self._imports)
        decisions = set(self._decisions_on(refs) if few else self._applied)
        state: dict[Ref, Facts] = {ref: {} for ref in refs}
        owned: dict[Ref, Facts] = {ref: {} for ref in refs}
        for decision, operation in self._replay(decisions):
            if (ref := ref_of(operation)) in refs:
                before = state[ref]
                after = (before if operation["op"].startswith("merge") else {}) | _facts_in(operation)
                for name in operation.get("unset", ()):
                    after.pop(("property", name), None)
                state[ref] = after
                owned[ref] = {
                    fact: value
                    for fact, value in after.items()
                    if (fact in owned[ref] if _same(before.get(fact, _ABSENT), value) else decision in self._imports)
                }
        return owned

    def _decisions_on(self, refs: dict[Ref, set[Fact]]) -> Iterator[str]:
        for kind, id in self._track(refs, "Reading timelines", len(refs)):
            node, edge = (id, None) if kind == "node" else (None, id)
            yield from (each["decision_id"] for each in self._client.timeline(node=node, edge=edge, graph=self._graph))

    def _replay(self, decisions: Container[str]) -> Iterator[tuple[str, Operation]]:
        applied = [id for id in self._applied if id in decisions and id in self._proposals]
        for decision in self._track(applied, "Reading applied proposals", len(applied)):
            yield from ((decision, operation) for operation in self._operations(decision))

    def _fetch_operations(self, decision: str) -> Iterable[Operation]:
        return self._client.get_proposal(self._proposals[decision])["changes"].get("graph", [])

    def _is_from_source(self, proposal: ProposalSummaryView) -> bool:
        for evidence in map(self._evidence, proposal["evidence_ids"][:1]):
            content = evidence["content"]
            if evidence["source"] == self._source and isinstance(content, dict):
                return mark_of(str(content.get("digest"))) in proposal["title"]
        return False


def mark_of(digest: str) -> str:
    """In the title of each proposal that an import files."""
    return f"({digest[:19]})"


def _element(graph: Graph, ref: Ref) -> Node | Edge | None:
    return graph.nodes.get(ref[1]) if ref[0] == "node" else graph.edges.get(ref[1])


def _facts_of(element: Node | Edge) -> Facts:
    facts: Facts = {("property", name): value for name, value in element.properties.items()}
    if isinstance(element, Edge):
        return facts | {_EXISTS: element.shape}
    return facts | {_EXISTS: True} | {("label", label): True for label in element.labels}


def _facts_in(operation: Operation) -> Facts:
    if operation["op"].startswith("delete"):
        return {}
    properties = operation.get("properties", {})
    if "source" in operation:
        return _facts_of(Edge(operation["source"], operation["target"], operation["type"], properties))
    return _facts_of(Node(operation.get("labels", []), properties))


def _properties_without(element: Node | Edge, facts: set[Fact]) -> dict[str, object]:
    return {name: value for name, value in element.properties.items() if ("property", name) not in facts}


def _same(old: object, new: object) -> bool:
    return old is not _ABSENT and canonical(old) == canonical(new)
