"""Compares the ledger with what each authority holds, and names what differs. It changes nothing."""

from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Literal

from syncledger.authorities.foundation.memories import Memories
from syncledger.authorities.interface import Authority, Holding
from syncledger.authorities.pages import pages
from syncledger.db.database import Database
from syncledger.db.paging import Page, Paging
from syncledger.domain import limits
from syncledger.domain.decisions import Decision
from syncledger.domain.outcomes import Receipt
from syncledger.domain.projects import FOUNDATION, GRAPH
from syncledger.domain.proposals import ordering_key
from syncledger.domain.records import SyncRecord
from syncledger.ledger import archivals, decisions, projects, search
from syncledger.ledger.archivals import Archival
from syncledger.workflow.link import Link

Kind = Literal[
    "receipt_lost",
    "fence_lost",
    "archival_lost",
    "effect_denied",
    "receipt_mismatch",
    "receipt_without_decision",
    "lease_without_decision",
    "resource_changed",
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


@dataclass(slots=True)
class Audit:
    checked: int = 0
    findings: list[Finding] = field(default_factory=list)


class Auditor:
    def __init__(self, ledger: Database, links: Mapping[str, Link], memories: Memories) -> None:
        self._ledger = ledger
        self._links = links
        self._memories = memories

    async def audit(self, project: str) -> Audit:
        audit = Audit()
        async with self._ledger.read() as tx:
            found = await projects.get(tx, project)
        names = set(found.authorities)
        async for page in pages("ledger", partial(self._decisions, project)):
            audit.checked += len(page)
            owing = {record.authority for decision in page for record in decision.records if record.change_fingerprint}
            names |= owing
            for name in sorted(owing & self._links.keys()):
                audit.findings += await self._compare(self._links[name].authority, project, page)
        for name in sorted(names & self._links.keys()):
            await self._survey(self._links[name].authority, project, audit)
        await self._check_archivals(project, audit)
        return audit

    async def _decisions(self, project: str, cursor: str | None) -> Page[Decision]:
        async with self._ledger.read() as tx:
            return await search.page(tx, project, Paging(limits.PAGE_ITEMS, cursor), search.Filters())

    async def _compare(self, authority: Authority, project: str, page: Sequence[Decision]) -> list[Finding]:
        asked = {
            decision.replay_id_of(record): (decision, record)
            for decision in page
            for record in decision.records
            if record.authority == authority.name
        }
        held = {each.replay_id: each for each in await authority.inspect(project, list(asked))}
        suspects = [(*each, kind) for id, each in asked.items() if (kind := _difference(*each, held.get(id)))]
        if not suspects:
            return []
        # A record that moved while we were asking the store is work under way, not drift.
        async with self._ledger.read() as tx:
            again = await decisions.find(tx, (decision.key for decision, _, _ in suspects))
        return [
            Finding(
                kind,
                authority.name,
                decision.id,
                decision.replay_id_of(record),
                position=record.position,
                order=_order(decision, record),
                size=decision.size,
                ordering_keys=record.ordering_keys,
            )
            for decision, record, kind in suspects
            if again[decision.key].records[record.position].history == record.history
        ]

    async def _survey(self, authority: Authority, project: str, audit: Audit) -> None:
        async for holdings in pages(authority.name, partial(authority.holdings, project)):
            receipts = [holding.receipt for holding in holdings if holding.receipt]
            leased = {lease for receipt in receipts if (lease := _lease_of(authority.name, receipt))}
            changed = [receipt.replay_id for receipt in receipts if not _lease_of(authority.name, receipt)]
            async with self._ledger.read() as tx:
                known = await search.known_replay_ids(tx, project, changed)
                abandoned = leased - await search.still_executing(tx, leased) if leased else set()
            orphans: dict[Kind, list[str]] = {"receipt_without_decision": [id for id in changed if id not in known]}
            if abandoned:
                orphans["lease_without_decision"] = await self._memories.unreleased(project, abandoned)
            audit.findings += [
                Finding(kind, authority.name, replay_id=id) for kind, ids in orphans.items() for id in ids
            ]
        async for resources in pages(authority.name, partial(authority.drift, project)):
            audit.findings += [Finding("resource_changed", authority.name, resource=each) for each in resources]

    async def _check_archivals(self, project: str, audit: Audit) -> None:
        async for recorded in self.archivals(project):
            seen = await self._memories.archivals_seen(project, (archival.id for archival in recorded))
            audit.findings += [lost_archival(each) for each in recorded if each.confirmed and each.id not in seen]

    def archivals(self, project: str) -> AsyncIterator[list[Archival]]:
        async def page(cursor: str | None) -> Page[Archival]:
            async with self._ledger.read() as tx:
                return await archivals.page(tx, project, Paging(limits.PAGE_ITEMS, cursor))

        return pages("ledger", page)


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


def _lease_of(authority: str, receipt: Receipt) -> str | None:
    """A lease's receipts name the replay id of their decision. Another authority's result may hold anything."""
    lease = (receipt.result or {}).get("lease")
    return lease if authority == FOUNDATION and isinstance(lease, str) else None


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
