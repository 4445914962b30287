"""Loading and saving decisions with their sync records."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import ColumnElement, Select, case, func, select, true

from syncledger.db.database import Transaction
from syncledger.db.rows import ONE, Delete, Insert, Query, Row, Write, as_array, constant, given, keys_of, write
from syncledger.domain.decisions import Decision, DecisionKey
from syncledger.domain.events import events_between
from syncledger.domain.records import OWED, SyncRecord
from syncledger.ledger.events import ADD_EVENTS
from syncledger.ledger.tables import decisions, queue, standings, sync_records

_ADD = Insert(decisions)
_SAVE_STANDINGS, _SAVE_RECORDS = Insert(standings, existing="replace"), Insert(sync_records, existing="replace")
_ENQUEUE, _DEQUEUE = Insert(queue), Delete(queue)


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
    owed = sync_records.c.state.in_([constant(state) for state in OWED])
    return case((owed, earliest.correlate(sync_records).scalar_subquery()))


def _whole(lock: bool) -> Select[Any]:
    keys = given("keys", *decisions.primary_key)
    frozen = select(decisions).where(decisions.c.project == keys.c.project, decisions.c.id == keys.c.id)
    standing = select(standings.c.cancellation).where(
        standings.c.project == keys.c.project, standings.c.decision_id == keys.c.id
    )
    records = (
        select(*(each for each in sync_records.c if each.name in SyncRecord.__struct_fields__))
        .add_columns(blocker().label("blocked_by"))
        .where(sync_records.c.project == keys.c.project, sync_records.c.decision_id == keys.c.id)
        .order_by(sync_records.c.position)
        .correlate(keys)
    )
    if lock:
        # The standing's lock orders writers. Locking the records too makes a writer who waited see their newest state.
        standing, records = standing.with_for_update(key_share=True), records.with_for_update(key_share=True)
    first, second = frozen.limit(ONE).lateral(), standing.limit(ONE).lateral()
    joined = keys.join(first, true()).join(second, true())
    return select(first, second, as_array(records).label("records")).select_from(joined)


_FIND, _LOCK = Query(_whole(lock=False), Decision), Query(_whole(lock=True), Decision)


@dataclass(frozen=True, slots=True)
class Amendment:
    key: DecisionKey
    change: Callable[[Decision], Decision]
    by: str
    reason: str | None = None


async def find(tx: Transaction, keys: Iterable[DecisionKey]) -> dict[DecisionKey, Decision]:
    return {decision.key: decision for decision in await _FIND.all(tx, keys=keys_of(keys))}


async def amend(tx: Transaction, amendments: Sequence[Amendment]) -> list[tuple[Decision, Decision]]:
    """Locks the decisions, changes them in order and saves them. Returns each before and after its amendment."""
    keys = keys_of(amendment.key for amendment in amendments)
    stored = {decision.key: decision for decision in await _LOCK.all(tx, keys=keys)}
    latest = dict(stored)
    rows: dict[Write, list[Row]] = defaultdict(list)
    steps = []
    for amendment in amendments:
        before = latest[amendment.key]
        latest[amendment.key] = after = amendment.change(before)
        steps.append((before, after))
        if after is not before:
            rows[ADD_EVENTS] += events_between(before, after, amendment.by, amendment.reason)
    for key, after in latest.items():
        if after is not stored[key]:
            _add_differences(rows, stored[key], after)
    await write(tx, rows)
    return steps


def add_rows(rows: dict[Write, list[Row]], decision: Decision, by: str) -> None:
    """Adds what saving a new decision takes."""
    rows[_ADD].append(decision)
    rows[ADD_EVENTS] += events_between(None, decision, by, None)
    _add_differences(rows, None, decision)


def _add_differences(rows: dict[Write, list[Row]], before: Decision | None, after: Decision) -> None:
    owner = {"project": after.project, "decision_id": after.id, "sequence": after.sequence}
    standing = _standing(after)
    if before is None or _standing(before) != standing:
        rows[_SAVE_STANDINGS].append(owner | standing)
    for record in after.records:
        old = before.records[record.position] if before else None
        if record is old:
            continue
        rows[_SAVE_RECORDS].append(asdict(record) | owner | {"effect": record.effect, "attempts": record.attempts})
        if record.ordering_keys and record.owed != (old is not None and old.owed):
            rows[_ENQUEUE if record.owed else _DEQUEUE] += [owner | {"key": key} for key in record.ordering_keys]


def _standing(decision: Decision) -> dict[str, Any]:
    return {
        "status": decision.status,
        "state": decision.state,
        "waiting_on": decision.waiting_on,
        "exhausted": decision.exhausted,
        "needs_attention": decision.needs_attention,
        "cancellation": decision.cancellation,
    }
