"""What Foundation could never apply is refused when it is filed, before any store has written its half."""

import pytest
from msgspec.structs import replace

from syncledger.authorities.foundation import rules
from syncledger.domain.values import fingerprint, frozen_json
from tests.support.project import memory, node, pointers

CONTENT = frozen_json(1)


def head(id, state):
    return {("p", id): rules.MemoryHead("p", id, "default", state, fingerprint(CONTENT), (), 1)} if state else {}


@pytest.mark.parametrize(
    ("state", "ops", "refused"),
    [
        (None, "create archive restore", []),
        (None, "create create", [1]),
        (None, "archive create", [0]),
        (None, "create activate", [1]),
        (None, "create restore", [1]),
        ("candidate", "activate archive", []),
        ("candidate", "archive", []),
        ("candidate", "restore", []),
        ("candidate", "activate activate", [1]),
        ("active", "restore archive", []),
        ("active", "archive archive", [1]),
        ("rejected", "archive", []),
        *((state, "activate", [0]) for state in ("active", "archived", "rejected")),
    ],
)
def test_operations_are_tried_from_every_state_that_lies_ahead(state, ops, refused):
    operations = [rules.Operation(op, "m", CONTENT) for op in ops.split()]
    assert list(rules.hopeless(operations, "p", "default", (), head("m", state))) == refused


def test_each_memory_may_need_another_state():
    operations = [rules.Operation("restore", "a", CONTENT), rules.Operation("archive", "b", CONTENT)]
    assert rules.hopeless(operations, "p", "default", (), head("a", "active") | head("b", "archived")) == {}


@pytest.mark.parametrize(
    ("fields", "reason"),
    [({"scope": "other"}, "scope_binding_mismatch"), ({"evidence_ids": ("e",)}, "evidence_binding_mismatch")],
)
def test_foundation_still_refuses_what_an_earlier_release_let_be_filed(fields, reason):
    heads = {key: replace(each, **fields) for key, each in head("m", "candidate").items()}
    _, refusals = rules.judge([rules.Operation("activate", "m", CONTENT)], "p", "default", (), heads)
    assert (refusals[0].state, refusals[0].reason) == ("stale", reason)


def test_filing_names_each_operation_that_could_never_apply(project):
    rumour = project.post("/evidence", {"content": "A rumour."}, by="proposer", expect=201)["id"]
    project.archive(project.candidate("gone"))
    refused = project.propose(
        node("a"),
        memory("activate", project.candidate()),
        memory("activate", project.candidate(scope="other")),
        memory("activate", project.candidate(evidence_ids=[rumour])),
        memory("activate", "gone"),
        memory("archive", "new"),
        memory("create", "new", content=1),
        memory("create", "new", content=2),
        expect="invalid_request",
    )
    assert pointers(refused) == [f"/changes/foundation/{index}" for index in (1, 2, 3, 4, 6)]
    words = "scope 'other'", "does not cite", "is archived", "only its first", "only its first"
    assert all(each in error["detail"] for each, error in zip(words, refused["errors"], strict=True))
    assert project.ids("/proposals") == []
