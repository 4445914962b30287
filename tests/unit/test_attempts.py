"""What a claim, an answer and a read-back do to one sync record."""

import pytest
from msgspec.structs import replace

from syncledger.domain import limits
from syncledger.domain.attempts import cancel, claim, conclude, read_back, skip
from syncledger.domain.outcomes import Confirmed, Fenced, NotSent
from syncledger.domain.records import SyncRecord
from tests.unit.builders import APPLIED, DOWN, NOW, SILENT, UNTIL, receipt, refused

NEW = SyncRecord(id="r", position=0, authority="foundation", change_fingerprint="sha256:change")


def claimed(record=NEW):
    return claim(record, "ada", NOW, UNTIL)


def after(*outcomes, record=NEW):
    for outcome in outcomes:
        record = conclude(mine := claimed(record), mine, outcome, NOW)
    return record


def read(record, outcome):
    return read_back(record, "sha256:ours", outcome, NOW)


def facts(record):
    return record.state, record.effect, record.attempts


def test_a_claim_spends_an_attempt_before_anything_is_sent():
    assert (facts(NEW), facts(claimed())) == (("pending", "not_committed", 0), ("pending", "unknown", 1))


def test_a_claim_keeps_others_out_until_it_expires():
    assert (claimed().claimable(NOW), claimed().why(NOW)) == (False, "attempt_in_flight")
    assert (claimed().claimable(UNTIL), claimed().why(UNTIL)) == (True, "attempt_interrupted")


def test_an_attempt_is_numbered_above_the_fence():
    assert claimed(replace(NEW, fence=7)).last_number == 8


@pytest.mark.parametrize(
    ("outcome", "state", "effect", "reason", "invocation"),
    [
        (APPLIED, "applied", "committed", None, "answered"),
        (refused("stale"), "stale", "not_committed", "found_stale", "answered"),
        (refused("degraded"), "degraded", "not_committed", "found_degraded", "answered"),
        (refused("conflict"), "conflict", "not_committed", "found_conflict", "answered"),
        (Fenced(1), "pending", "not_committed", "foundation_sync_failed", "answered"),
        (DOWN, "pending", "not_committed", "foundation_sync_failed", "not_sent"),
        (NotSent("No.", standing="turned_away"), "degraded", "not_committed", "turned_away", "not_sent"),
        (SILENT, "pending", "unknown", "foundation_sync_failed", "unanswered"),
    ],
)
def test_each_outcome_is_recorded_as_what_it_proves(outcome, state, effect, reason, invocation):
    record = after(outcome)
    assert (facts(record), record.reason, record.claimed_until) == ((state, effect, 1), reason, None)
    assert record.history[-1].invocation_state == invocation


def test_an_attempt_whose_turn_never_came_is_given_back():
    assert after(None) == NEW


@pytest.mark.parametrize(
    ("then", "effect"),
    [(DOWN, "unknown"), (SILENT, "unknown"), (Fenced(2), "not_committed"), (refused("stale", 2), "not_committed")],
)
def test_only_a_fence_ends_the_doubt_about_an_earlier_attempt(then, effect):
    assert after(SILENT, then).effect == effect


def test_a_claim_that_is_taken_over_leaves_its_attempt_in_doubt():
    record = after(DOWN, record=claimed())
    assert [each.invocation_state for each in record.history] == ["interrupted", "not_sent"]
    assert record.effect == "unknown"


@pytest.mark.parametrize("outcome", [DOWN, SILENT, refused("stale"), Fenced(1), None])
def test_a_worker_that_lost_its_claim_reports_nothing(outcome):
    first = claimed()
    assert conclude(second := claimed(first), first, outcome, NOW) == second


def test_but_its_receipt_counts():
    first = claimed()
    record = conclude(claimed(first), first, APPLIED, NOW)
    assert (facts(record), record.receipt, record.claimed_until) == (("applied", "committed", 2), receipt(), None)


def test_the_first_receipt_is_kept():
    assert conclude(after(APPLIED), claimed(), Confirmed(receipt(2)), NOW).receipt == receipt(1)


def test_a_read_back_says_which_attempt_landed():
    record = read(after(SILENT, SILENT), Confirmed(receipt(attempt=1)))
    assert facts(record) == ("applied", "committed", 2)
    assert [each.readback for each in record.history] == ["committed", "not_committed"]


def test_a_receipt_for_other_content_is_a_conflict():
    record = read(after(SILENT), Confirmed(receipt(fingerprint="sha256:other")))
    assert (facts(record), record.reason, record.receipt) == (("conflict", "not_committed", 1), "replay_id_taken", None)


@pytest.mark.parametrize(("fence", "effect"), [(1, "unknown"), (2, "not_committed"), (3, "not_committed")])
def test_a_fence_settles_only_if_it_covers_the_last_attempt(fence, effect):
    assert read(after(SILENT, SILENT), Fenced(fence)).effect == effect


@pytest.mark.parametrize("outcome", [DOWN, SILENT])
def test_a_read_back_that_fails_proves_nothing(outcome):
    assert read(after(SILENT), outcome) == after(SILENT)


def test_a_fence_never_undoes_a_receipt():
    assert read(after(APPLIED), Fenced(9)) == after(APPLIED)


def test_a_restored_ledger_learns_that_what_it_cancelled_had_applied():
    assert read(cancel(NEW), APPLIED).state == "applied"


def test_a_record_is_exhausted_by_its_last_failure():
    assert not after(*[DOWN] * (limits.ATTEMPTS - 1)).exhausted
    record = after(*[DOWN] * limits.ATTEMPTS)
    assert (record.exhausted, record.claimable(UNTIL)) == (True, False)


def test_a_last_attempt_that_may_have_landed_is_not_a_failure():
    record = after(*[DOWN] * (limits.ATTEMPTS - 1), SILENT)
    assert (record.spent, record.exhausted) == (True, False)


def test_a_release_never_runs_out_and_its_history_stays_short():
    record = after(*[DOWN] * 20, record=replace(NEW, step="release"))
    assert (record.claimable(NOW), record.attempts, record.last_number) == (True, limits.ATTEMPTS, 20)


def test_a_skipped_record_gets_its_attempt_back():
    assert facts(skip(claimed())) == ("skipped", "not_committed", 0)


@pytest.mark.parametrize("move", [cancel, skip])
def test_what_was_applied_cannot_be_called_anything_else(move):
    with pytest.raises(AssertionError):
        move(after(APPLIED))
