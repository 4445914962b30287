"""On healthy stores, a change that a later store would refuse is written nowhere."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.faults.scenes import arm, backlog, held_on_the_way, replacing
from tests.support.project import Project, facts, memory, merge, node, record
from tests.support.remote import HttpStack
from tests.support.stack import Stack


@pytest.fixture(scope="module", params=[Stack, HttpStack])
def stack(request):
    with request.param(proxied=True) as stack:
        yield stack


def test_the_refusing_store_keeps_the_reason_and_no_attempt_is_spent(project):
    project.apply(memory("create", "m", content=1))
    decision = project.approve(project.propose(node("a"), memory("create", "m", content=2)), expect=202)

    assert (decision["status"], decision["reason"]) == ("stale", "resource_compare_and_set_failed")
    assert (decision["final"], decision["effect"]) == (True, "not_committed")
    assert [facts(decision, name) for name in ("graph", "foundation")] == [
        ("skipped", "not_committed", 0),
        ("stale", "not_committed", 0),
    ]
    assert record(decision, "foundation")["receipt"]["persisted"] is False
    project.node("a", expect=404)
    assert project.audit()["findings"] == []
    assert project.act("cancel", decision)["cancellation"]["outcome"] == "acknowledged"


@pytest.mark.parametrize("how", ["in turn", "in one batch", "at once"])
def test_of_two_proposals_that_replace_one_memory_only_one_is_written(project, how):
    project.untroubled = True
    proposals = replacing(project)
    if how == "in one batch":
        decisions = [each["decision"] for each in project.approve_all(proposals)]
    else:
        with ThreadPoolExecutor(2 if how == "at once" else 1) as threads:
            decisions = list(threads.map(lambda each: project.approve(each, expect=None), proposals))

    assert sorted(each["status"] for each in decisions) == ["applied", "stale"]
    assert project.ids("/graphs/default/nodes") == project.ids("/memories", state="active")


def test_many_rivals_in_one_batch(project):
    project.untroubled = True
    rivals = [
        project.propose(node(f"{id}{n}"), memory("create", f"m{n}", content=id)) for n in range(60) for id in "ab"
    ]
    assert [each["decision"]["status"] for each in project.approve_all(rivals)] == ["applied", "stale"] * 60


def test_a_refusal_that_is_foreseen_under_a_lease_ends_the_decision(new_project):
    project = new_project(authorities=["foundation", "graph"], policy={"mode": "executor"})
    queued = project.approve(project.propose(merge("a", x=1), memory("create", "m", content=1)), expect=202)
    arm(project, "foundation", "fail_before", skip=1)
    project.act("reconcile", project.retry(queued, expect=202), expect=202)
    project.retry(project.approve(project.propose(merge("a", x=2)), expect=202))

    assert project.retry(queued, expect=202)["status"] == "stale"
    assert project.retry(queued, expect=None) and project.decision(queued)["final"]
    project.memory("m", expect=404)


def test_a_retry_that_would_be_the_first_write_asks_too(project):
    project.apply(memory("create", "m", content=1))
    proposal = project.propose(node("a"), memory("archive", "m"))
    arm(project, "graph", "fail_before")
    decision = project.act("reconcile", project.approve(proposal, expect=202), expect=202)
    project.archive("m")
    assert project.retry(decision, expect=202)["status"] == "stale"
    project.node("a", expect=404)


def test_the_graph_is_asked_when_it_is_written_second(new_project):
    project = new_project(authorities=["foundation", "graph"])
    proposal = project.propose(merge("a", x=1), memory("create", "m", content=1))
    project.apply(merge("a", x=2))
    project.approve(proposal, expect="graph_baseline_changed")
    project.memory("m", expect=404)


def test_an_outage_or_a_race_can_still_leave_a_half(project):
    project.apply(memory("create", "m", content=1), memory("create", "n", content=1))
    (unasked,) = backlog(project, [project.propose(node("a"), memory("create", "m", content=2))])
    assert (unasked["status"], project.retry(unasked, expect=202)["state"]) == (
        "applied_with_foundation_pending",
        "stale",
    )

    raced = project.propose(node("b"), memory("archive", "n"))
    with held_on_the_way(project, "graph", lambda: project.approve(raced, expect=202)) as answer:
        project.archive("n")
    assert answer.result()["status"] == "applied_with_foundation_stale"


def test_a_lease_holds_the_id_that_its_decision_will_create(new_project):
    project = new_project(policy={"mode": "executor"})
    queued = project.approve(project.propose(node("a"), memory("create", "m", content=1)), expect=202)
    with held_on_the_way(project, "graph", lambda: project.retry(queued)) as answer:
        project.post("/memories", {"id": "m", "content": 2}, by="proposer", expect="memory_leased")
    assert answer.result()["status"] == "applied"

    cancelled = project.approve(project.propose(node("b"), memory("create", "n", content=1)), expect=202)
    arm(project, "graph", "fail_before")
    project.act("cancel", project.retry(cancelled, expect=202))
    project.candidate("n")


def test_a_long_chain_drains_by_itself_when_foundation_is_far_away(http):
    with Stack({"AUTHORITY_TIMEOUT": "2"}, proxied=True) as stack:
        project = Project(stack, http)
        project.apply(memory("create", "m", content=1))
        proposals = [project.propose(node(f"n{n}"), memory("archive", "m"), memory("restore", "m")) for n in range(40)]
        stack.proxies["foundation"].delay = 0.03
        decisions = [each["decision"] for each in project.approve_all(proposals)]
        assert not decisions[-1]["final"], "the request was meant to run out of time"
        assert {facts(project.until(each, final=True), "foundation") for each in decisions} == {
            ("applied", "committed", 1)
        }
