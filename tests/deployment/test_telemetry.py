"""Metrics, logs and traces say what happened."""

import json
import re
from pathlib import Path

import httpx
import pytest

from syncledger.embedded.cluster import free_port
from tests.faults.scenes import arm
from tests.support.collector import Collector, samples_in
from tests.support.project import Project, new_http, node, review_of
from tests.support.stack import Stack
from tests.support.waiting import eventually

ALERTS = (Path(__file__).parents[2] / "deploy/alerts.yml").read_text()


@pytest.fixture(scope="module")
def story():
    """Two workers: ten approvals, a stale one, and then an outage with an unknown effect and an exhausted decision."""
    with Collector() as collector, Stack(proxied=True, serve=False) as stack, new_http() as http:
        service = stack.add_replica(collector.environment("replica"), ["--workers", "2"])
        http.headers["Connection"] = "close"  # so that either worker may get the next request
        project = Project(stack, http, service.handle.url)
        project.spans, stale = lambda: collector.spans("replica"), project.propose(node("a", x=1))
        project.apply(node("a"))
        project.approve(stale, expect=412)
        project.memory("m", expect=404)
        for _ in range(10):
            project.approve(project.proposal())

        arm(project, "foundation", "then", action=stack.proxies["foundation"].cut)
        project.approve(project.proposal(), expect=202)
        proposal = project.proposal()
        path, headers = f"/proposals/{proposal['id']}/decision", {"X-Request-Id": "from-the-ui"}
        project.answer = project.request("POST", path, review_of(proposal), by="reviewer", headers=headers)
        for _ in range(4):
            project.retry(project.answer.json(), expect=202)
        project.memory("m", expect=503)
        yield project


def scrape(project):
    return httpx.get(f"{project.url}/metrics", headers={"Authorization": f"Bearer {project.keys['instance']}"})


def samples(project):
    return samples_in(scrape(project).text)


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


def test_the_alert_rules_name_metrics_that_exist(story):
    named = set(re.findall(r"syncledger_(\w+)", ALERTS))
    assert named - {key[0] for key in samples(story)} == {"ledger_up"}  # an executor's


def test_a_ledger_outage_shows_in_what_the_alerts_watch(http):
    with Stack(proxied=True) as stack:
        port = free_port()
        stack.add_executor(METRICS_PORT=str(port))

        def reported():
            replica = http.get(f"{stack.url}/metrics", headers={"Authorization": f"Bearer {stack.admin_key}"})
            return samples_in(replica.text * replica.is_success + http.get(f"http://127.0.0.1:{port}/metrics").text)

        (watched,) = re.findall(r"absent\(syncledger_(\w+)\)", ALERTS)
        for change, up in [(stack.heal, True), (stack.proxies["ledger"].cut, False), (stack.heal, True)]:
            change()
            eventually(lambda up=up: reported()["ledger_up",] == up)
            assert (watched in {key[0] for key in reported()}) == up
        eventually(lambda: stack.logs().count("ledger: The store is back.") == 2)  # once by each process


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


def test_a_span_is_an_error_only_if_the_store_failed(story):
    def failures(name):
        return sorted(span.status.code == span.status.STATUS_CODE_ERROR for span in story.spans() if span.name == name)

    eventually(lambda: failures("foundation find") == [False, True])  # no such memory, and the outage
    eventually(lambda: failures("graph apply") == [False] * 14)  # one of them was stale
    eventually(lambda: set(failures("foundation apply")) == {False, True})
