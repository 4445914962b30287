"""Bulk and automatic recovery."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg

from syncledger.domain.values import now
from syncledger.ledger.chores import Due
from syncledger.settings import Settings
from syncledger.workflow.service import Service
from tests.faults.scenes import arm, backlog, pending
from tests.support.project import facts, memory, node, record
from tests.support.waiting import eventually


def backlog_of(project, count, **fields):
    return backlog(project, [project.proposal(**fields) for _ in range(count)])


def attempts(project):
    return [record(each, "foundation")["attempts"] for each in project.everything("/decisions")]


def exhaust(project, decision):
    project.stack.proxies["foundation"].cut()
    for _ in range(4):
        project.retry(decision, expect=202)
    project.heal()


@contextmanager
def refusing_memory(project, id):
    """Foundation's database itself fails whenever this memory is written."""
    with psycopg.connect(project.stack.store_urls["foundation"], autocommit=True) as foundation:
        foundation.execute(f"ALTER TABLE foundation.memories ADD CONSTRAINT cursed CHECK (id <> '{id}') NOT VALID")
        try:
            yield
        finally:
            foundation.execute("ALTER TABLE foundation.memories DROP CONSTRAINT cursed")


def test_a_dry_run_counts_and_a_real_one_drains(project):
    decisions = backlog_of(project, 12)
    dry = project.recover(dry_run=True)
    assert (dry["selected"], dry["applied"], attempts(project)) == (12, 0, [1] * 12)
    assert [each["decision_id"] for each in dry["unfinished"]] == [each["id"] for each in decisions]

    done = {"selected": 12, "applied": 12, "unfinished": [], "stopped_because": None, "next_cursor": None}
    assert project.recover() == done
    assert (attempts(project), project.recover()["selected"]) == ([2] * 12, 0)


def test_it_pages_and_selects_by_time_and_authority(project):
    early, late = backlog_of(project, 3), backlog_of(project, 2)
    moment = late[0]["frozen"]["decided_at"]
    selections = {"since": moment}, {"until": moment}, {"authority": "graph"}, {"authority": "foundation"}
    assert [project.recover(dry_run=True, **each)["selected"] for each in selections] == [2, 3, 0, 5]
    project.recover(authority="nobody", expect="invalid_request")

    first = project.recover(limit=3)
    assert project.ids("/decisions", state="applied") == [each["id"] for each in early]
    second = project.recover(limit=3, cursor=first["next_cursor"])
    assert (second["applied"], second["next_cursor"]) == (2, None)


def test_it_stops_at_once_while_the_store_is_down(project):
    backlog_of(project, 5)
    project.stack.proxies["foundation"].cut()
    result = project.recover()
    assert (result["stopped_because"], len(result["unfinished"]), attempts(project)) == (
        "foundation_unavailable",
        5,
        [1] * 5,
    )


def test_a_fault_that_health_cannot_see_costs_one_attempt(project):
    backlog_of(project, 5)
    arm(project, "foundation", "fail_before")
    assert (project.recover()["stopped_because"], attempts(project)) == ("foundation_unavailable", [2, 1, 1, 1, 1])


def test_a_revoked_registration_costs_one_attempt(project):
    backlog_of(project, 5)
    project.register(active=False)
    assert (project.recover()["stopped_because"], attempts(project)) == ("registration_inactive", [2, 1, 1, 1, 1])


def test_an_unregistered_scope_holds_up_only_its_own_decisions(project):
    backlog_of(project, 3, scope="other"), backlog_of(project, 3)
    result = project.recover()
    assert (result["applied"], result["stopped_because"], attempts(project)) == (3, None, [2, 1, 1, 2, 2, 2])
    assert {each["reason"] for each in result["unfinished"]} == {"scope_not_registered"}


