"""What an operator can do with one decision."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from syncledger.db.database import Database
from syncledger.db.paging import Page, Paging
from syncledger.domain import progress
from syncledger.domain.access import Actor
from syncledger.domain.decisions import Decision
from syncledger.domain.problems import (
    EarlierReceiptLost,
    NotAcknowledgeable,
    NotExhausted,
    NotFound,
    NotRetryable,
    Problem,
    RetryLimitReached,
)
from syncledger.domain.values import now
from syncledger.ledger import search
from syncledger.workflow.delivery import Courier, WhenDown
from syncledger.workflow.records import Amendment


class Decisions:
    def __init__(self, ledger: Database, courier: Courier) -> None:
        self._ledger = ledger
        self._courier = courier

    async def get(self, project: str, id: str) -> Decision:
        found = await self._courier.records.find([(project, id)])
        if not found:
            raise NotFound.no("decision")
        return found[project, id]

    async def page(self, project: str, paging: Paging, filters: search.Filters) -> Page[Decision]:
        async with self._ledger.read() as tx:
            return await search.page(tx, project, paging, filters)

    async def retry(self, actor: Actor, id: str) -> Decision:
        decision = await self.get(actor.project, id)
        due = decision.due
        if due and due.spent and not due.in_flight(now()):
            # With no attempt left, only a read-back can tell whether the last one landed.
            (decision,) = await self._courier.settle([decision], actor.subject)
        if not decision.final:
            (claim,) = await self._courier.deliver([decision], actor.subject, WhenDown.CALL)
            decision = claim.decision
            if decision.due and decision.due.held and not claim.outcomes:
                raise EarlierReceiptLost(decision_id=id, authority=decision.due.authority)
            if claim.records:
                return decision

        if decision.current is None:
            return _deduplicated(decision)
        if not decision.attemptable:
            raise NotRetryable(decision_id=id)
        if decision.exhausted:
            raise RetryLimitReached(decision_id=id)
        return decision

    async def reconcile(self, actor: Actor, id: str) -> Decision:
        (decision,) = await self._courier.settle([await self.get(actor.project, id)], actor.subject)
        return decision

    async def cancel(self, actor: Actor, id: str, reason: str) -> Decision:
        await self._courier.holds.require_whole_ledger(actor.project)
        _, asked = await self._amend(actor, id, partial(progress.cancel, by=actor.subject, reason=reason, now=now()))
        (decision,) = await self._courier.settle([asked], actor.subject)
        if decision.attemptable:  # a lease is left to release
            (claim,) = await self._courier.deliver([decision], actor.subject, WhenDown.GIVE_BACK)
            return claim.decision
        return decision

    async def acknowledge(self, actor: Actor, ids: Sequence[str], reason: str) -> list[Decision | Problem]:
        """Unlike `cancel`, it can stop nothing, so it is safe for a whole list."""
        await self._courier.holds.require_whole_ledger(actor.project)
        found = await self._courier.records.find((actor.project, id) for id in ids)
        ended = [each for each in found.values() if each.state in ("stale", "conflict")]
        change = partial(progress.cancel, by=actor.subject, reason=reason, now=now())
        steps = await self._courier.records.amend([Amendment(each, change, actor.subject) for each in ended])
        done = {after.id: after for _, after in steps}
        return [
            done.get(id)
            or (NotAcknowledgeable(decision_id=id) if (actor.project, id) in found else NotFound.no("decision"))
            for id in ids
        ]

    async def reopen(self, actor: Actor, id: str, reason: str) -> Decision:
        before, after = await self._amend(actor, id, partial(progress.reopen, now=now()), reason)
        if after is before:
            raise NotExhausted(decision_id=id)
        return after

    async def _amend(
        self, actor: Actor, id: str, change: Callable[[Decision], Decision], reason: str | None = None
    ) -> tuple[Decision, Decision]:
        amendment = Amendment(await self.get(actor.project, id), change, actor.subject, reason)
        return (await self._courier.records.amend([amendment]))[0]


def _deduplicated(decision: Decision) -> Decision:
    """For the answer only: this retry made no call, and returns the receipts that were already held."""
    records = tuple(
        replace(record, receipt=replace(record.receipt, deduplicated=True)) if record.receipt else record
        for record in decision.records
    )
    return replace(decision, records=records)
