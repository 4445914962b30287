"""The background loop's work list."""

from datetime import datetime, timedelta
from functools import cache
from typing import Any

from msgspec import Struct
from sqlalchemy import ARRAY, Select, Text, all_, any_, bindparam, exists, func, or_, select, true

from syncledger.db.database import Database, Transaction
from syncledger.db.rows import ONE, Compiled, Query, constant, given, keys_of
from syncledger.db.schema import Time
from syncledger.db.writes import Update, write
from syncledger.domain import limits
from syncledger.domain.decisions import DecisionKey
from syncledger.domain.records import Chore
from syncledger.ledger.decisions import blocker
from syncledger.ledger.holds import is_held
from syncledger.ledger.tables import decisions, projects, queue, sync_records

# Short enough that a receipt is found within five seconds of a store's return.
SHORTEST_PAUSE, LONGEST_PAUSE = timedelta(seconds=1), timedelta(seconds=4)


class Due(Struct):
    project: str
    decision_id: str
    position: int
    authority: str
    attempts: int
    ordering_keys: tuple[str, ...]
    size: int
    decided_at: datetime
    due_at: datetime

    @property
    def key(self) -> DecisionKey:
        return self.project, self.decision_id

    @property
    def resources(self) -> list[tuple[str, str]]:
        return [(self.project, key) for key in self.ordering_keys]


def _due(chore: Chore) -> Select[Any]:
    def of_decision(name: str) -> Any:
        same = decisions.c.project == sync_records.c.project, decisions.c.id == sync_records.c.decision_id
        return select(decisions.c[name]).where(*same).scalar_subquery().label(name)

    statement = (
        select(
            *sync_records.primary_key,
            sync_records.c.authority,
            sync_records.c.attempts,
            sync_records.c.due_at,
            sync_records.c.ordering_keys,
            of_decision("size"),
            of_decision("decided_at"),
        )
        .where(
            sync_records.c.authority == any_(bindparam("authorities", type_=ARRAY(Text))),
            sync_records.c.chore == constant(chore),
        )
        .where(sync_records.c.due_at <= bindparam("now", type_=Time), ~is_held())
        .where(sync_records.c.project != all_(bindparam("busy", type_=ARRAY(Text))))
        .order_by(sync_records.c.due_at, sync_records.c.sequence)
        .limit(limits.BATCH_ITEMS)
    )
    return statement if chore == "settle" else statement.where(blocker().is_(None))


def _taken(chore: Chore, lock: bool) -> Select[Any]:
    statement = _due(chore)
    if lock:
        statement = statement.with_for_update(of=sync_records, key_share=True, skip_locked=True)
    if chore != "retry":
        return statement
    retries = statement.where(sync_records.c.project == projects.c.id).correlate(projects).lateral()
    automatic = func.json_extract_path_text(projects.c.policy, constant("recovery")) == constant("automatic")
    return select(retries).select_from(projects.join(retries, true())).where(automatic).limit(limits.BATCH_ITEMS)


@cache
def _first_in_queues(chore: Chore) -> Query[Due]:
    keys = given("keys", queue.c.project, queue.c.key)
    waiting = select(queue.c.decision_id).where(queue.c.project == keys.c.project, queue.c.key == keys.c.key)
    first = waiting.order_by(queue.c.sequence).limit(ONE).correlate(keys).scalar_subquery()
    heads = select(keys.c.project, first.label("decision_id")).distinct().subquery()
    same = sync_records.c.project == heads.c.project, sync_records.c.decision_id == heads.c.decision_id
    due = _due(chore).where(*same).order_by(None).correlate(heads).lateral()
    return Query(select(due).select_from(heads.join(due, true())), Due)


_POSTPONE = Update(sync_records, "due_at")


@cache
def _queries(chores: tuple[Chore, ...]) -> tuple[Compiled, dict[Chore, Query[Due]]]:
    any_due = select(or_(*(exists(_taken(chore, lock=False)) for chore in chores)))
    return Compiled(any_due), {chore: Query(_taken(chore, lock=True), Due) for chore in chores}


async def take(
    ledger: Database, chores: tuple[Chore, ...], authorities: list[str], now: datetime, busy: list[str]
) -> dict[Chore, list[Due]]:
    """Postpones what it returns: other replicas leave it alone, and it comes up again if this one fails at it.

    It passes over the `busy` projects.
    """
    any_due, queries = _queries(chores)
    async with ledger.read() as tx:
        ((anything,),) = await any_due.run(tx, {"authorities": authorities, "now": now, "busy": busy})
    if not anything:
        return {}
    async with ledger.begin() as tx:
        taken = {
            chore: await query.all(tx, authorities=authorities, now=now, busy=busy) for chore, query in queries.items()
        }
        everything = [due for each in taken.values() for due in each]
        for due in everything:
            due.due_at = now + min(max((now - due.decided_at) / 2, SHORTEST_PAUSE), LONGEST_PAUSE)
        await write(tx, {_POSTPONE: everything})
    return {chore: each for chore, each in taken.items() if each}


async def following(
    ledger: Database, chore: Chore, done: list[Due], authorities: list[str], now: datetime
) -> list[Due]:
    """What only waited for these. `take` would find it too, but only after looking at all that still waits."""
    resources = [resource for each in done for resource in each.resources]
    if not resources:
        return []
    async with ledger.read() as tx:
        found = await _first_in_queues(chore).all(
            tx, keys=keys_of(resources), authorities=authorities, now=now, busy=[]
        )
    tried = {each.key for each in done}
    return [each for each in found if each.key not in tried]


async def unknown_counts(tx: Transaction, now: datetime) -> dict[str, int]:
    """By authority, the records that have to be settled."""
    unclaimed = or_(sync_records.c.claimed_until.is_(None), sync_records.c.claimed_until <= now)
    counts = select(sync_records.c.authority, func.count()).where(sync_records.c.chore == constant("settle"), unclaimed)
    return dict((await tx.execute(counts.group_by(sync_records.c.authority))).all())
