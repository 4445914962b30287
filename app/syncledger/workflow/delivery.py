"""Claim, call, record. First delivery, retry and bulk recovery all come through here.

No ledger transaction stays open across a call to an authority.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from enum import Enum, auto
from functools import partial

from msgspec import Raw

from syncledger.authorities.interface import Delivery, Ticket
from syncledger.authorities.store import turned_away
from syncledger.db.database import deadline_in, passed
from syncledger.db.failures import StoreFailure
from syncledger.db.slots import working_for
from syncledger.domain import progress
from syncledger.domain.attempts import name_of
from syncledger.domain.decisions import Decision, DecisionKey
from syncledger.domain.outcomes import Confirmed, Fenced, NotSent, Outcome, Unknown
from syncledger.domain.projects import FOUNDATION, GRAPH
from syncledger.domain.records import SyncRecord
from syncledger.domain.values import new_id, now
from syncledger.domain.witnesses import BEHIND, LEDGER, Expectation, Witness, is_behind
from syncledger.telemetry.metrics import ATTEMPTS
from syncledger.workflow.claims import Claim
from syncledger.workflow.holds import Holds
from syncledger.workflow.link import Link
from syncledger.workflow.neighbours import by_project, side_by_side
from syncledger.workflow.records import Amendment, Records

SHARE_FOR_CHECKS = 0.25  # of a deadline. A slower store is not waited for.
LEAST_SHARE = 0.1
log = logging.getLogger(__name__)


class WhenDown(Enum):
    """What becomes of an attempt whose authority is known to be down."""

    CALL = auto()
    COUNT_UNSENT = auto()
    GIVE_BACK = auto()


def never_tried(decision: Decision) -> bool:
    return decision.current is not None and decision.current.chore == "start"


def delivery_of(
    decision: Decision, record: SyncRecord, change: Raw, attempt: int, witnesses: tuple[Witness, ...]
) -> Delivery:
    holder = decision.outbox.holders[-1] if decision.records[0].step == "lease" and decision.outbox else None
    ticket = decision.project, decision.replay_id_of(record), attempt, witnesses
    return Delivery(*ticket, decision.frozen, decision.fingerprint, change, record.step, holder)


class Courier:
    def __init__(
        self, records: Records, links: Mapping[str, Link], holds: Holds, timeout: float, claim_seconds: float
    ) -> None:
        self.records = records
        self.links = links
        self.holds = holds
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
    ) -> list[Claim]:
        """Makes the next attempts. Each claim comes back with its decision as it now stands."""
        # An attempt starts before its witnesses are read, so that it checks every receipt that was recorded by then.
        started, latest = now(), deadline_in(2 * self.timeout)
        # Read before the claim, so that failing to read spends no attempt.
        owed = [(decision, record) for decision in wanted for record in decision.records if record.owed]
        changes, expected = await self.records.to_send(owed)
        bodies: dict[DecisionKey, dict[str, Raw]] = defaultdict(dict)
        for (decision, record), body in zip(owed, changes, strict=True):
            bodies[decision.key][record.authority] = body
        blocked = {each.key: [record.position for record in each.records if record.blocked_by] for each in wanted}
        claims: dict[DecisionKey, Claim] = {}

        def claim(decision: Decision) -> Decision:
            # If it has moved up since, we have not read the witness of the decision that it waited for.
            moved_up = any(not decision.records[position].blocked_by for position in blocked[decision.key])
            return self.claimed(decision, by, started) if only_if(decision) and not moved_up else decision

        async def claim_and_send(project: str, own: list[Decision]) -> None:
            working_for.set(project)
            for before, after in await self.records.amend([Amendment(decision, claim, by) for decision in own]):
                known = expected.get(project, Expectation(project))
                claims[after.key] = Claim(after, by, _newly_claimed(before, after), bodies[after.key], known)
            await self.send(
                [claims[decision.key] for decision in own], when_down, min(deadline_in(self.timeout), latest)
            )

        await side_by_side([claim_and_send(*each) for each in by_project(wanted, lambda each: each.project).items()])
        return [claims[decision.key] for decision in wanted]

    async def send(self, claims: Sequence[Claim], when_down: WhenDown, deadline: float) -> None:
        """For one project: calls each claim's authorities in order, for as long as they apply, and records that."""
        claims = [claim for claim in claims if claim.records]
        await self._ask_later_stores(claims, min(deadline, deadline_in(self.timeout * SHARE_FOR_CHECKS)))
        # A call that has hardly any time left would only spend its attempt.
        while not passed(deadline - self.timeout * LEAST_SHARE) and (turns := self._turns(claims, when_down)):
            await side_by_side([self._call(name, each, when_down, deadline) for name, each in turns.items()])
        recorded = await self.records.amend(
            [Amendment(claim.decision, claim.conclude, claim.by, superseded=claim.superseded) for claim in claims]
        )
        for claim, (_, decision) in zip(claims, recorded, strict=True):
            claim.decision = decision
        if halted := [claim for claim in claims if claim.halted and not claim.foreseen]:
            with suppress(StoreFailure):  # only to say what they wait for
                found = await self.records.find(claim.decision.key for claim in halted)
                for claim in halted:
                    claim.decision = found.get(claim.decision.key, claim.decision)

    async def settle(self, unsure: Sequence[Decision], by: str, only: str | None = None) -> list[Decision]:
        """For one project: asks the authorities about every unknown effect. Spends no attempt and applies nothing."""
        questions: dict[str, list[tuple[Decision, SyncRecord]]] = defaultdict(list)
        for decision in unsure:
            for record in decision.records:
                if record.effect == "unknown" and record.authority in self.links and only in (None, record.authority):
                    questions[record.authority].append((decision, record))
        if not questions:
            return list(unsure)
        expected = await self.holds.expectation(unsure[0].project)
        answers: dict[DecisionKey, dict[int, Outcome]] = defaultdict(dict)

        async def ask(name: str, about: list[tuple[Decision, SyncRecord]]) -> None:
            cleared = await self._cleared(expected, name, deadline_in(self.timeout))
            if isinstance(cleared, NotSent):
                return
            witnesses = cleared.of(name)
            tickets = [Ticket(each.project, each.replay_id_of(one), one.last_number, witnesses) for each, one in about]
            for (decision, record), outcome in zip(about, await self.links[name].settle(tickets), strict=True):
                if isinstance(outcome, Confirmed | Fenced):
                    answers[decision.key][record.position] = outcome

        await side_by_side([ask(name, about) for name, about in questions.items()])
        amendments = [
            Amendment(decision, partial(progress.read_back, answers=answers[decision.key], now=now()), by)
            for decision in unsure
            if decision.key in answers
        ]
        settled = {decision.key: decision for _, decision in await self.records.amend(amendments)}
        return [settled.get(decision.key, decision) for decision in unsure]

    async def _ask_later_stores(self, claims: Sequence[Claim], deadline: float) -> None:
        """So that no change is half applied for a cause that can be known now."""
        questions: dict[str, list[tuple[Claim, SyncRecord]]] = defaultdict(list)
        for claim in claims:
            for record in claim.worth_checking:
                if record.authority in self.links and self.links[record.authority].can_check:
                    questions[record.authority].append((claim, record))

        async def ask(name: str, about: list[tuple[Claim, SyncRecord]]) -> None:
            witnesses = about[-1][0].expected.of(name)
            asked = [delivery_of(claim.decision, record, claim.changes[name], 0, witnesses) for claim, record in about]
            refusals = await self.links[name].check(asked, (claim.decision.size for claim, _ in about), deadline)
            for (claim, record), refused in zip(about, refusals, strict=True):
                if refused:
                    claim.halted, claim.foreseen = True, (record.position, refused)

        await side_by_side([ask(name, about) for name, about in questions.items()])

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
        outage = self._outage(name) if when_down is WhenDown.COUNT_UNSENT or name not in self.links else None
        expected = outage or await self._cleared(claims[-1].expected, name, deadline)
        witnesses: tuple[Witness, ...] = ()
        if isinstance(expected, NotSent):
            outcomes: Sequence[Outcome] = [expected] * len(claims)
            behind = is_behind(expected)
        else:
            witnesses = expected.of(name)
            deliveries = [
                delivery_of(claim.decision, record, claim.changes[name], record.last_number, witnesses)
                for claim in claims
                if (record := claim.next_record)
            ]
            outcomes = await self.links[name].apply(deliveries, (claim.decision.size for claim in claims), deadline)
            behind = any(map(is_behind, outcomes))
            with suppress(StoreFailure):  # then the next write, or the watcher, notices again
                # A store that says so untruly spends the attempt, or we would ask it again for ever.
                behind = behind and bool(await self.holds.look(name, witnesses))
        ended = defaultdict(list)
        for claim, outcome in zip(claims, outcomes, strict=True):
            if behind and is_behind(outcome):
                claim.halted = True
                continue
            if isinstance(outcome, Confirmed) and outcome.receipt.decision_fingerprint != claim.decision.fingerprint:
                outcome = Unknown("The store answered with a receipt for another decision.")
            if isinstance(outcome, Confirmed) and outcome.follows_witnesses:
                claim.superseded += witnesses
            claim.outcomes.append(outcome)
            ended[name_of(outcome)].append(claim.decision.id)
        for how, ids in ended.items():
            ATTEMPTS.labels(name, how).inc(len(ids))
            if how != "applied":
                fields = {"authority": name, "outcome": how, "decision_ids": ids}
                log.info("An attempt did not apply", extra={"fields": fields})

    async def _cleared(self, expected: Expectation, name: str, deadline: float) -> Expectation | NotSent:
        """Nothing is sent to a store that is held, or that has yet to be compared with this ledger."""
        if name not in expected.compared:
            try:
                if failure := await self.holds.compare_soon(expected.project, name, deadline):
                    raise failure
                expected = await self.holds.expectation(expected.project)
            except StoreFailure as failure:
                return turned_away(failure) if failure.store == name else BEHIND
        return expected if name in expected.compared and expected.behind.isdisjoint((name, LEDGER)) else BEHIND

    def _outage(self, name: str) -> NotSent | None:
        link = self.links.get(name)
        return link.outage if link else NotSent("No setting names this authority.", "authority_not_configured")


def _newly_claimed(before: Decision, after: Decision) -> list[SyncRecord]:
    return [
        new
        for old, new in zip(before.records, after.records, strict=True)
        if new.claimed_until != old.claimed_until and new.claimed_until
    ]
