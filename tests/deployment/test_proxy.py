"""Behind a real nginx with TLS and a path prefix, set up as the manual says."""

import asyncio
import json
import re
import socket
import ssl
import subprocess
from contextlib import suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx
import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from playwright.sync_api import expect, sync_playwright

from syncledger.embedded.cluster import free_port
from tests.console.visitors import Visitor, panel, press, review
from tests.support.certificates import Signer
from tests.support.pages import DOCS
from tests.support.project import Project, node
from tests.support.streams import listening
from tests.support.waiting import eventually

FRAME = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
    access_log off; client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    map $request_uri $stripped { ~^/ledger(/.*) $1; }
    %s
}
"""


def configuration(port, upstream, certificate, strips):
    text = re.search(r"```nginx\n(.*?)```", (DOCS / "proxy.md").read_text(), re.DOTALL)[1]
    text = text.replace("127.0.0.1:8000", f"127.0.0.1:{upstream}").replace("listen 443", f"listen 127.0.0.1:{port}")
    text = re.sub(r"/etc/ssl/[\w.]+", str(certificate), text)
    return FRAME % (text.replace("http://syncledger;", "http://syncledger$stripped;", 1) if strips else text)


def accepts(port):
    with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
        return True


@pytest.fixture(scope="module", params=[False, True], ids=["keeps the prefix", "strips it"])
def proxy(request, calm_stack, program, tmp_path_factory):
    command, folder, port = program("nginx"), tmp_path_factory.mktemp("nginx"), free_port()
    signer, url = Signer(folder), f"https://127.0.0.1:{port}/ledger"
    signer.serving()
    sign_on = {"OIDC_ISSUER": f"http://127.0.0.1:{port}/issuer", "OIDC_AUDIENCE": "ledger"}  # named, and never used
    replica = calm_stack.add_replica(PUBLIC_URL=url, MCP="true", **sign_on)
    (folder / "nginx.conf").write_text(configuration(port, replica.handle.port, folder / "server.pem", request.param))
    with subprocess.Popen([command, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        try:
            eventually(lambda: nginx.poll() is not None or accepts(port))
            yield SimpleNamespace(url=url, trust=ssl.create_default_context(cafile=signer.file), replica=replica.handle)
        finally:
            nginx.terminate()
    calm_stack.remove_replica(replica)


@pytest.fixture
def project(stack, proxy):
    with httpx.Client(verify=proxy.trust, timeout=60, trust_env=False) as http:
        yield Project(stack, http, proxy.url, check_contract=False)


def test_the_api_takes_any_id_and_any_legal_body(project):
    id = "https://example.com/a/../b?c#d"
    project.apply(node(id, text="a" * 3_000_000))
    assert project.node(id)["id"] == id
    project.get("/graphs%2Fdefault/nodes/a", expect="not_found")
    project.get("/graphs/default%2Fnodes", expect="not_found")
    project.post("/evidence", content=" " * (2**24 + 1), by="proposer", expect="body_too_large")


def test_an_idempotency_key_holds_with_and_without_the_prefix(project, stack):
    options = {"by": "proposer", "expect": 201, "headers": {"Idempotency-Key": "once"}}
    ids = {project.post("/evidence", {"content": 1}, url=url, **options)["id"] for url in (project.url, stack.url)}
    assert len(ids) == 1


def test_events_arrive_while_the_stream_is_open(project):
    with listening(project) as listener:
        proposal = project.proposal()
        assert listener.take(1)[0]["data"]["proposal_id"] == proposal["id"]


def test_the_reference_and_the_probes_are_found(project, proxy):
    assert "url: '/ledger/openapi.json'" in project.http.get(f"{proxy.url}/docs").text
    assert project.http.get(f"{proxy.url}/openapi.json").json()["servers"] == [{"url": "/ledger"}]
    assert [project.http.get(f"{url}/readyz").status_code for url in (proxy.url, proxy.replica.url)] == [200, 200]


def test_an_mcp_host_learns_where_to_sign_in_and_calls_a_tool(project, proxy):
    origin, path = proxy.url.removesuffix("/ledger"), f"/ledger/v1/projects/{project.id}/mcp"
    named = re.search('resource_metadata="(.*?)"', project.http.post(origin + path).headers["www-authenticate"])[1]
    for address in (named, f"{origin}/.well-known/oauth-protected-resource{path}"):
        assert project.http.get(address).json()["resource"] == origin + path

    async def ask(id):
        headers = {"Authorization": f"Bearer {project.keys['viewer']}", "Origin": origin}
        async with (
            httpx2.AsyncClient(headers=headers, verify=proxy.trust, timeout=60, trust_env=False) as http,
            Client(streamable_http_client(origin + path, http_client=http)) as client,
        ):
            return await client.call_tool("get_node", {"node_id": id})

    project.apply(node("a/b"))
    assert json.loads(asyncio.run(ask("a/b")).content[0].text)["id"] == "a/b"


def test_a_browser_stays_under_the_prefix(project, proxy, program):
    project.register(active=False)
    proposal, answers, links = project.proposal(), [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium"), args=["--disable-background-networking"]
        )
        page = browser.new_page(ignore_https_errors=True)  # it does not know our certificate authority
        page.on("response", answers.append)

        def note_links():
            links.extend(re.findall(r'(?:href|src|action|data-source)="([^"#]+)', page.content()))

        page.goto(proxy.url + panel(project, proposal))
        note_links()
        page.get_by_label("API key").fill(project.keys["admin"])
        press(page, "Sign in")
        assert page.url == proxy.url + panel(project, proposal)
        assert [(each["path"], each["secure"]) for each in page.context.cookies()] == [("/ledger/console", True)]
        note_links()
        review(page, "Approve")
        note_links()

        page.goto(f"{proxy.url}/console/")
        note_links()
        project.register()
        project.proposal(title="Filed meanwhile")
        expect(page.get_by_role("link", name="Filed meanwhile")).to_be_visible(timeout=30_000)
        press(page, "Sign out")
        assert page.url == f"{proxy.url}/console/sign-in"
        assert [each.url for each in answers if each.status >= 400 or not each.url.startswith(proxy.url)] == []
    assert [link for link in links if not link.startswith("/ledger/console")] == []


@pytest.mark.parametrize("path", ["/console", "/a%20b/c/"])
def test_an_unusual_prefix_works_kept_or_stripped(stack, path):
    replica, prefix = stack.add_replica(PUBLIC_URL=f"https://example.com{path}"), path.rstrip("/")
    with Visitor(replica.handle.url) as visitor:
        for start in (prefix, ""):
            assert urlsplit(visitor.get(f"{start}/console").headers["location"]).path == f"{prefix}/console/sign-in"
            assert visitor.get(f"{start}/console/static/base.css").status_code == 200
            assert visitor.get(f"{start}/v1/me").status_code == 401
    stack.remove_replica(replica)
