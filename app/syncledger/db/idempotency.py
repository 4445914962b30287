"""Idempotency keys, kept in the same database and transaction as what they created."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct
from sqlalchemy import Column, MetaData, Table, Text, func

from syncledger.db.database import Transaction
from syncledger.db.rows import Query, keys_of, lookup
from syncledger.db.schema import Id, Name, Time, key, required
from syncledger.db.writes import Insert, write
from syncledger.domain.problems import IdempotencyKeyReused


@dataclass(frozen=True, slots=True)
class Once:
    """A request that carries an Idempotency-Key."""

    project: str
    id: str  # derived from subject, route and key
    request_fingerprint: str


class _Bound(Struct, frozen=True):
    project: str
    id: str
    request_fingerprint: str
    resource_id: str


Earlier = str | IdempotencyKeyReused | None  # the id of what the same request created before, if it did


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
        self._bind = Insert(keys, existing="keep")
        self._find = Query(lookup(keys, "keys"), _Bound)

    async def earlier(self, tx: Transaction, requests: Sequence[Once | None]) -> list[Earlier]:
        wanted = [(once.project, once.id) for once in requests if once]
        found = await self._find.all(tx, keys=keys_of(wanted)) if wanted else []
        bound = {(each.project, each.id): each for each in found}
        return [_earlier(once, bound.get((once.project, once.id))) if once else None for once in requests]

    async def take_all(self, tx: Transaction, requests: Sequence[tuple[Once | None, str]]) -> list[Earlier]:
        """Binds each key to the id of a new resource, unless it already has one."""
        new = [_Bound(once.project, once.id, once.request_fingerprint, id) for once, id in requests if once]
        await write(tx, {self._bind: sorted(new, key=lambda each: (each.project, each.id))})
        bound = await self.earlier(tx, [once for once, _ in requests])
        return [None if earlier == id else earlier for earlier, (_, id) in zip(bound, requests, strict=True)]

    async def take(self, tx: Transaction, once: Once | None, resource_id: str) -> str | None:
        (earlier,) = await self.take_all(tx, [(once, resource_id)])
        if isinstance(earlier, Exception):
            raise earlier
        return earlier


def _earlier(once: Once, bound: _Bound | None) -> Earlier:
    if bound is None:
        return None
    return bound.resource_id if bound.request_fingerprint == once.request_fingerprint else IdempotencyKeyReused()
