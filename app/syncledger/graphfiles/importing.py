"""Files the difference between a file and a stored graph as ordinary proposals."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from syncledger.client import Client
from syncledger.domain.values import fingerprint, fingerprint_of
from syncledger.graphfiles.chunks import Chunk, pack, ref_of
from syncledger.graphfiles.difference import Difference
from syncledger.graphfiles.matching import Dangling, EdgeIds, fit
from syncledger.graphfiles.model import Graph
from syncledger.graphfiles.stored import Track, fetch

if TYPE_CHECKING:
    from syncledger.api.views.proposals import GraphOperationView as Operation


@dataclass(frozen=True, slots=True)
class Source:
    """The evidence for an import."""

    file: str
    digest: str
    size: int

    @classmethod
    def of(cls, name: str, data: bytes) -> Source:
        return cls(name.encode(errors="replace").decode(), fingerprint(data), len(data))

    @property
    def mark(self) -> str:
        """In each title, by which a later import of the same file finds what has not reached the graph yet."""
        return f"({self.digest[:19]})"


@dataclass(slots=True)
class Plan:
    source: Source
    graph: str
    counts: dict[str, dict[str, int]]
    notes: list[str]
    chunks: list[Chunk] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)  # open proposals that hold part of the difference already
    approved: list[str] = field(default_factory=list)  # the same, but decided and on their way to the graph
    evidence_id: str | None = None


def draw_up(
    client: Client,
    source: Source,
    wanted: Graph,
    graph: str,
    prune: bool,
    dangling: Dangling,
    edge_ids: EdgeIds,
    track: Track,
) -> Plan:
    """Changes nothing. Whatever is wrong with the file is raised here, before anything is filed."""
    # Before the graph is read, or one approved in between would be in neither.
    earlier = list(dict.fromkeys(_earlier_parts(client, source, graph)))
    stored, _ = fetch(client, graph, track)
    fit(wanted, stored, dangling, "trust" if prune and edge_ids == "check" else edge_ids)
    difference = Difference(wanted, stored, prune)
    plan = Plan(source, graph, difference.counts, wanted.notes)

    owed = {ref_of(operation): operation for operation in difference.operations()}
    for proposal in map(client.get_proposal, track(earlier, "Reading earlier proposals", len(earlier))):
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
    source = plan.source
    if plan.evidence_id is None or client.get_evidence(plan.evidence_id)["withdrawal"]:
        content = {"file": source.file, "digest": source.digest, "bytes": source.size}
        plan.evidence_id = client.add_evidence(content, source.file)["id"]
    ids, earlier = [], len(plan.waiting) + len(plan.approved)
    for part, chunk in enumerate(track(plan.chunks, "Filing proposals", len(plan.chunks)), earlier + 1):
        title = f"Import {source.file} {source.mark}, part {part} of {earlier + len(plan.chunks)}"
        proposal = client.propose(
            title + ", after the earlier parts" * chunk.after_earlier,
            evidence_ids=[plan.evidence_id],
            changes={"graph": list(chunk.operations.values())},
            graph=plan.graph,
        )
        ids.append(proposal["id"])
    return ids


def _earlier_parts(client: Client, source: Source, graph: str) -> Iterator[str]:
    """The file's proposals that may still reach the graph."""
    mine = client.me()["subject"], graph
    for proposal in client.proposals(status="open"):
        if (proposal["author"], proposal["graph"]) == mine and source.mark in proposal["title"]:
            yield proposal["id"]
    for decision in client.decisions(status="pending"):
        if decision["frozen"]["graph"] == graph and source.mark in decision["title"] and not decision["cancellation"]:
            yield decision["frozen"]["proposal_id"]


def _essence(operation: Operation) -> str:
    """The service fills in empty fields."""
    return fingerprint_of({name: value for name, value in operation.items() if value})


def _warnings(client: Client, plan: Plan) -> Iterator[str]:
    if any(chunk.after_earlier for chunk in plan.chunks):
        yield "A node to delete has more edges than one proposal can hold, so approve the parts in order."
    if len(plan.chunks) > 1 and client.get_project()["policy"]["baseline"] == "graph":
        yield "The project's baseline policy is 'graph', so refresh each part after the one before it is approved."
