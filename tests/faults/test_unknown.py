"""What we say when we do not know, and how we find out."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import psycopg
import pytest

from tests.faults.scenes import arm, backlog, held_on_the_way, loop_kept_away, pending
from tests.support.project import delete, facts, memory, node, record
from tests.support.waiting import eventually


def lose_reply_and_link(project):
    """The commit lands, and from then on Foundation cannot be reached, so nothing can settle it."""
    return arm(project, "foundation", "then", action=project.stack.proxies["foundation"].cut)


def test_a_lost_receipt_is_unknown_until_the_loop_finds_it(project):
    proposal = project.proposal()
    lose_reply_and_link(project)
    decision = project.approve(proposal, expect=202)
    assert (decision["status"], decision["effect"]) == ("applied_with_foundation_pending", "unknown")

    project.heal()
    assert facts(project.until(decision, status="applied"), "foundation") == ("applied", "committed", 1)
    (attempt,) = project.attempts(decision, "foundation")
    assert (attempt["invocation_state"], attempt["outcome"], attempt["readback"]) == (
        "unanswered",
        "unknown",
        "committed",
    )
    assert attempt["receipt_observed_at"] is None
    assert attempt["dispatch_accepted_at"] and attempt["provider_readback_at"]


def test_a_retry_after_a_lost_receipt_is_deduplicated(project):
    proposal = project.proposal()
    arm(project, "foundation", "lose_reply")
    with loop_kept_away(project):
        decision = project.retry(project.approve(proposal, expect=202))
    assert (record(decision, "foundation")["receipt"]["deduplicated"], record(decision, "foundation")["attempts"]) == (
        True,
        2,
    )
    assert project.stores().transitions_of(decision) == (1, 1)


@pytest.mark.parametrize("commit", [0, 1])
def test_a_ledger_that_fails_once_it_may_have_frozen_the_decision_is_an_unknown_outcome(project, commit):
    proposal = project.proposal()
    arm(project, "ledger", "fail_before" if commit else "lose_reply", skip=commit)
    project.approve(proposal, expect="outcome_unknown")
    assert [project.approve(proposal, expect=202)["id"]] == project.ids("/decisions")


@pytest.mark.parametrize("landed", [False, True])
def test_altered_bytes_are_never_applied_and_never_hide_a_receipt(project, landed):
    proposal = project.proposal()
    arm(project, "foundation", "lose_reply" if landed else "fail_before")
    with loop_kept_away(project), psycopg.connect(project.stack.store_urls["ledger"], autocommit=True) as ledger:
        decision = project.approve(proposal, expect=202)
        ledger.execute("SET session_replication_role = replica")  # past the trigger
        alter = "UPDATE ledger.changes SET body = replace(body::text, %s, %s)::json WHERE project = %s"
        ledger.execute(alter, ['"content":"', '"content":"!', project.id])
        retried = project.retry(decision, expect=None)
        ledger.execute(alter, ['"content":"!', '"content":"', project.id])
    assert (retried["state"], retried["reason"]) == (
        ("applied", None) if landed else ("conflict", "fingerprint_mismatch")
    )


def test_a_failed_read_back_or_connect_proves_nothing(project):
    proposal = project.proposal()
    lose_reply_and_link(project)
    decision = project.approve(proposal, expect=202)

    assert facts(project.act("reconcile", decision, expect=202), "foundation") == ("pending", "unknown", 1)
    assert facts(project.retry(decision, expect=202), "foundation") == ("pending", "unknown", 2)
    assert project.attempts(decision, "foundation")[0]["provider_readback_at"] is None
    project.until_health(foundation=False)


def test_reconciling_a_commit_that_never_arrived_fences_it_and_applies_nothing(project):
    proposal = project.proposal()
    arm(project, "foundation", "fail_before")
    decision = project.approve(proposal, expect=202)
    assert decision["effect"] == "unknown"

    assert facts(project.act("reconcile", decision, expect=202), "foundation") == ("pending", "not_committed", 1)
    stores = project.stores()
    assert (stores.fences["foundation", decision["frozen"]["replay_id"]], stores.transitions_of(decision)) == (
        1,
        (1, 0),
    )


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_fifth_attempt_that_lands_unanswered_is_not_exhausted(project, by_hand):
    decision = pending(project)
    project.stack.proxies["foundation"].cut()
    for _ in range(3):
        project.retry(decision, expect=202)
    project.heal()
    lose_reply_and_link(project)
    fifth = project.retry(decision, expect=202)
    assert (facts(fifth, "foundation"), fifth["exhausted"]) == (("pending", "unknown", 5), False)
    project.act("reopen", decision, expect="not_exhausted")

    project.stack.heal()
    applied = project.retry(decision) if by_hand else project.until(decision, status="applied")
    assert facts(applied, "foundation") == ("applied", "committed", 5)


def test_a_process_killed_after_the_graph_commit_leaves_a_decision_that_another_finds(project):
    proposal = project.proposal()
    arm(project, "graph", "then", action=project.stack.service.kill)
    with pytest.raises(httpx.TransportError):
        project.approve(proposal)
    project.heal()

    (decision,) = project.everything("/decisions")
    found = project.until(decision, status="applied_with_foundation_pending", effect="partial")
    assert [each["invocation_state"] for each in project.attempts(found, "graph")] == ["interrupted"]
    project.retry(found)
    assert project.stores().transitions_of(found) == (1, 1)


def test_a_retry_takes_over_an_expired_claim(project):
    proposal = project.proposal()
    arm(project, "graph", "then", action=project.stack.service.kill)
    with pytest.raises(httpx.TransportError):
        project.approve(proposal)
    project.stack.proxies["foundation"].cut()  # so that the loop cannot settle it first
    project.stack.service.restore()

    (decision,) = project.everything("/decisions")
    project.until(decision, waiting_on="foundation", reason="attempt_interrupted")
    assert facts(project.retry(decision, expect=202), "foundation") == ("pending", "unknown", 2)
    project.heal()
    assert project.retry(decision)["status"] == "applied"


def test_a_retry_while_another_is_in_flight_spends_nothing(project):
    decision = pending(project)
    with held_on_the_way(project, "foundation", lambda: project.retry(decision, expect=None)):
        second = project.retry(decision, expect=202)
    assert (second["reason"], facts(second, "foundation")) == ("attempt_in_flight", ("pending", "unknown", 2))


def test_a_graph_outage_gives_foundation_its_attempt_back(project):
    proposal = project.proposal()
    project.stack.proxies["graph"].cut()
    decision = project.approve(proposal, expect=202)
    assert (decision["status"], decision["reason"]) == ("pending", "graph_sync_failed")
    assert [facts(decision, name) for name in ("graph", "foundation")] == [
        ("pending", "not_committed", n) for n in (1, 0)
    ]

    project.heal()
    assert [each["attempts"] for each in project.retry(decision)["sync_records"]] == [2, 1]


def test_once_a_lost_graph_receipt_is_found_the_loop_makes_foundations_first_attempt(project):
    proposal = project.proposal()
    arm(project, "graph", "lose_reply")
    decision = project.approve(proposal, expect=202)
    project.until(decision, status="applied")
    assert [each["by"] for each in project.attempts(decision, "foundation")] == ["syncledger"]


@pytest.mark.parametrize(("store", "applied_by_sleeper"), [("ledger", False), ("foundation", True)])
def test_a_worker_paused_past_its_claim_changes_nothing_on_waking(project, store, applied_by_sleeper):
    decision, sleeper = pending(project), project.stack.add_replica()
    fault = arm(project, store, "then", action=sleeper.pause)
    with ThreadPoolExecutor(1) as thread:
        late = thread.submit(project.retry, decision, None, url=sleeper.handle.url)
        try:
            assert fault.over.wait(30)
            eventually(lambda: project.decision(decision)["effect"] != "unknown")
            project.act("cancel", decision)
            before = project.decision(decision)
        finally:
            sleeper.restore()
        late.result()
    project.stack.remove_replica(sleeper)

    assert project.decision(decision) == before
    assert project.stores().transitions_of(decision) == (1, applied_by_sleeper)


def test_a_delete_that_reached_only_the_graph_is_finished_and_stays_deleted(project):
    created = project.apply(node("a"), memory("create", "m", content=1))
    (deleted,) = backlog(project, [project.propose(delete("node", "a"), memory("archive", "m"))])
    assert (deleted["status"], project.memory("m")["state"]) == ("applied_with_foundation_pending", "active")

    project.retry(deleted)
    project.retry(created)
    project.node("a", expect=404)
    assert project.memory("m")["state"] == "archived"


def test_a_missing_schema_is_degraded(project):
    proposal = project.proposal()
    with psycopg.connect(project.stack.store_urls["foundation"], autocommit=True) as foundation:
        foundation.execute("ALTER SCHEMA foundation RENAME TO elsewhere")
        try:
            decision = project.approve(proposal, expect=202)
        finally:
            foundation.execute("ALTER SCHEMA elsewhere RENAME TO foundation")
    assert (decision["status"], decision["reason"]) == ("applied_with_foundation_degraded", "schema_mismatch")
    assert project.retry(decision)["status"] == "applied"


def test_refused_credentials_are_degraded_and_stay_out_of_the_answer(project):
    wrong = project.stack.settings["FOUNDATION_URL"].replace("syncledger:", "syncledger:wrong")
    replica = project.stack.add_replica(FOUNDATION_URL=wrong)
    decision = project.approve(project.proposal(), expect=202, url=replica.handle.url)
    project.stack.remove_replica(replica)
    assert (decision["status"], decision["reason"]) == ("applied_with_foundation_degraded", "credentials_refused")
    assert "syncledger" not in record(decision, "foundation")["detail"]
    assert urlsplit(wrong).password not in project.stack.logs()
