"""Executor mode: the review writes no store, and an executor takes a lease first."""

import psycopg
import pytest

from tests.faults.scenes import arm, held_on_the_way
from tests.support.project import facts, memory, merge, node, record
from tests.support.waiting import eventually

COMMITS = {
    "claim": ("ledger", 0),
    "lease": ("foundation", 0),
    "graph": ("graph", 0),
    "foundation": ("foundation", 1),
    "release": ("foundation", 2),
    "ack": ("ledger", 1),
}


@pytest.fixture
def project(new_project):
    return new_project(policy={"mode": "executor"})


@pytest.fixture
def start_executor(stack, project):
    started = []

    def start():
        started.append(stack.add_executor())
        return started[-1]

    yield start
    for executor in started:
        stack.remove_replica(executor)


def queue(project, *operations, id="m"):
    proposal = project.propose(*operations or [node(id)], memory("activate", project.candidate(id)))
    return project.approve(proposal, expect=202)


def lease_states(decision):
    return decision["lease"]["request"]["state"], decision["lease"]["release"]["state"]


def test_a_review_only_queues_and_an_executor_does_the_rest(project, start_executor):
    queued = queue(project)
    assert (queued["status"], queued["reason"], queued["effect"]) == ("pending", "queued", "not_committed")
    stores = project.stores()
    assert (stores.receipts, stores.lease_receipts, len(stores.fences)) == ({}, {}, 2), (
        "the registration's and candidate's marks"
    )

    start_executor()
    done = project.until(queued, final=True)
    assert (done["status"], lease_states(done)) == ("applied", ("applied", "applied"))
    assert (done["outbox"]["id"], bool(done["outbox"]["acked_at"])) == (queued["outbox"]["id"], True)
    assert [each["attempts"] for each in done["sync_records"]] == [1, 1]
    assert project.archive("m")["state"] == "archived"
    assert project.post("/audits", by="operator")["findings"] == []


def test_with_foundation_down_it_touches_nothing(project, start_executor):
    proposals = project.proposal(), project.propose(node("only the graph"))
    project.stack.proxies["foundation"].cut()
    queued = [project.approve(proposal, expect=202) for proposal in proposals]
    project.until_health(foundation=False)
    logged = len(project.stack.logs())
    start_executor()
    eventually(lambda: "foundation is down" in project.stack.logs()[logged:])
    assert [project.decision(each)["sync_records"] for each in queued] == [each["sync_records"] for each in queued]

    project.heal()
    for decision in queued:
        assert facts(project.until(decision, status="applied"), "graph") == ("applied", "committed", 1)


def test_a_memory_that_moved_is_stale_before_the_graph_is_written(project, start_executor):
    queued = queue(project)
    project.archive("m")
    start_executor()
    done = project.until(queued, final=True)
    assert (done["status"], done["reason"], lease_states(done)) == (
        "stale",
        "resource_compare_and_set_failed",
        ("stale", "applied"),
    )
    assert project.stores().transitions_of(done) == (0, 0)


def test_a_graph_that_is_stale_after_the_lease_releases_it(project, start_executor):
    first, second = queue(project, merge("a", x=1), id="m1"), queue(project, merge("a", x=2), id="m2")
    start_executor()
    done = project.until(second, final=True)
    assert (done["reason"], lease_states(done)) == ("graph_baseline_changed", ("applied", "applied"))
    assert (project.decision(first)["status"], project.archive("m2")["state"]) == ("applied", "archived")


def test_an_archival_respects_the_lease(project):
    queued = queue(project)
    with held_on_the_way(project, "graph", lambda: project.retry(queued, expect=None)):
        project.archive("m", expect="memory_leased")
    assert project.archive("m")["state"] == "archived"


@pytest.mark.parametrize("kind", ["fail_before", "lose_reply", "land_late", "kill_after"])
@pytest.mark.parametrize("commit", COMMITS)
def test_one_fault(project, start_executor, commit, kind):
    queued, (store, skip) = queue(project), COMMITS[commit]
    executors = []
    kill = {"action": lambda: eventually(lambda: executors)[0].kill()} if kind == "kill_after" else {}
    fault = arm(project, store, "then" if kill else kind, skip=skip, **kill)
    executors.append(start_executor())
    assert fault.over.wait(30)
    assert project.violations() == []
    executors[0].restore()

    done = project.until(queued, final=True)
    assert (done["status"], lease_states(done)) == ("applied", ("applied", "applied"))
    assert project.stores().transitions_of(done) == (1, 1)


