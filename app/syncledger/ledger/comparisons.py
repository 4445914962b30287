"""Which stores still have to be searched for receipts that the ledger has lost.

The ledger can only go back by starting again, on another server, or in new tables. Any of these gives it a new
*incarnation*, and in each, every store of a project is compared with it before the project is used.
"""

from datetime import datetime
from typing import Any

from msgspec import Struct
from sqlalchemy import ColumnElement, Select, Text, any_, bindparam, func, literal_column, select

from syncledger.db.database import Transaction
from syncledger.db.rows import Query, as_object, matching
from syncledger.db.schema import Time
from syncledger.db.writes import Insert, write
from syncledger.ledger.tables import comparisons, projects, witnesses

INCARNATION: ColumnElement[str] = literal_column(
    "(SELECT concat_ws(' ', pg_postmaster_start_time(), oid, pg_relation_filenode('ledger.decisions'))"
    " FROM pg_database WHERE datname = current_database())",
    Text,
)


class Comparison(Struct, frozen=True):
    project: str
    authority: str
    incarnation: str
    since: datetime | None  # by the store's clock, like `cleared`
    again_at: datetime | None  # once a call that was under way in the last incarnation must have landed
    cleared: datetime | None  # a repair has dealt with the receipts up to then


class Starting(Struct, frozen=True):
    incarnation: str
    last: Comparison | None
    oldest_witness: datetime | None
    most_decisions: int


def _due() -> Select[Any]:
    done = select(comparisons.c.project).where(
        comparisons.c.project == projects.c.id,
        matching(comparisons, "authority"),
        comparisons.c.incarnation == INCARNATION,
        comparisons.c.again_at.is_(None) | (comparisons.c.again_at > bindparam("now", type_=Time)),
    )
    listed = bindparam("authority") == any_(projects.c.authorities)
    return select(projects.c.id).where(listed, done.scalar_subquery().is_(None)).limit(50)


_DUE = _due()
_SAVE = Insert(comparisons, existing="replace")
_STARTING = Query(
    select(
        INCARNATION.label("incarnation"),
        literal_column("(SELECT last_value FROM ledger.decision_sequence)").label("most_decisions"),
        as_object(select(comparisons).where(matching(comparisons, "project", "authority"))).label("last"),
        select(func.min(witnesses.c.applied_at))
        .where(matching(witnesses, "project", "authority"))
        .label("oldest_witness"),
    ),
    Starting,
)


async def due(tx: Transaction, authority: str, now: datetime) -> list[str]:
    return list(await tx.scalars(_DUE, {"authority": authority, "now": now}))


async def starting(tx: Transaction, project: str, authority: str) -> Starting:
    return await _STARTING.one(tx, project=project, authority=authority)


async def save(tx: Transaction, comparison: Comparison) -> None:
    await write(tx, {_SAVE: [comparison]})
