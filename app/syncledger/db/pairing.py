"""A store belongs to the first ledger that uses it, and refuses every other."""

import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from sqlalchemy import Boolean, CheckConstraint, MetaData, Table, select, true
from sqlalchemy.dialects.postgresql import insert

from syncledger.db.database import Database, Transaction
from syncledger.db.failures import Cause, StoreFailure
from syncledger.db.schema import Id, key, required


def pairing_table(metadata: MetaData) -> Table:
    """In the ledger, it holds the ledger's own id."""
    one_row = key("only", Boolean), CheckConstraint('"only"', name="one_ledger")
    return Table("pairing", metadata, *one_row, required("ledger", Id))


class LedgerId:
    def __init__(self, ledger: Database) -> None:
        self.known: str | None = None  # for a health probe, which must not depend on the ledger
        self._ledger = ledger

    async def get(self) -> str:
        return self.known or await self.refresh()

    async def refresh(self) -> str:
        async with self._ledger.read() as tx:
            self.known = await _owner(tx, self._ledger)
        if self.known is None:  # in the middle of a restore
            raise StoreFailure(self._ledger.name, Cause.SCHEMA)
        return self.known


async def pair(database: Database, ledger_id: str, take_over: bool = False) -> None:
    # Through the plain methods, as a `PairedDatabase` would refuse a store that we are about to take over.
    async with Database.read(database) as tx:
        owner = await _owner(tx, database)
    if owner is None or take_over:
        async with Database.begin(database) as tx:
            owner = await _claim(tx, database, ledger_id, take_over)
    if owner != ledger_id:
        raise StoreFailure(database.name, Cause.NOT_OURS)


class PairedDatabase(Database):
    """Each connection asks whose store it leads to, at first and then once a second."""

    def __init__(self, ledger_id: LedgerId, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._ledger_id = ledger_id

    def begin(self, deadline: float | None = None, impatient: bool = False) -> AbstractAsyncContextManager[Transaction]:
        return self._if_ours(super().begin(deadline, impatient), writes=True)

    def read(self, deadline: float | None = None) -> AbstractAsyncContextManager[Transaction]:
        return self._if_ours(super().read(deadline), writes=False)

    async def _examine(self) -> None:
        await super()._examine()
        if ours := self._ledger_id.known:
            await pair(self, ours)

    @asynccontextmanager
    async def _if_ours(
        self, opening: AbstractAsyncContextManager[Transaction], writes: bool
    ) -> AsyncIterator[Transaction]:
        ours = await self._ledger_id.get()
        async with opening as tx:
            vetted = ours, int(time.monotonic())
            if tx.info.get("vetted") != vetted:
                owner = await _owner(tx, self)
                if owner == ours:
                    tx.info["vetted"] = vetted
                elif owner or (writes and await _claim(tx, self, ours) != ours):
                    raise StoreFailure(self.name, Cause.NOT_OURS)
            yield tx


async def _owner(tx: Transaction, database: Database) -> str | None:
    owner: str | None = await tx.scalar(select(_table_in(database).c.ledger))
    return owner


async def _claim(tx: Transaction, database: Database, ledger_id: str, take_over: bool = False) -> str:
    table = _table_in(database)
    claim = insert(table).values(only=true(), ledger=ledger_id)
    claim = claim.on_conflict_do_update(
        index_elements=["only"], set_={"ledger": ledger_id if take_over else table.c.ledger}
    )
    owner: str = (await tx.execute(claim.returning(table.c.ledger))).scalar_one()
    return owner


def _table_in(database: Database) -> Table:
    return database.metadata.tables[f"{database.name}.pairing"]
