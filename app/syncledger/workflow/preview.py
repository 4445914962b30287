"""What approving a proposal would do right now."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Raw

from syncledger.authorities.foundation import rules as foundation
from syncledger.authorities.foundation.leases import held_by_another
from syncledger.authorities.foundation.memories import Memories, SizedHead
from syncledger.authorities.graph import rules as graph
from syncledger.authorities.graph.elements import Ref
from syncledger.authorities.graph.reader import GraphReader
from syncledger.db.database import Database
from syncledger.db.failures import StoreFailure
from syncledger.domain.frozen import replay_id_of
from syncledger.domain.problems import EvidenceWithdrawn, GraphBaselineChanged, Overloaded
from syncledger.domain.projects import FOUNDATION, GRAPH
from syncledger.domain.proposals import Proposal
from syncledger.ledger import evidence, projects
from syncledger.workflow.link import Link
from syncledger.workflow.proposals import Filed

ChangeKind = Literal["added", "changed", "removed", "unchanged"]


@dataclass(frozen=True, slots=True)
class Staleness:
    pointer: str
    reason: str
    detail: str
    refreshable: bool = False


@dataclass(frozen=True, slots=True)
class Obstacle:
    """What would leave an approval `degraded` until somebody mends it."""

    authority: str
    reason: str
    detail: str


@dataclass(frozen=True, slots=True)
class MemoryMove:
    id: str
    op: foundation.Op
    content: Raw
    before: foundation.MemoryState | None  # None if there is no such memory, or Foundation is unchecked
    after: foundation.MemoryState


@dataclass(slots=True)
class Preview:
    proposal: Proposal
    further: Mapping[str, Raw]  # as filed: only their own authorities can check them, when they apply them
    revision: int | None = None
    elements: Mapping[Ref, graph.Transition] = field(default_factory=dict)
    memories: list[MemoryMove] = field(default_factory=list)
    stale: list[Staleness] = field(default_factory=list)
    warnings: list[Obstacle] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)  # authorities that are down, and then those of `further`


class Previews:
    def __init__(self, ledger: Database, links: Mapping[str, Link], graphs: GraphReader, memories: Memories) -> None:
        self._ledger = ledger
        self._links = links
        self._graphs = graphs
        self._memories = memories

    async def of(self, filed: Filed) -> Preview:
        proposal = filed.proposal
        async with self._ledger.read() as tx:
            project = await projects.find(tx, proposal.project)
            cited = await evidence.citations(tx, proposal.project, proposal.evidence_ids)
        assert project
        preview = Preview(proposal, filed.further_bodies)
        for index, id in enumerate(proposal.evidence_ids):
            if cited[id].withdrawal:
                preview.stale.append(Staleness(f"/evidence_ids/{index}", EvidenceWithdrawn.code, "It was withdrawn."))
        if GRAPH in filed.bodies:
            await self._add_graph(preview, graph.read_change(filed.bodies[GRAPH]), project.policy.baseline == "graph")
        if FOUNDATION in filed.bodies:
            await self._add_memories(preview, foundation.read_change(filed.bodies[FOUNDATION]).operations)
        preview.unchecked += preview.further
        return preview

    async def _add_graph(self, preview: Preview, change: graph.GraphChange, exact: bool) -> None:
        proposal = preview.proposal
        today = await self._graphs.neighbourhood(proposal.project, proposal.graph, change.operations)
        exact_revision = proposal.baseline.revision if exact and proposal.baseline else None
        preview.revision = today.revision
        preview.elements, objections = graph.judge(change, today, exact_revision)
        preview.stale += [
            Staleness(each.pointer, GraphBaselineChanged.code, each.detail, each.refreshable) for each in objections
        ]

    async def _add_memories(self, preview: Preview, operations: list[foundation.Operation]) -> None:
        proposal = preview.proposal
        found = await self._ask_foundation(proposal.project, {operation.memory_id for operation in operations})
        heads = {}
        if found is None:
            preview.unchecked.append(FOUNDATION)
        else:
            registration, named = found
            heads = {(head.project, head.id): head for head in named}
            _, refusals = foundation.judge(operations, proposal.project, proposal.scope, proposal.evidence_ids, heads)
            for index, refusal in refusals.items():
                preview.stale.append(Staleness(f"/changes/foundation/{index}", refusal.reason, refusal.detail))
            obstacles = (
                foundation.standing(registration, proposal.scope),
                held_by_another(named, replay_id_of(proposal.project, proposal.id)),
            )
            preview.warnings += [Obstacle(FOUNDATION, each.reason, each.detail) for each in obstacles if each]
        states = {head.id: head.state for head in heads.values()}
        for each in operations:
            after = foundation.LIFECYCLE[each.op][1]
            preview.memories.append(
                MemoryMove(each.memory_id, each.op, each.content, states.get(each.memory_id), after)
            )
            states[each.memory_id] = after

    async def _ask_foundation(
        self, project: str, ids: set[str]
    ) -> tuple[foundation.Registration, list[SizedHead]] | None:
        """None during an outage, which must not keep a reviewer from seeing what they approve."""
        link = self._links[FOUNDATION]
        if link.outage:
            return None
        try:
            with link.observing():
                return await self._memories.registration(project), await self._memories.heads(project, ids)
        except StoreFailure, Overloaded:
            return None
