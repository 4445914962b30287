"""What a replica, an executor and Foundation's service each tell about themselves, with everything turned on."""

import secrets
from urllib.parse import urlsplit

import pytest

from syncledger.embedded.cluster import free_port
from tests.commands.terminal import run
from tests.console.visitors import Visitor
from tests.support.collector import Collector, samples_in
from tests.support.issuer import Issuer, new_key
from tests.support.project import Project, memory, new_http, node
from tests.support.stack import Stack
from tests.support.stranger import NAME, TOKEN, Stranger
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def stack():
    with Collector() as collector, Issuer() as issuer, Stranger() as stranger, Stack(serve=False) as stack:
        stack.collector, stack.issuer, stack.stranger = collector, issuer, stranger
        stack.token, stack.metrics_port = secrets.token_hex(24), free_port()
        foundation = stack.serve_foundation(
            stack.token, collector.environment("foundation"), METRICS_PORT=str(stack.metrics_port)
        )
        stack.settings |= issuer.settings | {
            "FOUNDATION_URL": foundation.handle.url,
            "FOUNDATION_TOKEN": stack.token,
            "AUTHORITIES__NOTES__URL": stranger.url,
            "AUTHORITIES__NOTES__TOKEN": TOKEN,
        }
        stack.url = stack.add_replica(collector.environment("replica"), MCP="true").handle.url
        yield stack


def metrics_at(port):
    with new_http() as http:
        return http.get(f"http://127.0.0.1:{port}/metrics").raise_for_status().text


def traced(project, method, path, body=None, expect=200, by="admin"):
    """Makes a request, and returns a reader of the names of a service's spans in its trace."""
    trace = secrets.token_bytes(16)
    project.call(method, path, body, expect, by=by, headers={"traceparent": f"00-{trace.hex()}-{'1' * 16}-01"})
    return lambda service: {span.name for span in project.stack.collector.spans(service) if span.trace_id == trace}


def test_each_call_to_an_authority_is_a_span_of_its_request(project, stack):
    proposal = project.proposal()
    review = {"verdict": "approve", "reason": "Checked.", "proposal_fingerprint": proposal["fingerprint"]}
    reviewed = traced(project, "POST", f"/proposals/{proposal['id']}/decision", review, 201)
    (decision,) = project.ids("/decisions")
    changes = {"graph": [node("n")], "foundation": [memory("activate", "m")]}
    filed = traced(project, "POST", "/memories", {"id": "m", "content": 1, "evidence_ids": [project.evidence_id]}, 201)
    proposed = traced(project, "POST", "/proposals", {"evidence_ids": [project.evidence_id], "changes": changes}, 201)
    audited = traced(project, "POST", "/audits")
    expected = {
        reviewed: {"graph apply", "foundation apply"},
        filed: {"foundation file"},
        proposed: {"graph neighbourhood", "foundation find"},
        audited: {f"{name} {call}" for name in ("graph", "foundation") for call in ("inspect", "holdings", "drift")},
        traced(project, "GET", f"/decisions/{decision}/testimonies/graph"): {"graph testify"},
        traced(project, "GET", "/graphs/default/nodes"): {"graph nodes"},
    }
    eventually(lambda: all(names <= spans("replica") for spans, names in expected.items()))
    eventually(lambda: "POST /v1/inspect/drift" in audited("foundation"))
    probes = [
        span for each in ("replica", "foundation") for span in stack.collector.spans(each) if "health" in span.name
    ]
    assert {span.name for span in probes} <= {"GET /healthz"}


def test_an_executor_counts_and_traces_its_attempts(new_project, stack):
    project, port = new_project(policy={"mode": "executor"}), free_port()
    # With this delay, only its shutdown sends the spans.
    executor = stack.add_executor(stack.collector.environment("executor", delay=3_600_000), METRICS_PORT=str(port))
    decision = project.until(project.approve(project.proposal(), expect=202), final=True)
    expected = {
        ("attempts_total", "graph", "applied"): 1,
        ("attempts_total", "foundation", "applied"): 3,  # with the lease and its release
        ("authority_call_seconds_count", "graph", "apply"): 1,
        ("authority_up", "foundation"): 1,
    }
    assert samples_in(metrics_at(port)).items() >= expected.items()
    executor.stop()
    stack.remove_replica(executor)
    (span,) = [span for span in stack.collector.spans("executor") if span.name == "graph apply"]
    assert decision["frozen"]["replay_id"] in str(span)


