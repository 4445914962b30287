import asyncio
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from syncledger import AsyncClient, problems
from syncledger.client import UnexpectedAnswer, Unreachable
from tests.support.project import facts
from tests.support.waiting import eventually


@pytest.fixture
def stack(hasty_stack):
    return hasty_stack


class Relay(BaseHTTPRequestHandler):
    """A gateway before the service, which treats each request as the next of its `fates` says."""

    def relay(self):
        fate = self.server.fates.pop(0) if self.server.fates else "pass"
        self.server.requests += 1
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if fate == "busy":
            return self.send_error(429)
        answer = httpx.request(self.command, self.server.target + self.path, headers=dict(self.headers), content=body)
        if fate == "time_out":
            self.send_error(504)
        elif fate == "pass":
            self.send_response(answer.status_code)
            self.send_header("content-type", answer.headers["content-type"])
            self.end_headers()
            self.wfile.write(answer.content)
        return None

    do_GET = do_POST = do_DELETE = relay


@pytest.fixture
def gateway(project):
    with HTTPServer(("127.0.0.1", 0), Relay) as server:
        server.target, server.fates, server.requests = project.url, [], 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def filed(project):
    return project.ids("/evidence")[1:]


def test_outcome_unknown_is_resent_and_takes_effect_once(project, stack, connect):
    stack.proxies["ledger"].arm("lose_reply", project.id, "evidence.added")
    evidence = connect("proposer").add_evidence("x")
    assert filed(project) == [evidence["id"]]


@pytest.mark.parametrize("fate", ["drop", "time_out", "busy"])
def test_a_lost_answer_is_asked_for_again(project, connect, gateway, fate):
    gateway.fates = [fate]
    evidence = connect("proposer", gateway.url).add_evidence("x")
    assert (filed(project), gateway.requests) == ([evidence["id"]], 2)


def test_the_async_client_resends_too(project, gateway):
    async def approve(proposal):
        async with AsyncClient(gateway.url, project.keys["reviewer"], project.id) as reviewer:
            return await reviewer.approve(proposal, "Checked.")

    gateway.fates = ["drop"]
    decision = asyncio.run(approve(project.proposal()))
    assert (facts(decision, "foundation"), gateway.requests) == (("applied", "committed", 1), 2)


def test_doubt_outlasts_a_later_refusal_and_names_the_key_to_finish_with(project, connect, gateway):
    gateway.fates = ["drop", "busy"]
    with pytest.raises(problems.OutcomeUnknown) as raised:
        connect("proposer", gateway.url, resends=1).add_evidence("x")
    evidence = connect("proposer").add_evidence("x", idempotency_key=raised.value.extra["idempotency_key"])
    assert filed(project) == [evidence["id"]]


def test_doubt_outlasts_the_callers_access(connect, gateway):
    admin = connect("admin", gateway.url)
    own = admin.me()["credential_id"]
    gateway.fates = ["drop"]
    with pytest.raises(problems.OutcomeUnknown):
        admin.revoke_key(own)


def test_what_spends_an_attempt_or_mints_a_secret_is_not_resent(project, connect, gateway):
    project.register(active=False)
    decision = project.approve(project.proposal(), expect=202)
    admin = connect("admin", gateway.url)
    for send in (lambda: admin.retry(decision["id"]), admin.recover, lambda: admin.mint_key("agent", ["viewer"])):
        gateway.fates = ["drop"]
        with pytest.raises(problems.OutcomeUnknown, match="before you send it again"):
            send()
    assert (facts(project.decision(decision), "foundation")[2], gateway.requests) == (3, 3)


def test_a_refusal_is_not_resent(connect, gateway):
    with pytest.raises(problems.Forbidden):
        connect("viewer", gateway.url).add_evidence("x")
    assert gateway.requests == 1


def test_a_read_is_never_in_doubt(connect, gateway):
    gateway.fates = ["drop", "time_out"]
    with pytest.raises(Unreachable):
        connect("viewer", gateway.url, resends=0).get_project()
    with pytest.raises(UnexpectedAnswer, match="HTTP 504"):
        connect("viewer", gateway.url, resends=0).get_project()


def test_a_refused_connection_recorded_nothing(connect):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(Unreachable, match=url):
            connect("proposer", url, resends=1).add_evidence("x")


def test_overload_is_waited_out(project, stack, connect):
    replica = stack.add_replica(MAX_REQUESTS="1")
    statuses = []
    hooks = {"response": [lambda response: statuses.append(response.status_code)]}
    with ThreadPoolExecutor() as pool, httpx.Client(event_hooks=hooks) as http:
        proposer = connect("proposer", replica.handle.url, http=http)
        head = f"POST /v1/projects/{project.id}/evidence HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n"
        with socket.create_connection(("127.0.0.1", replica.handle.port)) as slow:
            # Its 100 Continue shows that it holds the only place.
            slow.sendall(f"{head}Authorization: Bearer {stack.admin_key}\r\nExpect: 100-continue\r\n\r\n".encode())
            assert b"100 Continue" in slow.recv(100)
            adding = pool.submit(proposer.add_evidence, "x")
            eventually(lambda: statuses)
        assert [adding.result()["id"]] == filed(project)
    assert (statuses[0], statuses[-1]) == (503, 201)
    stack.remove_replica(replica)


def test_following_events_waits_for_more_and_outlasts_failures(project, connect, gateway):
    *_, before, last = connect("viewer").events()
    following = connect("viewer", gateway.url, resends=0).events(after=before["id"], follow=True)
    assert next(following) == last
    gateway.fates = ["drop", "time_out", "pass", "pass"]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(next, following)
        eventually(lambda: not gateway.fates)
        proposal = project.proposal()
        assert waiting.result()["data"]["proposal_id"] == proposal["id"]
