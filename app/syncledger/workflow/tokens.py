"""Recognising single sign-on tokens."""

import time
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import jwt

from syncledger.domain import limits
from syncledger.domain.access import SIGN_ON_PREFIX
from syncledger.domain.problems import Unauthenticated
from syncledger.domain.values import derived_id
from syncledger.settings import Settings
from syncledger.workflow.issuer import ALGORITHMS, Issuer
from syncledger.workflow.token_kinds import Kind, kind_of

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
    jwt.MissingRequiredClaimError: "lacks one of iss, aud and exp",
}
_WRONG_KINDS: dict[Kind, str] = {
    "id": "This is an ID token. Send the access token that came with it.",
    "bound": "This token is bound to a key (DPoP or mutual TLS), which is not supported. Send a bearer token.",
    "other": "This token is for another purpose, such as logout or refresh. Send an access token.",
}


@dataclass(frozen=True, slots=True)
class Identity:
    subject: str
    credential_id: str
    expires_at: int


@dataclass(frozen=True, slots=True)
class Rules:
    audience: str
    subject_claim: str = "sub"
    accept_id_tokens: bool = False


class Tokens:
    def __init__(self, issuer: Issuer, rules: Rules) -> None:
        self._issuer = issuer
        self._rules = rules

    async def verify(self, token: str, resource: str | None = None) -> Identity:
        """`resource` is a further audience, for this request only."""
        try:
            if len(token) > limits.TOKEN_LENGTH:
                raise jwt.DecodeError
            key = await self._issuer.key(_key_id(token, self._issuer.url))
            if key is None:
                raise jwt.InvalidKeyError
            identity = _identity(token, key, self._rules, resource)
            if identity.expires_at + CLOCK_SKEW_SECONDS <= time.time():
                raise jwt.ExpiredSignatureError
        except jwt.PyJWTError as error:
            raise Unauthenticated(f"The token {_FAULTS.get(type(error), 'is malformed')}. Sign in again.") from None
        return identity


def tokens_for(settings: Settings) -> Tokens | None:
    if not (settings.oidc_issuer and settings.oidc_audience):
        return None
    rules = Rules(settings.oidc_audience, settings.oidc_subject_claim, settings.oidc_accept_id_tokens)
    return Tokens(Issuer(settings.oidc_issuer, settings.oidc_refresh_seconds), rules)


@lru_cache(_REMEMBERED)
def _key_id(token: str, issuer: str) -> str | None:
    """Refuses what no key could make valid, so that the issuer is not asked about it."""
    unverified = jwt.decode_complete(token, issuer=issuer, options={"verify_signature": False, "verify_iss": True})
    if unverified["header"].get("alg") not in ALGORITHMS:
        raise jwt.InvalidAlgorithmError
    id: str | None = unverified["header"].get("kid")
    return id


@lru_cache(_REMEMBERED)
def _identity(token: str, key: jwt.PyJWK, rules: Rules, resource: str | None) -> Identity:
    verified = jwt.decode_complete(
        token,
        key,
        algorithms=[key.algorithm_name],
        leeway=CLOCK_SKEW_SECONDS,
        options={"require": ["exp"], "verify_aud": False, "enforce_minimum_key_length": True},
    )
    claims = verified["payload"]
    audiences = _audiences(claims)
    kind = kind_of(verified["header"], claims, audiences)
    if kind != "access" and not (kind == "id" and rules.accept_id_tokens):
        raise Unauthenticated(_WRONG_KINDS[kind])
    if not (rules.audience in audiences or (resource and resource in audiences)):
        raise jwt.InvalidAudienceError
    return Identity(_subject(claims, rules.subject_claim), derived_id("token", token), int(claims["exp"]))


def _audiences(claims: dict[str, Any]) -> list[object]:
    # Unless a resource was asked for, Cognito's access tokens name only their client.
    named = claims.get("aud", claims.get("client_id") if claims.get("token_use") == "access" else None)
    if not named:
        raise jwt.MissingRequiredClaimError("aud")
    return named if isinstance(named, list) else [named]


def _subject(claims: dict[str, Any], claim: str) -> str:
    """No other claim stands in for a missing one: its value could be somebody else's in this one."""
    if (name := claims.get(claim)) is None:
        raise Unauthenticated(f"The token lacks the claim '{claim}', which says who you are.")
    if not (isinstance(name, str) and name and name.isprintable() and len(SIGN_ON_PREFIX + name) <= limits.ID_LENGTH):
        raise jwt.DecodeError
    return SIGN_ON_PREFIX + name
