"""How attempts, answers and read-backs change one sync record."""

from datetime import datetime

from msgspec.structs import replace

from syncledger.domain.outcomes import (
    REPLAY_ID_TAKEN,
    Confirmed,
    Fenced,
    NotSent,
    Outcome,
    Receipt,
    Refused,
    Unknown,
)
from syncledger.domain.records import MOVES, MOVES_AFTER_A_RESTORE, Attempt, AttemptOutcome, State, SyncRecord

_NAMES: dict[type[Outcome], AttemptOutcome] = {
    Confirmed: "applied",
    Fenced: "fenced",
    NotSent: "not_sent",
    Unknown: "unknown",
}


def claim(record: SyncRecord, by: str, now: datetime, until: datetime) -> SyncRecord:
    """Counts an attempt before it is made, so that a crash spends it."""
    record = _without_claim(record)
    attempt = Attempt(max(record.last_number, record.fence) + 1, by, now)
    return replace(record, claimed_until=until, history=(*record.history, attempt)[-record.max_attempts :])


def conclude(record: SyncRecord, claimed: SyncRecord, outcome: Outcome | None, now: datetime) -> SyncRecord:
    """Records how the attempt made under `claimed` ended. No outcome means that its turn never came."""
    if isinstance(outcome, Confirmed):
        # A receipt is true whoever brings it.
        record = _note(record, claimed.last_number, outcome, now)
        if record.last_number == claimed.last_number:
            record = replace(record, claimed_until=None)
        return accept(record, outcome.receipt)
    if (record.last_number, record.claimed_until) != (claimed.last_number, claimed.claimed_until):
        return record
    if outcome is None:
        return _given_back(record)

    record = replace(_note(record, claimed.last_number, outcome, now), claimed_until=None, receipt=None)
    match outcome:
        case Refused(refusal, receipt, fence):
            record = replace(_fenced(record, fence), receipt=receipt)
            return _as(record, refusal.state, refusal.reason, refusal.detail)
        case Fenced(fence):
            return _failed(_fenced(record, fence), "The store had already ruled this attempt out.")
        case NotSent(detail, standing):
            return _as(record, "degraded", standing, detail) if standing else _failed(record, detail)
        case Unknown(detail):
            return _failed(replace(record, in_doubt=True), detail)
    raise TypeError(outcome)


def read_back(record: SyncRecord, decision_fingerprint: str, outcome: Outcome, now: datetime) -> SyncRecord:
    """Records what `settle` answered. A read-back that failed proves nothing."""
    if isinstance(outcome, Confirmed) and record.state != "applied":
        receipt = outcome.receipt
        if receipt.decision_fingerprint == decision_fingerprint:
            return accept(_read(_without_claim(record), receipt.attempt, now), receipt)
        if record.owed:
            record = replace(_read(_without_claim(record), None, now), in_doubt=False)
            return _as(record, "conflict", REPLAY_ID_TAKEN.reason, REPLAY_ID_TAKEN.detail)
    if isinstance(outcome, Fenced) and record.effect == "unknown" and outcome.fence >= record.last_number:
        record = _fenced(_read(_without_claim(record), None, now), outcome.fence)
        return _failed(record, "The store confirmed that no attempt so far has applied, and that none can.")
    return record


def name_of(outcome: Outcome) -> AttemptOutcome:
    return outcome.refusal.state if isinstance(outcome, Refused) else _NAMES[type(outcome)]


def accept(record: SyncRecord, receipt: Receipt) -> SyncRecord:
    if record.state == "applied":
        return record
    record = replace(_without_claim(record), in_doubt=False, receipt=receipt, applied_at=receipt.applied_at)
    return _as(record, "applied", None, None)


def refuse_unsent(record: SyncRecord, refused: Refused) -> SyncRecord:
    """The store was only asked, and said that it would refuse."""
    refusal = refused.refusal
    return _as(replace(record, receipt=refused.receipt), refusal.state, refusal.reason, refusal.detail)


def skip(record: SyncRecord, reason: str = "earlier_step_not_applied") -> SyncRecord:
    """Another of the decision's records never applies, so no attempt at this one was ever sent."""
    record = _given_back(record) if record.claimed_until else record
    return _as(replace(record, in_doubt=False), "skipped", reason, None)


def unskip(record: SyncRecord) -> SyncRecord:
    """Only after a restore of the ledger: the record before this one turned out to be applied after all."""
    return _as(replace(record, in_doubt=True), "pending", None, None)


def cancel(record: SyncRecord) -> SyncRecord:
    return _as(record, "cancelled", "cancelled_by_operator", None)


def _as(record: SyncRecord, state: State, reason: str | None, detail: str | None) -> SyncRecord:
    assert state in (record.state, *MOVES.get(record.state, ()), *MOVES_AFTER_A_RESTORE.get(record.state, ()))
    record = replace(record, state=state, reason=reason, detail=detail)
    return record if record.owed else replace(record, blocked_by=None, held=False)


def _failed(record: SyncRecord, detail: str) -> SyncRecord:
    return _as(record, "pending", f"{record.authority}_sync_failed", detail)


def _fenced(record: SyncRecord, fence: int) -> SyncRecord:
    return replace(record, fence=max(fence, record.fence), in_doubt=False)


def _given_back(record: SyncRecord) -> SyncRecord:
    return replace(record, claimed_until=None, history=record.history[:-1])


def _without_claim(record: SyncRecord) -> SyncRecord:
    """Takes the claim from a worker that has not reported. What it sent may still land."""
    if record.claimed_until is None:
        return record
    lost = replace(record.history[-1], invocation_state="interrupted", outcome="unknown")
    return replace(record, claimed_until=None, in_doubt=True, history=(*record.history[:-1], lost))


def _note(record: SyncRecord, number: int, outcome: Outcome, now: datetime) -> SyncRecord:
    history = tuple(
        _ended(attempt, outcome, now) if attempt.number == number else attempt for attempt in record.history
    )
    return replace(record, history=history)


def _ended(attempt: Attempt, outcome: Outcome, now: datetime) -> Attempt:
    how = name_of(outcome)
    refusal = outcome.refusal if isinstance(outcome, Refused) else None
    return replace(
        attempt,
        invocation_state="not_sent" if how == "not_sent" else "unanswered" if how == "unknown" else "answered",
        outcome=how,
        detail=outcome.detail if isinstance(outcome, NotSent | Unknown) else refusal.detail if refusal else None,
        dispatch_accepted_at=outcome.accepted_at,
        receipt_observed_at=now if refusal or how == "applied" else None,
    )


def _read(record: SyncRecord, landed: int | None, now: datetime) -> SyncRecord:
    history = tuple(
        replace(
            attempt, provider_readback_at=now, readback="committed" if attempt.number == landed else "not_committed"
        )
        if attempt.outcome == "unknown" and attempt.readback is None
        else attempt
        for attempt in record.history
    )
    return replace(record, history=history)
