"""Decisions and the stores' answers, as plain values."""

from datetime import UTC, datetime, timedelta

from syncledger.domain import progress, review
from syncledger.domain.access import Actor, Role
from syncledger.domain.outcomes import Confirmed, NotSent, Receipt, Refusal, Refused, Unknown
from syncledger.domain.projects import BUNDLED, Policy, Project
from syncledger.domain.proposals import Change, Draft, seal

NOW = datetime(2030, 1, 1, tzinfo=UTC)
UNTIL = NOW + timedelta(seconds=30)
DOWN, SILENT = NotSent("It is down."), Unknown("It did not answer.")
CHANGES = {name: Change.of({"for": name}, name, ["x"]) for name in BUNDLED}
DRAFT = Draft(project="p", author="agent", title="A change", graph="default", scope="default", evidence_ids=("e",))


def actor(*roles, subject="ada"):
    return Actor("p", subject, "key", frozenset(map(Role, roles)))


def case(changes=CHANGES, evidence_withdrawn=False, authorities=BUNDLED, **policy):
    project = Project("p", ("default",), authorities, Policy(**policy), 1, NOW)
    return review.Case(seal(DRAFT, ["sha256:e"], None, changes), project, evidence_withdrawn)


def review_of(case, verdict="approve", reason="Checked.", by="ada"):
    return review.Review(actor("reviewer", subject=by), case.proposal.id, case.proposal.fingerprint, verdict, reason)


def decided(changes=CHANGES, verdict="approve", blockers=None, **facts):
    filed = case(changes, **facts)
    return review.freeze(review_of(filed, verdict), filed, changes, blockers or {}, 1, NOW)


def receipt(attempt=1, fingerprint="sha256:ours", outcome="applied"):
    names = {"id": "receipt", "replay_id": "replay", "decision_fingerprint": fingerprint}
    return Receipt(**names, attempt=attempt, outcome=outcome, persisted=outcome == "applied", applied_at=NOW)


def refused(state, fence=1):
    return Refused(Refusal(state, f"found_{state}", "No."), receipt(fence, outcome=state), fence)


APPLIED = Confirmed(receipt())


def claimed(decision, executor="one", now=NOW):
    return progress.claim(decision, "ada", executor, now, now + (UNTIL - NOW))


def delivered(decision, *outcomes, executor="one"):
    """One round: the claimed records get these outcomes in order, and the rest are not reached."""
    decision = claimed(decision, executor)
    calls = [record for record in decision.records if record.claimed_until]
    assert len(outcomes) <= len(calls)
    return progress.conclude(decision, zip(calls, [*outcomes, *[None] * len(calls)], strict=False), NOW)


def states(decision):
    return [record.state for record in decision.records]
