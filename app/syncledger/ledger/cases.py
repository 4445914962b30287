"""What freezing reads: the proposals under review, and the queues of the memories that they name."""

from collections.abc import Collection, Iterable
from typing import Any

from msgspec import Struct
from sqlalchemy import Integer, Select, any_, bindparam, exists, false, func, select, true

from syncledger.db.database import Transaction
from syncledger.db.rows import ONE, Query, as_array, as_object, constant, given, keys_of, lookup
from syncledger.domain.proposals import Proposal
from syncledger.domain.review import Case
from syncledger.domain.witnesses import Expectation
from syncledger.ledger import changes, holds
from syncledger.ledger.changes import StoredChange
from syncledger.ledger.tables import (
    decision_sequence,
    evidence,
    mentions,
    ordering_keys,
    projects,
    proposals,
    queue,
    sync_records,
)

Key = tuple[str, str]


class QueueHead(Struct, frozen=True):
    project: str
    key: str
    sequence: int
    decision_id: str
    about_to_end: bool  # an attempt is under way, and nothing else waits


class Surroundings(Struct, frozen=True):
    changes: list[StoredChange]
    heads: list[QueueHead]
    sequences: list[int]
    expectations: list[Expectation]


class _Locked(Struct, frozen=True):
    cases: list[Case]


class _Mention(Struct, frozen=True):
    project: str
    key: str
    proposal_id: str


def _lock() -> Select[Any]:
    locked = lookup(proposals, "keys", lock="update").cte("locked").prefix_with("MATERIALIZED")
    withdrawn = exists().where(
        evidence.c.project == locked.c.project,
        evidence.c.id == any_(locked.c.evidence_ids),
        evidence.c.withdrawal.is_not(None),
    )
    cases = select(
        func.row_to_json(locked.table_valued()).label("proposal"),
        as_object(select(projects).where(projects.c.id == locked.c.project).correlate(locked)).label("project"),
        withdrawn.label("evidence_withdrawn"),
    ).select_from(locked)
    named = select(locked.c.project, func.unnest(locked.c.ordering_keys).label("key"))
    in_order = named.where(locked.c.status == constant("open")).distinct().order_by("project", "key").subquery()
    keys_locked = select(func.count()).select_from(lookup(ordering_keys, in_order, lock="update").subquery())
    return select(as_array(cases).label("cases"), keys_locked.scalar_subquery().label("keys_locked"))


def _surroundings() -> Select[Any]:
    keys = given("keys", *ordering_keys.primary_key)
    line = select(queue).where(queue.c.project == keys.c.project, queue.c.key == keys.c.key).correlate(keys)
    first = line.order_by(queue.c.sequence).limit(ONE).lateral()
    second = line.with_only_columns(queue.c.sequence).offset(ONE).limit(ONE).scalar_subquery()
    claimed_until = select(func.max(sync_records.c.claimed_until)).where(
        sync_records.c.project == first.c.project, sync_records.c.decision_id == first.c.decision_id
    )
    about_to_end = func.coalesce(claimed_until.scalar_subquery() > func.now(), false()) & second.is_(None)
    numbers = select(decision_sequence.next_value()).select_from(
        func.generate_series(ONE, bindparam("count", type_=Integer))
    )
    return select(
        as_array(changes.WANTED).label("changes"),
        as_array(select(first, about_to_end.label("about_to_end")).select_from(keys.join(first, true()))).label(
            "heads"
        ),
        func.array(numbers.scalar_subquery()).label("sequences"),
        as_array(holds.EXPECTATIONS).label("expectations"),
    )


def _open_mentions() -> Select[Any]:
    keys = given("keys", *ordering_keys.primary_key)
    status = select(proposals.c.status).where(
        proposals.c.project == mentions.c.project, proposals.c.id == mentions.c.proposal_id
    )
    some = (
        select(mentions)
        .where(mentions.c.project == keys.c.project, mentions.c.key == keys.c.key)
        .where(status.scalar_subquery() == constant("open"))
        .limit(bindparam("most", type_=Integer))
        .lateral()
    )
    return select(some).select_from(keys.join(some, true()))


_LOCK = Query(_lock(), _Locked)
_SURROUNDINGS = Query(_surroundings(), Surroundings)
_OPEN_MENTIONS = Query(_open_mentions(), _Mention)


async def lock(tx: Transaction, keys: Iterable[Key]) -> dict[Key, Case]:
    """Locks the proposals, and then the memories that they name."""
    locked = await _LOCK.one(tx, keys=keys_of(keys))
    return {(case.proposal.project, case.proposal.id): case for case in locked.cases}


async def surroundings(tx: Transaction, filed: Collection[Proposal], projects: Iterable[str]) -> Surroundings:
    """A statement of its own, after `lock`: only a new snapshot shows what the locks' last holders committed."""
    return await _SURROUNDINGS.one(
        tx,
        change_keys=keys_of((p.project, each) for p in filed for each in p.change_fingerprints.values()),
        keys=keys_of((p.project, key) for p in filed for key in p.ordering_keys),
        count=len(filed),
        projects=keys_of((id,) for id in projects),
    )


async def open_proposals_naming(tx: Transaction, keys: Iterable[Key], most: int) -> dict[Key, set[str]]:
    named: dict[Key, set[str]] = {key: set() for key in keys}
    if named:
        for mention in await _OPEN_MENTIONS.all(tx, keys=keys_of(named), most=most):
            named[mention.project, mention.key].add(mention.proposal_id)
    return named
