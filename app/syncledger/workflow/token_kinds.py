"""Tells an access token from the other JWTs that an issuer signs with the same key.

Few issuers mark their access tokens as RFC 9068 asks, so the signs are read from the surest to the weakest.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

Kind = Literal["access", "id", "bound", "other"]

# What the header's `typ`, Keycloak's claim `typ` or Cognito's `token_use` calls it.
_DECLARED: dict[str, Kind] = {
    **dict.fromkeys(("at+jwt", "bearer", "access"), "access"),
    **dict.fromkeys(("id_token+jwt", "id"), "id"),
    **dict.fromkeys(("logout", "refresh", "offline"), "other"),
    "dpop": "bound",
}
_SCOPES = {"scope", "scp"}
# Weaker than a scope, since some issuers copy the nonce into the access token.
_SIGN_IN_CHECKS = {"nonce", "c_hash", "s_hash"}
_CLIENTS = {"client_id", "cid", "appid", "azpacr"}
_SIGN_IN_FACTS = {"azp", "auth_time", "sid", "name", "preferred_username"}


def kind_of(header: Mapping[str, object], claims: Mapping[str, object], audiences: Sequence[object]) -> Kind:
    media_type = str(header.get("typ")).lower().removeprefix("application/")
    labels = media_type, str(claims.get("typ")).lower(), str(claims.get("token_use")).lower()
    declared = {_DECLARED.get(label) for label in labels}
    # An ID token is addressed to the very client that asked for it.
    for_another_party = "azp" in claims and claims["azp"] not in audiences
    signs: list[tuple[object, Kind]] = [
        ("cnf" in claims or "bound" in declared, "bound"),
        (isinstance(claims.get("events"), dict) or "other" in declared, "other"),
        (media_type.endswith("+jwt") and media_type not in _DECLARED, "other"),
        ("at_hash" in claims or "id" in declared, "id"),
        (claims.keys() & _SCOPES or "access" in declared, "access"),
        (claims.keys() & _SIGN_IN_CHECKS, "id"),
        (claims.keys() & _CLIENTS or for_another_party, "access"),
        (claims.keys() & _SIGN_IN_FACTS, "id"),
    ]
    return next((kind for shown, kind in signs if shown), "access")
