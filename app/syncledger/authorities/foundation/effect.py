"""Applies approved changes to Foundation."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from msgspec import Raw, Struct, to_builtins
from msgspec.structs import asdict, replace
from sqlalchemy import func, select

from syncledger.authorities.foundation import reservations, tables
from syncledger.authorities.foundation.leases import Lease, held_by_another
from syncledger.authorities.foundation.rules import (
    MemoryHead,
    MemoryState,
    Move,
    Operation,
    Registration,
    judge,
    read_change,
    standing,
)
from syncledger.authorities.foundation.tables import memories, receipts, registrations, transitions
from syncledger.authorities.receipts import Approved, Intake, Receipts
from syncledger.authorities.store import Effects
from syncledger.db.database import Transaction
from syncledger.db.rows import Query, as_array, keys_of, lookup
from syncledger.db.writes import Insert, Row, Update, Write, Writes, locked_or_added
from syncledger.domain.outcomes import Refusal
from syncledger.domain.values import size_of_ids

HEAD_COLUMNS = [memories.c[name] for name in MemoryHead.__struct_fields__]
ADD_MEMORIES = Insert(memories)  # a race for one new id fails the statement, and the next try sees the winner
MOVE_MEMORIES = Update(memories, "state", "version", "leased_by")
ADD_TRANSITIONS = Insert(transitions)
LOCK_LEASES = Query(locked_or_added(tables.leases, "keys", holders="'[]'::json", released="false"), Lease)
SAVE_LEASES = Insert(tables.leases, "replace")


class Locked(Struct):
    registrations: list[Registration]
    memories: list[MemoryHead]
    at: datetime


class _LockedWithReceipts(Receipts):
    registrations: list[Registration]
    memories: list[MemoryHead]
    at: datetime


# Columns are worked out, and so locks are taken, from left to right.
_LOCKED = (
    as_array(lookup(registrations, "projects", lock="share")).label("registrations"),
    as_array(lookup(memories, "keys", *HEAD_COLUMNS, lock="update")).label("memories"),
    func.clock_timestamp().label("at"),
)
_LOCK = Query(select(*_LOCKED), Locked)
_LOCK_WITH_RECEIPTS = Query(select(*receipts.locking, *_LOCKED), _LockedWithReceipts)
_HEADS = Query(lookup(memories, "keys", *HEAD_COLUMNS), MemoryHead)


async def lock(tx: Transaction, keys: Iterable[tuple[str, str]]) -> Locked:
    return await _LOCK.one(tx, **_naming(keys))


def _naming(keys: Iterable[tuple[str, str]]) -> dict[str, str]:
    keys = set(keys)
    return {"projects": keys_of(key[:1] for key in keys), "keys": keys_of(keys)}


def memory_row(head: MemoryHead, content: Raw) -> Row:
    return asdict(head) | {"size": len(content) + size_of_ids(head.evidence_ids), "content": content}


def transition_row(before: MemoryState | None, after: MemoryHead, replay_id: str | None, at: datetime) -> Row:
    return {
        "project": after.project,
        "memory_id": after.id,
        "version": after.version,
        "from_state": before,
        "to_state": after.state,
        "replay_id": replay_id,
        "at": at,
    }


async def check_changes(tx: Transaction, changes: Sequence[Approved]) -> list[Refusal | None]:
    parts = [(each.decision, read_change(each.change).operations) for each in changes]
    named = keys_of((decision.project, each.memory_id) for decision, operations in parts for each in operations)
    heads = {(head.project, head.id): head for head in await _HEADS.all(tx, keys=named)}
    judged = (judge(operations, each.project, each.scope, each.evidence_ids, heads) for each, operations in parts)
    return [next(iter(faults.values()), None) for _, faults in judged]


async def apply_changes(tx: Transaction, intake: Intake) -> Effects:
    changes = [(each, read_change(each.change).operations) for each in intake.approved]
    named = ((each.decision.project, one.memory_id) for each, operations in changes for one in operations)
    parameters = _naming(named) | intake.parameters
    await reservations.keep_filings_out(tx, {each.decision.project for each in intake.approved if each.step == "lease"})
    locked = await _LOCK_WITH_RECEIPTS.one(tx, **parameters)
    if any(holding.receipt for holding in locked.holdings):
        # We may have waited for it, and a statement does not see the memories that were added after it began.
        locked = await _LOCK_WITH_RECEIPTS.one(tx, **parameters)
    changes = intake.admit(locked, changes)
    executed = [(each.decision.project, each.decision.replay_id) for each, _ in changes if each.holder]
    leases = await LOCK_LEASES.all(tx, keys=keys_of(executed)) if executed else []
    batch = _Batch(locked, leases)
    results = [batch.apply(each, operations) for each, operations in changes]
    return Effects(results, batch.writes(), locked.at)


class _Batch:
    """What is locked, kept up to date so that each change sees the ones before it."""

    def __init__(self, locked: _LockedWithReceipts, leases: Iterable[Lease]) -> None:
        self._at = locked.at
        self._registrations = {registration.project: registration for registration in locked.registrations}
        self._leases = {(lease.project, lease.replay_id): lease for lease in leases}
        self._stored = {(memory.project, memory.id): memory for memory in locked.memories}
        self._heads = dict(self._stored)
        self._contents: dict[tuple[str, str], Raw] = {}
        self._history: list[Row] = []
        self._reserved: dict[Write, list[Row]] = {reservations.ADD: [], reservations.REMOVE: []}

    def apply(self, approved: Approved, operations: Sequence[Operation]) -> dict[str, Any] | Refusal:
        decision, step, holder = approved.decision, approved.step, approved.holder
        key = decision.project, decision.replay_id
        named = [head for each in operations if (head := self._heads.get((decision.project, each.memory_id)))]
        refusal = self._leases[key].refusal(step, holder) if holder else None
        moves: list[Move] = []
        if step != "release":  # which must work for a revoked project too
            moves, faults = judge(operations, decision.project, decision.scope, decision.evidence_ids, self._heads)
            refusal = (
                refusal
                or standing(self._registrations.get(decision.project), decision.scope)
                or held_by_another(named, decision.replay_id)
                or next(iter(faults.values()), None)
            )
        if refusal:
            return refusal

        if holder:
            self._leases[key] = self._leases[key].after(step, holder)
        if step == "change":
            return self._move(moves, decision.replay_id)
        for head in named:
            if head.leased_by in (None, decision.replay_id):
                self._heads[head.project, head.id] = replace(
                    head, leased_by=decision.replay_id if step == "lease" else None
                )
        self._reserved[reservations.ADD if step == "lease" else reservations.REMOVE] += [
            {"project": decision.project, "memory_id": each.memory_id, "replay_id": decision.replay_id}
            for each in operations
            if each.op == "create"
        ]
        return {"lease": decision.replay_id, "holders": to_builtins(self._leases[key].holders)}

    def writes(self) -> Writes:
        heads, stored = self._heads, self._stored
        return {
            ADD_MEMORIES: [memory_row(heads[key], self._contents[key]) for key in sorted(self._contents)],
            MOVE_MEMORIES: [heads[key] for key in stored if heads[key] is not stored[key]],
            ADD_TRANSITIONS: self._history,
            SAVE_LEASES: list(self._leases.values()),
            **self._reserved,
        }

    def _move(self, moves: Sequence[Move], replay_id: str) -> dict[str, Any]:
        for move in moves:
            key = move.after.project, move.after.id
            self._heads[key] = move.after
            if move.before is None:
                self._contents[key] = move.operation.content
            cause = None if move.after.state == "candidate" else replay_id
            self._history.append(transition_row(move.before, move.after, cause, self._at))
        return {"memories": len({move.after.id for move in moves})}
