"""Mends what an audit found after a restore from backup. It never invents a change and never deletes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from msgspec.structs import replace

from syncledger.authorities.foundation.memories import Memories
from syncledger.authorities.interface import Ticket
from syncledger.db.database import Database, deadline_in
from syncledger.db.failures import StoreFailure
from syncledger.domain import progress
from syncledger.domain.access import Actor
from syncledger.domain.decisions import Decision
from syncledger.domain.outcomes import Confirmed, NotSent, Outcome, Refused
from syncledger.domain.problems import AuthorityUnavailable, MemoryLeased, NotFound
from syncledger.domain.projects import FOUNDATION
from syncledger.domain.records import SyncRecord
from syncledger.domain.values import now
from syncledger.ledger import archivals
from syncledger.workflow.audit import Audit, Auditor, Finding, lost_archival
from syncledger.workflow.batcher import in_batches
from syncledger.workflow.delivery import Courier, delivery_of
from syncledger.workflow.failures import as_problem
from syncledger.workflow.link import Link, is_outage
from syncledger.workflow.records import Amendment

_EVERY_ATTEMPT = 1_000_000


@dataclass(frozen=True, slots=True)
class Repaired:
    audit: Audit  # made afterwards: what could not be mended
    mended: list[Finding]


class Repairs:
    def __init__(
        self, ledger: Database, links: Mapping[str, Link], courier: Courier, auditor: Auditor, memories: Memories
    ) -> None:
        self._ledger = ledger
        self._links = links
        self._courier = courier
        self._auditor = auditor
        self._memories = memories

    async def repair(self, actor: Actor) -> Repaired:
        before = await self._auditor.audit(actor.project)
        if not before.findings:
            return Repaired(before, [])
        try:
            await self._mend(actor, before)
            after = await self._auditor.audit(actor.project)
        except StoreFailure as failure:
            # Part of the repair may have been made, so this is no request that changed nothing.
            raise as_problem(StoreFailure(failure.store, failure.cause, commit_sent=True)) from None
        left = set(after.findings)
        return Repaired(after, [finding for finding in before.findings if finding not in left])

    async def _mend(self, actor: Actor, before: Audit) -> None:
        for name, link in self._links.items():
            found = [finding for finding in before.findings if finding.authority == name]
            for batch in in_batches((each for each in found if each.kind in ("fence_lost", "effect_denied")), _size):
                await self._settle_again(actor, link, batch)
            lost = [finding for finding in found if finding.kind in ("receipt_lost", "archival_lost")]
            if name == FOUNDATION and lost:
                lost = await self._with_later_archivals(actor.project, lost)
            await self._replay_in_order(actor, link, lost)
        for finding in before.findings:
            if finding.kind == "lease_without_decision":
                await self._release(actor.project, str(finding.replay_id))

    async def _release(self, project: str, replay_id: str) -> None:
        """Only once every store has a receipt or a fence, in case an executor from before the restore still lives."""
        for name, link in self._links.items():
            _stop_at_outage(name, await link.settle([Ticket(project, replay_id, _EVERY_ATTEMPT)]))
        await self._memories.release(project, replay_id)

    async def _settle_again(self, actor: Actor, link: Link, findings: Sequence[Finding]) -> None:
        """Puts a lost fence back, or fetches the receipt that the ledger has lost."""
        name = link.authority.name
        found = await self._records(actor.project, findings)
        outcomes = await link.settle(
            [Ticket(each.project, each.replay_id_of(record), record.fence) for each, record in found]
        )
        await self._courier.records.amend(
            [
                Amendment(
                    decision, partial(progress.read_back, answers={record.position: outcome}, now=now()), actor.subject
                )
                for (decision, record), outcome in zip(found, outcomes, strict=True)
            ]
        )
        _stop_at_outage(name, outcomes)

    async def _replay_in_order(self, actor: Actor, link: Link, lost: list[Finding]) -> None:
        lost.sort(key=lambda finding: finding.order or ())
        waiting: set[str] = set()  # memories with a replay that a later repair may yet make

        def may_go(finding: Finding) -> bool:
            if waiting.isdisjoint(finding.ordering_keys):
                return True
            waiting.update(finding.ordering_keys)
            return False

        for archiving, run in groupby(lost, lambda finding: finding.archival is not None):
            for batch in in_batches(filter(may_go, run), _size):
                if archiving:
                    await self._archive_again(batch)
                    continue
                for finding, outcome in zip(batch, await self._replay(actor, link, batch), strict=True):
                    if isinstance(outcome, NotSent) or (
                        isinstance(outcome, Refused) and outcome.refusal.state == "degraded"
                    ):
                        waiting.update(finding.ordering_keys)

    async def _archive_again(self, findings: Sequence[Finding]) -> None:
        for archival in filter(None, (finding.archival for finding in findings)):
            with suppress(NotFound, MemoryLeased):  # this stays a finding
                await self._memories.archive(archival.project, archival.memory_id, archival.id)

    async def _replay(self, actor: Actor, link: Link, findings: Sequence[Finding]) -> list[Outcome]:
        name = link.authority.name
        found = await self._records(actor.project, findings)
        bodies = await self._courier.records.changes_of(found)
        # An earlier repair's refusal left a fence, which this replay has to be numbered above.
        held = await link.authority.inspect(actor.project, [str(finding.replay_id) for finding in findings])
        fences = {holding.replay_id: holding.fence for holding in held}
        deliveries = [
            delivery_of(
                decision, record, body, max(record.last_number, fences.get(decision.replay_id_of(record), 0) + 1)
            )
            for (decision, record), body in zip(found, bodies, strict=True)
        ]
        outcomes = await link.apply(deliveries, map(_size, findings), deadline_in(link.timeout))
        await self._courier.records.amend(
            [
                Amendment(
                    each,
                    partial(progress.replayed, position=record.position, receipt=outcome.receipt, now=now()),
                    actor.subject,
                )
                for (each, record), outcome in zip(found, outcomes, strict=True)
                if isinstance(outcome, Confirmed)
            ]
        )
        _stop_at_outage(name, outcomes)
        return outcomes

    async def _with_later_archivals(self, project: str, lost: list[Finding]) -> list[Finding]:
        """No replay may undo an archival: not one that Foundation has seen, nor one that it never confirmed.

        They are marked as lost first, so that a repair that dies after its replays still has them to make.
        """
        replays = sorted((each for each in lost if each.decision_id), key=lambda each: each.order or (), reverse=True)
        earliest = {key: each.order for each in replays for key in each.ordering_keys}
        again = {each.archival.id: each for each in lost if each.archival}
        async for recorded in self._auditor.archivals(project):
            for archival in recorded:
                finding = lost_archival(archival)
                replayed = earliest.get(finding.ordering_keys[0])
                if replayed and finding.order and finding.order > replayed:
                    again[archival.id] = finding
                    if not archival.confirmed:
                        async with self._ledger.begin() as tx:
                            await archivals.save(tx, replace(archival, confirmed=True))
        await self._memories.expect_archivals(project, again)
        return [*replays, *again.values()]

    async def _records(self, project: str, findings: Sequence[Finding]) -> list[tuple[Decision, SyncRecord]]:
        keys = [(project, str(finding.decision_id)) for finding in findings]
        found = await self._courier.records.find(keys)
        return [(found[key], found[key].records[each.position]) for key, each in zip(keys, findings, strict=True)]


def _size(finding: Finding) -> int:
    return finding.size


def _stop_at_outage(name: str, outcomes: Sequence[Outcome]) -> None:
    """Going on would replay later decisions ahead of these."""
    if any(map(is_outage, outcomes)):
        raise AuthorityUnavailable(
            f"{name} failed during the repair. Run it again; it goes on from here.", authority=name
        )
