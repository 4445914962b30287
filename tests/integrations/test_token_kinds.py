"""Which of an issuer's tokens sign someone in. The claims are those that tell real issuers' tokens apart."""

import asyncio

import pytest

from syncledger.domain.problems import Unauthenticated
from syncledger.settings import Settings
from syncledger.workflow.tokens import tokens_for
from tests.support.issuer import AUDIENCE

ACCESS = {
    "RFC 9068": {"header": {"typ": "application/at+JWT"}, "auth_time": 1, "sid": "s"},
    "Keycloak": {"typ": "Bearer", "azp": "app", "scope": "profile", "sid": "s", "preferred_username": "ada"},
    "Keycloak, with the nonce and no scope": {"typ": "Bearer", "azp": AUDIENCE, "nonce": "n"},
    "Auth0": {"aud": [AUDIENCE, "https://id.example.com/userinfo"], "azp": "app", "scope": "openid"},
    "Auth0, for a machine": {"azp": "app", "gty": "client-credentials"},
    "Okta": {"ver": 1, "cid": "app", "uid": "00u1", "scp": ["openid"], "auth_time": 1},
    "Entra, one registration for app and API": {"azp": AUDIENCE, "azpacr": "0", "scp": "use", "name": "Ada"},
    "Entra, for a machine": {"azp": AUDIENCE, "azpacr": "1", "roles": ["use"]},
    "Entra v1": {"appid": "app", "appidacr": "1", "name": "Ada"},
    "Azure AD B2C": {"azp": "app", "scp": "use", "nonce": "n"},
    "Cognito": {"aud": None, "token_use": "access", "client_id": AUDIENCE, "scope": "openid", "auth_time": 1},
    "Cognito, for a resource": {"token_use": "access", "client_id": "app"},
    "Google, for a service account": {"azp": "1120", "email": "job@example.com"},
    "Zitadel": {"aud": ["app", AUDIENCE], "client_id": "app", "jti": "j"},
    "only the required claims": {},
}
ID = {
    "Keycloak": {"typ": "ID", "azp": "app"},
    "Auth0": {"sid": "s"},
    "Auth0, with a profile": {"name": "Ada"},
    "Okta": {"ver": 1, "amr": ["pwd"], "auth_time": 1, "at_hash": "h"},
    "Entra": {"nonce": "n", "roles": ["use"]},
    "Entra, refreshed": {"preferred_username": "ada", "oid": "o"},
    "Cognito": {"token_use": "id"},
    "Google": {"azp": AUDIENCE, "email": "ada@example.com"},
    "Zitadel": {"aud": ["app", AUDIENCE], "azp": "app", "client_id": "app", "at_hash": "h"},
    "hybrid flow": {"c_hash": "h", "client_id": "app"},
    "two audiences": {"aud": ["app", AUDIENCE], "azp": "app"},
    "typed": {"header": {"typ": "id_token+jwt"}, "scope": "openid"},
}
NEVER = {
    "logout": ({"events": {"http://schemas.openid.net/event/backchannel-logout": {}}}, "another purpose"),
    "typed logout": ({"header": {"typ": "logout+jwt"}}, "another purpose"),
    "security event": ({"header": {"typ": "secevent+jwt"}}, "another purpose"),
    "Keycloak refresh": ({"typ": "Refresh", "scope": "openid"}, "another purpose"),
    "DPoP": ({"header": {"typ": "at+jwt"}, "cnf": {"jkt": "t"}, "scope": "use"}, "bound to"),
    "Keycloak DPoP": ({"typ": "DPoP", "scope": "use"}, "bound to"),
    "mutual TLS": ({"cnf": {"x5t#S256": "t"}, "typ": "Bearer"}, "bound to"),
    "Cognito, another client": ({"aud": None, "token_use": "access", "client_id": "other"}, "another audience"),
    "Cognito, another resource": ({"aud": "other", "token_use": "access", "client_id": AUDIENCE}, "another audience"),
    "a client is no audience": ({"aud": None, "client_id": AUDIENCE}, "lacks"),
    "part of an audience": ({"aud": f"not-{AUDIENCE}"}, "another audience"),
}


@pytest.fixture
def subject(issuer):
    def of(claims, **settings):
        tokens = tokens_for(Settings(oidc_issuer=issuer.url, oidc_audience=AUDIENCE, **settings))
        return asyncio.run(tokens.verify(issuer.token(**claims))).subject

    return of


@pytest.mark.parametrize("whose", ACCESS)
def test_an_access_token_is_accepted(subject, whose):
    assert subject(ACCESS[whose]) == "oidc:ada"


@pytest.mark.parametrize("whose", ID)
def test_an_id_token_is_refused_unless_the_operator_allows_it(subject, whose):
    with pytest.raises(Unauthenticated, match="This is an ID token"):
        subject(ID[whose])
    assert subject(ID[whose], oidc_accept_id_tokens=True) == "oidc:ada"


@pytest.mark.parametrize("lenient", [False, True])
@pytest.mark.parametrize("which", NEVER)
def test_any_other_token_is_always_refused(subject, which, lenient):
    claims, told = NEVER[which]
    with pytest.raises(Unauthenticated, match=told):
        subject(claims, oidc_accept_id_tokens=lenient)


@pytest.mark.parametrize(("uid", "told"), [(None, "lacks the claim 'uid'"), ("", "malformed"), (["a"], "malformed")])
def test_sub_never_stands_in_for_the_chosen_claim(subject, uid, told):
    with pytest.raises(Unauthenticated, match=told):
        subject({"uid": uid}, oidc_subject_claim="uid")
