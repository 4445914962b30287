"""The connections to one database: how each is set up, and which are kept."""

import asyncio
import os
import socket
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, cast

import psycopg
from sqlalchemy import event
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from syncledger.db.hosts import Hosts

# Four workers, with the Graph in the ledger's database, then hold 64 of PostgreSQL's usual 100 connections.
POOL_SIZE = 8
LARGE_MESSAGE = 2 * 1024 * 1024
_RENEWAL_SECONDS = 0.5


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


class Pool:
    def __init__(self, url: str, timeout: float, size: int) -> None:
        self._connect = Hosts(url, partial(_connect, settings=_settings(timeout))).connect
        self._spares: list[_SeveringConnection] = []
        self._engine = create_async_engine(
            "postgresql+psycopg://",
            async_creator=self._spare_or_new,
            isolation_level="AUTOCOMMIT",  # we send BEGIN ourselves
            use_native_hstore=False,
            pool_size=size,
            max_overflow=0,
            pool_timeout=None,
            pool_use_lifo=True,
            pool_reset_on_return=None,
            hide_parameters=True,
            enable_from_linting=False,  # it takes a join by ctid for a cartesian product
        )
        event.listen(self._engine.sync_engine, "handle_error", _distrust_pool)

    def unstarted(self) -> AsyncConnection:
        return self._engine.connect()

    async def take_back(self, connection: AsyncConnection, sound: bool) -> None:
        if connection.sync_connection is None:
            return
        try:
            if not sound:
                await connection.invalidate()
            elif driver_of(connection).swollen:
                await self._renew(connection)
        finally:
            await connection.close()

    async def close(self) -> None:
        await self._engine.dispose()

    async def _renew(self, connection: AsyncConnection) -> None:
        """Opens the new one first. A server that is full, or refuses new logins, leaves us with the old one."""
        driver_of(connection).swollen = False
        with suppress(DBAPIError, psycopg.Error, TimeoutError):
            async with asyncio.timeout(_RENEWAL_SECONDS):
                self._spares.append(await self._connect())
                await connection.invalidate()
                await connection.rollback()
                await connection.get_raw_connection()  # takes the spare into the pool

    async def _spare_or_new(self) -> _SeveringConnection:
        return self._spares.pop() if self._spares else await self._connect()


async def start(connection: AsyncConnection, begin: str) -> psycopg.AsyncCursor[Any]:
    """BEGIN and COMMIT go straight to the driver, at a third of what SQLAlchemy's round trip costs."""
    await connection.start()
    try:
        return await driver_of(connection).execute(begin + driver_of(connection).local_settings, prepare=False)
    except psycopg.OperationalError:
        # It died in the pool, which must not cost the caller an attempt.
        await empty_pool(connection)
        await connection.rollback()
        await connection.exec_driver_sql("")
        return await driver_of(connection).execute(begin + driver_of(connection).local_settings, prepare=False)


async def empty_pool(connection: AsyncConnection) -> None:
    """Gives up this connection and all that were opened before now, as SQLAlchemy does when it meets a dead one."""
    await driver_of(connection).close()
    with suppress(DBAPIError):
        await connection.exec_driver_sql("")


def note_message(connection: AsyncConnection, texts: Iterable[str]) -> None:
    """libpq's buffers never shrink, so a connection that has carried a large message is renewed afterwards."""
    if sum(len(text if text.isascii() else text.encode(errors="replace")) for text in texts) > LARGE_MESSAGE:
        driver_of(connection).swollen = True


def driver_of(connection: AsyncConnection) -> _SeveringConnection:
    assert connection.sync_connection
    return cast(_SeveringConnection, connection.sync_connection.connection.driver_connection)


def _distrust_pool(context: ExceptionContext) -> None:
    # After a missed deadline the idle connections may be just as silent, and each would cost another deadline.
    context.invalidate_pool_on_disconnect = True
