"""What Foundation's transitions and leases show of one decision."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from sqlalchemy import Select, select

from syncledger.authorities.foundation.leases import Lease
from syncledger.authorities.foundation.rules import LIFECYCLE, Operation, read_change
from syncledger.authorities.foundation.tables import leases, memories, transitions
from syncledger.authorities.store import Asked
from syncledger.db.database import Transaction
from syncledger.db.rows import ONE, Query, as_array, given, keys_of, lookup, matching, stored_fingerprint
from syncledger.domain.testimony import LeaseState, PostState, Trace
from syncledger.domain.values import fingerprint


class _Move(Struct):
    version: int
    to_state: str


class _History(Struct):
    id: str
    ours: list[_Move]
    latest: str | None
    state: str | None
    content: str | None  # its fingerprint
    leased_by: str | None


def _histories() -> Select[*tuple[Any, ...]]:
    keys = given("keys", *memories.primary_key)
    same = transitions.c.project == keys.c.project, transitions.c.memory_id == keys.c.id
    moves = select(transitions.c.version, transitions.c.to_state).where(*same).correlate(keys)
    present = (memories.c.project == keys.c.project) & (memories.c.id == keys.c.id)
    return select(
        keys.c.id,
        as_array(moves.where(matching(transitions, "replay_id")).order_by(transitions.c.version)).label("ours"),
        moves.with_only_columns(transitions.c.to_state)
        .order_by(transitions.c.version.desc())
        .limit(ONE)
        .label("latest"),
        memories.c.state,
        stored_fingerprint(memories.c.content).label("content"),
        memories.c.leased_by,
    ).select_from(keys.outerjoin(memories, present))


_HISTORIES = Query(_histories(), _History)
_LEASE = Query(lookup(leases, "keys"), Lease)


async def post_state(tx: Transaction, asked: Asked) -> PostState:
    project, replay_id = asked.decision.project, asked.decision.replay_id
    named = defaultdict(list)
    for operation in read_change(asked.change).operations:
        named[operation.memory_id].append(operation)
    histories = await _HISTORIES.all(tx, keys=keys_of((project, id) for id in named), replay_id=replay_id)
    traces = [_trace(each, named[each.id] if asked.receipt else []) for each in histories if asked.receipt or each.ours]
    lease = await _LEASE.first(tx, keys=keys_of([(project, replay_id)]))
    held = sum(each.leased_by == replay_id for each in histories)
    return PostState(traces, LeaseState(lease.holders, lease.released, held) if lease else None)


def _trace(history: _History, operations: Sequence[Operation]) -> Trace:
    # A rejection leaves alone what is no longer a candidate, and freezes no content.
    intended = [LIFECYCLE[each.op][1] for each in operations if each.op != "reject" or history.ours]
    reviewed = next((fingerprint(each.content) for each in operations if each.content), history.content)
    return Trace(
        f"memories/{history.id}",
        history.ours[-1].version if history.ours else None,
        intended=", ".join(intended) or None,
        written=", ".join(move.to_state for move in history.ours) or None,
        latest=history.latest and f"{history.latest} {reviewed}",
        present=history.state and f"{history.state} {history.content}",
    )
