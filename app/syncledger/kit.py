"""Makes an authority of your own effect on your own PostgreSQL. See docs/authorities.md."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

import msgspec
from fastapi import APIRouter, FastAPI
from msgspec.structs import replace
from sqlalchemy import Connection, MetaData, Table, Text, func, select, text
from sqlalchemy.ext.asyncio import AsyncConnection
from sqlalchemy.schema import CreateSchema

from syncledger.authorities.confinement import confined
from syncledger.authorities.orm_sessions import sessions_committed
from syncledger.authorities.receipts import Approved, Intake, ReceiptTable
from syncledger.authorities.remote.answers import fits
from syncledger.authorities.remote.routes import AuthorityRoutes
from syncledger.authorities.store import Effects, ReceiptedStore
from syncledger.db.database import Database
from syncledger.db.durability import PRECAUTIONS
from syncledger.db.failures import Cause
from syncledger.db.paging import Page
from syncledger.db.pool import POOL_SIZE
from syncledger.db.schema import key, store_metadata
from syncledger.db.upgrades import add_receipt_times
from syncledger.domain import limits
from syncledger.domain.frozen import Frozen as Decision
from syncledger.domain.outcomes import NotSent, Refusal, RefusalState
from syncledger.settings import authority_name, bearer_key, libpq_url

__all__ = ["Authority", "Decision", "Refuse"]

Effect = Callable[[AsyncConnection, Any, Decision], Awaitable[dict[str, Any] | None]]
Drift = Callable[[AsyncConnection, str], Awaitable[Sequence[str]]]

# Our own statements steer the planner in ways that need not suit the effect's.
_USUAL_PLANS = text("SET LOCAL enable_seqscan TO DEFAULT; SET LOCAL plan_cache_mode TO DEFAULT")
# Left to COMMIT, one item's broken constraint would make its whole batch unknown.
_CHECK_DEFERRED = text("SET CONSTRAINTS ALL IMMEDIATE")
_NO_LEASES = Refusal("degraded", "leases_not_supported", "Only Foundation grants leases.")


class Refuse(Exception):
    """Raise it in an effect, and whatever the effect wrote is undone.

    `stale` is final: what was reviewed no longer holds. After `degraded`, an operator mends the cause and retries.
    """

    def __init__(self, reason: str, detail: str, state: RefusalState = "stale") -> None:
        super().__init__(detail)
        self.refusal = Refusal(state, reason, detail)


class Authority(ReceiptedStore):
    """Include `router` in your application, and call `create_tables` once, from a migration.

    `effect` gets a connection, the change and its decision, and may return a small result for the receipt. It runs in
    the transaction that writes the receipt, and may be run again after a rollback, so it must touch nothing else.
    `drift` names a project's resources that have changed outside any decision, for audits.
    """

    def __init__(
        self,
        name: str,
        effect: Effect,
        *,
        database_url: str,
        token: str,
        drift: Drift | None = None,
        timeout: float = 5,
        pool_size: int = POOL_SIZE,
    ) -> None:
        self._metadata = metadata = _metadata_for(_checked("name", authority_name, name))
        self._own_effect = effect
        self._drift = drift
        database = Database(metadata, _checked("database_url", libpq_url, database_url), timeout, pool_size)
        super().__init__(name, database, ReceiptTable(metadata), self._each)
        self.router = APIRouter(lifespan=self._lifespan)
        AuthorityRoutes(self.router, self, _checked("token", bearer_key, token), timeout)

    def create_tables(self, connection: Connection) -> None:
        """In the schema syncledger_<name>. It upgrades those of an earlier release, and otherwise changes nothing."""
        schema = str(self._metadata.schema)
        connection.execute(CreateSchema(schema, if_not_exists=True))
        self._metadata.create_all(connection)
        versions = self._metadata.tables[f"{schema}.alembic_version"]
        found = connection.scalar(select(versions.c.version_num))
        if found == "0001":
            add_receipt_times(connection, schema)
        if found in (None, "0001"):
            connection.execute(versions.delete())
            connection.execute(versions.insert().values(version_num=self._metadata.info["revision"]))

    async def drift(self, project: str, cursor: str | None) -> Page[str]:
        if self._drift is None:
            return Page([], None)
        async with self.database.read() as tx:
            await tx.execute(_USUAL_PLANS)
            return Page(list(await self._drift(tx, project)), None)

    async def health(self) -> NotSent | None:
        outage = await super().health()
        if outage and outage.detail == Cause.SCHEMA.value:
            return replace(
                outage, detail="The authority's tables are missing or of another release. Call its create_tables."
            )
        return outage

    async def _each(self, tx: AsyncConnection, intake: Intake) -> Effects:
        """Any error but `Refuse` spoils the transaction, and the batch is then split until the item stands alone."""
        approved = intake.admit(await self._receipts.lock.one(tx, **intake.parameters), intake.approved)
        await tx.execute(_USUAL_PLANS)
        async with confined(tx):
            results = [await self._one(tx, each) if each.step == "change" else _NO_LEASES for each in approved]
        await tx.execute(_CHECK_DEFERRED)
        await tx.exec_driver_sql(PRECAUTIONS)  # the effect may have changed how this transaction commits
        return Effects(results, {}, (await tx.execute(select(func.clock_timestamp()))).scalar_one())

    async def _one(self, tx: AsyncConnection, approved: Approved) -> dict[str, Any] | Refusal:
        try:
            async with tx.begin_nested(), sessions_committed(tx):
                returned = await self._own_effect(tx, msgspec.json.decode(approved.change), approved.decision)
        except Refuse as refuse:
            return refuse.refusal
        # As it will be read back, so that a duplicate gets the very same receipt.
        result = msgspec.json.decode(msgspec.json.encode(returned or {}), type=dict[str, Any])
        if not fits({"result": result}, limits.RECEIPT_BYTES // 2):
            raise ValueError(f"An effect's result may have {limits.RECEIPT_BYTES // 2:,} bytes at most.")
        return result

    @asynccontextmanager
    async def _lifespan(self, _: FastAPI) -> AsyncIterator[None]:
        yield
        await self.database.close()


def _metadata_for(name: str) -> MetaData:
    """A schema of its own keeps it clear of the team's tables and migrations, and of their other authorities."""
    metadata = store_metadata(f"syncledger_{name}", revision="0002")
    Table("alembic_version", metadata, key("version_num", Text))
    return metadata


def _checked(parameter: str, check: Callable[[str], str], value: str) -> str:
    try:
        return check(value)
    except ValueError as error:
        raise ValueError(f"{parameter} {error}") from None
