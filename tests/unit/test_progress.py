"""How a whole decision moves on: delivery, cancelling, reopening, leases, and what is offered and announced."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from syncledger.domain import limits, progress
from syncledger.domain.events import events_between
from syncledger.domain.outcomes import Confirmed, Fenced
from tests.unit.builders import (
    APPLIED,
    DOWN,
    NOW,
    SILENT,
    UNTIL,
    actor,
    claimed,
    decided,
    delivered,
    receipt,
    refused,
    states,
)


def half_applied(outcome=DOWN):
    return delivered(decided(), APPLIED, outcome)


def exhausted():
    decision = half_applied()
    for _ in range(limits.ATTEMPTS - 1):
        decision = delivered(decision, DOWN)
    return decision


def cancelled(decision, reason="No longer wanted."):
    return progress.cancel(decision, "olga", reason, NOW)


def attempts(decision):
    return [record.attempts for record in decision.records]


@pytest.mark.parametrize(
    ("outcomes", "status", "effect", "final", "spent"),
    [
        ([APPLIED, APPLIED], "applied", "committed", True, [1, 1]),
        ([APPLIED, DOWN], "applied_with_foundation_pending", "partial", False, [1, 1]),
        ([APPLIED, SILENT], "applied_with_foundation_pending", "unknown", False, [1, 1]),
        ([APPLIED, refused("degraded")], "applied_with_foundation_degraded", "partial", False, [1, 1]),
        ([APPLIED, refused("stale")], "applied_with_foundation_stale", "partial", True, [1, 1]),
        ([DOWN], "pending", "not_committed", False, [1, 0]),
        ([SILENT], "pending", "unknown", False, [1, 0]),
        ([refused("stale")], "stale", "not_committed", True, [1, 0]),
        ([refused("conflict")], "conflict", "not_committed", True, [1, 0]),
    ],
)
def test_a_delivery_is_reported_as_far_as_it_got(outcomes, status, effect, final, spent):
    decision = delivered(decided(), *outcomes)
    assert (decision.status, decision.effect, decision.final, attempts(decision)) == (status, effect, final, spent)


def test_a_retry_leaves_an_applied_store_alone():
    decision = delivered(half_applied(), APPLIED)
    assert (decision.status, attempts(decision)) == ("applied", [1, 2])
    assert claimed(decision) is decision


def test_a_decision_is_claimed_by_one_worker_at_a_time():
    first = claimed(decided())
    assert claimed(first) is first
    assert attempts(claimed(first, now=UNTIL)) == [2, 2]


@pytest.mark.parametrize(("store", "spent"), [("graph", [0, 0]), ("foundation", [1, 0])])
def test_claims_stop_at_a_record_that_waits_for_an_earlier_decision(store, spent):
    assert attempts(claimed(decided(blockers={store: "earlier"}))) == spent


def test_retries_back_off_until_the_attempts_are_spent():
    decision, waits = half_applied(), []
    while decision.due.chore == "retry":
        waits.append((decision.due.due_at - NOW).total_seconds())
        decision = delivered(decision, DOWN)
    assert (waits, decision.exhausted) == ([1, 2, 4, 8], True)


@pytest.mark.parametrize(
    ("decision", "chores"),
    [
        (decided(), ["start", None]),
        (claimed(decided()), ["settle", "settle"]),
        (half_applied(SILENT), [None, "settle"]),
        (half_applied(refused("degraded")), [None, None]),
        (half_applied(APPLIED), [None, None]),
        (decided(mode="executor"), ["execute", None, None, None]),
    ],
)
def test_what_the_background_loop_has_to_do(decision, chores):
    assert [record.chore for record in decision.records] == chores


def test_reopening_gives_a_new_allowance_only_to_an_exhausted_decision():
    assert progress.reopen(pending := half_applied(), NOW) is pending
    reopened = progress.reopen(exhausted(), NOW)
    assert [record.max_attempts for record in reopened.records] == [limits.ATTEMPTS, 2 * limits.ATTEMPTS]
    assert delivered(reopened, APPLIED).status == "applied"


@pytest.mark.parametrize(
    ("decision", "ends", "outcome"),
    [
        (decided(), ["cancelled", "skipped"], "cancelled"),
        (half_applied(), ["applied", "cancelled"], "cancelled"),
        (half_applied(SILENT), ["applied", "pending"], "unsettled"),
        (claimed(decided()), ["pending", "pending"], "unsettled"),
        (half_applied(refused("stale")), ["applied", "stale"], "acknowledged"),
        (half_applied(APPLIED), ["applied", "applied"], "too_late"),
    ],
)
def test_a_cancel_claims_no_more_than_is_known(decision, ends, outcome):
    decision = cancelled(decision)
    assert (states(decision), decision.cancellation_outcome) == (ends, outcome)
    assert (decision.cancellation.settled_at is None) == (outcome == "unsettled")
    assert claimed(decision, now=UNTIL) is decision


@pytest.mark.parametrize(("landed", "outcome"), [(True, "too_late"), (False, "cancelled")])
def test_a_cancel_in_doubt_is_settled_by_the_store(landed, outcome):
    decision = cancelled(half_applied(SILENT))
    answer = Confirmed(receipt(fingerprint=decision.fingerprint)) if landed else Fenced(1)
    assert progress.read_back(decision, {1: answer}, NOW).cancellation_outcome == outcome


def test_the_first_cancel_keeps_its_reason():
    assert cancelled(cancelled(decided(), "First."), "Second.").cancellation.reason == "First."


def test_a_bad_end_needs_attention_until_it_is_acknowledged():
    stale = half_applied(refused("stale"))
    assert [each.needs_attention for each in (stale, cancelled(stale), half_applied(APPLIED))] == [True, False, False]


def test_a_receipt_found_after_a_restore_reopens_the_steps_behind_it_in_doubt():
    decision = cancelled(decided())
    found = progress.read_back(decision, {0: Confirmed(receipt(fingerprint=decision.fingerprint))}, NOW)
    assert (states(found), found.effect) == (["applied", "pending"], "unknown")


@pytest.mark.parametrize(
    ("outcomes", "ends"),
    [
        ([APPLIED, refused("stale")], ["applied", "stale", "skipped", "pending"]),
        ([APPLIED, APPLIED, refused("conflict")], ["applied", "applied", "conflict", "pending"]),
        ([APPLIED, DOWN], ["applied", "cancelled", "skipped", "pending"]),
        ([DOWN], ["cancelled", "skipped", "skipped", "skipped"]),
    ],
)
def test_a_lease_that_may_be_held_is_released_however_the_decision_ends(outcomes, ends):
    decision = cancelled(delivered(decided(mode="executor"), *outcomes))
    assert states(decision) == ends
    if ends[-1] == "pending":
        assert (decision.final, decision.outbox.acked_at) == (False, None)
        decision = delivered(decision, APPLIED)
    assert (decision.final, decision.outbox.acked_at) == (True, NOW)


def test_each_new_executor_gets_a_higher_epoch():
    decision = decided(mode="executor")
    for executor in ("one", "one", "two", "one"):
        decision = delivered(decision, DOWN, executor=executor)
    assert [(each.epoch, each.executor) for each in decision.outbox.holders] == [(1, "one"), (2, "two"), (3, "one")]


@pytest.mark.parametrize(
    ("decision", "role", "actions"),
    [
        (half_applied(), "viewer", []),
        (half_applied(), "reviewer", ["retry"]),
        (half_applied(), "operator", ["retry", "cancel"]),
        (half_applied(SILENT), "operator", ["retry", "reconcile", "cancel"]),
        (exhausted(), "operator", ["cancel"]),
        (exhausted(), "admin", ["reopen", "cancel"]),
        (cancelled(half_applied()), "admin", ["compensate"]),
        (cancelled(decided()), "admin", []),
        (half_applied(APPLIED), "admin", ["compensate"]),
    ],
)
def test_next_actions_are_those_that_the_caller_can_take(decision, role, actions):
    assert decision.next_actions(actor(role)) == actions


@pytest.mark.parametrize(
    ("before", "step", "events"),
    [
        (None, lambda _: decided(), ["frozen"]),
        (decided(), claimed, []),
        (half_applied(), lambda decision: delivered(decision, DOWN), ["updated"]),
        (half_applied(), cancelled, ["cancel_requested", "updated"]),
        (exhausted(), lambda decision: progress.reopen(decision, NOW), ["reopened"]),
        (half_applied(), lambda decision: progress.replayed(decision, 0, receipt(2), NOW), ["replayed"]),
    ],
)
def test_each_step_is_announced_once(before, step, events):
    told = events_between(before, step(before), "ada", None)
    assert [each.type.removeprefix("decision.") for each in told] == events


@given(
    mode=st.sampled_from(["direct", "executor"]),
    history=st.lists(
        st.sampled_from([APPLIED, APPLIED, DOWN, SILENT, refused("degraded"), refused("stale"), "cancel"])
    ),
)
def test_in_any_history_changes_apply_in_order_and_a_final_decision_stays_as_it_is(mode, history):
    decision = decided(mode=mode)
    for happening in history:
        before = decision
        if happening == "cancel":
            decision = cancelled(decision)
        elif claimed(decision) is not decision:
            decision = delivered(decision, happening)
        graph, foundation = decision.changing
        assert graph.state == "applied" or foundation.effect == "not_committed"
        assert all(record.attempts <= limits.ATTEMPTS for record in decision.records)
        assert not before.final or decision.records == before.records
        assert not decision.final or decision.effect != "unknown"
