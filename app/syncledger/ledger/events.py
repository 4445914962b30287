"""The audit trail, in an order that a cursor can follow.

A number taken before a commit would let a reader pass an event that commits late. So writers leave events unnumbered,
and whoever reads next numbers the ones that have committed.
"""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from sqlalchemy import (
    ARRAY,
    BigInteger,
    Integer,
    Text,
    Update,
    any_,
    bindparam,
    column,
    exists,
    func,
    literal_column,
    select,
    update,
)

from syncledger.db.database import Database, Transaction
from syncledger.db.rows import ONE, Query, matching
from syncledger.db.writes import Insert, write
from syncledger.domain.events import Cursor, Event
from syncledger.domain.problems import InvalidRequest
from syncledger.ledger.tables import events, projects

ADD_EVENTS = Insert(events)


class LostCursor(InvalidRequest):
    """Its holder would silently miss events."""

    def __init__(self, pointer: str = "/query/cursor") -> None:
        fault = "This cursor is another project's, or predates a restore of the ledger. Start again without it."
        super().__init__(errors=[{"pointer": pointer, "detail": fault}])


class End(Struct, frozen=True):
    """Where a project's trail ends, and whether more events wait for their numbers."""

    project: str
    position: int
    more: bool


_MOST = bindparam("most", type_=Integer)
_UNNUMBERED = events.c.position == literal_column("0")
_ANY_UNNUMBERED = select(exists().where(matching(events, "project"), _UNNUMBERED))
_PROJECT = select(projects.c.id).where(projects.c.id == bindparam("project"))
_LOCK_NUMBERING = {wait: _PROJECT.with_for_update(key_share=True, skip_locked=not wait) for wait in (True, False)}
_FOLLOWING = Query(
    select(events)
    .where(matching(events, "project"), events.c.position > bindparam("after", type_=BigInteger))
    .order_by(events.c.position)
    .limit(_MOST),
    Event,
)
_OWN = events.c.project == projects.c.id
_END_OF_EACH: Any = select(
    projects.c.id.label("project"),
    select(func.coalesce(func.max(events.c.position), 0)).where(_OWN).scalar_subquery().label("position"),
    # Not EXISTS, which the planner may answer by reading every project's events.
    select(ONE).where(_OWN, _UNNUMBERED).limit(ONE).scalar_subquery().is_not(None).label("more"),
).where(projects.c.id == any_(bindparam("projects", type_=ARRAY(Text))))
_ENDS = Query(_END_OF_EACH, End)


def _numbering() -> Update:
    waiting, numbered = events.alias(), events.alias()
    last = select(func.max(numbered.c.position)).where(numbered.c.project == bindparam("of")).scalar_subquery()
    oldest = (
        select(column("ctid").label("place"), (last + func.row_number().over(order_by=waiting.c.id)).label("position"))
        .where(waiting.c.project == bindparam("of"), waiting.c.position == literal_column("0"))
        .order_by(waiting.c.id)
        .limit(_MOST)
        .subquery()
    )
    return update(events).values(position=oldest.c.position).where(literal_column("events.ctid") == oldest.c.place)


_NUMBER = _numbering()


async def add(tx: Transaction, *new: Event) -> None:
    await write(tx, {ADD_EVENTS: new})


async def ends(ledger: Database, projects: Sequence[str]) -> list[End]:
    async with ledger.read() as tx:
        return await _ENDS.all(tx, projects=projects)


async def following(ledger: Database, project: str, after: Cursor, most: int, wait: bool = True) -> list[Event]:
    """Without `wait`, it numbers nothing while somebody else holds the project."""
    async with ledger.read() as tx:
        found = await _after(tx, project, after, most)
        if len(found) == most or not await tx.scalar(_ANY_UNNUMBERED, {"project": project}):
            return found
    async with ledger.begin() as tx:
        if await tx.scalar(_LOCK_NUMBERING[wait], {"project": project}):
            await tx.execute(_NUMBER, {"of": project, "most": most})
        return await _after(tx, project, after, most)


async def _after(tx: Transaction, project: str, cursor: Cursor, most: int) -> list[Event]:
    if not cursor.position:
        return await _FOLLOWING.all(tx, project=project, after=0, most=most)
    found = await _FOLLOWING.all(tx, project=project, after=cursor.position - 1, most=most + 1)
    if not (found and found[0].is_at(cursor)):
        raise LostCursor
    return found[1:]
