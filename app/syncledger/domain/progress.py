"""Every way in which a decision moves on after it is frozen. Each returns the decision unchanged if it cannot."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from syncledger.domain import attempts, limits
from syncledger.domain.decisions import Cancellation, Decision
from syncledger.domain.outcomes import Outcome, Receipt
from syncledger.domain.records import ENDED_UNAPPLIED, Chore, SyncRecord

# Long enough for a commit that is merely late to land before a fence rules it out.
SETTLE_DELAY = timedelta(seconds=1)
LONGEST_BACKOFF_SECONDS = 300


def claim(decision: Decision, by: str, now: datetime, until: datetime) -> Decision:
    """Claims an attempt at each owed record, up to the first that must wait."""
    if decision.cancellation:
        return decision
    claimed = []
    for record in decision.records:
        if record.owed:
            if not record.claimable(now):
                break
            claimed.append(attempts.claim(record, by, now, until))
    return _with(decision, claimed, now)


def conclude(decision: Decision, ended: Iterable[tuple[SyncRecord, Outcome | None]], now: datetime) -> Decision:
    records = decision.records
    concluded = [attempts.conclude(records[claimed.position], claimed, outcome, now) for claimed, outcome in ended]
    return _with(decision, concluded, now)


def read_back(decision: Decision, answers: Mapping[str, Outcome], now: datetime) -> Decision:
    read = [
        attempts.read_back(record, decision.fingerprint, answers[record.authority], now)
        for record in decision.records
        if record.authority in answers
    ]
    return _with(decision, read, now)


def cancel(decision: Decision, by: str, reason: str, now: datetime) -> Decision:
    if decision.cancellation:
        return decision
    return follow_through(replace(decision, cancellation=Cancellation(by, reason, now)), now)


def reopen(decision: Decision, now: datetime) -> Decision:
    current = decision.current
    if current is None or not current.exhausted:
        return decision
    return _with(decision, [replace(current, max_attempts=current.max_attempts + limits.ATTEMPTS)], now)


def replayed(decision: Decision, position: int, receipt: Receipt, now: datetime) -> Decision:
    """Takes the receipt that a restored store issued in place of the one that it lost."""
    return _with(decision, [replace(decision.records[position], receipt=receipt)], now)


def follow_through(decision: Decision, now: datetime) -> Decision:
    """Draws the consequences of the records' states: cancelling, skipping, and the background loop's next chore."""
    records = []
    ended = waiting = False
    for record in decision.records:
        if record.state == "skipped" and record.change_fingerprint and not ended:
            # Only after a restore of the ledger: the record before this one turned out to be applied after all.
            record = replace(record, state="pending", reason=None, in_doubt=True)
        if record.owed and ended:
            record = attempts.skip(record)
        elif record.owed and not waiting and decision.cancellation and record.effect == "not_committed":
            record = attempts.cancel(record)
        chore, due_at = _chore(record, decision, waiting, now)
        if (chore, due_at) != (record.chore, record.due_at):
            record = replace(record, chore=chore, due_at=due_at)
        records.append(record)
        ended = ended or record.state in ENDED_UNAPPLIED
        waiting = waiting or record.owed

    cancellation = decision.cancellation
    if cancellation and not cancellation.settled_at and not waiting:
        cancellation = replace(cancellation, settled_at=now)
    return replace(decision, records=tuple(records), cancellation=cancellation)


def _with(decision: Decision, changed: Sequence[SyncRecord], now: datetime) -> Decision:
    records = list(decision.records)
    for record in changed:
        records[record.position] = record
    if all(new is old for new, old in zip(records, decision.records, strict=True)):
        return decision
    return follow_through(replace(decision, records=tuple(records)), now)


def _chore(
    record: SyncRecord, decision: Decision, waiting: bool, now: datetime
) -> tuple[Chore | None, datetime | None]:
    if record.effect == "unknown":
        if record.claimed_until and not decision.cancellation:
            return "settle", record.claimed_until
        return "settle", now + SETTLE_DELAY
    if record.state != "pending" or waiting or record.spent or decision.cancellation:
        return None, None
    if record.attempts == 0:
        return "start", now
    return "retry", now + timedelta(seconds=min(2 ** (record.attempts - 1), LONGEST_BACKOFF_SECONDS))
