"""Recognising single sign-on tokens."""

import time
from dataclasses import dataclass
from functools import lru_cache

import jwt

from syncledger.domain import limits
from syncledger.domain.access import SIGN_ON_PREFIX
from syncledger.domain.problems import Unauthenticated
from syncledger.domain.values import derived_id
from syncledger.settings import Settings
from syncledger.workflow.issuer import ALGORITHMS, Issuer

CLOCK_SKEW_SECONDS = 10
# An open stream presents its token every second, and a signature need only be checked once.
_REMEMBERED = 1024
# PyJWT's own messages may quote the token.
_FAULTS: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "has expired",
    jwt.ImmatureSignatureError: "is not valid yet",
    jwt.InvalidAlgorithmError: "is signed with an algorithm that is not accepted",
    jwt.InvalidAudienceError: "is meant for another audience",
    jwt.InvalidIssuerError: "is from another issuer",
    jwt.InvalidKeyError: "is signed with a key that the issuer does not publish, or that is too short",
    jwt.InvalidSignatureError: "has a wrong signature",
    jwt.MissingRequiredClaimError: "lacks one of iss, aud, exp and sub",
}


@dataclass(frozen=True, slots=True)
class Identity:
    subject: str
    credential_id: str
    expires_at: int


class Tokens:
    def __init__(self, issuer: Issuer, audience: str) -> None:
        self._issuer = issuer
        self._audience = audience

    async def verify(self, token: str) -> Identity:
        try:
            if len(token) > limits.TOKEN_LENGTH:
                raise jwt.DecodeError
            key = await self._issuer.key(_key_id(token, self._issuer.url))
            if key is None:
                raise jwt.InvalidKeyError
            identity = _identity(token, key, self._audience)
            if identity.expires_at + CLOCK_SKEW_SECONDS <= time.time():
                raise jwt.ExpiredSignatureError
        except jwt.PyJWTError as error:
            raise Unauthenticated(f"The token {_FAULTS.get(type(error), 'is malformed')}. Sign in again.") from None
        return identity


def tokens_for(settings: Settings) -> Tokens | None:
    if not (settings.oidc_issuer and settings.oidc_audience):
        return None
    return Tokens(Issuer(settings.oidc_issuer, settings.oidc_refresh_seconds), settings.oidc_audience)


@lru_cache(_REMEMBERED)
def _key_id(token: str, issuer: str) -> str | None:
    """Refuses what no key could make valid, so that the issuer is not asked about it."""
    unverified = jwt.decode_complete(token, issuer=issuer, options={"verify_signature": False, "verify_iss": True})
    if unverified["header"].get("alg") not in ALGORITHMS:
        raise jwt.InvalidAlgorithmError
    id: str | None = unverified["header"].get("kid")
    return id


@lru_cache(_REMEMBERED)
def _identity(token: str, key: jwt.PyJWK, audience: str) -> Identity:
    claims = jwt.decode(
        token,
        key,
        algorithms=[key.algorithm_name],
        audience=audience,
        leeway=CLOCK_SKEW_SECONDS,
        options={"require": ["exp", "sub"], "enforce_minimum_key_length": True},
    )
    subject = SIGN_ON_PREFIX + claims["sub"]
    if not (claims["sub"] and subject.isprintable() and len(subject) <= limits.ID_LENGTH):
        raise jwt.DecodeError
    return Identity(subject, derived_id("token", token), int(claims["exp"]))
