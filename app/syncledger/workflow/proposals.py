"""Filing, refreshing and withdrawing proposals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec import Raw
from msgspec.structs import replace

from syncledger.authorities.foundation import rules as foundation
from syncledger.authorities.foundation.memories import Memories
from syncledger.authorities.graph import rules as graph
from syncledger.authorities.graph.elements import Operation
from syncledger.authorities.graph.loading import neighbourhoods_of
from syncledger.authorities.graph.reader import GraphReader
from syncledger.db.database import Database, Transaction
from syncledger.db.failures import StoreFailure
from syncledger.db.idempotency import Once
from syncledger.db.paging import Page, Paging
from syncledger.domain import limits, refresh
from syncledger.domain.access import Actor, Role
from syncledger.domain.decisions import Decision
from syncledger.domain.events import event
from syncledger.domain.problems import Forbidden, InvalidRequest, NotFound, Problem, ProposalClosed, refuse_if_any
from syncledger.domain.projects import BUNDLED, FOUNDATION, GRAPH
from syncledger.domain.proposals import Baseline, Change, Draft, Proposal, ProposalStatus, Withdrawal, seal
from syncledger.domain.values import now, size_of_ids
from syncledger.ledger import decisions, proposals
from syncledger.ledger.grounds import grounds_of
from syncledger.ledger.proposals import Filing
from syncledger.ledger.tables import idempotency_keys
from syncledger.telemetry.calls import observed_call
from syncledger.workflow.batcher import OPERATIONS_PER_WEIGHT, SharedTransaction, weight_of
from syncledger.workflow.evidence import citable
from syncledger.workflow.failures import as_problem
from syncledger.workflow.holds import Holds
from syncledger.workflow.link import Link

# A filing reads larger elements alone, once it knows how much they hold together.
SMALL_ELEMENT = 2048


@dataclass(frozen=True, slots=True)
class Operations:
    graph: list[Operation]
    foundation: list[foundation.Operation]

    @classmethod
    def of(cls, bodies: Mapping[str, Raw]) -> Operations:
        return cls(
            graph.read_change(bodies[GRAPH]).operations if GRAPH in bodies else [],
            foundation.read_change(bodies[FOUNDATION]).operations if FOUNDATION in bodies else [],
        )


@dataclass(frozen=True, slots=True)
class Filed:
    proposal: Proposal
    bodies: Mapping[str, Raw]  # each authority's change

    @property
    def further_bodies(self) -> dict[str, Raw]:
        """The changes that only their own authorities understand."""
        return {name: body for name, body in self.bodies.items() if name not in BUNDLED}

    @property
    def further(self) -> dict[str, Change]:
        fingerprints = self.proposal.change_fingerprints
        return {
            name: Change(fingerprints[name], body, self.proposal.keys_of(name))
            for name, body in self.further_bodies.items()
        }


class Proposals:
    def __init__(
        self, ledger: Database, links: Mapping[str, Link], graphs: GraphReader, memories: Memories, holds: Holds
    ) -> None:
        self._holds = holds
        self._ledger = ledger
        self._links = links
        self._graphs = graphs
        self._memories = memories
        self._grounds = SharedTransaction(ledger, grounds_of, writes=False)
        self._neighbourhoods = SharedTransaction(
            graphs.database, partial(neighbourhoods_of, largest=SMALL_ELEMENT), writes=False
        )
        self._filings = SharedTransaction(ledger, add_all)

    async def get(self, project: str, id: str) -> Filed:
        async with self._ledger.read() as tx:
            return await _filed(tx, project, id)

    async def page(self, project: str, paging: Paging, status: ProposalStatus | None) -> Page[Proposal]:
        async with self._ledger.read() as tx:
            return await proposals.page(tx, project, paging, status)

    async def file(
        self, draft: Draft, operations: Operations, further: Mapping[str, Change], by: str, once: Once | None
    ) -> Filed:
        grounds = await self._grounds.one(
            draft.project, (draft, once), weight=1 + len(draft.evidence_ids) // OPERATIONS_PER_WEIGHT
        )
        if isinstance(grounds.earlier, Exception):
            raise grounds.earlier
        if grounds.earlier:
            return await self.get(draft.project, grounds.earlier)
        project, evidence_fingerprints = grounds.project, citable(draft.evidence_ids, grounds.citations)
        refuse_if_any(
            (f"/changes/{name}", "This project does not list that authority.")
            for name, named in ((GRAPH, operations.graph), (FOUNDATION, operations.foundation), *further.items())
            if named and name not in project.authorities
        )

        changes: dict[str, Change] = {}
        baseline = None
        if GRAPH in project.authorities:
            change, baseline = await self._graph_change(draft, operations.graph)
            changes |= {GRAPH: change} if operations.graph else {}
        if operations.foundation:
            changes[FOUNDATION] = await self._foundation_change(draft, operations.foundation)
        changes |= further
        proposal = seal(draft, evidence_fingerprints, baseline, changes)
        return await self._filings.one(draft.project, Filing(proposal, changes, by, once), weight_of(proposal.size))

    async def refresh(self, actor: Actor, id: str, once: Once | None) -> Filed:
        await self._holds.require_whole_ledger(actor.project)
        async with self._ledger.read() as tx:
            filed = await _filed(tx, actor.project, id)
            original = _own_or_reviewable(actor, filed.proposal)
            problem = refresh.objection(actor.subject, original, await _decision_of(tx, original))
            # A repeated request finds the original closed by its own first try.
            if problem and await idempotency_keys.earlier(tx, [once]) == [None]:
                raise problem
        draft = Draft(**{name: getattr(original, name) for name in Draft.__struct_fields__})
        return await self.file(
            replace(draft, refreshes=id), Operations.of(filed.bodies), filed.further, actor.subject, once
        )

    async def refresh_all(self, actor: Actor, ids: Sequence[str]) -> list[Proposal | Problem]:
        """In order, since the new proposals are listed and reviewed in the order of their filing."""
        results: list[Proposal | Problem] = []
        for id in ids:
            try:
                results.append((await self.refresh(actor, id, None)).proposal)
            except Problem as problem:
                results.append(problem)
            except StoreFailure as failure:  # the rest would each wait out a deadline
                untried = as_problem(StoreFailure(failure.store, failure.cause))
                return [*results, as_problem(failure), *[untried] * (len(ids) - len(results) - 1)]
        return results

    async def withdraw(self, actor: Actor, id: str, reason: str) -> Filed:
        await self._holds.require_whole_ledger(actor.project)
        async with self._ledger.begin() as tx:
            proposal = await proposals.find(tx, actor.project, id, lock=True)
            if proposal is None:
                raise NotFound.no("proposal")
            if _own_or_reviewable(actor, proposal).status == "open":
                withdrawal = Withdrawal(actor.subject, reason, now())
                told = event(actor.project, "proposal.withdrawn", actor.subject, proposal_id=id, reason=reason)
                proposal = proposals.closed(proposal, "withdrawn", withdrawal=withdrawal)
                await proposals.close(tx, proposal, told)
            elif proposal.status != "withdrawn":
                raise ProposalClosed
            return Filed(proposal, await proposals.bodies_of(tx, proposal))

    async def _graph_change(self, draft: Draft, operations: list[Operation]) -> tuple[Change, Baseline]:
        with self._links[GRAPH].observing(), observed_call(GRAPH, "neighbourhood"):
            today = await self._neighbourhoods.one(
                draft.project,
                ((draft.project, draft.graph), operations),
                weight=1 + len(operations) // OPERATIONS_PER_WEIGHT,
            )
        sizes = today.sizes_under(operations)
        if len(sizes) > 1 and sum(sizes) > limits.BODY_BYTES:
            raise InvalidRequest.at("/changes/graph", "These elements hold more than 16 MiB. Split the proposal.")
        if max(sizes, default=0) > SMALL_ELEMENT:
            with self._links[GRAPH].observing():
                today = await self._graphs.neighbourhood(draft.project, draft.graph, operations)
        change, baseline = graph.draw_up(operations, today.elements, today.revision)
        _, objections = graph.judge(change, today)
        refuse_if_any((each.pointer, each.detail) for each in objections if each.hopeless)
        return replace(Change.of(change, GRAPH), stirs=sum(sizes)), baseline

    async def _foundation_change(self, draft: Draft, operations: list[foundation.Operation]) -> Change:
        """Freezes the content of each memory into its operations, so that the reviewer sees what they approve."""
        created = {each.memory_id: each.content for each in reversed(operations) if each.op == "create"}
        existing = {}
        if named := {each.memory_id for each in operations} - created.keys():
            with self._links[FOUNDATION].observing():
                existing = await self._memories.find(draft.project, named)
        refuse_if_any(
            (f"/changes/foundation/{index}/memory_id", "There is no such memory.")
            for index, each in enumerate(operations)
            if each.memory_id not in created and each.memory_id not in existing
        )

        def bound(operation: foundation.Operation) -> foundation.Operation:
            operation = replace(operation, version=None)
            if memory := existing.get(operation.memory_id):
                return replace(operation, content=memory.content, scope=memory.scope, evidence_ids=memory.evidence_ids)
            return replace(operation, content=operation.content or created[operation.memory_id])

        frozen = [bound(operation) for operation in operations]
        copied = len(created) * size_of_ids(draft.evidence_ids)
        if (
            copied + sum(len(each.content) + size_of_ids(each.evidence_ids or ()) for each in frozen)
            > limits.BODY_BYTES
        ):
            fault = (
                "These memories hold more than 16 MiB, counting the evidence ids that each keeps. Split the proposal."
            )
            raise InvalidRequest.at("/changes/foundation", fault)
        heads = {(draft.project, id): memory for id, memory in existing.items()}
        faults = foundation.hopeless(frozen, draft.project, draft.scope, draft.evidence_ids, heads)
        refuse_if_any((f"/changes/foundation/{index}", fault) for index, fault in faults.items())
        return replace(foundation.as_change(frozen), stirs=copied)


async def add_all(tx: Transaction, filings: Sequence[Filing]) -> list[Filed | Exception]:
    results: list[Filed | Exception] = []
    earlier_ids = await idempotency_keys.take_all(tx, [(filing.once, filing.proposal.id) for filing in filings])
    new = [filing for filing, earlier in zip(filings, earlier_ids, strict=True) if earlier is None]
    # In the order in which freezing locks them.
    for filing in sorted(new, key=lambda each: (each.proposal.project, each.proposal.refreshes or "")):
        await _supersede_original(tx, filing.proposal, filing.by)
    await proposals.add(tx, new)
    for filing, earlier in zip(filings, earlier_ids, strict=True):
        if earlier is None:
            results.append(Filed(filing.proposal, {name: change.body for name, change in filing.changes.items()}))
        else:
            results.append(
                earlier if isinstance(earlier, Exception) else await _filed(tx, filing.proposal.project, earlier)
            )
    return results


async def _supersede_original(tx: Transaction, proposal: Proposal, by: str) -> None:
    """Raises for a refresh that lost a race. The rollback frees its Idempotency-Key, and the others are tried again."""
    original = proposal.refreshes and await proposals.find(tx, proposal.project, proposal.refreshes, lock=True)
    if not original:
        return
    while True:  # the lock does not cover the decision, which is read again if somebody changes it first
        decision = await _decision_of(tx, original)
        if problem := refresh.objection(by, original, decision):
            raise problem
        if not refresh.replaceable(original, decision):
            return
        if decision is None or await _acknowledge(tx, decision, by, proposal.id):
            break
    told = event(proposal.project, "proposal.superseded", by, proposal_id=original.id, superseded_by=proposal.id)
    status: ProposalStatus = "decided" if decision else "superseded"
    await proposals.close(tx, proposals.closed(original, status, superseded_by=proposal.id), told)


async def _acknowledge(tx: Transaction, stale: Decision, by: str, successor: str) -> bool:
    after = refresh.acknowledged(stale, by, successor, now())
    return after is stale or all(await decisions.save(tx, [decisions.Revision(stale, after, by, None)]))


async def _decision_of(tx: Transaction, proposal: Proposal) -> Decision | None:
    if proposal.decision_id is None:
        return None
    key = proposal.project, proposal.decision_id
    return (await decisions.find(tx, [key]))[key]


async def _filed(tx: Transaction, project: str, id: str) -> Filed:
    proposal = await proposals.find(tx, project, id)
    if proposal is None:
        raise NotFound.no("proposal")
    return Filed(proposal, await proposals.bodies_of(tx, proposal))


def may_amend(actor: Actor, proposal: Proposal) -> bool:
    """To withdraw or refresh it while it is open. Once it is closed, `refresh.objection` has a say too."""
    own = actor.subject == proposal.author and actor.may(Role.PROPOSER, Role.OPERATOR)
    return own or actor.may(Role.REVIEWER)


def _own_or_reviewable(actor: Actor, proposal: Proposal) -> Proposal:
    if not may_amend(actor, proposal):
        raise Forbidden("Only the proposal's author or a reviewer may do this.")
    return proposal
