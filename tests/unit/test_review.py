"""Who may decide a proposal, and what a verdict freezes."""

import dataclasses
import hashlib

import pytest
from msgspec.structs import replace

from syncledger.domain.access import ALL_PROJECTS, Caller, Role
from syncledger.domain.frozen import read_frozen
from syncledger.domain.problems import Forbidden, NotFound
from syncledger.domain.proposals import Baseline, Change, seal
from syncledger.domain.review import failed_precondition, freeze, objection
from tests.unit.builders import CHANGES, DRAFT, NOW, actor, case, decided, delivered, refused, review_of, states


def code(problem):
    return problem and problem.code


def test_a_review_must_name_the_proposal_as_it_is():
    review = review_of(filed := case())
    assert objection(review, filed, None) is None
    other = dataclasses.replace(review, proposal_fingerprint="sha256:other")
    assert code(objection(other, filed, None)) == "proposal_fingerprint_mismatch"


@pytest.mark.parametrize("status", ["superseded", "withdrawn"])
def test_a_closed_proposal_cannot_be_decided(status):
    filed = case()
    closed = replace(filed, proposal=replace(filed.proposal, status=status))
    assert code(objection(review_of(filed), closed, None)) == "proposal_closed"


@pytest.mark.parametrize(
    ("verdict", "allowed", "problem"),
    [("approve", False, "self_review_forbidden"), ("approve", True, None), ("reject", False, None)],
)
def test_an_author_approves_only_if_the_policy_says_so(verdict, allowed, problem):
    filed = case(allow_self_review=allowed)
    assert code(objection(review_of(filed, verdict, by=DRAFT.author), filed, None)) == problem


@pytest.mark.parametrize("difference", [{}, {"verdict": "reject"}, {"reason": "Other."}, {"by": "bob"}])
def test_only_the_very_same_review_may_be_repeated(difference):
    filed = case()
    earlier = freeze(review_of(filed), filed, CHANGES, {}, 1, NOW)
    found = objection(review_of(filed, **difference), filed, earlier)
    assert code(found) == ("decision_conflict" if difference else None)


def test_the_fingerprint_is_the_hash_of_what_was_frozen():
    decision = decided()
    assert decision.fingerprint == "sha256:" + hashlib.sha256(decision.frozen).hexdigest()
    frozen = read_frozen(decision.frozen)
    assert (frozen.reviewer, frozen.verdict, frozen.decided_at) == ("ada", "approve", "2030-01-01T00:00:00Z")
    assert frozen.change_fingerprints == {name: change.fingerprint for name, change in CHANGES.items()}


def test_a_proposal_decided_twice_keeps_its_replay_id_so_that_a_store_sees_the_clash():
    filed = case()
    first, second = (freeze(review_of(filed), filed, CHANGES, {}, 1, NOW) for _ in range(2))
    assert first.replay_id == second.replay_id != decided().replay_id
    assert first.fingerprint != second.fingerprint


@pytest.mark.parametrize(
    ("mode", "stores", "owed"),
    [
        ("direct", ["foundation", "graph"], ["graph change", "foundation change"]),
        ("direct", ["foundation"], ["foundation change"]),
        ("direct", ["search", "graph"], ["graph change", "search change"]),
        ("executor", ["graph"], ["graph change"]),
        ("executor", ["foundation"], ["foundation change"]),
        (
            "executor",
            ["graph", "foundation"],
            ["foundation lease", "graph change", "foundation change", "foundation release"],
        ),
    ],
)
def test_the_steps_and_their_order(mode, stores, owed):
    decision = decided({name: Change.of({}, name) for name in stores}, mode=mode)
    assert [f"{each.authority} {each.step}" for each in decision.records if each.owed] == owed
    assert (decision.outbox is not None) == (mode == "executor")


def test_a_lease_and_its_release_have_replay_ids_of_their_own():
    decision = decided(mode="executor")
    lease, graph, foundation, release = map(decision.replay_id_of, decision.records)
    assert graph == foundation == decision.replay_id
    assert len({lease, graph, release}) == 3


def test_a_rejection_with_nothing_to_write_is_final_at_once():
    decision = decided({}, "reject")
    assert (decision.status, decision.final, decision.compensable) == ("rejected", True, False)


@pytest.mark.parametrize("mode", ["direct", "executor"])
def test_withdrawn_evidence_ends_an_approval_before_any_store_is_written(mode):
    decision = decided(evidence_withdrawn=True, mode=mode)
    assert (decision.status, decision.final, set(states(decision)[1:])) == ("stale", True, {"skipped"})
    assert code(failed_precondition(decision)) == "evidence_withdrawn"


def test_other_refusals_are_results_and_not_problems():
    assert failed_precondition(delivered(decided(), refused("stale"))) is None


def test_a_change_is_known_by_its_content_whatever_the_order_of_its_keys():
    first, second = Change.of({"a": 1, "b": 2}, "graph", ["y", "x", "y"]), Change.of({"b": 2, "a": 1}, "graph")
    assert first.fingerprint == second.fingerprint != Change.of({"a": 1.0, "b": 2}, "graph").fingerprint
    assert first.ordering_keys == ("graph:x", "graph:y")


def test_a_proposal_names_what_it_rests_on_and_what_it_must_wait_for():
    first, second = (seal(DRAFT, [evidence], Baseline(1, "b"), CHANGES) for evidence in ("sha256:1", "sha256:2"))
    assert first.evidence_fingerprint != second.evidence_fingerprint
    assert first.keys_of("foundation") == ("foundation:x",)


@pytest.mark.parametrize("held", Role)
@pytest.mark.parametrize("needed", Role)
def test_a_role_gives_itself_and_reading_and_admin_gives_all(held, needed):
    if held in (needed, Role.ADMIN) or needed is Role.VIEWER:
        actor(held).require(needed)
    else:
        with pytest.raises(Forbidden, match=needed):
            actor(held).require(needed)


def test_a_project_is_hidden_from_a_caller_with_no_role_in_it():
    with pytest.raises(NotFound):
        Caller("ada", "key", {"other": frozenset({Role.ADMIN})}).within("p")


def test_roles_for_all_projects_add_to_those_of_one():
    caller = Caller("ada", "key", {"p": frozenset({Role.REVIEWER}), ALL_PROJECTS: frozenset({Role.OPERATOR})})
    assert (caller.within("p").roles, caller.within("q").roles) == ({Role.REVIEWER, Role.OPERATOR}, {Role.OPERATOR})
