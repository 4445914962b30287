"""Drafts the inverse of what a decision really committed, as a proposal that needs its own review."""

from msgspec.structs import replace

from syncledger.authorities.foundation import rules as foundation
from syncledger.authorities.foundation.memories import Memories
from syncledger.authorities.graph import rules as graph
from syncledger.authorities.graph.elements import Operation, Ref, by_element, result_of
from syncledger.authorities.graph.reader import GraphReader
from syncledger.db.database import Database
from syncledger.db.idempotency import Once
from syncledger.domain import limits
from syncledger.domain.access import Actor
from syncledger.domain.decisions import Decision
from syncledger.domain.problems import NotCompensable, StoreBehind
from syncledger.domain.projects import BUNDLED, FOUNDATION, GRAPH
from syncledger.domain.proposals import Change, Draft, Evidence, Proposal, seal
from syncledger.domain.values import frozen_json
from syncledger.ledger import evidence
from syncledger.ledger.proposals import Filing
from syncledger.workflow.holds import Holds
from syncledger.workflow.proposals import Filed, Operations, Proposals, add_all


class Compensations:
    def __init__(
        self, ledger: Database, proposals: Proposals, graphs: GraphReader, memories: Memories, holds: Holds
    ) -> None:
        self._holds = holds
        self._memories = memories
        self._ledger = ledger
        self._proposals = proposals
        self._graphs = graphs

    async def draft(self, actor: Actor, decision: Decision, reason: str, once: Once | None) -> Filed:
        kept = ", ".join(name for name in decision.applied_in if name not in BUNDLED)
        by_hand = (
            f"What it changed in {kept} cannot be inverted here: file a proposal with that inverse." if kept else None
        )
        if not decision.compensable:
            raise NotCompensable(by_hand if decision.final else None, decision_id=decision.id)
        if any(record.state == "applied" and record.reason for record in decision.changing if not record.lost):
            raise NotCompensable("A store has lost this decision, and that loss was accepted.", decision_id=decision.id)
        # A store that went back may have given this decision's revision to another.
        await self._holds.require_current(decision.project, [name for name in decision.applied_in if name in BUNDLED])
        if decision.lost:
            raise StoreBehind
        filed = await self._proposals.get(decision.project, decision.proposal_id)
        original, operations = filed.proposal, Operations.of(filed.bodies)
        results = {
            each.authority: each.receipt.result for each in decision.changing if each.receipt and each.receipt.persisted
        }

        changes, baseline = {}, None
        if result := results.get(GRAPH):
            transitions = await committed_transitions(self._graphs, original, result["revision"], operations.graph)
            if undo := graph.inverse(operations.graph, transitions):
                # Bound to what the original left, not to today's graph: work that built on it makes this stale.
                left = {ref: transition.after for ref, transition in transitions.items() if transition.after}
                change, baseline = graph.draw_up(undo, left, result["revision"])
                changes[GRAPH] = replace(Change.of(change, GRAPH), stirs=len(frozen_json([*left.values()])))
        if FOUNDATION in results:
            versions = await self._versions_left(decision, operations.foundation)
            if undo_memories := foundation.inverse(operations.foundation, versions):
                changes[FOUNDATION] = foundation.as_change(undo_memories)
        if not changes:
            raise NotCompensable(
                by_hand or "This decision left everything as it was, so there is nothing to compensate."
            )

        # The original's evidence may be withdrawn, which is often why it is being compensated.
        source = f"Request to compensate decision {decision.id}" + (f". {by_hand}" if by_hand else "")
        grounds = Evidence.of(actor.project, actor.subject, frozen_json(reason), frozen_json(source))
        heading = f"Compensate, except in {kept}" if kept else "Compensate"
        draft = Draft(
            project=actor.project,
            author=actor.subject,
            title=f"{heading}: {original.title or decision.id}"[: limits.TITLE_LENGTH],
            graph=original.graph,
            scope=original.scope,
            evidence_ids=(grounds.id,),
            compensates=decision.id,
        )
        proposal = seal(draft, [grounds.fingerprint], baseline, changes)
        async with self._ledger.begin() as tx:
            (drafted,) = await add_all(tx, [Filing(proposal, changes, actor.subject, once)])
            if isinstance(drafted, Exception):
                raise drafted
            if drafted.proposal is proposal:
                await evidence.add(tx, grounds)
        return drafted

    async def _versions_left(self, decision: Decision, operations: list[foundation.Operation]) -> dict[str, int]:
        named = await self._memories.find(decision.project, (operation.memory_id for operation in operations))
        return {
            id: version
            for id, memory in named.items()
            for version, transition in enumerate(memory.transitions, start=1)
            if transition.replay_id == decision.replay_id
        }


async def committed_transitions(
    graphs: GraphReader, original: Proposal, revision: int, operations: list[Operation]
) -> dict[Ref, graph.Transition]:
    """From the graph's history. An element that the revision left as it was is not among them."""
    steps = by_element(operations)
    images = await graphs.before_images(original.project, original.graph, revision, steps)
    return {ref: graph.Transition(before, result_of(steps[ref], before)) for ref, before in images.items()}
