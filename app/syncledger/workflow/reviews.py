"""A review is four commits: freeze and claim, graph, Foundation, record. Concurrent reviews share each of them."""

import asyncio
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
from syncledger.workflow.delivery import Claim, Courier, WhenDown, never_tried
from syncledger.workflow.failures import as_problem
from syncledger.workflow.freezing import Freezing, freeze_batch

# More than this could not be delivered within their deadlines, and would only spend attempts.
MOST_UNDER_WAY = 4 * limits.BATCH_ITEMS
PART = HEAVY


@dataclass(frozen=True, slots=True)
class Reviewed:
    decision: Decision
    new: bool  # false for a review that was sent before


class Reviews:
    def __init__(self, ledger: Database, courier: Courier) -> None:
        self._courier = courier
        self._freezer = SharedTransaction(ledger, partial(freeze_batch, courier=courier), most=self._share)
        self._under_way = 0

    async def review(self, reviews: Sequence[Review]) -> list[Reviewed | Problem]:
        """The reviews are one caller's, and are decided in order."""
        if self._under_way + len(reviews) > MOST_UNDER_WAY:
            raise Overloaded
        self._under_way += len(reviews)
        try:
            return await self._review(reviews)
        finally:
            self._under_way -= len(reviews)

    def _share(self) -> int:
        """If all who are under way moved as one batch, we and the databases would only take turns."""
        return min((self._under_way + 1) // 2, limits.BATCH_ITEMS)

    async def _review(self, reviews: Sequence[Review]) -> list[Reviewed | Problem]:
        """In parts, so that all the stores work at once. Their queues keep the parts in order."""
        frozen: dict[int, Freezing | Exception] = {}
        sending: list[asyncio.Task[list[Claim]]] = []
        sent: list[Claim] = []
        while part := list(islice((index for index in range(len(reviews)) if index not in frozen), PART)):
            deadline = deadline_in(self._courier.timeout)
            results = await self._freezer.each([reviews[index] for index in part])
            frozen |= {index: result for index, result in zip(part, results, strict=True) if result}
            if outage := next((each for each in results if isinstance(each, StoreFailure) and each.outage), None):
                # Or every part would wait out its own deadline.
                frozen = dict.fromkeys(range(len(reviews)), StoreFailure(outage.store, outage.cause)) | frozen
            claims = [each for each in results if isinstance(each, Claim)]
            # Heavy work runs beside the queues, where it could overtake or be overtaken.
            heavy = sum(weight_of(claim.decision.size) for claim in claims) > HEAVY
            while heavy and sending:
                sent += await sending.pop(0)
            if heavy or (len(frozen) == len(reviews) and not sending):
                sent += await self._send(claims, deadline)
            else:
                sending.append(asyncio.create_task(self._send(claims, deadline)))
        for task in sending:
            sent += await task

        latest = {claim.decision.key: claim.decision for claim in sent}
        await self._start_unblocked(latest, reviews[0].actor.subject, deadline)
        return [_answer(frozen[index], latest) for index in range(len(reviews))]

    async def _send(self, claims: list[Claim], deadline: float) -> list[Claim]:
        """Returns the claims whose outcome is recorded."""
        try:
            await self._courier.send(claims, WhenDown.COUNT_UNSENT, deadline)
        except OutcomeUnknown:
            return []
        return claims

    async def _start_unblocked(self, latest: dict[DecisionKey, Decision], by: str, deadline: float) -> None:
        """Makes the first attempts that only waited for another of these decisions."""
        while not passed(deadline):
            ready = _first_in_line(latest)
            if not ready:
                return
            try:
                wanted = list((await self._courier.records.find(ready)).values())  # for who blocks them now
                started = await self._courier.deliver(wanted, by, WhenDown.COUNT_UNSENT, never_tried, deadline)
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
    assert frozen
    decision = latest.get(frozen.decision.key) if isinstance(frozen, Claim) else latest.get(frozen.key, frozen)
    if decision is None:
        return OutcomeUnknown()
    return failed_precondition(decision) or Reviewed(decision, new=isinstance(frozen, Claim))
