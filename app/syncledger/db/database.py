"""Transactions with a deadline that holds against a frozen server."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

import psycopg
from sqlalchemy import MetaData, column, func, select, table
from sqlalchemy.exc import DBAPIError, InvalidRequestError
from sqlalchemy.ext.asyncio import AsyncConnection

from syncledger.db.failures import Cause, StoreFailure, cause_of
from syncledger.db.pool import Pool, driver_of, start

Transaction = AsyncConnection

log = logging.getLogger(__name__)


def deadline_in(seconds: float) -> float:
    return asyncio.get_running_loop().time() + seconds


def passed(deadline: float) -> bool:
    return asyncio.get_running_loop().time() >= deadline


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
        self._pool = Pool(url, timeout)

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
        await self._pool.close()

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
        connection = self._pool.unstarted()
        commit_sent = finished = False
        try:
            if passed(deadline):
                raise TimeoutError
            async with asyncio.timeout_at(deadline):
                driver = await start(connection, begin)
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
