"""A review is four commits: freeze and claim, graph, Foundation, record. Concurrent reviews share each of them."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from syncledger.db.database import Database, deadline_in, passed
from syncledger.db.failures import StoreFailure
from syncledger.domain import limits
from syncledger.domain.decisions import Decision, DecisionKey
from syncledger.domain.problems import OutcomeUnknown, Overloaded, Problem
from syncledger.domain.review import Review, failed_precondition
from syncledger.workflow.batcher import HEAVY, SharedTransaction, weight_of
from syncledger.workflow.claims import Claim
from syncledger.workflow.delivery import Courier, WhenDown, never_tried
from syncledger.workflow.failures import as_problem
from syncledger.workflow.freezing import Freezing, NotYet, Patience, freeze_batch

# More than this could not be delivered within their deadlines, and would only spend attempts.
MOST_UNDER_WAY = 4 * limits.BATCH_ITEMS
PART = HEAVY
# In seconds: how long a review waits for a decision on the same memory, and how often it looks at another's.
MOST_PATIENCE, PAUSE_FOR_OTHERS = 2.0, 0.02
TIMEOUTS_OF_PATIENCE = 4  # for all the reviews of a request together


@dataclass(frozen=True, slots=True)
class Reviewed:
    decision: Decision
    new: bool  # false for a review that was sent before


class Reviews:
    def __init__(self, ledger: Database, courier: Courier) -> None:
        self._courier = courier
        self._freezer = SharedTransaction(ledger, partial(freeze_batch, courier=courier), most=self._share)
        self._under_way: Counter[str] = Counter()  # by project

    async def review(self, reviews: Sequence[Review]) -> list[Reviewed | Problem]:
        """The reviews are one caller's, in one project, and are decided in order."""
        own, under_way = Counter({reviews[0].actor.project: len(reviews)}), self._under_way
        # When there is no room, a project that has less than its share still gets in.
        share = MOST_UNDER_WAY // len(under_way | own)
        if (
            under_way.total() + len(reviews) > MOST_UNDER_WAY
            and under_way[reviews[0].actor.project] + len(reviews) > share
        ):
            raise Overloaded
        self._under_way += own
        try:
            return await self._review(reviews)
        finally:
            self._under_way -= own

    def _share(self) -> int:
        """If all who are under way moved as one batch, we and the databases would only take turns."""
        return min((self._under_way.total() + 1) // 2, limits.BATCH_ITEMS)

    async def _review(self, reviews: Sequence[Review]) -> list[Reviewed | Problem]:
        """In parts, so that all the stores work at once. Their queues keep the parts in order."""
        project, timeout = reviews[0].actor.project, self._courier.timeout
        patience, longest_wait, size = Patience(), min(timeout / 2, MOST_PATIENCE), PART
        patient_until, at_the_latest = deadline_in(longest_wait), deadline_in(TIMEOUTS_OF_PATIENCE * timeout)
        frozen: dict[int, Freezing | Exception] = {}
        sending: list[asyncio.Task[list[Claim]]] = []
        sent: list[Claim] = []
        while part := list(islice((index for index in range(len(reviews)) if index not in frozen), size)):
            deadline = deadline_in(timeout)
            patience.for_earlier_decisions = not passed(min(patient_until, at_the_latest))
            results = await self._freezer.each(project, [(reviews[index], patience) for index in part])
            frozen |= {
                index: each for index, each in zip(part, results, strict=True) if each and not isinstance(each, NotYet)
            }
            if outage := next((each for each in results if isinstance(each, StoreFailure) and each.outage), None):
                # Or every part would wait out its own deadline.
                frozen = dict.fromkeys(range(len(reviews)), StoreFailure(outage.store, outage.cause)) | frozen
            claims = [each for each in results if isinstance(each, Claim)]
            not_yet = next((each for each in results if isinstance(each, NotYet)), None)
            # Heavy work runs beside the queues, where it could overtake or be overtaken.
            alone = not_yet or sum(weight_of(claim.decision.size) for claim in claims) > HEAVY
            while alone and sending:
                sent += await sending.pop(0)
            if alone or (len(frozen) == len(reviews) and not sending):
                sent += await self._send(claims, deadline)
            else:
                sending.append(asyncio.create_task(self._send(claims, deadline)))
            size = min(2 * len(claims) + 2, PART) if not_yet and claims else PART  # or each turn would read them all
            if claims:
                patient_until = deadline_in(longest_wait)
            if not_yet and not_yet.to_compare:
                await self._courier.holds.compare_those_up(project, not_yet.to_compare)
                patience.for_comparisons = False
            elif not_yet and not claims:
                await asyncio.sleep(PAUSE_FOR_OTHERS)
        for task in sending:
            sent += await task

        latest = {claim.decision.key: claim.decision for claim in sent}
        await self._start_unblocked(latest, reviews[0].actor.subject, deadline - timeout / 2)
        return [_answer(frozen[index], latest) for index in range(len(reviews))]

    async def _send(self, claims: list[Claim], deadline: float) -> list[Claim]:
        """Returns the claims whose outcome is recorded."""
        try:
            await self._courier.send(claims, WhenDown.COUNT_UNSENT, deadline)
        except OutcomeUnknown:
            return []
        return claims

    async def _start_unblocked(self, latest: dict[DecisionKey, Decision], by: str, until: float) -> None:
        """Makes the first attempts that only waited for another of these decisions. The loop does the rest."""
        while not passed(until):
            ready = _first_in_line(latest)
            if not ready:
                return
            try:
                wanted = list((await self._courier.records.find(ready)).values())  # for who blocks them now
                started = await self._courier.deliver(wanted, by, WhenDown.COUNT_UNSENT, never_tried)
            except OutcomeUnknown, StoreFailure:
                for key in ready:
                    del latest[key]
                return
            latest |= {claim.decision.key: claim.decision for claim in started}
            if not any(claim.records for claim in started):
                return


def _first_in_line(latest: Mapping[DecisionKey, Decision]) -> list[DecisionKey]:
    ready = []
    clear: set[str | None] = {None}
    taken: set[str] = set()
    for key, decision in latest.items():
        current = decision.current
        if current is None or not current.owed:
            clear.add(decision.id)
            continue
        if never_tried(decision) and current.blocked_by in clear and taken.isdisjoint(current.ordering_keys):
            ready.append(key)
        taken.update(current.ordering_keys)
    return ready


def _answer(frozen: Freezing | Exception, latest: Mapping[DecisionKey, Decision]) -> Reviewed | Problem:
    if isinstance(frozen, Exception):
        return as_problem(frozen)
    assert isinstance(frozen, Claim | Decision)
    decision = latest.get(frozen.decision.key) if isinstance(frozen, Claim) else latest.get(frozen.key, frozen)
    if decision is None:
        return OutcomeUnknown()
    return failed_precondition(decision) or Reviewed(decision, new=isinstance(frozen, Claim))
