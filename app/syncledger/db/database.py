"""Transactions with a deadline that holds against a frozen server."""

import asyncio
import logging
import os
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any, cast

import psycopg
from sqlalchemy import MetaData, column, event, func, select, table
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DBAPIError, InvalidRequestError
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from syncledger.db.failures import Cause, StoreFailure, cause_of

Transaction = AsyncConnection

POOL_SIZE = 16
LARGE_MESSAGE = 2 * 1024 * 1024
log = logging.getLogger(__name__)


def deadline_in(seconds: float) -> float:
    return asyncio.get_running_loop().time() + seconds


def passed(deadline: float) -> bool:
    return asyncio.get_running_loop().time() >= deadline


class _SeveringConnection(psycopg.AsyncConnection[Any]):
    local_settings = ""  # what has to follow each BEGIN
    swollen = False

    async def cancel_safe(self, *, timeout: float = 30.0) -> None:
        # psycopg would ask the server to cancel and wait for its answer, which a frozen server never gives.
        with suppress(OSError), socket.socket(fileno=os.dup(self.fileno())) as wire:
            wire.shutdown(socket.SHUT_RDWR)


def _settings(timeout: float) -> list[str]:
    milliseconds = round(2000 * timeout)
    return [
        # Without these two, a session that we abandoned would keep its locks.
        f"statement_timeout = {milliseconds}",
        f"idle_in_transaction_session_timeout = {milliseconds}",
        # A plan prepared while a table was small would go on scanning it as it grows.
        "enable_seqscan = off",
        "plan_cache_mode = force_generic_plan",
        "jit = off",
        "timezone = 'UTC'",
    ]


async def _connect(url: str, settings: Sequence[str]) -> _SeveringConnection:
    connection = await _SeveringConnection.connect(
        url, autocommit=True, client_encoding="utf8", fallback_application_name="syncledger"
    )
    try:
        served_by = await (await connection.execute("SELECT pg_backend_pid()")).fetchone()
        if served_by == (connection.info.backend_pid,):
            await connection.execute("".join(f"SET {each};" for each in settings))
        else:
            # A pooler makes up the process id. It would hand the session's settings and statements to a stranger.
            connection.local_settings = "".join(f"; SET LOCAL {each}" for each in settings)
            connection.prepare_threshold = None
    except BaseException:
        await connection.close()
        raise
    return connection


