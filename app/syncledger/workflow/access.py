"""Minting, revoking and recognising API keys, and telling them from single sign-on tokens."""

import hmac
import secrets
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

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
from syncledger.workflow.members import Members
from syncledger.workflow.recent import Recent

if TYPE_CHECKING:
    from syncledger.workflow.tokens import Tokens

INSTANCE_ADMIN = Caller("admin", "admin", {ALL_PROJECTS: frozenset(Role)})


def digest_of(secret: str) -> str:
    """Keys are random and long, so a fast hash gives nothing away."""
    return fingerprint(secret.encode())


class Access:
    def __init__(self, ledger: Database, admin_key: str | None, tokens: Tokens | None, members: Members) -> None:
        self._ledger = ledger
        self._admin_digest = digest_of(admin_key) if admin_key else ""
        self._tokens = tokens
        self._members = members
        self._recent = Recent(ledger, keys.by_digest)

    async def identify(self, bearer: str, resource: str | None = None) -> Caller:
        """The holder of a key or of a token. No minted key has a dot, but the admin's may."""
        digest = digest_of(bearer)
        if self._tokens and bearer.count(".") == 2 and not hmac.compare_digest(digest, self._admin_digest):
            identity = await self._tokens.verify(bearer, resource)
            return Caller(identity.subject, identity.credential_id, await self._members.grants(identity.subject))
        return await self.holder_of(digest)

    async def holder_of(self, digest: str) -> Caller:
        if hmac.compare_digest(digest, self._admin_digest):
            return INSTANCE_ADMIN
        key = (await self._recent.covering(digest)).get(digest)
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
        self._recent.forget(key.digest)
        return key

    async def page(self, project: str, paging: Paging) -> Page[ApiKey]:
        async with self._ledger.read() as tx:
            return await keys.page(tx, project, paging)
