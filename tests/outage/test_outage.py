"""The outage story and its neighbours. `make test-compose` runs this file against docker compose."""

import pytest

from tests.support.project import edge, facts, memory, node, record
from tests.support.remote import HttpStack

HOW = pytest.mark.parametrize("how", ["stop", "kill", "pause"])


def take_down(project, how="stop"):
    getattr(project.stack.foundation, how)()


@pytest.fixture
def outwaiting_url(stack):
    """A replica that has time to hear Foundation's service give up. The usual one leaves it a fifth of a second."""
    if not isinstance(stack, HttpStack):
        yield stack.url
        return
    replica = stack.add_replica(AUTHORITY_TIMEOUT="3", CLAIM_SECONDS="9")
    yield replica.handle.url
    stack.remove_replica(replica)


@HOW
def test_an_approval_survives_an_outage_and_a_restart(project, outwaiting_url, how):
    activate = memory("activate", project.candidate("m1"))
    proposal = project.propose(node("ada", "Person", name="Ada"), node("acme"), edge("e", "ada", "acme"), activate)
    take_down(project, how)

    project.http.timeout = 9  # left to itself, psycopg would wait ten seconds for a frozen server to cancel
    pending = project.approve(proposal, expect=202, url=outwaiting_url)
    assert (pending["status"], pending["reason"]) == ("applied_with_foundation_pending", "foundation_sync_failed")
    assert (pending["effect"], pending["waiting_on"], pending["final"]) == ("partial", "foundation", False)
    assert facts(pending, "foundation") == ("pending", "not_committed", 1)
    assert project.node("ada")["decision_id"] == pending["id"]

    project.stack.service.stop()
    project.heal()
    assert project.memory("m1")["state"] == "candidate"
    applied = project.retry(pending)
    assert applied["status"] == "applied"
    assert (applied["frozen"], applied["fingerprint"]) == (pending["frozen"], pending["fingerprint"])
    assert record(applied, "foundation")["id"] == record(pending, "foundation")["id"]
    assert record(applied, "graph") == record(pending, "graph")
    assert not record(applied, "foundation")["receipt"]["deduplicated"]

    again = project.retry(pending)
    for first, second in zip(applied["sync_records"], again["sync_records"], strict=True):
        assert second == first | {"receipt": first["receipt"] | {"deduplicated": True}}
    assert project.memory("m1")["state"] == "active"
    assert project.stores().transitions_of(applied) == (1, 1)


@HOW
def test_the_service_starts_ready_and_takes_reviews_with_foundation_down(project, how):
    project.stack.service.kill()
    take_down(project, how)
    project.stack.service.restore()

    assert project.http.get(f"{project.url}/readyz").status_code == 200
    assert project.apply(node("only-graph"))["status"] == "applied"
    pending = project.approve(project.proposal(), expect=202)
    project.until_health(graph=True, foundation=False)

    project.heal()
    assert facts(project.retry(pending), "foundation") == ("applied", "committed", 2)


@HOW
def test_the_first_retry_after_a_long_outage_works(project, how):
    proposal = project.proposal()
    take_down(project, how)
    decision = project.approve(proposal, expect=202)
    for _ in range(4):
        project.memory("any", expect="authority_unavailable")

    project.stack.heal()
    assert facts(project.retry(decision), "foundation") == ("applied", "committed", 2)


@HOW
def test_routes_that_need_foundation_say_that_it_is_down(project, how):
    existing = project.candidate()
    proposal = project.propose(memory("activate", existing))
    take_down(project, how)

    problem = project.memory(existing, expect="authority_unavailable")
    assert "127.0.0.1" not in problem["detail"]
    project.propose(memory("activate", existing), expect="authority_unavailable")
    project.put(f"/v1/projects/{project.id}-2", {}, by="instance", expect="authority_unavailable")
    project.get(f"/v1/projects/{project.id}-2", by="instance", expect=404)

    preview = project.get(f"/proposals/{proposal['id']}/preview")
    assert preview["unchecked"] == ["foundation"]
    assert [(each["content"], each["before"]) for each in preview["memories"]] == [(f"About {existing}.", None)]


def test_five_attempts_at_most_until_an_admin_reopens(project):
    proposal = project.proposal()
    take_down(project)
    decision = project.approve(proposal, expect=202)
    project.act("reopen", decision, expect="not_exhausted")
    counts = [record(project.retry(decision, expect=202), "foundation")["attempts"] for _ in range(4)]
    assert counts == [2, 3, 4, 5]

    project.heal()
    project.retry(decision, expect="retry_limit_reached")
    exhausted = project.decision(decision)
    assert (exhausted["status"], exhausted["next_actions"]) == ("applied_with_foundation_pending", ["reopen", "cancel"])
    assert project.ids("/decisions", exhausted=True) == [decision["id"]]
    assert project.get("")["exhausted"] == 1

    project.act("reopen", decision, by="operator", expect="forbidden")
    assert record(project.act("reopen", decision), "foundation")["max_attempts"] == 10
    assert facts(project.retry(decision), "foundation") == ("applied", "committed", 6)
    assert [each["number"] for each in project.attempts(decision, "foundation")] == [1, 2, 3, 4, 5, 6]


def test_the_same_review_again_makes_no_new_attempt(project):
    proposal = project.proposal()
    take_down(project)
    first = project.approve(proposal, expect=202)
    project.heal()
    assert project.approve(proposal, expect=202) == first


def test_a_rejection_waits_for_foundation_too(project):
    proposal = project.propose(node("never"), memory("activate", project.candidate("m1")))
    take_down(project)
    decision = project.reject(proposal, expect=202)
    assert decision["status"] == "rejected_with_foundation_pending"

    project.heal()
    assert project.retry(decision)["status"] == "rejected"
    assert project.memory("m1")["state"] == "rejected"
    project.node("never", expect=404)


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_dead_pooled_connections_spend_no_attempt(project, how):
    project.approve_all([project.proposal() for _ in range(5)])
    proposal = project.proposal()
    take_down(project, how)
    project.heal()
    assert facts(project.approve(proposal), "foundation") == ("applied", "committed", 1)


@pytest.mark.parametrize("how", ["stop", "pause"])
def test_without_the_ledger_nothing_is_recorded_and_the_service_is_not_ready(project, how):
    proposal = project.proposal()
    getattr(project.stack.ledger, how)()
    assert project.http.get(f"{project.url}/readyz").status_code == 503
    assert project.http.get(f"{project.url}/healthz").status_code == 200
    project.approve(proposal, by="instance", expect="ledger_unavailable")

    project.heal()
    assert project.approve(proposal)["status"] == "applied"


def test_in_executor_mode_the_graph_waits_for_foundation(new_project):
    project = new_project(policy={"mode": "executor"})
    proposal = project.proposal()
    take_down(project)
    queued = project.approve(proposal, expect=202)
    with project.stack.executing():
        assert project.get("/graphs/default")["revision"] == 0
        project.heal()
        assert [each["attempts"] for each in project.until(queued, status="applied")["sync_records"]] == [1, 1]
