"""Notices an effect's ORM session that ends without a commit, which silently discards what was written."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from functools import partial

from sqlalchemy import Connection, event, text
from sqlalchemy.ext.asyncio import AsyncConnection
from sqlalchemy.orm import Session, SessionTransaction

_RULE = (
    "The effect did not commit an ORM session, so what it wrote while that was open would have been lost. "
    "End the session with 'await session.commit()', or with 'await session.rollback()' to discard those writes."
)
# Only the server knows of every write, such as a function's. A rollback does not lower this. Null if it keeps no count.
_ROWS_WRITTEN = text(
    "SELECT sum(pg_stat_get_xact_tuples_inserted(oid) + pg_stat_get_xact_tuples_updated(oid)"
    " + pg_stat_get_xact_tuples_deleted(oid))"
    " FROM pg_catalog.pg_class WHERE relkind = 'r' AND current_setting('track_counts')::boolean"
)
_CLOSERS = "close", "reset"


class _Watch:
    """The sessions of one run of an effect."""

    def __init__(self, connection: Connection | None) -> None:
        self.lost = False
        self._connection = connection
        self._sessions: list[Session] = []
        self._written_before: dict[Session, int | None] = {}  # of those that a close would roll back

    def add(self, session: Session) -> None:
        if session not in self._sessions:
            self._sessions.append(session)
            # No event will do: a session forgets its changes before it tells anyone that it is closing.
            vars(session).update({name: partial(self._close, session, getattr(session, name)) for name in _CLOSERS})

    def began(self, session: Session, connection: Connection) -> None:
        if connection is self._connection:
            self._written_before[session] = connection.scalar(_ROWS_WRITTEN)

    def ended(self, session: Session) -> None:
        self._written_before.pop(session, None)

    def close_all(self, _: Connection) -> None:
        for session in reversed(self._sessions):
            if session.in_transaction():
                session.close()
            for name in _CLOSERS:
                delattr(session, name)

    def _close(self, session: Session, close: Callable[[], None]) -> None:
        if session.new or session.deleted or any(map(session.is_modified, session.dirty)):
            self.lost = True
        began, before = session in self._written_before, self._written_before.get(session)
        close()
        if began and self._connection and not self._connection.invalidated:
            self.lost |= before is None or before != self._connection.scalar(_ROWS_WRITTEN)


# The listeners hear every session of the application, and act only on those of an effect.
_watch: ContextVar[_Watch | None] = ContextVar("syncledger_sessions", default=None)


@event.listens_for(Session, "after_transaction_create")
def _used(session: Session, _: SessionTransaction) -> None:
    if watch := _watch.get():
        watch.add(session)


@event.listens_for(Session, "after_begin")
def _began(session: Session, transaction: SessionTransaction, connection: Connection) -> None:
    if (watch := _watch.get()) and transaction.parent is None:
        watch.began(session, connection)


@event.listens_for(Session, "after_transaction_end")
def _ended(session: Session, transaction: SessionTransaction) -> None:
    if (watch := _watch.get()) and transaction.parent is None:
        watch.ended(session)


@asynccontextmanager
async def sessions_committed(tx: AsyncConnection) -> AsyncIterator[None]:
    watch = _Watch(tx.sync_connection)
    with _watch.set(watch):
        try:
            yield
        except Exception:  # not a cancellation, after which nothing may wait for the server
            await tx.run_sync(watch.close_all)
            raise
        await tx.run_sync(watch.close_all)
    if watch.lost:
        raise RuntimeError(_RULE)
