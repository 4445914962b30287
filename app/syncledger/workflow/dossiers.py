"""All that a person needs to judge one proposal: what it would do, what it did, or failing both, what it asks for."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Raw, Struct

from syncledger.authorities.foundation import rules as foundation
from syncledger.authorities.graph import rules as graph
from syncledger.authorities.graph.elements import Element, Ref, by_element, result_of
from syncledger.authorities.graph.reader import GraphReader
from syncledger.db.database import Database
from syncledger.db.failures import StoreFailure
from syncledger.db.paging import Paging, cursor_at
from syncledger.domain.decisions import Decision
from syncledger.domain.problems import NotFound
from syncledger.domain.projects import FOUNDATION, GRAPH, Project
from syncledger.domain.proposals import Proposal
from syncledger.ledger import decisions, projects, proposals
from syncledger.workflow.compensation import committed_transitions
from syncledger.workflow.link import Link
from syncledger.workflow.preview import ChangeKind, Obstacle, Previews, Staleness
from syncledger.workflow.proposals import Filed

# Where a "before" comes from: the store as it is now, the store's own history, or nowhere.
Basis = Literal["today", "committed", "filed"]


class ElementChange(Struct, frozen=True):
    kind: ChangeKind
    before: Element | None
    after: Element | None
    # Only as filed, where `after` is just what the operations name.
    merges: bool = False
    unset: tuple[str, ...] = ()


class MemoryChange(Struct, frozen=True):
    id: str
    op: foundation.Op
    content: Raw
    before: tuple[foundation.MemoryState | None, ...]  # one of these; None is no memory
    after: foundation.MemoryState


@dataclass(frozen=True, slots=True)
class Cover:
    """What can change about a proposal after it is filed. Cheap to read, whatever the proposal's size."""

    project: Project
    proposal: Proposal
    decision: Decision | None


@dataclass(slots=True)
class Dossier:
    graph_basis: Basis = "filed"
    revision: int | None = None
    elements: Mapping[Ref, ElementChange] = field(default_factory=dict)
    memory_basis: Basis = "filed"
    memories: list[MemoryChange] = field(default_factory=list)
    further: Mapping[str, Raw] = field(default_factory=dict)  # changes that only their own authority understands
    stale: list[Staleness] = field(default_factory=list)
    warnings: list[Obstacle] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)  # authorities that could not tell us; `further` are never asked


class Dossiers:
    def __init__(self, ledger: Database, links: Mapping[str, Link], graphs: GraphReader, previews: Previews) -> None:
        self._ledger = ledger
        self._links = links
        self._graphs = graphs
        self._previews = previews

    async def cover(self, project_id: str, proposal_id: str) -> Cover:
        async with self._ledger.read() as tx:
            proposal = await proposals.find(tx, project_id, proposal_id)
            project = await projects.find(tx, project_id)
            if proposal is None or project is None:
                raise NotFound.no("proposal")
            found = await decisions.find(tx, [(project_id, proposal.decision_id)]) if proposal.decision_id else {}
        return Cover(project, proposal, next(iter(found.values()), None))

    async def of(self, cover: Cover) -> Dossier:
        async with self._ledger.read() as tx:
            bodies = await proposals.bodies_of(tx, cover.proposal)
        filed = Filed(cover.proposal, bodies)
        dossier = Dossier(further=filed.further_bodies)
        if cover.proposal.status == "open":
            await self._foresee(dossier, filed)
        elif cover.decision and cover.decision.verdict == "approve":
            await self._recall(dossier, filed, cover.decision)
        if GRAPH in bodies and not dossier.elements:
            dossier.graph_basis = "filed"
            dossier.elements = _elements_as_filed(graph.read_change(bodies[GRAPH]))
        if FOUNDATION in bodies and dossier.memory_basis != "today":
            dossier.memories = [
                MemoryChange(each.memory_id, each.op, each.content, *foundation.LIFECYCLE[each.op])
                for each in foundation.read_change(bodies[FOUNDATION]).operations
            ]
        return dossier

    async def _foresee(self, dossier: Dossier, filed: Filed) -> None:
        preview = None
        if not self._links[GRAPH].outage:
            with suppress(StoreFailure):
                preview = await self._previews.of(filed)
                dossier.graph_basis, dossier.revision = "today", preview.revision
        if preview is None:
            dossier.unchecked += filed.bodies.keys() & {GRAPH}
            others = {name: body for name, body in filed.bodies.items() if name != GRAPH}
            preview = await self._previews.of(Filed(filed.proposal, others))
        dossier.stale, dossier.warnings = preview.stale, preview.warnings
        dossier.unchecked += [name for name in preview.unchecked if name not in preview.further]
        dossier.elements = {ref: _known(transition) for ref, transition in preview.elements.items()}
        if FOUNDATION not in preview.unchecked:
            dossier.memory_basis = "today"
            dossier.memories = [
                MemoryChange(move.id, move.op, move.content, (move.before,), move.after) for move in preview.memories
            ]

    async def _recall(self, dossier: Dossier, filed: Filed, decision: Decision) -> None:
        changes = filed.proposal.change_fingerprints
        results = {
            record.authority: record.receipt.result or {}
            for record in decision.changing
            if record.state == "applied" and record.receipt
            if record.change_fingerprint == changes.get(record.authority)
        }
        if FOUNDATION in results:
            dossier.memory_basis = "committed"
        if GRAPH in results:
            dossier.revision = results[GRAPH]["revision"]
            if not self._links[GRAPH].outage:
                with suppress(StoreFailure):
                    await self._recall_graph(dossier, filed, decision, results[GRAPH]["revision"])
            if dossier.graph_basis == "filed":
                dossier.unchecked.append(GRAPH)

    async def _recall_graph(self, dossier: Dossier, filed: Filed, decision: Decision, revision: int) -> None:
        proposal = filed.proposal
        timeline = await self._graphs.timeline(
            proposal.project, proposal.graph, Paging(1, cursor_at(revision - 1)), None
        )
        # A graph restored from a backup may lack this revision, or have given its number to another decision.
        if [each.decision_id for each in timeline.items] == [decision.id]:
            operations = graph.read_change(filed.bodies[GRAPH]).operations
            made = await committed_transitions(self._graphs, proposal, revision, operations)
            untouched = graph.Transition(None, None)
            dossier.elements = {each.ref: _known(made.get(each.ref, untouched)) for each in operations}
            dossier.graph_basis = "committed"


def _known(transition: graph.Transition) -> ElementChange:
    return ElementChange(transition.change, transition.before, transition.after)


def _elements_as_filed(change: graph.GraphChange) -> dict[Ref, ElementChange]:
    elements = {}
    for (kind, id), steps in by_element(change.operations).items():
        expected, after = change.expected[kind][id], result_of(steps, None)
        unset = tuple(name for name in expected.properties or () if after and name not in after.properties)
        how: ChangeKind = "removed" if after is None else "changed" if expected.existed else "added"
        elements[kind, id] = ElementChange(how, None, after, expected.properties is not None, unset)
    return elements