class Database:
    """One store's schema in a PostgreSQL database. Every failure leaves it as a `StoreFailure`."""

    def __init__(self, metadata: MetaData, url: str, timeout: float) -> None:
        self.name = str(metadata.schema)
        self.timeout = timeout
        self.up = False  # whether the last `check` passed
        self._revision = metadata.info["revision"]
        versions = table("alembic_version", column("version_num"), schema=self.name)
        read_only = func.pg_is_in_recovery() | (func.current_setting("default_transaction_read_only") == "on")
        self._checking = select(select(versions.c.version_num).scalar_subquery(), read_only)
        self._foreign_schema = False
        self._outage: Cause | None = None  # as last logged
        self._engine = create_async_engine(
            "postgresql+psycopg://",
            async_creator=lambda: _connect(url, _settings(timeout)),
            isolation_level="AUTOCOMMIT",  # we send BEGIN ourselves
            use_native_hstore=False,
            pool_size=POOL_SIZE,
            max_overflow=0,
            pool_timeout=None,
            pool_use_lifo=True,
            pool_reset_on_return=None,
            hide_parameters=True,
            enable_from_linting=False,  # it takes a join by ctid for a cartesian product
        )
        event.listen(self._engine.sync_engine, "handle_error", _distrust_pool)

    def begin(self, deadline: float | None = None) -> AbstractAsyncContextManager[Transaction]:
        """Commits when the block ends."""
        self._require_schema()
        return self._transaction("BEGIN ISOLATION LEVEL READ COMMITTED", deadline, writes=True)

    def read(self, deadline: float | None = None) -> AbstractAsyncContextManager[Transaction]:
        """One snapshot for the whole block."""
        self._require_schema()
        return self._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", deadline, writes=False)

    async def watch(self) -> None:
        """Notices an outage, its end, and a newer release that migrates the schema under us."""
        while True:
            with suppress(StoreFailure):
                await self.check()
            await asyncio.sleep(1)

    async def check(self) -> None:
        """Passes if the server answers, takes writes and has the schema that this code was written for."""
        try:
            await self._examine()
        except StoreFailure:
            self.up = False
            raise
        # Only here, since a server that answers reads may still be unfit.
        if self._outage:
            log.info("%s: The store is back.", self.name)
        self.up, self._outage = True, None

    async def close(self) -> None:
        await self._engine.dispose()

    async def _examine(self) -> None:
        # Not `read`: a snapshot from before a restore that we wait for would show no revision at all.
        async with self._transaction("BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY", None, writes=False) as tx:
            revision, read_only = (await tx.execute(self._checking)).one()
        self._foreign_schema = revision != self._revision
        if self._foreign_schema:
            raise self._failure(Cause.SCHEMA, f"It has revision {revision}, and this release needs {self._revision}.")
        if read_only:
            raise self._failure(Cause.UNABLE, "It is read-only.")

    def _require_schema(self) -> None:
        if self._foreign_schema:
            raise StoreFailure(self.name, Cause.SCHEMA)

    @asynccontextmanager
    async def _transaction(self, begin: str, deadline: float | None, writes: bool) -> AsyncIterator[Transaction]:
        deadline = deadline or deadline_in(self.timeout)
        connection = self._engine.connect()
        commit_sent = finished = False
        try:
            if passed(deadline):
                raise TimeoutError
            async with asyncio.timeout_at(deadline):
                driver = await self._open(connection, begin)
                yield connection
                if writes and passed(deadline):
                    raise TimeoutError
                commit_sent = writes
                await (driver.commit() if writes else driver.execute("END"))
                finished = True
        except (DBAPIError, psycopg.Error, TimeoutError) as error:
            original = getattr(error, "orig", error)
            raise self._failure(cause_of(original), original, commit_sent) from None
        except Exception:
            finished = await _rolled_back(connection, deadline)
            raise
        finally:
            if connection.sync_connection is not None:
                if not finished or _driver(connection).swollen:
                    await connection.invalidate()
                await connection.close()

    async def _open(self, connection: AsyncConnection, begin: str) -> psycopg.AsyncConnection[Any]:
        """BEGIN and COMMIT go straight to the driver, at a third of what SQLAlchemy's round trip costs."""
        await connection.start()
        try:
            await _driver(connection).execute(begin + _driver(connection).local_settings, prepare=False)
        except psycopg.OperationalError:
            # It died in the pool, which must not cost the caller an attempt. SQLAlchemy, when it meets the dead
            # connection too, empties the pool.
            with suppress(DBAPIError):
                await connection.exec_driver_sql("")
            await connection.rollback()
            await connection.exec_driver_sql("")
            await _driver(connection).execute(begin + _driver(connection).local_settings, prepare=False)
        return _driver(connection)

    def _failure(self, cause: Cause, words: object, commit_sent: bool = False) -> StoreFailure:
        failure = StoreFailure(self.name, cause, commit_sent)
        if cause is not self._outage:  # an outage is logged once
            log.warning("%s %s", failure, words)
        if cause.is_outage:
            self._outage = cause
        return failure


def note_message(tx: Transaction, size: int) -> None:
    """libpq's buffers never shrink, so a connection that has carried a large message does not go back to the pool."""
    if size > LARGE_MESSAGE:
        _driver(tx).swollen = True


def _driver(connection: AsyncConnection) -> _SeveringConnection:
    assert connection.sync_connection
    return cast(_SeveringConnection, connection.sync_connection.connection.driver_connection)


async def _rolled_back(connection: AsyncConnection, deadline: float) -> bool:
    with suppress(DBAPIError, psycopg.Error, TimeoutError, InvalidRequestError):
        async with asyncio.timeout_at(deadline):
            await _driver(connection).rollback()
            return True
    return False


def _distrust_pool(context: ExceptionContext) -> None:
    # After a missed deadline the idle connections may be just as silent, and each would cost another deadline.
    context.invalidate_pool_on_disconnect = True
