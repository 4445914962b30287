"""Turning a reviewer's verdict into a frozen decision."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from syncledger.domain.access import Actor
from syncledger.domain.decisions import Decision, Outbox
from syncledger.domain.frozen import Frozen, Verdict, needs_lease, read_frozen, replay_id_of
from syncledger.domain.problems import (
    DecisionConflict,
    EvidenceWithdrawn,
    FingerprintMismatch,
    GraphBaselineChanged,
    Problem,
    ProposalClosed,
    SelfReviewForbidden,
)
from syncledger.domain.progress import follow_through
from syncledger.domain.projects import FOUNDATION, Project
from syncledger.domain.proposals import Change, Proposal
from syncledger.domain.records import Step, SyncRecord
from syncledger.domain.values import fingerprint, frozen_json, new_id


@dataclass(frozen=True, slots=True)
class Review:
    actor: Actor
    proposal_id: str
    proposal_fingerprint: str
    verdict: Verdict
    reason: str

    @property
    def proposal_key(self) -> tuple[str, str]:
        return self.actor.project, self.proposal_id


class Case(Struct, frozen=True):
    """A proposal with what its review depends on."""

    proposal: Proposal
    project: Project
    evidence_withdrawn: bool


def objection(review: Review, case: Case, earlier: Decision | None) -> Problem | None:
    """Why this review can neither decide the proposal nor repeat the decision that it has."""
    proposal = case.proposal
    if review.proposal_fingerprint != proposal.fingerprint:
        return FingerprintMismatch()
    if earlier:
        frozen = read_frozen(earlier.frozen)
        same = (frozen.verdict, frozen.reason, frozen.reviewer) == (review.verdict, review.reason, review.actor.subject)
        return None if same else DecisionConflict(decision_id=earlier.id)
    if proposal.status != "open":
        return ProposalClosed()
    own = review.actor.subject == proposal.author and not case.project.policy.allow_self_review
    return SelfReviewForbidden() if own and review.verdict == "approve" else None


def freeze(
    review: Review,
    case: Case,
    changes: Mapping[str, Change],
    blockers: Mapping[str, str],
    sequence: int,
    now: datetime,
    behind: Container[str] = (),
) -> Decision:
    """`blockers` names, for each authority, the earliest decision that this one must wait for."""
    proposal, project = case.proposal, case.project
    frozen = Frozen(
        project=project.id,
        decision_id=new_id(),
        graph=proposal.graph,
        scope=proposal.scope,
        mode=project.policy.mode,
        proposal_id=proposal.id,
        proposal_fingerprint=proposal.fingerprint,
        change_fingerprints={authority: change.fingerprint for authority, change in changes.items()},
        baseline=proposal.baseline,
        baseline_policy=project.policy.baseline,
        evidence_ids=proposal.evidence_ids,
        evidence_fingerprint=proposal.evidence_fingerprint,
        policy_revision=project.policy_revision,
        reviewer=review.actor.subject,
        credential_id=review.actor.credential_id,
        verdict=review.verdict,
        reason=review.reason,
        replay_id=replay_id_of(project.id, proposal.id),
        decided_at=now.isoformat().replace("+00:00", "Z"),
    )
    # An authority that left the project after filing still gets its approved change, last.
    authorities = dict.fromkeys((*project.authorities, *changes))
    steps: list[tuple[str, Step]] = [(name, "change") for name in authorities]
    executed = project.policy.mode == "executor"
    if needs_lease(frozen.mode, changes):
        steps = [(FOUNDATION, "lease"), *steps, (FOUNDATION, "release")]
    records = [
        _record(position, name, step, changes.get(name), blockers.get(name), name in behind)
        for position, (name, step) in enumerate(steps)
    ]
    if review.verdict == "approve" and case.evidence_withdrawn:
        first = next(record for record in records if record.owed)
        records[first.position] = replace(
            first,
            state="stale",
            reason=EvidenceWithdrawn.code,
            detail="Cited evidence was withdrawn.",
            blocked_by=None,
            held=False,
        )
    canonical = frozen_json(frozen)
    decision = Decision(
        project=project.id,
        id=frozen.decision_id,
        proposal_id=proposal.id,
        replay_id=frozen.replay_id,
        sequence=sequence,
        title=proposal.title,
        verdict=review.verdict,
        scope=proposal.scope,
        size=proposal.size if changes else 0,
        frozen=canonical,
        fingerprint=fingerprint(canonical),
        decided_at=now,
        records=tuple(records),
        outbox=Outbox(new_id()) if executed else None,
    )
    return follow_through(decision, now)


def failed_precondition(decision: Decision) -> Problem | None:
    """An approval that wrote nothing because the proposal was out of date is answered as a refusal."""
    current = decision.current
    if current and decision.status == "stale":
        for problem in (GraphBaselineChanged, EvidenceWithdrawn):
            if current.reason == problem.code:
                in_vain = problem is GraphBaselineChanged and not current.refreshable
                advice = "Nothing was written." if in_vain else problem.detail
                return problem(f"{current.detail} {advice}", decision_id=decision.id)
    return None


def _record(
    position: int, authority: str, step: Step, change: Change | None, blocked_by: str | None, held: bool
) -> SyncRecord:
    return SyncRecord(
        id=new_id(),
        position=position,
        authority=authority,
        step=step,
        change_fingerprint=change.fingerprint if change else None,
        ordering_keys=change.ordering_keys if change else (),
        state="pending" if change else "skipped",
        blocked_by=blocked_by,
        held=held and change is not None,
    )
