"""Loading and saving decisions with their sync records."""

import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace
from sqlalchemy import ColumnElement, Select, and_, case, func, or_, select, true

from syncledger.db.database import Transaction
from syncledger.db.rows import ONE, Query, as_array, constant, given, keys_of
from syncledger.db.writes import Delete, Insert, Row, Swap, Write, write
from syncledger.domain.decisions import Decision, DecisionKey
from syncledger.domain.events import Event, events_between
from syncledger.domain.records import OWED, SyncRecord
from syncledger.domain.witnesses import Witness, one_for_each_commit
from syncledger.ledger import holds
from syncledger.ledger.events import ADD_EVENTS
from syncledger.ledger.tables import decisions, events, proposals, queue, standings, sync_records


class _Writes(NamedTuple):
    standing: Write
    records: Write
    enqueue: Write
    events: Write


_ADD = Insert(decisions)
_ADDING = _Writes(Insert(standings), Insert(sync_records), Insert(queue), ADD_EVENTS)
_SWAP = Swap(standings, "status", "state", "waiting_on", "exhausted", "needs_attention", "cancellation", "outbox")
_CHANGING = _Writes(
    _SWAP, Insert(sync_records, "replace", _SWAP), Insert(queue, gate=_SWAP), Insert(events, gate=_SWAP)
)
_DEQUEUE = Delete(queue, gate=_SWAP)
IS_OWED = or_(*(sync_records.c.state == constant(state) for state in OWED))


def blocker() -> ColumnElement[Any]:
    """For a row of `sync_records`: the earliest decision that still owes a change to one of its memories."""
    named = func.unnest(sync_records.c.ordering_keys).table_valued("key").render_derived()
    first = (
        select(queue.c.sequence, queue.c.decision_id)
        .where(queue.c.project == sync_records.c.project, queue.c.key == named.c.key)
        .where(queue.c.sequence < sync_records.c.sequence)
        .order_by(queue.c.sequence)
        .limit(ONE)
        .correlate_except(queue)
        .lateral()
    )
    earliest = select(first.c.decision_id).select_from(named.join(first, true())).order_by(first.c.sequence).limit(ONE)
    return case((IS_OWED, earliest.correlate(sync_records).scalar_subquery()))


def _whole() -> Select[Any]:
    keys = given("keys", *decisions.primary_key)
    frozen = select(decisions).where(decisions.c.project == keys.c.project, decisions.c.id == keys.c.id)
    standing = select(standings.c.state, standings.c.cancellation, standings.c.outbox, standings.c.version).where(
        standings.c.project == keys.c.project, standings.c.decision_id == keys.c.id
    )
    records = (
        select(*(each for each in sync_records.c if each.name in SyncRecord.__struct_fields__))
        .add_columns(blocker().label("blocked_by"), and_(IS_OWED, holds.is_held()).label("held"))
        .where(sync_records.c.project == keys.c.project, sync_records.c.decision_id == keys.c.id)
        .order_by(sync_records.c.position)
        .correlate(keys)
    )
    first, second = frozen.limit(ONE).lateral(), standing.limit(ONE).lateral()
    joined = keys.join(first, true()).join(second, true())
    successor = select(proposals.c.superseded_by).where(
        proposals.c.project == first.c.project, proposals.c.id == first.c.proposal_id
    )
    refreshed_as = case((second.c.state == constant("stale"), successor.scalar_subquery())).label("refreshed_as")
    return select(first, second, as_array(records).label("records"), refreshed_as).select_from(joined)


_FIND = Query(_whole(), Decision)


@dataclass(frozen=True, slots=True)
class Revision:
    before: Decision
    after: Decision
    by: str
    reason: str | None
    superseded: Collection[Witness] = ()  # by its new receipts


async def find(tx: Transaction, keys: Iterable[DecisionKey]) -> dict[DecisionKey, Decision]:
    return {decision.key: decision for decision in await _FIND.all(tx, keys=keys_of(keys))}


async def save(tx: Transaction, revisions: Sequence[Revision]) -> list[Decision | None]:
    """Saves each decision that nobody else has changed since it was read. None is for one that somebody has."""
    rows: dict[Write, list[Row]] = defaultdict(list)
    saved: dict[DecisionKey, tuple[Revision, Decision]] = {}
    for revision in sorted(revisions, key=lambda each: each.before.key):  # in one order, or two savers could deadlock
        before = revision.before
        if before.key not in saved:
            # Random, so that a version from before a restore of the ledger cannot come round again.
            after = replace(revision.after, version=random.getrandbits(63))
            saved[before.key] = revision, after
            _add_differences(
                rows, _CHANGING, before, after, events_between(before, after, revision.by, revision.reason)
            )
    # Whether or not the decision is saved this time, the receipt is true.
    witnesses = one_for_each_commit(each for revision in revisions for each in _new_witnesses(revision))
    swapped = await write(
        tx, {**rows, **holds.replacing((old for each in revisions for old in each.superseded), witnesses)}
    )
    return [
        saved[key][1] if (key := revision.before.key) in swapped and saved[key][0] is revision else None
        for revision in revisions
    ]


def add_rows(rows: dict[Write, list[Row]], decision: Decision, by: str) -> None:
    """Adds what saving a new decision takes."""
    rows[_ADD].append(decision)
    _add_differences(rows, _ADDING, None, decision, events_between(None, decision, by, None))


def _add_differences(
    rows: dict[Write, list[Row]], writes: _Writes, before: Decision | None, after: Decision, told: Iterable[Event]
) -> None:
    owner = {"project": after.project, "decision_id": after.id, "sequence": after.sequence}
    rows[writes.standing].append(owner | _standing(after) | {"expected_version": before and before.version})
    rows[writes.events] += [asdict(event) | owner for event in told]
    for record in after.records:
        old = before.records[record.position] if before else None
        if record is old:
            continue
        rows[writes.records].append(asdict(record) | owner | {"effect": record.effect, "attempts": record.attempts})
    held, holding = _queued_for(before) if before else set(), _queued_for(after)
    rows[writes.enqueue] += [owner | {"key": key} for key in holding - held]
    rows[_DEQUEUE] += [owner | {"key": key} for key in held - holding]


def _new_witnesses(revision: Revision) -> Iterator[Witness]:
    for old, new in zip(revision.before.records, revision.after.records, strict=True):
        if (receipt := new.receipt) and receipt.persisted and receipt is not old.receipt:
            yield Witness(revision.after.project, new.authority, receipt.replay_id, receipt.applied_at)


def _queued_for(decision: Decision) -> set[str]:
    return {key for record in decision.records if record.owed for key in record.ordering_keys}


def _standing(decision: Decision) -> dict[str, Any]:
    return {
        "status": decision.status,
        "state": decision.state,
        "waiting_on": decision.waiting_on,
        "exhausted": decision.exhausted,
        "needs_attention": decision.needs_attention,
        "cancellation": decision.cancellation,
        "outbox": decision.outbox,
        "version": decision.version,
    }