def test_items_that_fail_for_good_do_not_hold_up_the_others(project):
    stale = project.propose(memory("archive", project.candidate()))
    cursed = project.propose(node("n"), memory("create", "cursed", content=1))
    good = [project.proposal() for _ in range(10)]
    backlog(project, [cursed, stale, *good])
    with refusing_memory(project, "cursed"):
        result = project.recover()
    reasons = [each["reason"] for each in result["unfinished"]]
    assert (result["applied"], reasons) == (10, ["foundation_sync_failed", "resource_compare_and_set_failed"])
    assert attempts(project) == [2] * 12


def test_one_projects_bad_item_does_not_fail_a_shared_batch(new_project):
    unlucky, other = new_project(), new_project()
    cursed = unlucky.propose(memory("create", "cursed", content=1))
    proposals = [(unlucky, unlucky.proposal()), (unlucky, cursed), *((other, other.proposal()) for _ in range(10))]
    with refusing_memory(unlucky, "cursed"), ThreadPoolExecutor(12) as threads:
        together = unlucky.approve_all([unlucky.proposal(), unlucky.propose(memory("create", "cursed", content=2))])
        unlucky.act("cancel", together[1]["decision"])
        answers = list(threads.map(lambda each: each[0].approve(each[1], expect=None), proposals))
    assert [each["http_status"] for each in together] == [201, 202]
    assert [each["status"] for each in answers] == ["applied", "pending", *["applied"] * 10]


def test_a_chain_on_one_memory_drains_in_order(project):
    id = project.candidate()
    backlog(project, [project.propose(memory(op, id)) for op in ["activate", *["archive", "restore"] * 5]])
    project.recover()
    eventually(lambda: not project.ids("/decisions", needs_attention=True))
    assert (attempts(project), len(project.memory(id)["transitions"])) == ([2] + [1] * 10, 12)


def test_a_backlog_reaches_the_graph_in_the_order_of_its_reviews(new_project):
    project = new_project(scopes=["default", "other"])
    proposals = [project.propose(node(f"n{n}"), scope="other" if n == 5 else "default") for n in range(300)]
    project.stack.proxies["graph"].cut()
    decided = [each["decision"]["id"] for each in project.approve_all(proposals)]
    project.heal()
    eventually(lambda: project.recover()["selected"] == 0)
    assert [each["decision_id"] for each in project.everything("/graphs/default/timeline")] == decided


def test_a_scout_waits_for_its_turn_at_the_graph(new_project):
    project = new_project(scopes=["default", "other"])
    scopes = "other", "default", "default", "other"
    proposals = [project.propose(node(f"n{n}"), scope=scope) for n, scope in enumerate(scopes)]
    project.stack.proxies["graph"].cut()
    first, *others = (each["decision"] for each in project.approve_all(proposals))
    for _ in range(4):
        project.retry(first, expect=202)
    project.heal()
    assert project.recover()["applied"] == 3
    timeline = project.everything("/graphs/default/timeline")
    assert [each["decision_id"] for each in timeline] == [each["id"] for each in others]


def test_a_change_for_the_graph_alone_does_not_overtake_one_that_goes_elsewhere_first(new_project):
    project = new_project(authorities=["foundation", "graph"])
    decided = [each["decision"]["id"] for each in project.approve_all([project.proposal(), project.propose(node("n"))])]
    assert [each["decision_id"] for each in project.everything("/graphs/default/timeline")] == decided


def test_exhausted_decisions_wait_for_an_admins_reopen(project):
    exhausted, _ = backlog_of(project, 2)
    exhaust(project, exhausted)
    assert [each["reason"] for each in project.recover()["unfinished"]] == ["retry_limit_reached"]
    project.recover(reopen={"reason": "It is back."}, expect="forbidden")
    project.recover(reopen={"reason": "It is back."}, by="admin", dry_run=True)
    assert project.decision(exhausted)["exhausted"]

    assert project.recover(reopen={"reason": "It is back."}, by="admin")["applied"] == 1
    reopened = [each for each in project.everything("/events") if each["type"] == "decision.reopened"]
    assert [(each["by"], each["data"]["reason"]) for each in reopened] == [("admin", "It is back.")]


