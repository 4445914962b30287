"""Minting, revoking and recognising API keys."""

import asyncio
import hmac
import secrets
import time
from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from syncledger.db.database import Database
from syncledger.db.idempotency import Once
from syncledger.db.paging import Page, Paging
from syncledger.domain.access import ALL_PROJECTS, Actor, ApiKey, Caller, Role
from syncledger.domain.events import event
from syncledger.domain.problems import NotFound, Unauthenticated
from syncledger.domain.values import fingerprint, new_id, now
from syncledger.ledger import keys
from syncledger.ledger.tables import idempotency_keys

# How long another replica may go on accepting a revoked key.
CACHE_SECONDS = 1.0
INSTANCE_ADMIN = Caller("admin", "admin", {ALL_PROJECTS: frozenset(Role)})


def digest_of(secret: str) -> str:
    """Keys are random and long, so a fast hash gives nothing away."""
    return fingerprint(secret.encode())


class Access:
    def __init__(self, ledger: Database, admin_key: str | None) -> None:
        self._ledger = ledger
        self._admin_digest = digest_of(admin_key) if admin_key else ""
        self._recent: dict[str, asyncio.Task[ApiKey | None]] = {}
        self._recent_until = 0.0

    async def authenticate(self, secret: str) -> Caller:
        return await self.holder_of(digest_of(secret))

    async def holder_of(self, digest: str) -> Caller:
        if hmac.compare_digest(digest, self._admin_digest):
            return INSTANCE_ADMIN
        if time.monotonic() >= self._recent_until:
            self._recent, self._recent_until = {}, time.monotonic() + CACHE_SECONDS
        if digest not in self._recent:
            self._recent[digest] = asyncio.create_task(self._look_up(digest))
        key = await asyncio.shield(self._recent[digest])
        if key is None or key.revoked_at or (key.expires_at and key.expires_at <= now()):
            raise Unauthenticated
        return Caller(key.subject, key.id, {key.project: frozenset(key.roles)})

    async def mint(
        self, actor: Actor, subject: str, roles: Sequence[Role], expires_at: datetime | None, once: Once | None
    ) -> tuple[ApiKey, str | None]:
        """The secret is returned this once, and never for a repeated request."""
        secret = f"sl_{secrets.token_urlsafe(32)}"
        roles = tuple(dict.fromkeys(roles))
        key = ApiKey(actor.project, new_id(), digest_of(secret), subject, roles, actor.subject, now(), expires_at)
        async with self._ledger.begin() as tx:
            if earlier_id := await idempotency_keys.take(tx, once, key.id):
                earlier = await keys.lock(tx, actor.project, earlier_id)
                assert earlier
                return earlier, None
            told = event(actor.project, "key.created", actor.subject, key_id=key.id, subject=subject, roles=roles)
            await keys.save(tx, key, told)
        return key, secret

    async def revoke(self, actor: Actor, id: str) -> ApiKey:
        async with self._ledger.begin() as tx:
            key = await keys.lock(tx, actor.project, id)
            if key is None:
                raise NotFound.no("key")
            if not key.revoked_at:
                key = replace(key, revoked_at=now())
                await keys.save(tx, key, event(actor.project, "key.revoked", actor.subject, key_id=id))
        self._recent.pop(key.digest, None)
        return key

    async def page(self, project: str, paging: Paging) -> Page[ApiKey]:
        async with self._ledger.read() as tx:
            return await keys.page(tx, project, paging)

    async def _look_up(self, digest: str) -> ApiKey | None:
        try:
            async with self._ledger.read() as tx:
                return await keys.by_digest(tx, digest)
        except Exception:
            self._recent.pop(digest, None)  # a failure is not an answer to keep
            raise