def test_foundation_counts_its_requests_but_not_the_probes(project, stack, http):
    before = samples_in(metrics_at(stack.metrics_port))
    project.approve(project.proposal())
    http.post(f"{stack.settings['FOUNDATION_URL']}/v1/apply")
    after = samples_in(metrics_at(stack.metrics_port))
    counts = {key[1:]: value - before.get(key, 0) for key, value in after.items() if key[0] == "request_seconds_count"}
    assert (counts["apply", "2xx"], counts["apply", "4xx"], counts.get(("health", "2xx"))) == (1, 1, None)


def test_a_metrics_port_that_is_taken_is_named(project, stack):
    error = run(project, "executor", exit=1, **stack.settings, METRICS_PORT=str(stack.metrics_port)).stderr
    assert "Set another SYNCLEDGER_METRICS_PORT" in error


def echo(status):
    """As a careless store or proxy would."""
    return lambda handler, _: handler.send({"detail": str(handler.headers)}, status)


def test_no_secret_gets_out(stack, http):
    project, issuer, answers = Project(stack, http, authorities=["graph", "foundation", NAME]), stack.issuer, []
    http.event_hooks["response"] = [answers.append]
    project.put("/members/oidc:ada", {"roles": ["reviewer"]}, expect=201)
    flawed = {"expired": issuer.token(exp=1), "forged": issuer.token(key=new_key()), "unknown": "sl_" + "k" * 43}
    project.keys |= flawed | {"ada": issuer.token()}
    project.approve(project.proposal(), by="ada")
    for by in (*flawed, "ada"):
        project.get("/keys", by=by, expect=403 if by == "ada" else 401)
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "get_node", "arguments": {}}}
        headers = {"Authorization": f"Bearer {project.keys[by]}", "Accept": "application/json, text/event-stream"}
        http.post(f"{project.url}/v1/projects/{project.id}/mcp", json=call, headers=headers)

    for address in (f"{project.url}/v1/me", f"{stack.settings['FOUNDATION_URL']}/v1/apply"):
        for query in ("access_token=", "key=", ""):
            http.post(f"{address}?{query}{project.keys['viewer']}")

    with Visitor(project.url) as visitor:
        visitor.event_hooks["response"] = [answers.append]
        assert visitor.sign_in(flawed["unknown"]).status_code == 401
        cookies = [*visitor.cookies.values()]
        assert visitor.sign_in(project.keys["viewer"]).status_code == 303
        cookies += visitor.cookies.values()
        assert [visitor.get("/console/nothing").status_code, visitor.post("/console/sign-out").status_code] == [
            404,
            403,
        ]

    def not_http(handler, _):
        handler.wfile.write(handler.headers["Authorization"].encode() + b"\r\n\r\n")

    def in_its_words(handler, answer):
        said = {"outcome": "failed", "detail": str(handler.headers)}
        handler.send({"items": [each | said for each in answer["items"]]})

    for reply in (not_http, echo(401), echo(500), echo(200), in_its_words):
        stack.stranger.replies |= dict.fromkeys(["apply", "inspect"], reply)
        decision = project.approve(project.propose(changes={NAME: {"text": "A note."}}), expect=202)
        project.attempts(decision, NAME)
        project.post("/audits", by="operator", expect=None)
    stack.stranger.replies.clear()
    stack.foundation.stop()
    last = traced(project, "GET", "/memories/m", expect=503)
    stack.heal()

    eventually(lambda: last("replica") and last("foundation"))
    http.get(f"{project.url}/metrics", headers={"Authorization": f"Bearer {stack.admin_key}"}).raise_for_status()
    told = [each.text for each in answers]
    said = "".join([stack.logs(), metrics_at(stack.metrics_port), str(stack.collector.received), *told])
    hidden = [*project.keys.values(), *cookies, stack.token, TOKEN, urlsplit(stack.store_urls["ledger"]).password]
    assert [secret for secret in hidden if secret in said] == []
