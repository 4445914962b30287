"""Metrics, logs and traces say what happened, and hold no secret."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from tests.faults.scenes import arm
from tests.support.project import Project, new_http, node, review_of
from tests.support.stack import Stack
from tests.support.waiting import eventually


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def story():
    """Two workers: ten approvals, a stale one, and then an outage with an unknown effect and an exhausted decision."""
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Collector) as collector,
        Stack(proxied=True, serve=False) as stack,
        new_http() as http,
    ):
        collector.received = []
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        stack.callback(collector.shutdown)
        exporting = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}",
            "OTEL_BSP_SCHEDULE_DELAY": "100",
        }
        service = stack.add_replica(exporting, ["--workers", "2"], TRACES="true")
        http.headers["Connection"] = "close"  # so that either worker may get the next request
        project = Project(stack, http, service.handle.url)
        project.traces, stale = collector.received, project.propose(node("a", x=1))
        project.apply(node("a"))
        project.approve(stale, expect=412)
        for _ in range(10):
            project.approve(project.proposal())

        arm(project, "foundation", "then", action=stack.proxies["foundation"].cut)
        project.approve(project.proposal(), expect=202)
        proposal = project.proposal()
        path, headers = f"/proposals/{proposal['id']}/decision", {"X-Request-Id": "from-the-ui"}
        project.answer = project.request("POST", path, review_of(proposal), by="reviewer", headers=headers)
        for _ in range(4):
            project.retry(project.answer.json(), expect=202)
        project.problem = project.memory("m", expect=503)
        yield project


def scrape(project, by="instance"):
    return httpx.get(f"{project.url}/metrics", headers={"Authorization": f"Bearer {project.keys[by]}"})


def samples(project):
    families = text_string_to_metric_families(scrape(project).text)
    return {
        (each.name.removeprefix("syncledger_"), *dict(sorted(each.labels.items())).values()): each.value
        for family in families
        for each in family.samples
    }


def test_every_worker_reports_the_counts_of_all(story):
    expected = {
        ("backlog", "foundation", "pending"): 2,
        ("backlog", "graph", "pending"): 0,
        ("exhausted", "foundation"): 1,
        ("unknown", "foundation"): 1,
        ("unacknowledged", "stale"): 1,
        ("attempts_total", "graph", "applied"): 13,
        ("attempts_total", "graph", "stale"): 1,
        ("attempts_total", "foundation", "applied"): 10,
        ("attempts_total", "foundation", "unknown"): 1,
        ("attempts_total", "foundation", "not_sent"): 5,
        ("request_seconds_count", "decide_proposal", "2xx"): 13,
    }
    for _ in range(10):
        found = samples(story)
        assert {key: found.get(key) for key in expected} == expected
    assert found["backlog_oldest_seconds", "foundation"] > 0 == found["backlog_oldest_seconds", "graph"]
    assert story.id not in scrape(story).text


def test_metrics_need_a_key_for_all_projects(story):
    assert (scrape(story, by="admin").status_code, httpx.get(f"{story.url}/metrics").status_code) == (403, 401)


def test_the_alert_rules_name_metrics_that_exist(story):
    named = set(re.findall(r"syncledger_(\w+)", (Path(__file__).parents[2] / "deploy/alerts.yml").read_text()))
    assert named and named <= {key[0] for key in samples(story)}


def test_a_failed_attempt_is_logged_with_its_request_and_decision(story):
    lines = [json.loads(line) for line in story.stack.logs().splitlines() if not line.startswith("Serving on")]
    (line,) = [
        each for each in lines if each.get("request_id") == story.answer.headers["x-request-id"] == "from-the-ui"
    ]
    assert (line["decision_ids"], line["authority"], line["outcome"]) == (
        [story.answer.json()["id"]],
        "foundation",
        "not_sent",
    )


def test_each_call_to_an_authority_is_a_span_of_its_request(story):
    def a_whole_review():
        exports = [ExportTraceServiceRequest.FromString(each) for each in story.traces]
        spans = [
            span
            for each in exports
            for source in each.resource_spans
            for scope in source.scope_spans
            for span in scope.spans
        ]
        traces = (
            {span.name for span in spans if span.trace_id == review.trace_id}
            for review in spans
            if review.name.endswith("/decision")
        )
        return any({"graph apply", "foundation apply"} <= names for names in traces)

    eventually(a_whole_review)


def test_no_secret_gets_out(story):
    eventually(lambda: any(b"/memories/" in each for each in story.traces))
    said = "".join([story.stack.logs(), scrape(story).text, story.answer.text, str(story.problem), str(story.traces)])
    secrets = [*story.keys.values(), urlsplit(story.stack.store_urls["ledger"]).password]
    assert [secret for secret in secrets if secret in said] == []
