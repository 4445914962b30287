"""Every way in which a decision moves on after it is frozen. Each returns the decision unchanged if it cannot."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from syncledger.domain import attempts, limits
from syncledger.domain.decisions import Cancellation, Decision, Holder
from syncledger.domain.outcomes import LEASE_TAKEN_OVER, Outcome, Receipt, Refused
from syncledger.domain.records import ENDED_UNAPPLIED, LATER_STEP_REFUSED, Chore, SyncRecord

# Long enough for a commit that is merely late to land before a fence rules it out.
SETTLE_DELAY = timedelta(seconds=1)
LONGEST_BACKOFF_SECONDS = 300


def claim(decision: Decision, by: str, executor: str, now: datetime, until: datetime) -> Decision:
    """Claims an attempt at each owed record, up to the first that must wait."""
    claimed = []
    for record in decision.records if decision.attemptable else ():
        if record.owed:
            if not record.claimable(now):
                break
            claimed.append(attempts.claim(record, by, now, until))
    outbox = decision.outbox
    outranked = any(record.reason == LEASE_TAKEN_OVER.reason for record in claimed)  # by a holder that a restore lost
    if claimed and outbox and (outranked or not outbox.holders or outbox.holders[-1].executor != executor):
        holders = (*outbox.holders, Holder(len(outbox.holders) + 1, executor))
        decision = replace(decision, outbox=replace(outbox, holders=holders))
    return _with(decision, claimed, now)


def conclude(decision: Decision, ended: Iterable[tuple[SyncRecord, Outcome | None]], now: datetime) -> Decision:
    records = decision.records
    concluded = [attempts.conclude(records[claimed.position], claimed, outcome, now) for claimed, outcome in ended]
    return _with(decision, concluded, now)


def stop_short(decision: Decision, position: int, refused: Refused, now: datetime) -> Decision:
    """Ends a decision that a later store would refuse, unless an earlier one may have been written meanwhile."""
    doomed = decision.records[position]
    if not (doomed.owed and decision.untouched):
        return decision
    spared = [attempts.skip(each, LATER_STEP_REFUSED) for each in decision.records[:position] if each.owed]
    return _with(decision, [*spared, attempts.refuse_unsent(doomed, refused)], now)


def read_back(decision: Decision, answers: Mapping[int, Outcome], now: datetime) -> Decision:
    """`answers` are by the position of the record that was asked about."""
    records = decision.records
    read = [attempts.read_back(records[place], decision.fingerprint, answer, now) for place, answer in answers.items()]
    return _with(decision, read, now)


def cancel(decision: Decision, by: str, reason: str, now: datetime) -> Decision:
    if decision.cancellation:
        return decision
    return follow_through(replace(decision, cancellation=Cancellation(by, reason, now)), now)


def reopen(decision: Decision, now: datetime) -> Decision:
    """A crash spends an attempt of each record that was claimed, so several can run out together."""
    spent = [record for record in decision.records if record.owed and record.spent] if decision.exhausted else []
    return _with(decision, [replace(each, max_attempts=each.max_attempts + limits.ATTEMPTS) for each in spent], now)


def replayed(decision: Decision, position: int, receipt: Receipt, now: datetime) -> Decision:
    """Takes the receipt that a restored store issued in place of the one that it lost."""
    return _with(decision, [replace(decision.records[position], receipt=receipt, reason=None)], now)


def note_loss(decision: Decision, seen: SyncRecord, reason: str | None, now: datetime) -> Decision:
    """Says on an applied record whether the store still has it, unless it was replayed since it was `seen`."""
    record = decision.records[seen.position]
    return _with(decision, [replace(record, reason=reason)], now) if record.receipt == seen.receipt else decision


def follow_through(decision: Decision, now: datetime) -> Decision:
    """Draws the consequences of the records' states: cancelling, skipping, and the background loop's next chore."""
    records: list[SyncRecord] = []
    ended = waiting = False
    for record in decision.records:
        if (
            record.state == "skipped"
            and record.change_fingerprint
            and not ended
            and record.reason != LATER_STEP_REFUSED
        ):
            record = attempts.unskip(record)
        if record.step == "release":
            if record.owed and ended and not _requested(records[0]):
                record = attempts.skip(record)
        elif record.owed and ended:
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
    outbox = decision.outbox
    if outbox and waiting == bool(outbox.acked_at):
        outbox = replace(outbox, acked_at=None if waiting else now)
    return replace(decision, records=tuple(records), cancellation=cancellation, outbox=outbox)


def _requested(lease: SyncRecord) -> bool:
    """A restored ledger can hold the receipt of an attempt that it has forgotten."""
    return lease.state == "applied" or any(attempt.outcome != "not_sent" for attempt in lease.history)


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
    if not record.owed or waiting or record.spent:
        return None, None
    if record.step != "release" and (record.state == "degraded" or decision.cancellation):
        return None, None
    if record.attempts == 0:
        return "execute" if decision.outbox else "start", now
    backoff = timedelta(seconds=min(2 ** (record.attempts - 1), LONGEST_BACKOFF_SECONDS))
    return "execute" if decision.outbox else "retry", now + backoff
