"""Idempotency keys, kept in the same database and transaction as what they created."""

from dataclasses import dataclass

from sqlalchemy import Column, MetaData, Table, Text, bindparam, func, select
from sqlalchemy.dialects.postgresql import insert

from syncledger.db.database import Transaction
from syncledger.db.schema import Id, Name, Time, key, required
from syncledger.domain.problems import IdempotencyKeyReused


@dataclass(frozen=True, slots=True)
class Once:
    """A request that carries an Idempotency-Key."""

    project: str
    id: str  # derived from subject, route and key
    request_fingerprint: str


class IdempotencyKeys:
    def __init__(self, metadata: MetaData) -> None:
        keys = Table(
            "idempotency_keys",
            metadata,
            key("project", Name),
            key("id", Id),
            required("request_fingerprint", Text),
            required("resource_id", Text),
            Column("created_at", Time, nullable=False, server_default=func.now()),
        )
        self._take = insert(keys).on_conflict_do_nothing().returning(keys.c.id)
        self._find = select(keys.c.request_fingerprint, keys.c.resource_id).where(
            keys.c.project == bindparam("project"), keys.c.id == bindparam("id")
        )

    async def earlier(self, tx: Transaction, once: Once | None) -> str | None:
        """The id of what the same request created before."""
        row = once and (await tx.execute(self._find, {"project": once.project, "id": once.id})).first()
        if not once or not row:
            return None
        if row.request_fingerprint != once.request_fingerprint:
            raise IdempotencyKeyReused
        return str(row.resource_id)

    async def take(self, tx: Transaction, once: Once | None, resource_id: str) -> str | None:
        """Binds the key to a new resource, or returns the id of the one that it already has."""
        if once is None:
            return None
        row = {"project": once.project, "id": once.id, "request_fingerprint": once.request_fingerprint}
        taken = await tx.scalar(self._take, row | {"resource_id": resource_id})
        return None if taken else await self.earlier(tx, once)
