"""Transactions with a deadline that holds against a frozen server."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

import psycopg
from sqlalchemy import MetaData, column, select, table
from sqlalchemy.exc import DBAPIError, InvalidRequestError
from sqlalchemy.ext.asyncio import AsyncConnection

from syncledger.db.durability import PRECAUTIONS, Server, commit, server_in, standby_is_gone
from syncledger.db.failures import Cause, StoreFailure, cause_of
from syncledger.db.pool import POOL_SIZE, Pool, driver_of, empty_pool, start
from syncledger.db.slots import Slots, working_for

Transaction = AsyncConnection
_IMPATIENCE = "; SET LOCAL lock_timeout = '200ms'"

log = logging.getLogger(__name__)


def deadline_in(seconds: float) -> float:
    return asyncio.get_running_loop().time() + seconds


def passed(deadline: float) -> bool:
    return asyncio.get_running_loop().time() >= deadline


class Database:
    """One store's schema in a PostgreSQL database. Every failure leaves it as a `StoreFailure`."""

    def __init__(self, metadata: MetaData, url: str, timeout: float, pool_size: int = POOL_SIZE) -> None:
        self.metadata = metadata
        self.name = str(metadata.schema)
        self.timeout = timeout
        self.up = False  # whether the last `check` passed
        self._has_schema = False
        self._revision = metadata.info["revision"]
        versions = table("alembic_version", column("version_num"), schema=self.name)
        self._checking = select(select(versions.c.version_num).scalar_subquery())
        self._standby_in_doubt = True
        self._foreign_schema = False
        self._outage: Cause | None = None  # as last logged
        self._slots = Slots(pool_size // 2)
        self._pool = Pool(url, timeout, pool_size)

    def begin(self, deadline: float | None = None, impatient: bool = False) -> AbstractAsyncContextManager[Transaction]:
        """Commits when the block ends. An `impatient` transaction fails rather than wait long for a lock."""
        self._require_schema()
        deadline = deadline or deadline_in(self.timeout)
        opening = self._transaction("BEGIN ISOLATION LEVEL READ COMMITTED" + _IMPATIENCE * impatient, deadline, True)
        return self._in_a_slot(project, deadline, opening) if (project := working_for.get()) else opening

    def read(self, deadline: float | None = None) -> AbstractAsyncContextManager[Transaction]:
        """One snapshot for the whole block."""
        self._require_schema()
        # A lock takes no snapshot. One from before a restore that we then wait for would show every table empty.
        after_any_restore = f"; LOCK {self.name}.alembic_version IN ACCESS SHARE MODE" * self._has_schema
        return self._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" + after_any_restore, deadline, False)

    async def watch(self) -> None:
        """Notices an outage, its end, and a newer release that migrates the schema under us."""
        while True:
            with suppress(StoreFailure):
                await self.check()
            await asyncio.sleep(1)

    async def check(self) -> None:
        """Passes if the server answers, takes durable writes and has the schema that this code was written for."""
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
        await self._pool.close()

    async def _examine(self) -> None:
        # Not `read`: a snapshot from before a restore that we wait for would show no revision at all.
        async with self._transaction("BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY", None, writes=False) as tx:
            revision = await tx.scalar(self._checking)
            self._foreign_schema = revision != self._revision
            if self._foreign_schema:
                words = f"It has revision {revision}, and this release needs {self._revision}."
                raise self._failure(Cause.SCHEMA, words)
            self._has_schema = True
            server = await server_in(await driver_of(tx).execute(PRECAUTIONS))
            await self._require_durable(tx, server, ask_standby=True)

    async def _require_durable(self, tx: Transaction, server: Server, ask_standby: bool) -> None:
        if server.read_only:
            await empty_pool(tx)  # new connections may find another host, or a new address under the same name
            raise psycopg.errors.ReadOnlySqlTransaction("It is read-only.")
        if not (server.flushes or server.waits_for_standby):
            raise self._failure(Cause.NOT_DURABLE, "It has fsync off, and no synchronous standby.")
        if server.waits_for_standby and ask_standby:
            # A commit that waits for the standby outlives its connection, so each further one would strand a backend.
            self._standby_in_doubt = await standby_is_gone(driver_of(tx), self.timeout / 2)
            if self._standby_in_doubt:
                raise self._failure(Cause.NO_STANDBY, "Bring it back, or change synchronous_standby_names.")

    def _require_schema(self) -> None:
        if self._foreign_schema:
            raise StoreFailure(self.name, Cause.SCHEMA)

    @asynccontextmanager
    async def _in_a_slot(
        self, project: str, deadline: float, opening: AbstractAsyncContextManager[Transaction]
    ) -> AsyncIterator[Transaction]:
        async with self._slots.one(project, deadline) as got:
            if not got:
                raise StoreFailure(self.name, Cause.DEADLINE)
            async with opening as tx:
                yield tx

    @asynccontextmanager
    async def _transaction(self, begin: str, deadline: float | None, writes: bool) -> AsyncIterator[Transaction]:
        deadline = deadline or deadline_in(self.timeout)
        connection = self._pool.unstarted()
        commit_sent = finished = False
        try:
            if passed(deadline):
                raise TimeoutError
            async with asyncio.timeout_at(deadline):
                answers = await start(connection, f"{begin}; {PRECAUTIONS}" if writes else begin)
                driver = driver_of(connection)
                if writes:
                    await self._require_durable(connection, await server_in(answers), self._standby_in_doubt)
                yield connection
                if writes and passed(deadline):
                    raise TimeoutError
                commit_sent = writes
                await (commit(driver) if writes else driver.execute("END"))
                finished = True
        except (DBAPIError, psycopg.Error, TimeoutError) as error:
            original = getattr(error, "orig", error)
            raise self._failure(cause_of(original), original, commit_sent) from None
        except Exception:
            finished = await _rolled_back(connection, deadline)
            raise
        finally:
            self._standby_in_doubt |= commit_sent and not finished
            await self._pool.take_back(connection, sound=finished)

    def _failure(self, cause: Cause, words: object, commit_sent: bool = False) -> StoreFailure:
        failure = StoreFailure(self.name, cause, commit_sent)
        if cause is not self._outage:  # an outage is logged once
            log.warning("%s %s", failure, words)
        if cause.is_outage:
            self._outage = cause
        return failure


async def _rolled_back(connection: AsyncConnection, deadline: float) -> bool:
    with suppress(DBAPIError, psycopg.Error, TimeoutError, InvalidRequestError):
        async with asyncio.timeout_at(deadline):
            await driver_of(connection).rollback()
            return True
    return False
