"""Files the difference between a file and a stored graph as ordinary proposals."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING

from syncledger.client import Client
from syncledger.domain.values import fingerprint, fingerprint_of
from syncledger.graphfiles.chunks import Chunk, pack, ref_of
from syncledger.graphfiles.difference import Difference
from syncledger.graphfiles.matching import fit
from syncledger.graphfiles.model import Choices, Graph
from syncledger.graphfiles.sources import History, mark_of
from syncledger.graphfiles.stored import Track, fetch

if TYPE_CHECKING:
    from syncledger.api.views.proposals import GraphOperationView as Operation


@dataclass(frozen=True, slots=True)
class Origin:
    """The evidence for an import."""

    file: str
    digest: str
    size: int
    source: str | None

    @classmethod
    def of(cls, name: str, data: bytes, source: str | None) -> Origin:
        return cls(name.encode(errors="replace").decode(), fingerprint(data), len(data), source)

    @property
    def mark(self) -> str:
        """By this, a later import of the same file finds what has not reached the graph yet."""
        return mark_of(self.digest)


@dataclass(slots=True)
class Plan:
    origin: Origin
    graph: str
    counts: dict[str, dict[str, int]]
    notes: list[str]
    chunks: list[Chunk] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)  # open proposals that hold part of the difference already
    approved: list[str] = field(default_factory=list)  # the same, but decided and on their way to the graph
    evidence_id: str | None = None


def draw_up(
    client: Client,
    origin: Origin,
    wanted: Graph,
    graph: str,
    prune: bool,
    choices: Choices,
    track: Track,
) -> Plan:
    """Changes nothing. Whatever is wrong with the file is raised here, before anything is filed."""
    # Before the graph is read, or one approved in between would be in neither.
    earlier = list(dict.fromkeys(_earlier_parts(client, origin, graph)))
    stored, revision = fetch(client, graph, track)
    if revision == 0:
        wanted.notes.insert(0, f"The graph {graph!r} is new: nothing has been written to it yet.")
    kept = Graph() if prune else stored
    if origin.source:
        history = History(client, graph, origin.source, track)
        # Of parallel edges, one with no id is then matched with the source's own.
        stored.edges = dict(sorted(stored.edges.items(), key=lambda item: ("edge", item[0]) not in history.written))
        fit(wanted, stored, choices)
        wanted.notes += history.notes(wanted, stored)
        kept = history.kept(wanted, stored) if prune else stored
    else:
        fit(wanted, stored, _trusting(choices) if prune else choices)
    difference = Difference(wanted, stored, kept)
    plan = Plan(origin, graph, difference.counts, wanted.notes)

    owed = {ref_of(operation): operation for operation in difference.operations()}
    for proposal in map(client.get_proposal, track(earlier, "Reading earlier proposals", len(earlier))):
        if origin.source and client.get_evidence(proposal["evidence_ids"][0])["source"] != origin.source:
            continue
        filed = proposal["changes"].get("graph", [])
        covered = [ref for each in filed if (ref := ref_of(each)) in owed and _essence(owed[ref]) == _essence(each)]
        for ref in covered:
            owed.pop(ref, None)
        if covered:
            (plan.approved if proposal["decision_id"] else plan.waiting).append(proposal["id"])
            plan.evidence_id = proposal["evidence_ids"][0]
    plan.chunks = pack(owed.values(), difference.needs, cache(difference.stored_size))
    plan.notes += _warnings(client, plan)
    return plan


def file(client: Client, plan: Plan, track: Track) -> list[str]:
    """Returns the proposals' ids. If it is interrupted, a new plan has just the rest."""
    if not plan.chunks:
        return []
    origin = plan.origin
    if plan.evidence_id is None or client.get_evidence(plan.evidence_id)["withdrawal"]:
        content = {"file": origin.file, "digest": origin.digest, "bytes": origin.size}
        plan.evidence_id = client.add_evidence(content, origin.source or origin.file)["id"]
    ids, earlier = [], len(plan.waiting) + len(plan.approved)
    for part, chunk in enumerate(track(plan.chunks, "Filing proposals", len(plan.chunks)), earlier + 1):
        title = f"Import {origin.file} {origin.mark}, part {part} of {earlier + len(plan.chunks)}"
        proposal = client.propose(
            title + ", after the earlier parts" * chunk.after_earlier,
            evidence_ids=[plan.evidence_id],
            changes={"graph": list(chunk.operations.values())},
            graph=plan.graph,
        )
        ids.append(proposal["id"])
    return ids


def _trusting(choices: Choices) -> Choices:
    """Where the file replaces the whole graph, an id that is reused can mix nothing up."""
    return replace(choices, node_ids="trust", edge_ids="trust")


def _earlier_parts(client: Client, origin: Origin, graph: str) -> Iterator[str]:
    """The file's proposals that may still reach the graph."""
    mine = client.me()["subject"], graph
    for proposal in client.proposals(status="open"):
        if (proposal["author"], proposal["graph"]) == mine and origin.mark in proposal["title"]:
            yield proposal["id"]
    for decision in client.decisions(status="pending"):
        if decision["frozen"]["graph"] == graph and origin.mark in decision["title"] and not decision["cancellation"]:
            yield decision["frozen"]["proposal_id"]


def _essence(operation: Operation) -> str:
    """The service fills in empty fields."""
    return fingerprint_of({name: value for name, value in operation.items() if value})


def _warnings(client: Client, plan: Plan) -> Iterator[str]:
    if any(chunk.after_earlier for chunk in plan.chunks):
        yield "A node to delete has more edges than one proposal can hold, so approve the parts in order."
    if len(plan.chunks) > 1 and client.get_project()["policy"]["baseline"] == "graph":
        yield "The project's baseline policy is 'graph', so refresh each part after the one before it is approved."
