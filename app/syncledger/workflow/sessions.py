"""Exchanges an API key for a token that a browser may keep. The token is worth no more than the key still is."""

import secrets
from datetime import timedelta

from syncledger.db.database import Database
from syncledger.domain.access import Caller
from syncledger.domain.problems import Unauthenticated
from syncledger.domain.values import now
from syncledger.ledger import sessions
from syncledger.workflow.access import Access, digest_of

LIFETIME = timedelta(hours=12)


def new_token() -> str:
    return secrets.token_urlsafe(32)


class Sessions:
    def __init__(self, ledger: Database, access: Access) -> None:
        self._ledger = ledger
        self._access = access

    async def open(self, key: str, replacing: str) -> str:
        await self._access.holder_of(digest_of(key))
        token = new_token()
        async with self._ledger.begin() as tx:
            await sessions.remove(tx, digest_of(replacing), now())
            await sessions.add(tx, sessions.Session(digest_of(token), digest_of(key), now() + LIFETIME))
        return token

    async def caller(self, token: str) -> Caller:
        async with self._ledger.read() as tx:
            session = await sessions.find(tx, digest_of(token))
        if session is None or session.expires_at <= now():
            raise Unauthenticated
        return await self._access.holder_of(session.key_digest)

    async def close(self, token: str) -> None:
        async with self._ledger.begin() as tx:
            await sessions.remove(tx, digest_of(token), now())
