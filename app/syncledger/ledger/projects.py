"""Projects, their policy revisions, and how much waits in each."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct
from sqlalchemy import ARRAY, Select, Text, any_, bindparam, case, func, select

from syncledger.db.database import Transaction
from syncledger.db.paging import Listing, Page, Paging
from syncledger.db.rows import Query, as_array, constant
from syncledger.db.writes import Delete, Insert, write
from syncledger.domain.decisions import DecisionState
from syncledger.domain.events import Event
from syncledger.domain.problems import NotFound
from syncledger.domain.projects import Policy, Project
from syncledger.domain.values import now
from syncledger.domain.witnesses import Witness
from syncledger.ledger.events import ADD_EVENTS
from syncledger.ledger.holds import replacing
from syncledger.ledger.tables import (
    decisions,
    holds,
    losses,
    policy_revisions,
    projects,
    proposals,
    revocations,
    standings,
)

# A decision that has ended is pending for as long as it owes its lease's release.
BACKLOG_STATE = case(
    (standings.c.waiting_on.is_not(None) & (standings.c.state != constant("degraded")), constant("pending")),
    else_=standings.c.state,
)


class BacklogPart(Struct, frozen=True):
    state: DecisionState
    waiting_on: str | None
    count: int
    exhausted: int
    oldest: datetime


class Summary(Project, frozen=True):
    open_proposals: int
    backlog: tuple[BacklogPart, ...]
    behind: tuple[str, ...]
    losses: int


class PolicyRevision(Struct, frozen=True):
    revision: int
    authorities: tuple[str, ...]
    policy: Policy
    by: str
    at: datetime


def _among(filters: frozenset[str], statement: Select[Any]) -> Select[Any]:
    return statement.where(projects.c.id == any_(bindparam("ids", type_=ARRAY(Text)))) if filters else statement


def _summaries(filters: frozenset[str]) -> Select[Any]:
    open_proposals = select(func.count()).where(
        proposals.c.project == projects.c.id, proposals.c.status == constant("open")
    )
    parts = (
        select(
            BACKLOG_STATE.label("state"),
            standings.c.waiting_on,
            func.count().label("count"),
            func.count().filter(standings.c.exhausted).label("exhausted"),
            func.min(standings.c.decision_id.cast(Text).collate("C")).label("first"),
        )
        .where(standings.c.project == projects.c.id, standings.c.needs_attention)
        .group_by(BACKLOG_STATE, standings.c.waiting_on)
        .correlate(projects)
        .subquery()
    )
    oldest = select(decisions.c.decided_at).where(
        decisions.c.project == projects.c.id, decisions.c.id == parts.c.first.cast(decisions.c.id.type)
    )
    backlog = select(parts, oldest.correlate(projects, parts).scalar_subquery().label("oldest")).correlate(projects)
    columns = open_proposals.scalar_subquery().label("open_proposals"), as_array(backlog).label("backlog")
    behind = select(holds.c.store).where(holds.c.project == projects.c.id).order_by(holds.c.store).scalar_subquery()
    lost = select(func.count()).where(losses.c.project == projects.c.id, ~losses.c.accepted)
    return _among(filters, select(projects, *columns, func.array(behind).label("behind"), lost.label("losses")))


_ONE = select(projects).where(projects.c.id == bindparam("id"))
_FIND, _LOCK = Query(_ONE, Project), Query(_ONE.with_for_update(key_share=True), Project)
_SEVERAL = Query(_among(frozenset({"ids"}), select(projects)), Project)
_SUMMARIES = Listing(_summaries, "id", Summary)
_REVISIONS = Listing(
    lambda _: select(policy_revisions).where(policy_revisions.c.project == bindparam("id")), "revision", PolicyRevision
)
_SAVE, _ADD_REVISIONS = Insert(projects, existing="replace"), Insert(policy_revisions, existing="keep")
_REVOKE, _UNREVOKE = Insert(revocations, existing="keep"), Delete(revocations)


async def find(tx: Transaction, id: str) -> Project | None:
    return await _FIND.first(tx, id=id)


async def get(tx: Transaction, id: str) -> Project:
    """For a project that existed a moment ago. A restore of the ledger may have taken it since."""
    if found := await find(tx, id):
        return found
    raise NotFound.no("project")


async def existing(tx: Transaction, ids: Sequence[str]) -> dict[str, Project]:
    return {project.id: project for project in await _SEVERAL.all(tx, ids=list(ids))}


async def lock(tx: Transaction, id: str) -> Project | None:
    """Also keeps two callers from creating the same project."""
    await tx.execute(select(func.pg_advisory_xact_lock(func.hashtextextended(f"syncledger project {id}", 0))))
    return await _LOCK.first(tx, id=id)


async def all_ids(tx: Transaction) -> list[str]:
    return list(await tx.scalars(select(projects.c.id).order_by(projects.c.id)))


async def summaries(tx: Transaction, ids: Collection[str] | None, paging: Paging) -> Page[Summary]:
    """No `ids` means every project."""
    return await _SUMMARIES.page(tx, paging, ids=None if ids is None else list(ids))


async def revisions(tx: Transaction, id: str, paging: Paging) -> Page[PolicyRevision]:
    return await _REVISIONS.page(tx, paging, id=id)


async def is_revoked(tx: Transaction, id: str) -> bool:
    return await tx.scalar(select(revocations).filter_by(project=id)) is not None


async def note_registration(tx: Transaction, id: str, active: bool, mark: Witness) -> None:
    await write(tx, {_UNREVOKE if active else _REVOKE: [{"project": id}], **replacing((), [mark])})


async def save(tx: Transaction, project: Project, by: str, events: Iterable[Event]) -> None:
    revision = {
        "project": project.id,
        "revision": project.policy_revision,
        "authorities": project.authorities,
        "policy": project.policy,
        "by": by,
        "at": now(),
    }
    await write(tx, {_SAVE: [project], _ADD_REVISIONS: [revision], ADD_EVENTS: list(events)})
