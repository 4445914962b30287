"""A memory's lifecycle, Foundation's own checks, and leases."""

from itertools import product

import pytest
from msgspec import Raw
from msgspec.structs import replace

from syncledger.authorities.foundation.leases import Lease, held_by_another
from syncledger.authorities.foundation.rules import MemoryHead, Operation, Registration, inverse, judge, standing
from syncledger.domain.decisions import Holder
from syncledger.domain.values import fingerprint

CONTENT = Raw(b'"Ada works at Acme."')
OPS = "create", "activate", "archive", "restore", "reject"
ALLOWED = {
    ("create", None): "active",
    ("activate", "candidate"): "active",
    ("archive", "active"): "archived",
    ("restore", "archived"): "active",
    ("restore", "rejected"): "active",
    ("reject", "candidate"): "rejected",
}


def memory(state, **differences):
    return state and replace(MemoryHead("p", "m", "default", state, fingerprint(CONTENT), ("e",), 1), **differences)


def operation(op, **fields):
    return Operation(op, "m", CONTENT, **fields)


def judged(stored, *operations):
    """The states that the memory goes through, and the reasons for refusing, by the operation's index."""
    moves, refusals = judge(operations, "p", "default", ("e", "f"), {("p", "m"): stored} if stored else {})
    assert {each.state for each in refusals.values()} <= {"stale"}
    return [each.after.state for each in moves], {index: each.reason for index, each in refusals.items()}


def reason(refusal):
    return refusal and (refusal.state, refusal.reason)


@pytest.mark.parametrize(("op", "state"), list(product(OPS, [None, "candidate", "active", "archived", "rejected"])))
def test_every_operation_on_every_state(op, state):
    if (op, state) in ALLOWED:
        expected = [ALLOWED[op, state]], {}
    else:  # a rejection has nothing to say about a memory that is no candidate
        expected = [], {} if op == "reject" else {0: "resource_compare_and_set_failed"}
    assert judged(memory(state), operation(op)) == expected


@pytest.mark.parametrize(
    ("differences", "why"),
    [
        ({"scope": "other"}, "scope_binding_mismatch"),
        ({"fingerprint": "sha256:other"}, "content_binding_mismatch"),
        ({"evidence_ids": ("e", "uncited")}, "evidence_binding_mismatch"),
    ],
)
def test_a_candidate_must_be_the_one_that_was_reviewed(differences, why):
    assert judged(memory("candidate", **differences), operation("activate")) == ([], {0: why})


def test_archiving_need_not_cite_the_memorys_evidence():
    assert judged(memory("active", evidence_ids=("uncited",)), operation("archive")) == (["archived"], {})


def test_a_rejection_leaves_another_scopes_candidate_alone():
    assert judged(memory("candidate", scope="other"), operation("reject")) == ([], {})


def test_each_operation_sees_those_before_it():
    found = judged(None, *map(operation, ["create", "archive", "archive", "restore"]))
    assert found == (["active", "archived", "active"], {2: "resource_compare_and_set_failed"})


def test_a_candidate_that_a_restore_lost_comes_back_from_the_decision():
    assert judged(None, operation("activate", scope="default", evidence_ids=("e",))) == (["candidate", "active"], {})


@pytest.mark.parametrize(("version", "states"), [(1, ["archived"]), (3, [])])
def test_a_compensation_applies_only_to_the_version_that_it_undoes(version, states):
    assert judged(memory("active", version=version), operation("archive", version=1))[0] == states


@pytest.mark.parametrize(
    ("done", "undo"),
    [
        (["create"], ["archive"]),
        (["activate"], ["archive"]),
        (["restore"], ["archive"]),
        (["archive"], ["restore"]),
        (["archive", "restore"], []),
        (["create", "archive"], []),
        (["archive", "restore", "archive"], ["restore"]),
    ],
)
def test_the_inverse_undoes_the_net_effect(done, undo):
    found = inverse(map(operation, done), {"m": 7})
    assert [(each.op, each.version) for each in found] == [(op, 7) for op in undo]


@pytest.mark.parametrize(
    ("registration", "refusal"),
    [
        (Registration("p", True, ("default",)), None),
        (None, ("degraded", "registration_inactive")),
        (Registration("p", False, ("default",)), ("degraded", "registration_inactive")),
        (Registration("p", True, ("other",)), ("degraded", "scope_not_registered")),
    ],
)
def test_a_missing_registration_can_be_mended_so_it_is_not_final(registration, refusal):
    assert reason(standing(registration, "default")) == refusal


@pytest.mark.parametrize(
    ("released", "step", "epoch", "refusal"),
    [
        (False, "change", 2, None),
        (False, "lease", 3, None),
        (False, "change", 1, ("degraded", "lease_taken_over")),
        (False, "lease", 1, ("degraded", "lease_taken_over")),
        (False, "release", 1, None),
        (True, "lease", 3, ("stale", "lease_released")),
    ],
)
def test_a_lease_turns_away_older_holders_and_late_requests(released, step, epoch, refusal):
    lease = Lease("p", "replay", (Holder(2, "two"),), released)
    assert reason(lease.refusal(step, Holder(epoch, "any"))) == refusal


def test_a_lease_lists_each_takeover_and_stays_released():
    one, two = Holder(1, "one"), Holder(2, "two")
    lease = Lease("p", "replay", (), False).after("lease", one).after("change", two).after("change", two)
    assert (lease.holders, lease.released) == ((one, two), False)
    assert lease.after("release", one).after("change", two) == replace(lease, released=True)


@pytest.mark.parametrize(
    ("holder", "refusal"), [(None, None), ("ours", None), ("other", ("degraded", "memory_leased"))]
)
def test_a_leased_memory_is_kept_from_other_decisions(holder, refusal):
    assert reason(held_by_another([memory("active"), memory("active", leased_by=holder)], "ours")) == refusal
