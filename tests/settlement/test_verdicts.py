"""Real decisions, each as it ends or gets stuck, and stores that were damaged afterwards."""

from contextlib import contextmanager

import psycopg
import pytest

from tests.faults.scenes import arm, loop_kept_away, pending
from tests.settlement.captures import capture, conclude, gaps, proofs
from tests.support.project import memory, merge, node

EXECUTOR = {"policy": {"mode": "executor"}}


@pytest.fixture
def stack(hasty_stack):
    return hasty_stack


@pytest.fixture
def settle(tmp_path):
    return lambda project, decision, **options: conclude(capture(project, decision, tmp_path, **options))


@contextmanager
def damaged(project, store, statement):
    """Puts the table back afterwards, since every project must end sound."""
    table = next(word for word in statement.split() if word.startswith(f"{store}."))
    with psycopg.connect(project.stack.store_urls[store], autocommit=True) as database:
        database.execute("SET session_replication_role = replica")  # as a restore does, so no trigger objects
        ours = f"project = '{project.id}'"
        database.execute(f"CREATE TEMP TABLE kept AS SELECT * FROM {table} WHERE {ours}")
        assert database.execute(f"{statement} WHERE {ours}").rowcount
        try:
            yield
        finally:
            database.execute(f"DELETE FROM {table} WHERE {ours}; INSERT INTO {table} SELECT * FROM kept")


def test_an_applied_decision_stays_settled_when_later_work_moves_things(project, settle):
    decision = project.apply(merge("a", x=1), memory("create", "m", content="é\0"))
    project.apply(node("a", x=2), memory("archive", "m"))
    settlement = settle(project, decision)
    assert proofs(settlement) == ["receipt", "receipt"]
    assert (settlement.dimensions["lease"], settlement.dimensions["delivery"]) == ("not_needed", "not_needed")


def test_a_rejection_is_settled_with_or_without_a_change(project, settle):
    proposal = project.propose(memory("activate", project.candidate("m")), memory("activate", project.candidate("n")))
    project.archive("n")
    assert proofs(settle(project, project.reject(proposal))) == ["receipt"]
    assert proofs(settle(project, project.reject(project.proposal()))) == []


def test_a_stale_decision_is_settled_by_the_fence(project, settle):
    late = project.propose(node("a", x=1), memory("create", "m", content=1))
    project.apply(node("a", x=2))
    stale = {"id": project.approve(late, expect=412)["decision_id"]}
    assert proofs(settle(project, stale)) == ["fence", "earlier_step"]
    with damaged(project, "graph", "UPDATE graph.receipts SET fence = 0"):
        assert gaps(settle(project, stale)) == {("graph", "fence_lost")}


def test_what_is_owed_is_unsettled_until_it_is_cancelled(project, settle):
    decision = pending(project)
    assert gaps(settle(project, decision)) == {("ledger", "not_final"), ("foundation", "still_owed")}
    project.act("cancel", decision)
    assert proofs(settle(project, decision)) == ["receipt", "never_sent"]


@pytest.mark.parametrize(
    ("fault", "gap", "proof"),
    [("lose_reply", "receipt_not_recorded", "receipt"), ("fail_before", "effect_unknown", "fence")],
)
def test_capturing_resolves_nothing_that_is_unknown(project, settle, fault, gap, proof):
    with loop_kept_away(project):
        arm(project, "foundation", fault)
        decision = project.approve(project.proposal(), expect=202)
        assert gaps(settle(project, decision)) == {("ledger", "not_final"), ("foundation", gap)}
    project.act("cancel", decision)
    assert proofs(settle(project, decision)) == ["receipt", proof]


def test_a_store_that_does_not_answer_proves_nothing(project, settle):
    decision = project.approve(project.proposal())
    project.stack.proxies["foundation"].cut()
    assert gaps(settle(project, decision)) == {("foundation", "no_answer")}


def test_a_decision_that_finishes_during_the_capture_is_not_settled_by_it(project, settle):
    decision = pending(project)
    settlement = settle(project, decision, before=lambda authority: authority and project.retry(decision))
    assert gaps(settlement) == {("ledger", "moved")}


@pytest.mark.parametrize(
    ("store", "statement", "gap"),
    [
        ("graph", "UPDATE graph.elements SET value = '{\"properties\":{}}'", "post_state_differs"),
        ("graph", "DELETE FROM graph.versions", "post_state_differs"),
        ("graph", "DELETE FROM graph.timeline", "post_state_differs"),
        ("foundation", "UPDATE foundation.memories SET state = 'archived'", "post_state_differs"),
        ("foundation", "UPDATE foundation.memories SET content = '0'", "post_state_differs"),
        ("foundation", "UPDATE foundation.transitions SET replay_id = NULL", "post_state_differs"),
        ("foundation", "DELETE FROM foundation.receipts", "receipt_lost"),
        ("graph", "DELETE FROM graph.receipts", "receipt_lost"),
    ],
)
def test_a_status_of_applied_does_not_cover_for_a_store(project, settle, store, statement, gap):
    decision = project.approve(project.proposal())
    with damaged(project, store, statement):
        assert gaps(settle(project, decision)) == {(store, gap), (store, "post_state_differs")}
    assert settle(project, decision).complete


def test_an_altered_change_in_the_ledger_proves_no_post_state(project, settle):
    decision = project.apply(node("a"), node("b"))
    with damaged(project, "ledger", "UPDATE ledger.changes SET body = (body::jsonb #- '{operations,1}')::json"):
        assert gaps(settle(project, decision)) == {("graph", "no_post_state")}


def test_a_second_application_shows_in_the_graph(project, settle):
    decision = project.apply(node("a", x=1))
    project.apply(node("a", x=2))
    with damaged(project, "graph", f"UPDATE graph.timeline SET replay_id = '{decision['frozen']['replay_id']}'"):
        assert gaps(settle(project, decision)) == {("graph", "post_state_differs")}


def test_a_queued_decision_lacks_its_ack_and_a_cancelled_one_needs_no_release(new_project, settle):
    project = new_project(**EXECUTOR)
    queued = project.approve(project.proposal(), expect=202)
    assert ("ledger", "not_acked") in gaps(settle(project, queued))
    project.act("cancel", queued)
    assert proofs(settle(project, queued)) == ["never_sent", *["earlier_step"] * 3]


def test_a_lease_counts_until_foundation_shows_its_release(new_project, settle):
    project = new_project(**EXECUTOR)
    queued = project.approve(project.propose(node("a"), memory("activate", project.candidate())), expect=202)
    with loop_kept_away(project):
        arm(project, "graph", "fail_before")
        project.retry(queued, expect=202)
        assert ("foundation", "lease_not_released") in gaps(settle(project, queued))
    done = project.retry(queued)
    assert set(settle(project, done).dimensions.values()) == {"proven"}
    for statement in (
        "DELETE FROM foundation.leases",
        "UPDATE foundation.leases SET released = false",
        f"UPDATE foundation.memories SET leased_by = '{done['frozen']['replay_id']}'",
    ):
        with damaged(project, "foundation", statement):
            assert gaps(settle(project, done)) == {("foundation", "lease_not_released")}
    with damaged(project, "foundation", "UPDATE foundation.leases SET holders = '[]'"):
        assert gaps(settle(project, done)) == {("foundation", "executors_differ")}
