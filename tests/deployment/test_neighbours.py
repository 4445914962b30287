"""One project's large or stalled requests, and what the worker and other projects have of them."""

import re
import select
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

from syncledger.authorities.remote import wire
from tests.console.visitors import Visitor, panel
from tests.support.excess import nested_arrays, repeated
from tests.support.project import node
from tests.support.stack import Stack
from tests.support.uploads import Connection, Upload
from tests.support.waiting import eventually

JSON = {"Content-Type": "application/json"}
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads a process's peak memory from /proc")


@pytest.fixture(scope="module")
def stack():
    """Its own, as these tests leave much data. Its deadlines do not depend on the machine's speed."""
    with Stack({"MCP": "true", "LEDGER_TIMEOUT": "60", "AUTHORITY_TIMEOUT": "60", "MAX_REQUESTS": "40"}) as stack:
        yield stack


def bearer(project, by):
    return {"Authorization": f"Bearer {project.keys[by]}"}


def at_once(count, send):
    with ThreadPoolExecutor(count) as threads:
        return set(threads.map(lambda _: send().status_code, range(count)))


@contextmanager
def growing_at_most(stack, megabytes):
    process = Path(f"/proc/{stack.service.handle.process.pid}")

    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1]) / 1000

    (process / "clear_refs").write_text("5")  # resets the peak
    before = peak()
    yield
    assert peak() - before < megabytes


@needs_linux
def test_bodies_that_swell_are_parsed_one_at_a_time(project, stack):
    body = nested_arrays()
    with growing_at_most(stack, 330):
        assert at_once(3, lambda: project.request("POST", "/evidence", None, "proposer", JSON, content=body)) == {201}


@needs_linux
def test_reads_of_something_large_take_turns(project, stack):
    proposal = project.propose(*(node(f"n{n}", text="a" * 160_000) for n in range(99)))
    address = f"{stack.url}/v1/projects/{project.id}/proposals/{proposal['id']}"
    with Visitor(stack.url) as visitor:
        visitor.sign_in(project.keys["viewer"])
        for url in (address, f"{address}/preview", stack.url + panel(project, proposal)):
            with growing_at_most(stack, 350):
                assert at_once(16, lambda url=url: visitor.get(url, headers=bearer(project, "viewer"))) == {200}


@needs_linux
def test_a_panel_neither_indents_nor_keeps_large_evidence(project, stack):
    nested = project.post("/evidence", content=nested_arrays(), headers=JSON, by="proposer", expect=201)
    text = project.post("/evidence", {"content": "a" * 1_002_000}, by="proposer", expect=201)
    proposal = project.proposal(evidence_ids=[nested["id"], text["id"]])
    with Visitor(stack.url) as visitor, growing_at_most(stack, 100):
        visitor.sign_in(project.keys["viewer"])
        assert "1,000,000 more characters" in visitor.get(panel(project, proposal)).text


def test_a_project_whose_reads_hang_leaves_turns_and_connections_to_others(project, new_project, stack):
    neighbour = new_project()
    waiting = "SELECT FROM pg_locks WHERE relation = 'ledger.evidence'::regclass AND NOT granted"
    with ExitStack() as opened:
        with psycopg.connect(stack.store_urls["ledger"]) as ledger:
            ledger.execute("LOCK ledger.evidence")
            reads = [opened.enter_context(Connection(stack.url)) for _ in range(21)]
            for each in reads:
                each.send_head("GET", f"/v1/projects/{project.id}/evidence", bearer(project, "viewer"))
            assert select.select([each.socket for each in reads], [], [], 30)[0]
            eventually(lambda: ledger.execute(waiting).rowcount == 3)
            assert neighbour.ids("/proposals") == []
        assert sorted(each.status() for each in reads) == [200] * 20 + [503]


def test_a_large_tool_call_does_not_wait_for_its_own_turn(project):
    def call(content):
        params = f'{{"name": "add_evidence", "arguments": {{"content": {content}}}}}'
        message = f'{{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {params}}}'
        headers = JSON | bearer(project, "proposer") | {"Accept": "application/json, text/event-stream"}
        return project.http.post(f"{project.url}/v1/projects/{project.id}/mcp", content=message, headers=headers)

    assert not call(f'"{"a" * 2_000_000}"').json()["result"]["isError"]
    assert "250,000 values" in call(f"[{repeated('0', 250_000)}]").text


def test_a_head_that_is_too_large_is_refused_before_it_ends(stack, http):
    assert http.get(f"{stack.url}/healthz", headers={"X": "a" * 66_000}).status_code == 400
    with Connection(stack.url) as endless:
        with suppress(ConnectionError):
            endless.socket.sendall(b"GET /healthz HTTP/1.1\r\nHost: x\r\nX: " + b"a" * 2_000_000)
        assert endless.status() == 400


def test_clients_that_stall_cost_others_nothing_and_are_dropped(project, new_project, stack):
    """All kinds in one test, since each takes the whole timeout."""
    neighbour, reader, url = new_project(), new_project(), stack.url
    large = reader.post("/evidence", {"content": "a" * 16_000_000}, by="proposer", expect=201)
    foundation = stack.serve_foundation("t" * 32)
    evidence, proposer = f"/v1/projects/{project.id}/evidence", bearer(project, "proposer")
    with ExitStack() as opened:
        keep = opened.enter_context
        idle, unread, headless = (keep(Connection(url)) for _ in range(3))
        idle.send_head("HEAD", "/docs", {})
        assert idle.status() == 200
        unread.send_head("GET", f"/v1/projects/{reader.id}/evidence/{large['id']}", bearer(reader, "viewer"))
        assert unread.status() == 200
        headless.socket.sendall(b"GET /healthz HT")

        # More than MAX_REQUESTS together, and all the bytes that one project may have under way.
        sizes = [2**24 - 1] * 4 + [10] * 30
        stalled = [keep(Upload(url, evidence, proposer, 2**24)).stall_after(size) for size in sizes]
        stalled += [keep(Upload(url, "/console/sign-in", {}, 100)).stall_after(10) for _ in range(40)]
        token = {"Authorization": f"Bearer {'t' * 32}"}
        stalled += [keep(Upload(foundation.handle.url, wire.APPLY.path, token, 100)).stall_after(10)]
        assert neighbour.apply(node("n", text="a" * 2_000_000))["status"] == "applied"
        assert keep(Visitor(url)).sign_in(neighbour.keys["viewer"]).status_code == 303

        assert {each.status() for each in stalled} == {408}
        assert headless.answers.read() == b""
        eventually(lambda: "without completing response" in stack.logs())
        assert len(unread.answers.read()) < 16_000_000
        idle.send_head("HEAD", "/docs", {})
        assert idle.status() == 200
    project.post("/evidence", {"content": "a" * 2_000_000}, by="proposer", expect=201)
    stack.remove_replica(foundation)
