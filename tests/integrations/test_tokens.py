"""Single sign-on tokens, and the issuer's keys."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from syncledger.workflow.issuer import PAUSE_SECONDS
from tests.support.issuer import AUDIENCE, Issuer, new_key
from tests.support.waiting import eventually

EAGER = {"OIDC_REFRESH_SECONDS": "0.05"}


@pytest.fixture
def own_issuer():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture
def me(project):
    def ask(token, url=None):
        project.keys["bearer"] = token
        return project.request("GET", "/v1/me", by="bearer", url=url)

    return ask


@pytest.mark.parametrize("unusual", [{}, {"aud": ["other", AUDIENCE]}, {"header": {}}])
def test_a_token_names_its_subject(issuer, me, unusual):
    assert me(issuer.token("auth0|é", **unusual)).json().items() >= {"subject": "oidc:auth0|é", "roles": {}}.items()


@pytest.mark.parametrize(
    ("flaw", "told"),
    [
        ({"iss": "https://other.example.com"}, "another issuer"),
        ({"aud": "other"}, "another audience"),
        ({"exp": 1_000_000}, "expired"),
        ({"nbf": 2**33}, "not valid yet"),
        *(({claim: None}, "lacks") for claim in ("iss", "aud", "exp", "sub")),
        ({"algorithm": "none"}, "algorithm"),
        ({"algorithm": "HS256", "key": "k" * 32}, "algorithm"),
        ({"algorithm": "RS512"}, "algorithm"),
        ({"key": new_key()}, "wrong signature"),
        ({"header": {"kid": "unknown"}}, "does not publish"),
        *(({"sub": sub}, "malformed") for sub in ("", 7, "a\x00", "\ud800", "a" * 508)),
        ({"nonce": "n"}, "ID token"),
        ({"header": {"typ": "logout+jwt"}}, "another purpose"),
        ({"cnf": {"jkt": "t"}}, "bound to"),
        ({"exp": "soon"}, "malformed"),
        ({"iss": ["a"]}, "another issuer"),
        ({"padding": "a" * 16_384}, "malformed"),
    ],
)
def test_a_flawed_token_is_refused_with_the_reason(stack, issuer, me, flaw, told):
    token = issuer.token(**flaw)
    answer = me(token)
    assert (answer.status_code, told in answer.json()["detail"]) == (401, True), answer.text
    assert token not in answer.text + stack.logs()


@pytest.mark.parametrize("token", ["..", "a.b.c", "W10.W10.", "e30.e30."])
def test_what_only_looks_like_a_token_is_refused(me, token):
    assert me(token).status_code == 401


def test_the_next_holder_of_an_address_inherits_no_roles(replica, issuer, project, me):
    url = replica(OIDC_SUBJECT_CLAIM="uid").url
    project.put("/members/oidc:00u1", {"roles": ["reviewer"]}, expect=201)
    first, second = (me(issuer.token("ada@example.com", uid=uid), url).json() for uid in ("00u1", "00u2"))
    assert (first["roles"], second["roles"]) == ({project.id: ["reviewer"]}, {})


def test_an_admin_key_may_look_like_a_token(replica, me):
    key = "header.payload." + "s" * 32
    assert me(key, replica(ADMIN_KEY=key).url).json()["subject"] == "admin"


def test_all_of_this_is_off_by_default(replica, issuer, project, me):
    url = replica(OIDC_ISSUER="", OIDC_AUDIENCE="", CORS_ORIGINS="", MCP="").url
    assert me(issuer.token(), url).status_code == 401
    answer = project.request("POST", "/mcp", {}, url=url, headers={"Origin": "https://app.example.com"})
    assert (answer.status_code, answer.headers.get("access-control-allow-origin")) == (404, None)


def test_a_withdrawn_key_stops_working(replica, own_issuer, me):
    url, old = replica(**own_issuer.settings, **EAGER).url, own_issuer.token()
    assert me(old, url).status_code == 200
    own_issuer.rotate()
    del own_issuer.published[0]
    eventually(lambda: me(old, url).status_code == 401)
    assert me(own_issuer.token(), url).status_code == 200


def test_a_new_key_is_fetched_but_unknown_ones_do_not_hammer_the_issuer(replica, own_issuer, http, me):
    url, started = replica(**own_issuer.settings).url, time.monotonic()
    made_up = [{"Authorization": f"Bearer {own_issuer.token(header={'kid': str(n)})}"} for n in range(100)]
    with ThreadPoolExecutor(10) as pool:
        assert set(pool.map(lambda headers: http.get(f"{url}/v1/me", headers=headers).status_code, made_up)) == {401}
    own_issuer.rotate("ES256")
    eventually(lambda: me(own_issuer.token(), url).status_code == 200)
    assert 2 <= own_issuer.fetches <= 1 + (time.monotonic() - started) / PAUSE_SECONDS


@pytest.mark.parametrize("fault", ["error", "garbage", "silence"])
def test_an_outage_of_the_issuer_is_a_503_unless_we_hold_the_key(replica, own_issuer, project, me, fault):
    url, known = replica(**own_issuer.settings, **EAGER).url, own_issuer.token()
    assert me(known, url).status_code == 200
    own_issuer.fault = fault
    own_issuer.rotate()
    eventually(lambda: me(own_issuer.token(), url).json()["code"] == "issuer_unavailable")
    assert me(known, url).status_code == me(project.keys["viewer"], url).status_code == 200
    assert me(own_issuer.token(iss="https://other.example.com"), url).status_code == 401
    own_issuer.fault = None
    eventually(lambda: me(own_issuer.token(), url).status_code == 200)


def test_an_issuer_that_goes_by_another_name_is_not_trusted(stack, replica, own_issuer, me):
    own_issuer.discovery["issuer"] += "/"
    assert me(own_issuer.token(), replica(**own_issuer.settings).url).json()["code"] == "issuer_unavailable"
    assert f"calls itself {own_issuer.url}/" in stack.logs()
