"""The first commit of a review: it freezes the decision and claims its first attempts."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from msgspec import Raw
from msgspec.structs import replace

from syncledger.authorities.foundation import rules as foundation
from syncledger.db.database import Transaction
from syncledger.db.writes import Row, Write, write
from syncledger.domain.decisions import Decision
from syncledger.domain.problems import NotFound, Problem, StoreBehind
from syncledger.domain.projects import FOUNDATION
from syncledger.domain.proposals import Change, Proposal, ordering_key
from syncledger.domain.review import Case, Review, freeze, objection
from syncledger.domain.values import now
from syncledger.domain.witnesses import LEDGER
from syncledger.ledger import cases, changes, decisions, proposals
from syncledger.ledger.cases import Key, QueueHead
from syncledger.workflow.batcher import in_batches
from syncledger.workflow.claims import Claim
from syncledger.workflow.delivery import Courier


@dataclass(eq=False, slots=True)
class Patience:
    """What one caller's reviews would still rather wait for than be frozen now."""

    for_comparisons: bool = True
    for_earlier_decisions: bool = True


@dataclass(frozen=True, slots=True)
class NotYet:
    """With no stores `to_compare`, it waits for a decision on the same memory, whose result its check has to see."""

    to_compare: Collection[str] = ()


# A new decision with its claim; the decision that the same review made before; a refusal; or no room in this batch.
Freezing = Claim | Decision | Problem | NotYet | None


async def freeze_batch(tx: Transaction, asked: Sequence[tuple[Review, Patience]], courier: Courier) -> list[Freezing]:
    reviews = [review for review, _ in asked]
    locked = await cases.lock(tx, (review.proposal_key for review in reviews))
    taken = _as_many_as_fit(reviews, locked)
    batch = _Batch(courier)
    await batch.load(tx, taken, locked)
    results: list[Freezing] = []
    waiting: set[Patience] = set()
    for review, patience in asked[: len(taken)]:
        results.append(None if patience in waiting else batch.decide(review, locked.get(review.proposal_key), patience))
        if isinstance(results[-1], NotYet):
            waiting.add(patience)  # its caller's later reviews keep their order
    await write(tx, batch.rows)
    return results + [None] * (len(reviews) - len(taken))


def _as_many_as_fit(reviews: Sequence[Review], locked: Mapping[Key, Case]) -> Sequence[Review]:
    return next(in_batches(reviews, lambda each: case.proposal.size if (case := locked.get(each.proposal_key)) else 0))


