"""Applies approved changes to Foundation."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from msgspec import Raw, Struct
from msgspec.structs import asdict
from sqlalchemy import func, select

from syncledger.authorities.foundation.rules import (
    MemoryHead,
    MemoryState,
    Registration,
    judge,
    read_change,
    standing,
)
from syncledger.authorities.foundation.tables import memories, registrations, transitions
from syncledger.authorities.receipts import Approved, Effects
from syncledger.db.database import Transaction
from syncledger.db.rows import Query, as_array, keys_of, lookup
from syncledger.db.writes import Insert, Row, Update, Writes
from syncledger.domain.outcomes import Refusal

HEAD_COLUMNS = [memories.c[name] for name in MemoryHead.__struct_fields__]
ADD_MEMORIES = Insert(memories)  # a race for one new id fails the statement, and the next try sees the winner
MOVE_MEMORIES = Update(memories, "state", "version")
ADD_TRANSITIONS = Insert(transitions)


class Locked(Struct):
    registrations: list[Registration]
    memories: list[MemoryHead]
    at: datetime


_LOCK = Query(
    select(
        as_array(lookup(registrations, "projects", lock="share")).label("registrations"),
        as_array(lookup(memories, "keys", *HEAD_COLUMNS, lock="update")).label("memories"),
        func.clock_timestamp().label("at"),
    ),
    Locked,
)


async def lock(tx: Transaction, keys: Iterable[tuple[str, str]]) -> Locked:
    keys = set(keys)
    return await _LOCK.one(tx, projects=keys_of(key[:1] for key in keys), keys=keys_of(keys))


def memory_row(head: MemoryHead, content: Raw) -> Row:
    return asdict(head) | {"size": len(content), "content": content}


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


async def apply_changes(tx: Transaction, approved: Sequence[Approved]) -> Effects:
    changes = [(each.decision, read_change(each.change).operations) for each in approved]
    locked = await lock(tx, ((decision.project, each.memory_id) for decision, named in changes for each in named))
    registered = {registration.project: registration for registration in locked.registrations}
    heads = {(memory.project, memory.id): memory for memory in locked.memories}

    results: list[dict[str, Any] | Refusal] = []
    created: dict[tuple[str, str], Raw] = {}
    moved = set()
    history = []
    for decision, operations in changes:
        moves, refusals = judge(operations, decision.project, decision.scope, decision.evidence_ids, heads)
        if refusal := standing(registered.get(decision.project), decision.scope) or next(iter(refusals.values()), None):
            results.append(refusal)
            continue
        for move in moves:
            key = decision.project, move.after.id
            heads[key] = move.after
            moved.add(key)
            if move.before is None:
                created[key] = move.operation.content
            cause = None if move.after.state == "candidate" else decision.replay_id
            history.append(transition_row(move.before, move.after, cause, locked.at))
        results.append({"memories": len({move.after.id for move in moves})})

    writes: Writes = {
        ADD_MEMORIES: [memory_row(heads[key], created[key]) for key in sorted(created)],
        MOVE_MEMORIES: [heads[key] for key in moved if key not in created],
        ADD_TRANSITIONS: history,
    }
    return Effects(results, writes, locked.at)
