"""Which pages may call the MCP endpoint, and how a host that only speaks OAuth finds its way in."""

from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from mcp.client.oauth import InMemoryOAuthStore, OAuthApp
from pydantic import ValidationError

from syncledger.settings import Settings
from tests.support.agent import Agent

LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
METADATA = "/.well-known/oauth-protected-resource"
PUBLIC = "https://example.com/ledger"


def test_a_page_of_a_foreign_origin_is_refused(project, http):
    agent = Agent(project)

    def status(origin, **headers):
        return http.post(agent.url, json=LIST, headers=agent.headers | {"Origin": origin} | headers).status_code

    assert status("https://app.example.com") == status("http://localhost:5173") == 200
    assert {status(each) for each in ("https://other.example.com", "http://app.example.com", "null", "")} == {403}
    assert status("http://rebound.example.com", Host="rebound.example.com") == 403
    assert status("https://other.example.com", Authorization="") == 403


def test_a_host_that_has_only_the_address_signs_its_user_in(project, sign_in):
    sign_in(project, "grace", "proposer")
    agent, asked = Agent(project), {}

    async def browse(auth, challenge):
        asked.update(parse_qsl(urlsplit((await auth.start_authorization(challenge)).url).query))
        callback = urlencode({"code": "grace", "state": asked["state"]})
        await auth.finish_authorization(f"{asked['redirect_uri']}?{callback}")

    callback = "http://127.0.0.1/{issuer_hash}"  # never opened
    host = OAuthApp("A host", store=InMemoryOAuthStore(), redirect_uri=callback, authorization_handler=browse)
    agent.headers, agent.auth = {}, host.auth(agent.url, user_id="grace")
    assert agent.call("add_evidence", content="x")["author"] == "oidc:grace"
    assert asked["resource"] == agent.url


def test_behind_a_proxy_the_public_address_is_named(replica, issuer, project, http):
    url, path = replica(PUBLIC_URL=PUBLIC + "/", MCP_SCOPES="api://x/use openid").url, f"/v1/projects/{project.id}/mcp"
    challenge = f'Bearer resource_metadata="{PUBLIC}{METADATA}{path}", scope="api://x/use openid"'
    expired = {"Authorization": f"Bearer {issuer.token(exp=1)}"}
    for base in (url, url + "/ledger"):
        assert http.post(base + path, json=LIST).headers["WWW-Authenticate"] == challenge
        refused = http.post(base + path, json=LIST, headers=expired)
        assert refused.headers["WWW-Authenticate"] == challenge + ', error="invalid_token"'
        assert http.get(base + METADATA + path).json() == {
            "resource": PUBLIC + path,
            "resource_name": "syncledger",
            "authorization_servers": [issuer.url],
            "bearer_methods_supported": ["header"],
            "scopes_supported": ["api://x/use", "openid"],
        }
        agent = Agent(project)
        agent.url, agent.headers = base + path, agent.headers | {"Origin": "https://example.com"}
        assert agent.call("list_nodes")["items"] == []


def test_a_token_for_one_endpoint_opens_nothing_else(replica, new_project, sign_in, http):
    url, ours, other = replica(PUBLIC_URL=PUBLIC).url, new_project(), new_project()
    path = f"/v1/projects/{ours.id}/mcp"
    sign_in(other, "grace", "admin")
    sign_in(ours, "grace", "admin", aud=PUBLIC + path)
    agent = Agent(ours, "grace")
    agent.url = url + path
    assert agent.call("add_evidence", content="x")["author"] == "oidc:grace"
    for elsewhere in (f"{url}/v1/projects/{other.id}/mcp", f"{url}/v1/projects/{ours.id}/evidence"):
        assert "another audience" in http.post(elsewhere, json=LIST, headers=agent.headers).text

    sign_in(ours, "alan", "admin", aud=f"http://other.example.com{path}")
    agent = Agent(ours, "alan")
    assert http.post(agent.url, json=LIST, headers=agent.headers | {"Host": "other.example.com"}).status_code == 401


def test_a_page_may_read_the_challenge(project, http):
    refused = http.post(Agent(project).url, json=LIST, headers={"Origin": "https://app.example.com"})
    assert "WWW-Authenticate" in refused.headers["Access-Control-Expose-Headers"]


def test_an_address_cannot_write_into_the_challenge(project, http):
    refused = http.post(f"{project.url}/v1/projects/a%22%0D%0Ab/mcp", json=LIST, headers={"Host": 'a",b'})
    assert (refused.status_code, refused.headers["WWW-Authenticate"].count('"')) == (401, 2)
    with pytest.raises(ValidationError, match="OAuth scopes"):
        Settings(mcp_scopes='a"b')


def test_with_no_issuer_no_host_is_sent_to_sign_in(replica, project, http):
    url, path = replica(OIDC_ISSUER="", OIDC_AUDIENCE="").url, f"/v1/projects/{project.id}/mcp"
    assert http.post(url + path, json=LIST).headers["WWW-Authenticate"] == "Bearer"
    assert http.get(url + METADATA + path).status_code == 404