def test_across_projects_it_takes_only_those_that_the_caller_operates(new_project):
    ours, theirs = new_project(), new_project()
    mine, other = pending(ours), pending(theirs)
    ours.post("/v1/recoveries", {}, by="reviewer", expect="forbidden")
    assert ours.post("/v1/recoveries", {}, by="operator")["applied"] == 1
    assert theirs.decision(other)["state"] == "pending"

    since = {"since": mine["frozen"]["decided_at"]}
    assert ours.post("/v1/recoveries", since, by="instance")["applied"] == 1
    assert theirs.decision(other)["state"] == "applied"


def test_bulk_and_single_retries_race_across_two_processes(project):
    replica = project.stack.add_replica()
    urls = [project.url, replica.handle.url]

    def race(decision):
        with ThreadPoolExecutor(22) as threads:
            calls = [threads.submit(project.retry, decision, None, url=urls[n % 2]) for n in range(20)]
            calls += [threads.submit(project.post, "/recoveries", {}, by="operator", url=url) for url in urls]
            return [call.result() for call in calls]

    healthy = pending(project)
    race(healthy)
    assert facts(project.decision(healthy), "foundation") == ("applied", "committed", 2)

    refused = pending(project)
    project.register(active=False)
    eventually(lambda: race(refused) and project.decision(refused)["exhausted"])
    race(refused)
    assert facts(project.decision(refused), "foundation") == ("degraded", "not_committed", 5)
    project.stack.remove_replica(replica)


def test_only_automatic_projects_are_retried_by_the_loop(new_project):
    manual, automatic = new_project(), new_project(policy={"recovery": "automatic"})
    left, taken = pending(manual), pending(automatic)
    automatic.until(taken, status="applied")
    assert [each["by"] for each in automatic.attempts(taken, "foundation")] == ["reviewer", "syncledger"]
    assert facts(manual.decision(left), "foundation") == ("pending", "not_committed", 1)

    manual.put("", {"policy": {"recovery": "automatic"}})
    manual.until(left, status="applied")


def test_automatic_recovery_spends_nothing_while_the_store_is_down(new_project):
    project = new_project(policy={"recovery": "automatic"})
    proposal, sign = project.proposal(), project.propose(node("sign"))
    project.stack.proxies["foundation"].cut()
    decision = project.approve(proposal, expect=202)
    # The loop has had its chance once it has retried a later decision in a store that is up.
    arm(project, "graph", "fail_before")
    project.until(project.approve(sign, expect=202), status="applied")
    assert facts(project.decision(decision), "foundation") == ("pending", "not_committed", 1)


def test_a_loop_that_was_overtaken_makes_no_attempt(project):
    decision, urls = pending(project), project.stack.store_urls
    project.stack.proxies["foundation"].cut()
    project.retry(decision, expect=202)
    project.heal()

    async def go_on_with_a_chore_taken_after(attempts):
        service = Service(Settings(database_url=urls["ledger"], foundation_url=urls["foundation"]))
        due = Due(project.id, decision["id"], 1, "foundation", attempts, (), 0, now(), now())
        await service.loops[0]._work_off("retry", [due], "syncledger", ["foundation"])
        await service.close()

    asyncio.run(go_on_with_a_chore_taken_after(attempts=1))
    assert facts(project.decision(decision), "foundation") == ("pending", "not_committed", 2)
    asyncio.run(go_on_with_a_chore_taken_after(attempts=2))
    assert facts(project.decision(decision), "foundation") == ("applied", "committed", 3)


def test_automatic_recovery_stays_within_five_attempts(new_project):
    project = new_project(policy={"recovery": "automatic"})
    with refusing_memory(project, "cursed"):
        decision = project.approve(project.propose(memory("create", "cursed", content=1)), expect=202)
        for _ in range(3):
            project.retry(decision, expect=None)
        assert facts(project.until(decision, exhausted=True), "foundation") == ("pending", "not_committed", 5)