def test_another_executor_takes_over_from_one_that_is_paused_past_its_claim(project, start_executor):
    queued, executors = queue(project), []
    fault = arm(project, "graph", "then", action=lambda: eventually(lambda: executors)[0].pause())
    executors.append(start_executor())
    assert fault.over.wait(30)
    start_executor()
    done = project.until(queued, final=True)
    holders = done["outbox"]["holders"]
    assert ([each["epoch"] for each in holders], len({each["executor"] for each in holders})) == ([1, 2], 2)
    assert done["lease"]["release"]["receipt"]["result"]["holders"] == holders

    executors[0].restore()
    executors[0].stop()  # which lets it finish what it was at
    assert project.decision(queued) == done


def test_cancelling_what_is_queued_needs_no_store(project):
    queued = queue(project)
    project.stack.proxies["foundation"].cut()
    cancelled = project.act("cancel", queued)
    assert (cancelled["status"], lease_states(cancelled)) == ("cancelled", ("cancelled", "skipped"))


@pytest.mark.parametrize(("store", "lease"), [("foundation", "cancelled"), ("graph", "applied")])
def test_a_cancel_with_a_call_in_flight_strands_no_lease(project, store, lease):
    queued = queue(project)
    with held_on_the_way(project, store, lambda: project.retry(queued, expect=202)):
        # The release queues behind a held call to Foundation, and so may miss its deadline.
        assert project.act("cancel", queued, expect=None)["status"] == "cancelled"
    cancelled = eventually(lambda: (found := project.act("cancel", queued, expect=None))["final"] and found)
    assert (cancelled["status"], lease_states(cancelled)) == ("cancelled", (lease, "applied"))
    assert (project.stores().transitions_of(queued), project.archive("m")["state"]) == ((0, 0), "archived")


def test_a_decision_is_not_final_until_the_release_however_many_tries_that_takes(project):
    queued = queue(project)
    arm(project, "graph", "fail_before")
    project.retry(queued, expect=202)
    project.register(active=False)
    project.stack.proxies["foundation"].cut()
    assert (
        project.act("cancel", queued, expect=202).items() >= {"status": "cancelled", "waiting_on": "foundation"}.items()
    )
    for _ in range(7):
        project.retry(queued, expect=202)
    assert project.get("")["backlog"] == {"pending": 1, "degraded": 0, "stale": 0, "conflict": 0}

    project.heal()
    assert (project.recover()["unfinished"], project.decision(queued)["final"]) == ([], True)
    assert project.archive("m")["state"] == "archived"


def test_a_stale_decision_is_counted_as_pending_until_its_release(project):
    queued = queue(project)
    project.archive("m")
    project.retry(queued, expect=None)
    assert project.decision(queued).items() >= {"status": "stale", "waiting_on": "foundation"}.items()
    assert project.get("")["backlog"] == {"pending": 1, "degraded": 0, "stale": 0, "conflict": 0}

    project.retry(queued, expect=None)
    assert project.get("")["backlog"] == {"pending": 0, "degraded": 0, "stale": 1, "conflict": 0}


def test_each_decision_keeps_the_mode_that_it_was_frozen_with(project, start_executor):
    queued = queue(project)
    project.put("", {"policy": {"mode": "direct"}})
    assert project.approve(project.proposal())["outbox"] is None
    behind = project.approve(project.propose(memory("archive", "m")), expect=202)
    assert record(behind, "foundation")["blocked_by"] == queued["id"]

    start_executor()
    assert project.until(behind, final=True)["status"] == project.decision(queued)["status"] == "applied"
    assert project.memory("m")["state"] == "archived"


def test_a_retry_does_not_write_the_graph_while_foundation_is_down(project):
    queued = queue(project)
    arm(project, "graph", "fail_before")
    project.retry(queued, expect=202)
    project.stack.proxies["foundation"].cut()
    project.until_health(foundation=False)
    assert record(project.retry(queued, expect=202), "graph")["attempts"] == 1
    assert project.recover()["stopped_because"]
    assert project.stores().transitions_of(queued) == (0, 0)


def test_a_record_that_hangs_its_batch_does_not_exhaust_its_neighbours(project, start_executor):
    stuck, neighbour = queue(project, id="locked"), queue(project, id="free")
    with psycopg.connect(project.stack.store_urls["foundation"]) as foundation:
        foundation.execute(
            "SELECT FROM foundation.memories WHERE project = %s AND id = 'locked' FOR UPDATE", [project.id]
        )
        start_executor()
        assert (
            eventually(lambda: (found := project.decision(neighbour))["final"] and found, within=60)["status"]
            == "applied"
        )
    assert project.act("cancel", stuck, expect=None)["cancellation"]
