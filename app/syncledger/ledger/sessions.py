"""Sign-ins to the console. Only a digest of each cookie is stored, so reading this table lets nobody in."""

from datetime import datetime

from msgspec import Struct
from sqlalchemy import Index, Table, Text, bindparam, delete, or_, select

from syncledger.db.database import Transaction
from syncledger.db.rows import Query, matching
from syncledger.db.schema import Name, Time, key, required
from syncledger.db.writes import Insert, write
from syncledger.ledger.tables import metadata

sessions = Table(
    "sessions",
    metadata,
    key("digest", Name),
    required("key_digest", Text),
    required("expires_at", Time),
    Index("sessions_by_expiry", "expires_at"),
)


class Session(Struct, frozen=True):
    digest: str
    key_digest: str
    expires_at: datetime


_ADD = Insert(sessions)
_FIND = Query(select(sessions).where(matching(sessions, "digest")), Session)
_REMOVE = delete(sessions).where(or_(matching(sessions, "digest"), sessions.c.expires_at <= bindparam("now")))


async def add(tx: Transaction, session: Session) -> None:
    await write(tx, {_ADD: [session]})


async def find(tx: Transaction, digest: str) -> Session | None:
    return await _FIND.first(tx, digest=digest)


async def remove(tx: Transaction, digest: str, now: datetime) -> None:
    """Every session that has expired goes with it."""
    await tx.execute(_REMOVE, {"digest": digest, "now": now})
