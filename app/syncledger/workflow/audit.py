"""Compares the ledger with what each authority holds, and names what differs. It changes nothing."""

import math
from collections.abc import AsyncIterator, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Literal

from syncledger.authorities.foundation.memories import Memories
from syncledger.authorities.foundation.rules import Registration
from syncledger.authorities.graph.authority import GraphAuthority
from syncledger.authorities.interface import Authority, Holding
from syncledger.authorities.pages import pages
from syncledger.db.database import Database
from syncledger.db.paging import Page, Paging
from syncledger.domain import limits
from syncledger.domain.decisions import Decision
from syncledger.domain.projects import BUNDLED, FOUNDATION, GRAPH
from syncledger.domain.proposals import ordering_key
from syncledger.domain.records import LOSS_ACCEPTED, RECEIPT_LOST, SyncRecord
from syncledger.domain.values import derived_id
from syncledger.ledger import archivals, decisions, holds, projects, search
from syncledger.ledger.archivals import Archival
from syncledger.workflow.holds import lease_of
from syncledger.workflow.link import Link

Kind = Literal[
    "receipt_lost",
    "fence_lost",
    "archival_lost",
    "registration_lost",
    "effect_denied",
    "receipt_mismatch",
    "receipt_without_decision",
    "lease_without_decision",
    "resource_changed",
    "index_lost",
]


@dataclass(frozen=True, slots=True)
class Finding:
    kind: Kind
    authority: str
    decision_id: str | None = None
    replay_id: str | None = None
    resource: str | None = None
    position: int = 0
    # For repair: when the store first did what it has lost, and how many bytes a replay takes.
    order: tuple[datetime, int, int] | None = None
    size: int = 0
    ordering_keys: tuple[str, ...] = ()
    archival: Archival | None = None

    @property
    def id(self) -> str:
        return derived_id(self.kind, self.authority, self.replay_id or "", self.archival.id if self.archival else "")

    @property
    def is_loss(self) -> bool:
        """Whether it stays on the project's record if repair cannot mend it."""
        return self.kind in ("receipt_lost", "archival_lost", "receipt_mismatch", "receipt_without_decision")


@dataclass(slots=True)
class Audit:
    checked: int = 0
    findings: list[Finding] = field(default_factory=list)
    losses: Mapping[str, bool] = field(default_factory=dict)  # what a repair has given up, and whether that is accepted
    # Applied records that should say, or should no longer say, that their receipt is lost.
    misreported: list[tuple[Decision, SyncRecord, str | None]] = field(default_factory=list)

    def add(self, findings: Iterable[Finding]) -> None:
        self.findings += [each for each in findings if not self.losses.get(each.id)]


