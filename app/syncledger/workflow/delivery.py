"""Claim, call, record. First delivery, retry and bulk recovery all come through here.

No ledger transaction stays open across a call to an authority.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, auto
from functools import partial

from msgspec import Raw

from syncledger.authorities.interface import Delivery, Ticket
from syncledger.db.database import deadline_in, passed
from syncledger.domain import progress
from syncledger.domain.attempts import name_of
from syncledger.domain.decisions import Decision, DecisionKey
from syncledger.domain.outcomes import Confirmed, Fenced, NotSent, Outcome, Unknown
from syncledger.domain.projects import FOUNDATION, GRAPH
from syncledger.domain.records import SyncRecord
from syncledger.domain.values import new_id, now
from syncledger.telemetry.metrics import ATTEMPTS
from syncledger.workflow.link import Link
from syncledger.workflow.records import Amendment, Records

log = logging.getLogger(__name__)


class WhenDown(Enum):
    """What becomes of an attempt whose authority is known to be down."""

    CALL = auto()
    COUNT_UNSENT = auto()
    GIVE_BACK = auto()


@dataclass(slots=True)
class Claim:
    """The attempts that one worker holds on a decision, and how far it has got with them."""

    decision: Decision
    by: str
    records: Sequence[SyncRecord]
    changes: Mapping[str, Raw]  # by authority
    outcomes: list[Outcome] = field(default_factory=list)

    @property
    def next_record(self) -> SyncRecord | None:
        on_track = not self.outcomes or isinstance(self.outcomes[-1], Confirmed)
        return self.records[len(self.outcomes)] if on_track and len(self.outcomes) < len(self.records) else None

    def next_delivery(self) -> Delivery:
        record = self.records[len(self.outcomes)]
        return delivery_of(self.decision, record, self.changes[record.authority], record.last_number)

    def conclude(self, decision: Decision) -> Decision:
        never_sent = [None] * (len(self.records) - len(self.outcomes))
        return progress.conclude(decision, zip(self.records, [*self.outcomes, *never_sent], strict=True), now())


def never_tried(decision: Decision) -> bool:
    return decision.current is not None and decision.current.chore == "start"


def delivery_of(decision: Decision, record: SyncRecord, change: Raw, attempt: int) -> Delivery:
    holder = decision.outbox.holders[-1] if decision.records[0].step == "lease" and decision.outbox else None
    replay_id = decision.replay_id_of(record)
    return Delivery(
        decision.project, replay_id, attempt, decision.frozen, decision.fingerprint, change, record.step, holder
    )


class Courier:
    def __init__(self, records: Records, links: Mapping[str, Link], timeout: float, claim_seconds: float) -> None:
        self.records = records
        self._links = links
        self._claim_time = timedelta(seconds=claim_seconds)
        self.timeout = timeout
        self.identity = f"executor-{new_id()}"  # of this process, for as long as it lives

    def claimed(self, decision: Decision, by: str, at: datetime) -> Decision:
        return progress.claim(decision, by, self.identity, at, at + self._claim_time)

    async def deliver(
        self,
        wanted: Sequence[Decision],
        by: str,
        when_down: WhenDown,
        only_if: Callable[[Decision], bool] = lambda _: True,
        deadline: float | None = None,
    ) -> list[Claim]:
        """Makes the next attempts. Each claim comes back with its decision as it now stands."""

        def claim(decision: Decision) -> Decision:
            return self.claimed(decision, by, now()) if only_if(decision) else decision

        # Read before the claim, so that failing to read spends no attempt.
        owed = [(decision, record) for decision in wanted for record in decision.records if record.owed]
        bodies: dict[DecisionKey, dict[str, Raw]] = defaultdict(dict)
        for (decision, record), body in zip(owed, await self.records.changes_of(owed), strict=True):
            bodies[decision.key][record.authority] = body
        steps = await self.records.amend([Amendment(decision, claim, by) for decision in wanted])
        claims = [Claim(after, by, _newly_claimed(before, after), bodies[after.key]) for before, after in steps]
        await self.send(claims, when_down, deadline or deadline_in(self.timeout))
        return claims

    async def send(self, claims: Sequence[Claim], when_down: WhenDown, deadline: float) -> None:
        """Calls each claim's authorities in order, for as long as they apply, and records what happened."""
        claims = [claim for claim in claims if claim.records]
        while not passed(deadline) and (turns := self._turns(claims, when_down)):
            await _all([self._call(name, each, when_down, deadline) for name, each in turns.items()])
        recorded = await self.records.amend([Amendment(claim.decision, claim.conclude, claim.by) for claim in claims])
        for claim, (_, decision) in zip(claims, recorded, strict=True):
            claim.decision = decision

    async def settle(self, unsure: Sequence[Decision], by: str, only: str | None = None) -> list[Decision]:
        """Asks the authorities about every unknown effect. Spends no attempt and applies nothing."""
        questions: dict[str, list[tuple[Decision, SyncRecord]]] = defaultdict(list)
        for decision in unsure:
            for record in decision.records:
                if record.effect == "unknown" and record.authority in self._links and only in (None, record.authority):
                    questions[record.authority].append((decision, record))

        answers: dict[DecisionKey, dict[int, Outcome]] = defaultdict(dict)

        async def ask(name: str, about: list[tuple[Decision, SyncRecord]]) -> None:
            tickets = [Ticket(each.project, each.replay_id_of(record), record.last_number) for each, record in about]
            for (decision, record), outcome in zip(about, await self._links[name].settle(tickets), strict=True):
                if isinstance(outcome, Confirmed | Fenced):
                    answers[decision.key][record.position] = outcome

        await _all([ask(name, about) for name, about in questions.items()])
        amendments = [
            Amendment(decision, partial(progress.read_back, answers=answers[decision.key], now=now()), by)
            for decision in unsure
            if decision.key in answers
        ]
        settled = {decision.key: decision for _, decision in await self.records.amend(amendments)}
        return [settled.get(decision.key, decision) for decision in unsure]

    def _turns(self, claims: Sequence[Claim], when_down: WhenDown) -> dict[str, list[Claim]]:
        turns = defaultdict(list)
        lagging: set[str] = set()  # projects with a claim that has other calls to make before the Graph's
        for claim in claims:
            record, project = claim.next_record, claim.decision.project
            if record is None or (when_down is WhenDown.GIVE_BACK and self._outage(record.authority)):
                continue
            # Executor mode fails closed, whoever asks.
            if claim.decision.outbox and record.authority != FOUNDATION and self._outage(FOUNDATION):
                continue
            if record.authority != GRAPH or project not in lagging:
                turns[record.authority].append(claim)
            if any(later.authority == GRAPH for later in claim.records[len(claim.outcomes) + 1 :]):
                lagging.add(project)
        return turns

    async def _call(self, name: str, claims: Sequence[Claim], when_down: WhenDown, deadline: float) -> None:
        outage = self._outage(name)
        if outage and (when_down is WhenDown.COUNT_UNSENT or name not in self._links):
            outcomes: Sequence[Outcome] = [outage] * len(claims)
        else:
            sizes = (claim.decision.size for claim in claims)
            outcomes = await self._links[name].apply([claim.next_delivery() for claim in claims], sizes, deadline)
        ended = defaultdict(list)
        for claim, outcome in zip(claims, outcomes, strict=True):
            if isinstance(outcome, Confirmed) and outcome.receipt.decision_fingerprint != claim.decision.fingerprint:
                outcome = Unknown("The store answered with a receipt for another decision.")
            claim.outcomes.append(outcome)
            ended[name_of(outcome)].append(claim.decision.id)
        for how, ids in ended.items():
            ATTEMPTS.labels(name, how).inc(len(ids))
            if how != "applied":
                fields = {"authority": name, "outcome": how, "decision_ids": ids}
                log.info("An attempt did not apply", extra={"fields": fields})

    def _outage(self, name: str) -> NotSent | None:
        link = self._links.get(name)
        return link.outage if link else NotSent("No setting names this authority.", "authority_not_configured")


def _newly_claimed(before: Decision, after: Decision) -> list[SyncRecord]:
    return [
        new
        for old, new in zip(before.records, after.records, strict=True)
        if new.claimed_until != old.claimed_until and new.claimed_until
    ]


async def _all(calls: Sequence[Awaitable[None]]) -> None:
    """Side by side, so that a frozen store cannot use up another's time."""
    if calls:
        await (asyncio.gather(*calls) if len(calls) > 1 else calls[0])
