"""Finding decisions: lists, the backlog, and whose replay id is whose."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from msgspec import Struct
from sqlalchemy import ARRAY, BigInteger, ColumnElement, Integer, Select, Text, any_, bindparam, func, or_, select, true

from syncledger.db.database import Transaction
from syncledger.db.paging import Listing, Page, Paging
from syncledger.db.rows import ONE, Query, constant, matching
from syncledger.db.schema import Id, Time
from syncledger.domain.decisions import Decision, DecisionKey, DecisionState
from syncledger.domain.projects import FOUNDATION, GRAPH
from syncledger.domain.proposals import ordering_key
from syncledger.ledger import decisions, holds
from syncledger.ledger.proposals import evidence_key
from syncledger.ledger.tables import decisions as frozen
from syncledger.ledger.tables import mentions, proposals, standings, sync_records


@dataclass(frozen=True, slots=True)
class Filters:
    status: str | None = None
    state: DecisionState | None = None
    exhausted: bool | None = None
    needs_attention: bool | None = None
    evidence_id: str | None = None
    memory_id: str | None = None


class Owed(Struct, frozen=True):
    """Enough of an unfinished decision to plan its recovery."""

    project: str
    decision_id: str
    sequence: int
    waiting_on: str
    status: str
    exhausted: bool
    scope: str
    size: int
    ordering_keys: tuple[str, ...]
    blocked_by: str | None
    held: bool
    owes_graph: bool

    @property
    def key(self) -> DecisionKey:
        return self.project, self.decision_id


class _Listed(Struct, frozen=True):
    decision_id: str
    size: int


def _size() -> ColumnElement[int]:
    """For a row of `standings`: the bytes of all that can be large in its decision."""
    head = select(_bytes(frozen.c.frozen, frozen.c.title)).where(
        frozen.c.project == standings.c.project, frozen.c.id == standings.c.decision_id
    )
    record = _bytes(*sync_records.c["ordering_keys", "history", "detail", "receipt"])
    records = select(func.coalesce(func.sum(record), 0)).where(
        sync_records.c.project == standings.c.project, sync_records.c.decision_id == standings.c.decision_id
    )
    return head.scalar_subquery() + records.scalar_subquery() + _bytes(standings.c.cancellation)


def _bytes(*values: ColumnElement[Any]) -> ColumnElement[int]:
    return func.octet_length(func.concat(*values))


def _listed(filters: frozenset[str]) -> Select[Any]:
    statement = select(standings.c.decision_id).where(matching(standings, *filters & {"project", "status", "state"}))
    if "unapplied" in filters:
        statement = statement.where(standings.c.state != constant("applied"))
    for flag in ("exhausted", "needs_attention"):
        if flag in filters:
            statement = statement.where(standings.c[flag])
        if f"not_{flag}" in filters:
            statement = statement.where(~standings.c[flag])
    for name in sorted(filters & {"evidence_key", "memory_key"}):
        decided = select(proposals.c.decision_id).where(
            proposals.c.project == mentions.c.project, proposals.c.id == mentions.c.proposal_id
        )
        named = select(decided.scalar_subquery()).where(
            matching(mentions, "project"), mentions.c.key == bindparam(name)
        )
        statement = statement.where(standings.c.decision_id == any_(func.array(named.scalar_subquery())))
    return statement.add_columns(_size().label("size"))


def _backlog() -> Select[Any]:
    projects = func.unnest(bindparam("projects", type_=ARRAY(Text))).table_valued("id").render_derived()
    authority, since, until = (
        bindparam("authority", type_=Text),
        bindparam("since", type_=Time),
        bindparam("until", type_=Time),
    )
    head = (
        select(frozen.c.scope, frozen.c.size, frozen.c.decided_at)
        .where(frozen.c.project == standings.c.project, frozen.c.id == standings.c.decision_id)
        .limit(ONE)
        .lateral()
    )
    waiting = (
        select(sync_records.c.ordering_keys, decisions.blocker().label("blocked_by"), holds.is_held().label("held"))
        .add_columns(func.bool_or(sync_records.c.authority == constant(GRAPH)).over().label("owes_graph"))
        .where(sync_records.c.project == standings.c.project, sync_records.c.decision_id == standings.c.decision_id)
        .where(decisions.IS_OWED)
        .order_by(sync_records.c.position)
        .limit(ONE)
        .lateral()
    )
    most = bindparam("most", type_=Integer)
    owed = (
        select(*(each for each in standings.c if each.name in Owed.__struct_fields__), head.c.scope, head.c.size)
        .add_columns(waiting)
        .select_from(standings.join(head, true()).join(waiting, true()))
        .where(standings.c.project == projects.c.id, standings.c.waiting_on.is_not(None))
        .where(standings.c.sequence > bindparam("after", type_=BigInteger))
        .where(or_(authority.is_(None), standings.c.waiting_on == authority))
        .where(or_(since.is_(None), head.c.decided_at >= since), or_(until.is_(None), head.c.decided_at < until))
        .order_by(standings.c.sequence)
        .limit(most)
        .lateral()
    )
    return select(owed).select_from(projects.join(owed, true())).order_by(owed.c.sequence).limit(most)


_LISTING = Listing(_listed, "decision_id", _Listed)
_BACKLOG = Query(_backlog(), Owed)
_KNOWN = select(frozen.c.project, frozen.c.replay_id, frozen.c.id).where(
    frozen.c.replay_id == any_(bindparam("ids", type_=ARRAY(Id)))
)
_EXECUTING = select(frozen.c.replay_id).where(
    frozen.c.replay_id == any_(bindparam("ids", type_=ARRAY(Id))),
    select(standings.c.outbox.is_not(None) & standings.c.waiting_on.is_not(None))
    .where(standings.c.project == frozen.c.project, standings.c.decision_id == frozen.c.id)
    .scalar_subquery(),
)


async def page(tx: Transaction, project: str, paging: Paging, filters: Filters) -> Page[Decision]:
    state = filters.state or (filters.status and filters.status.rpartition("_")[2])
    flags = {"exhausted": filters.exhausted, "needs_attention": filters.needs_attention}
    listed = await _LISTING.page(
        tx,
        paging,
        project=project,
        status=filters.status,
        state=state,
        unapplied=True if state and state != "applied" else None,
        evidence_key=filters.evidence_id and evidence_key(filters.evidence_id),
        memory_key=filters.memory_id and ordering_key(FOUNDATION, filters.memory_id),
        **{name if wanted else f"not_{name}": True for name, wanted in flags.items() if wanted is not None},
    )
    keys = [(project, item.decision_id) for item in listed.items]
    found = await decisions.find(tx, keys)
    return Page([found[key] for key in keys], listed.next_cursor)


async def backlog(
    tx: Transaction,
    projects: Sequence[str],
    after: int,
    most: int,
    authority: str | None,
    since: datetime | None,
    until: datetime | None,
) -> list[Owed]:
    """Oldest first."""
    return await _BACKLOG.all(
        tx, projects=list(projects), after=after, most=most, authority=authority, since=since, until=until
    )


async def known_replay_ids(tx: Transaction, project: str, replay_ids: Iterable[str]) -> dict[str, DecisionKey]:
    return {
        row.replay_id: (project, row.id)
        for row in await tx.execute(_KNOWN, {"ids": list(replay_ids)})
        if row.project == project
    }


async def still_executing(tx: Transaction, replay_ids: Iterable[str]) -> set[str]:
    """Those of decisions in executor mode that are not final, and so will yet release their lease."""
    return set(await tx.scalars(_EXECUTING, {"ids": list(replay_ids)}))