class Auditor:
    def __init__(self, ledger: Database, links: Mapping[str, Link], graph: GraphAuthority, memories: Memories) -> None:
        self._graph = graph
        self._ledger = ledger
        self._links = links
        self._memories = memories

    async def audit(self, project: str) -> Audit:
        async with self._ledger.read() as tx:
            listed = (await projects.get(tx, project)).authorities
            behind = (await holds.expectations(tx, [project]))[project].behind
        audit, owed = await self.receipts(project, self._links)
        used = owed.union(listed)
        for name in sorted(used & self._links.keys()):
            await self._survey(self._links[name].authority, project, audit)
        await self._check_archivals(project, audit)
        if GRAPH in used:
            async for resources in pages(GRAPH, partial(self._graph.unindexed, project), math.inf):
                audit.add(Finding("index_lost", GRAPH, resource=each) for each in resources)
        # At other times Foundation's word counts: it may have taken a registration that the ledger failed to record.
        if FOUNDATION in behind and await self._memories.registration(project) != await self.registration(project):
            audit.add([Finding("registration_lost", FOUNDATION)])
        return audit

    async def receipts(self, project: str, stores: Container[str]) -> tuple[Audit, set[str]]:
        """The part that starts from the ledger's decisions. Also says which authorities they are for."""
        async with self._ledger.read() as tx:
            audit = Audit(losses=await holds.losses_of(tx, project))
        names: set[str] = set()
        async for page in pages("ledger", partial(self._decisions, project), math.inf):
            audit.checked += len(page)
            owing = {record.authority for decision in page for record in decision.records if record.change_fingerprint}
            names |= owing
            for name in sorted(each for each in owing if each in stores):
                await self._compare(self._links[name].authority, project, page, audit)
        return audit, names

    async def registration(self, project: str) -> Registration:
        """As the ledger has it."""
        async with self._ledger.read() as tx:
            return Registration(
                project, not await projects.is_revoked(tx, project), (await projects.get(tx, project)).scopes
            )

    async def _decisions(self, project: str, cursor: str | None) -> Page[Decision]:
        async with self._ledger.read() as tx:
            return await search.page(tx, project, Paging(limits.PAGE_ITEMS, cursor), search.Filters())

    async def _compare(self, authority: Authority, project: str, page: Sequence[Decision], audit: Audit) -> None:
        asked = {
            decision.replay_id_of(record): (decision, record)
            for decision in page
            for record in decision.records
            if record.authority == authority.name
        }
        held = {each.replay_id: each for each in await authority.inspect(project, list(asked))}
        suspects = []
        for id, (decision, record) in asked.items():
            reason = None
            if kind := _difference(decision, record, held.get(id)):
                facts = record.position, _order(decision, record), decision.size, record.ordering_keys
                finding = Finding(kind, authority.name, decision.id, id, None, *facts)
                suspects.append((decision, record, finding))
                reason = LOSS_ACCEPTED if audit.losses.get(finding.id) else RECEIPT_LOST
            if record.state == "applied" and record.reason != reason:
                audit.misreported.append((decision, record, reason))
        if suspects:
            # A record that moved while we were asking the store is work under way, not drift.
            async with self._ledger.read() as tx:
                again = await decisions.find(tx, (decision.key for decision, _, _ in suspects))
            audit.add(
                finding
                for decision, record, finding in suspects
                if decision.key in again and again[decision.key].records[record.position].history == record.history
            )

    async def _survey(self, authority: Authority, project: str, audit: Audit) -> None:
        expected = math.inf if authority.name in BUNDLED else audit.checked
        async for holdings in pages(authority.name, partial(authority.holdings, project), expected):
            receipts = [holding.receipt for holding in holdings if holding.receipt]
            leased = {lease for receipt in receipts if (lease := lease_of(authority.name, receipt))}
            changed = [receipt.replay_id for receipt in receipts if not lease_of(authority.name, receipt)]
            async with self._ledger.read() as tx:
                known = await search.known_replay_ids(tx, project, changed)
                abandoned = leased - await search.still_executing(tx, leased) if leased else set()
            orphans: dict[Kind, list[str]] = {"receipt_without_decision": [id for id in changed if id not in known]}
            if abandoned:
                orphans["lease_without_decision"] = await self._memories.unreleased(project, abandoned)
            audit.add(Finding(kind, authority.name, replay_id=id) for kind, ids in orphans.items() for id in ids)
        async for resources in pages(authority.name, partial(authority.drift, project), expected):
            audit.findings += [Finding("resource_changed", authority.name, resource=each) for each in resources]

    async def _check_archivals(self, project: str, audit: Audit) -> None:
        async for recorded in self.archivals(project):
            seen = await self._memories.archivals_seen(project, (archival.id for archival in recorded))
            audit.add(lost_archival(each) for each in recorded if each.confirmed and each.id not in seen)

    def archivals(self, project: str) -> AsyncIterator[list[Archival]]:
        async def page(cursor: str | None) -> Page[Archival]:
            async with self._ledger.read() as tx:
                return await archivals.page(tx, project, Paging(limits.PAGE_ITEMS, cursor))

        return pages("ledger", page, math.inf)


def lost_archival(archival: Archival) -> Finding:
    resource = f"memories/{archival.memory_id}"
    return Finding(
        "archival_lost",
        FOUNDATION,
        resource=resource,
        order=(archival.at, 0, 0),
        ordering_keys=(ordering_key(FOUNDATION, archival.memory_id),),
        archival=archival,
    )


def _difference(decision: Decision, record: SyncRecord, holding: Holding | None) -> Kind | None:
    receipt = holding.receipt if holding else None
    if receipt and receipt.decision_fingerprint != decision.fingerprint:
        return "receipt_mismatch"
    if record.state == "applied":
        released = record.step == "lease" and decision.records[-1].state == "applied"  # so a replay has no point
        return None if receipt or released else "receipt_lost"
    if record.effect == "unknown":
        return None
    if receipt:
        return "effect_denied"
    return "fence_lost" if record.fence > (holding.fence if holding else 0) else None


def _order(decision: Decision, record: SyncRecord) -> tuple[datetime, int, int]:
    """Changes in one batch share a time. There, the graph's revision says which came first."""
    result = (record.authority == GRAPH and record.receipt and record.receipt.result) or {}
    return record.applied_at or decision.decided_at, result.get("revision", 0), decision.sequence
