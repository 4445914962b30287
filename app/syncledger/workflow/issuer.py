"""The single sign-on issuer's public keys. PyJWT has a client for them, but it would block the event loop."""

import asyncio
import logging
import math
import ssl
import time
from collections.abc import Iterator
from contextlib import suppress

import httpx
import jwt
import msgspec

from syncledger.domain.problems import IssuerUnavailable
from syncledger.settings import tamper_proof_url

# No shared-secret algorithm: whoever read the published key could sign with it.
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
FETCH_SECONDS = 3
# Anyone can make up a key id, and each would otherwise be a request to the issuer.
PAUSE_SECONDS = 5
# While the issuer is down, we cannot learn that it withdrew a key.
OLDEST_KEYS_SECONDS = 24 * 3600
log = logging.getLogger(__name__)


class _Discovery(msgspec.Struct):
    issuer: str
    jwks_uri: str


class _KeySet(msgspec.Struct):
    keys: list[dict[str, object]]


class Issuer:
    def __init__(self, url: str, refresh_seconds: float) -> None:
        self.url = url
        self._refresh_seconds = refresh_seconds
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._fetched_at = self._tried_at = -math.inf
        self._down = False
        self._trusted = ssl.create_default_context()  # httpx would trust its own list, and not the system's
        self._fetching: asyncio.Task[None] | None = None

    async def key(self, id: str | None) -> jwt.PyJWK | None:
        """None if the issuer has no such key."""
        if not self._held(id, self._refresh_seconds):
            if not self._fetching and time.monotonic() - self._tried_at >= min(PAUSE_SECONDS, self._refresh_seconds):
                self._fetching = asyncio.create_task(self._refresh())
            # Once the issuer is known to be down, a key that we hold serves without waiting for it.
            if self._fetching and not (self._down and self._held(id, OLDEST_KEYS_SECONDS)):
                await asyncio.shield(self._fetching)
        key = self._held(id, OLDEST_KEYS_SECONDS)
        if key is None and self._down:
            raise IssuerUnavailable
        return key

    def _held(self, id: str | None, seconds: float) -> jwt.PyJWK | None:
        return self._keys.get(id) if time.monotonic() - self._fetched_at < seconds else None

    async def _refresh(self) -> None:
        try:
            async with asyncio.timeout(FETCH_SECONDS):
                self._keys = await self._fetch()
            self._fetched_at, self._down = time.monotonic(), False
        except Exception as error:  # whatever the issuer answered, it is not the caller's fault
            if not self._down:
                log.warning("Cannot fetch the signing keys of %s: %r", self.url, error)
            self._down = True
        finally:
            self._tried_at, self._fetching = time.monotonic(), None

    async def _fetch(self) -> dict[str | None, jwt.PyJWK]:
        # Plain HTTP is safe only as long as it stays on loopback, so it may not go through a proxy.
        async with httpx.AsyncClient(verify=self._trusted, mounts={"http://": None}) as http:
            answer = await http.get(self.url.removesuffix("/") + "/.well-known/openid-configuration")
            discovery = msgspec.json.decode(answer.raise_for_status().content, type=_Discovery)
            if discovery.issuer != self.url:
                raise ValueError(f"it calls itself {discovery.issuer}, and OIDC_ISSUER must match that exactly")
            answer = await http.get(tamper_proof_url(discovery.jwks_uri))
        signing = list(_signing(msgspec.json.decode(answer.raise_for_status().content, type=_KeySet)))
        keys = {key.key_id: key for key in signing}
        # A token need not name the key of an issuer that has only one.
        return keys | {None: signing[0]} if len(signing) == 1 else keys


def _signing(published: _KeySet) -> Iterator[jwt.PyJWK]:
    """`PyJWKSet` raises for some bad keys and for an empty set, and we would keep the keys that were withdrawn."""
    for described in published.keys:
        with suppress(Exception):
            key = jwt.PyJWK(described)
            if key.algorithm_name in ALGORITHMS and key.public_key_use != "enc":
                yield key
