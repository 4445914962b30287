"""A review is four commits: freeze and claim, graph, Foundation, record. Concurrent reviews share each of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from syncledger.db.database import Database, deadline_in, passed
from syncledger.db.failures import StoreFailure, isolating
from syncledger.domain import limits
from syncledger.domain.decisions import Decision, DecisionKey
from syncledger.domain.problems import OutcomeUnknown, Overloaded, Problem
from syncledger.domain.review import Review, failed_precondition
from syncledger.workflow.batcher import Batcher
from syncledger.workflow.delivery import Claim, Courier, WhenDown, never_tried
from syncledger.workflow.failures import as_problem
from syncledger.workflow.freezing import Freezing, freeze_batch

# More than this could not be delivered within their deadlines, and would only spend attempts.
MOST_UNDER_WAY = 4 * limits.BATCH_ITEMS


@dataclass(frozen=True, slots=True)
class Reviewed:
    decision: Decision
    new: bool  # false for a review that was sent before


class Reviews:
    def __init__(self, ledger: Database, courier: Courier) -> None:
        self._ledger = ledger
        self._courier = courier
        self._freezer = Batcher(self._freeze)
        self._under_way = 0

    async def review(self, reviews: Sequence[Review]) -> list[Reviewed | Problem]:
        """The reviews are one caller's, and are decided in order."""
        if self._under_way + len(reviews) > MOST_UNDER_WAY:
            raise Overloaded
        self._under_way += len(reviews)
        try:
            answers: dict[int, Reviewed | Problem] = {}
            while left := {index: review for index, review in enumerate(reviews) if index not in answers}:
                results = await self._review_batch(list(left.values()))
                answers |= {index: result for index, result in zip(left, results, strict=True) if result}
            return [answers[index] for index in range(len(reviews))]
        finally:
            self._under_way -= len(reviews)

    async def _review_batch(self, reviews: Sequence[Review]) -> list[Reviewed | Problem | None]:
        """None is for a review that the batch had no room for."""
        deadline = deadline_in(self._courier.timeout)
        frozen = await self._freezer.submit(reviews, deadline_in(self._ledger.timeout))
        claims = [each for each in frozen if isinstance(each, Claim)]
        try:
            await self._courier.send(claims, WhenDown.COUNT_UNSENT, deadline)
            latest = await self._start_unblocked(claims, deadline)
        except (OutcomeUnknown, StoreFailure):
            return [OutcomeUnknown() if isinstance(each, Claim) else _answer(each, {}) for each in frozen]
        return [_answer(each, latest) for each in frozen]

    async def _start_unblocked(self, claims: Sequence[Claim], deadline: float) -> dict[DecisionKey, Decision]:
        """Makes the first attempts that only waited for another of these decisions."""
        latest = {claim.decision.key: claim.decision for claim in claims}
        while len(latest) > 1 and not passed(deadline):
            finished = {decision.id for decision in latest.values() if decision.final}
            ready = [key for key, each in latest.items() if each.current and each.current.blocked_by in finished]
            if not ready:
                break
            started = await self._courier.deliver(ready, claims[0].by, WhenDown.COUNT_UNSENT, never_tried, deadline)
            latest |= {claim.decision.key: claim.decision for claim in started}
        return latest

    async def _freeze(self, reviews: Sequence[Review], deadline: float) -> list[Freezing | Exception]:
        async def transaction(reviews: Sequence[Review]) -> list[Freezing]:
            async with self._ledger.begin(deadline) as tx:
                return await freeze_batch(tx, reviews, self._courier)

        return await isolating(transaction, reviews)


def _answer(frozen: Freezing | Exception, latest: Mapping[DecisionKey, Decision]) -> Reviewed | Problem | None:
    if frozen is None or isinstance(frozen, Exception):
        return as_problem(frozen) if frozen else None
    decision = frozen.decision if isinstance(frozen, Claim) else frozen
    decision = latest.get(decision.key, decision)
    return failed_precondition(decision) or Reviewed(decision, new=isinstance(frozen, Claim))