class _Batch:
    """What a batch has read, kept up to date so that each review sees the ones before it."""

    def __init__(self, courier: Courier) -> None:
        self.rows: dict[Write, list[Row]] = defaultdict(list)
        self._courier = courier
        self._decided: dict[Key, Decision] = {}

    async def load(self, tx: Transaction, reviews: Sequence[Review], locked: Mapping[Key, Case]) -> None:
        filed = {key: locked[key].proposal for review in reviews if (key := review.proposal_key) in locked}
        if earlier := [(each.project, each.decision_id) for each in filed.values() if each.decision_id]:
            found = await decisions.find(tx, earlier)
            self._decided = {(decision.project, decision.proposal_id): decision for decision in found.values()}

        open_ = {key: proposal for key, proposal in filed.items() if proposal.status == "open"}
        self._at = now()  # before the witnesses are read, like the start of any attempt
        surroundings = await cases.surroundings(tx, open_.values(), (project for project, _ in filed))
        self._expected = {each.project: each for each in surroundings.expectations}
        self._bodies = changes.as_bodies(surroundings.changes)
        self._heads = {(head.project, head.key): head for head in surroundings.heads}
        self._sequences = iter(sorted(surroundings.sequences))

        rejected = (open_.get(review.proposal_key) for review in reviews if review.verdict == "reject")
        at_stake = [self._key(each, id) for each in rejected if each for id in self._activated_by(each)]
        self._open_naming = await cases.open_proposals_naming(tx, at_stake, most=len(open_) + 1)

    def decide(self, review: Review, case: Case | None, patience: Patience) -> Freezing:
        if case is None:
            return NotFound.no("proposal")
        by, proposal = review.actor.subject, case.proposal
        expected, links = self._expected[proposal.project], self._courier.links
        if LEDGER in expected.behind:
            return StoreBehind(behind=[LEDGER])
        uncompared = [name for name in case.project.authorities if name in links and name not in expected.compared]
        if uncompared and patience.for_comparisons:
            return NotYet(uncompared)
        earlier = self._decided.get(review.proposal_key)
        if problem := objection(review, case, earlier):
            return problem
        if earlier:
            return earlier
        if patience.for_earlier_decisions and review.verdict == "approve" and self._could_soon_be_checked(case):
            return NotYet()

        for key in proposal.ordering_keys:
            self._open_naming.get((proposal.project, key), set()).discard(proposal.id)
        parts = self._approved(proposal) if review.verdict == "approve" else self._rejection(proposal)
        at = self._at
        blockers = self._blockers(proposal.project, parts)
        decision = freeze(review, case, parts, blockers, next(self._sequences), at, expected.behind)
        if decision.outbox is None:  # else the first attempt is an executor's
            decision = self._courier.claimed(decision, by, at)
        self._decided[review.proposal_key] = decision

        for record in decision.records:
            for key in record.ordering_keys if record.owed else ():
                own = QueueHead(decision.project, key, decision.sequence, decision.id, bool(record.claimed_until))
                ahead = self._heads.get((decision.project, key))
                self._heads[decision.project, key] = replace(ahead, about_to_end=False) if ahead else own
        decisions.add_rows(self.rows, decision, by)
        self.rows[proposals.CLOSE_PROPOSALS].append(proposals.closed(proposal, "decided", decision_id=decision.id))
        claimed = [record for record in decision.records if record.claimed_until]
        return Claim(decision, by, claimed, {authority: change.body for authority, change in parts.items()}, expected)

    def _could_soon_be_checked(self, case: Case) -> bool:
        proposal, links = case.proposal, self._courier.links
        if case.project.policy.mode == "executor":
            return False
        later = [name for name in case.project.authorities if name in proposal.change_fingerprints][1:]
        keys = (key for name in later if name in links and links[name].can_check for key in proposal.keys_of(name))
        ahead = [head for key in keys if (head := self._heads.get((proposal.project, key)))]
        return bool(ahead) and all(head.about_to_end for head in ahead)

    def _approved(self, proposal: Proposal) -> dict[str, Change]:
        return {
            authority: Change(fingerprint, self._body(proposal, authority), proposal.keys_of(authority))
            for authority, fingerprint in proposal.change_fingerprints.items()
        }

    def _rejection(self, proposal: Proposal) -> dict[str, Change]:
        """Rejects each memory that the proposal would have activated and that no other open proposal names."""
        orphans = [id for id in self._activated_by(proposal) if not self._open_naming[self._key(proposal, id)]]
        if not orphans:
            return {}
        change = foundation.as_change([foundation.Operation("reject", id) for id in orphans])
        self.rows[changes.ADD_CHANGES].append(changes.StoredChange(proposal.project, change.fingerprint, change.body))
        return {FOUNDATION: change}

    def _blockers(self, project: str, parts: Mapping[str, Change]) -> dict[str, str]:
        blockers = {}
        for authority, change in parts.items():
            if ahead := [head for key in change.ordering_keys if (head := self._heads.get((project, key)))]:
                blockers[authority] = min(ahead, key=lambda head: head.sequence).decision_id
        return blockers

    def _activated_by(self, proposal: Proposal) -> list[str]:
        if FOUNDATION not in proposal.change_fingerprints:
            return []
        return foundation.activated_by(foundation.read_change(self._body(proposal, FOUNDATION)).operations)

    def _body(self, proposal: Proposal, authority: str) -> Raw:
        return self._bodies[proposal.project, proposal.change_fingerprints[authority]]

    @staticmethod
    def _key(proposal: Proposal, memory_id: str) -> Key:
        return proposal.project, ordering_key(FOUNDATION, memory_id)
