"""Evidence, memories and proposals before review."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.project import memory, merge, node, pointers

UNKNOWN_ID = "00000000-0000-7000-8000-000000000000"


def test_evidence_is_read_back_and_withdrawn_once(project):
    filed = project.post("/evidence", {"content": {"page": 3}, "source": "a.pdf"}, by="proposer", expect=201)
    assert project.get(f"/evidence/{filed['id']}") == filed
    first, second = (project.post(f"/evidence/{filed['id']}/withdraw", {"reason": why}, by="reviewer") for why in "ab")
    assert first == second == filed | {"withdrawal": first["withdrawal"]}
    assert project.ids("/evidence") == [project.evidence_id, filed["id"]]
    project.get(f"/evidence/{UNKNOWN_ID}", expect=404)


def test_a_memory_never_changes(project):
    project.candidate("m1", content="one")
    project.candidate("m1", content="one")
    project.post("/memories", {"id": "m1", "content": "two"}, by="proposer", expect="memory_conflict")
    assert (project.memory("m1")["content"], len(project.memory("m1")["transitions"])) == ("one", 1)


def test_racing_to_file_one_memory_files_it_once(project):
    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(project.candidate, ["m1"] * 8)) == {"m1"}
    assert len(project.memory("m1")["transitions"]) == 1


def test_a_memory_goes_through_its_lifecycle(project):
    project.reject(project.propose(memory("activate", project.candidate("m1"))))
    project.apply(memory("restore", "m1"))
    project.apply(memory("archive", "m1"), memory("restore", "m1"))
    assert project.archive("m1") == project.archive("m1")
    states = [each["to"] for each in project.memory("m1")["transitions"]]
    assert states == ["candidate", "rejected", "active", "archived", "active", "archived"]
    project.archive("nobody", expect=404)


def test_creating_a_memory_that_exists_is_stale(project):
    decision = project.approve(project.propose(memory("create", project.candidate(), content="other")), expect=202)
    assert decision["reason"] == "resource_compare_and_set_failed"


def test_memories_are_listed_by_state_and_scope(project):
    project.candidate("a"), project.candidate("b", scope="team"), project.apply(memory("create", "c", content=1))
    assert project.ids("/memories", limit=2) == ["a", "b", "c"]
    assert project.ids("/memories", state="candidate") == ["a", "b"]
    assert project.ids("/memories", state="candidate", scope="default") == ["a"]


def test_a_proposal_holds_the_content_of_the_memories_that_it_names(project):
    proposal = project.propose(memory("activate", project.candidate("m1", content={"k": [1]})))
    assert proposal["changes"]["foundation"][0]["content"] == {"k": [1]}
    assert project.get(f"/proposals/{proposal['id']}") == proposal
    (move,) = project.get(f"/proposals/{proposal['id']}/preview")["memories"]
    assert (move["before"], move["after"]) == ("candidate", "active")


def test_unknown_memories_and_evidence_are_named(project):
    assert pointers(project.propose(memory("activate", "nobody"), expect=422)) == ["/changes/foundation/0/memory_id"]
    assert pointers(project.proposal(evidence_ids=[project.evidence_id, UNKNOWN_ID], expect=422)) == ["/evidence_ids/1"]
    body = {"id": "m", "content": 1, "evidence_ids": [UNKNOWN_ID]}
    assert pointers(project.post("/memories", body, by="proposer", expect=422)) == ["/evidence_ids/0"]
    assert project.ids("/proposals") == project.ids("/memories") == []


def test_a_refresh_supersedes_an_open_original(project):
    original = project.propose(merge("a", x=1))
    project.apply(merge("a", x=2))
    refreshed = project.post(f"/proposals/{original['id']}/refresh", by="proposer", expect=201)

    assert (refreshed["changes"], refreshed["refreshes"]) == (original["changes"], original["id"])
    assert refreshed["baseline"]["revision"] == 1
    assert project.get(f"/proposals/{original['id']}")["superseded_by"] == refreshed["id"]
    assert (project.ids("/proposals", status="open"), project.get("")["open_proposals"]) == ([refreshed["id"]], 1)
    project.approve(original, expect="proposal_closed")
    project.approve(refreshed)


def test_only_its_author_or_a_reviewer_withdraws_a_proposal(project):
    proposal = project.propose(memory("activate", project.candidate("m1")), by="admin")
    path, body = f"/proposals/{proposal['id']}", {"reason": "Wrong."}
    project.post(path + "/withdraw", body, by="proposer", expect="forbidden")
    project.post(path + "/refresh", by="proposer", expect="forbidden")

    assert project.post(path + "/withdraw", body, by="reviewer")["status"] == "withdrawn"
    project.approve(proposal, expect="proposal_closed")
    assert project.memory("m1")["state"] == "candidate"
    decided = project.apply(node("a"))["frozen"]["proposal_id"]
    project.post(f"/proposals/{decided}/withdraw", body, by="proposer", expect="proposal_closed")


def creating_requests(project):
    proposal = {"evidence_ids": [project.evidence_id], "changes": {"graph": [node("a")]}}
    return {
        "/evidence": ({"content": 1}, {"content": 2}),
        "/memories": ({"id": "a", "content": 1}, {"id": "b", "content": 1}),
        "/proposals": (proposal, proposal | {"title": "Other"}),
        "/keys": ({"subject": "a", "roles": ["viewer"]}, {"subject": "b", "roles": ["viewer"]}),
    }


@pytest.mark.parametrize("path", ["/evidence", "/memories", "/proposals", "/keys"])
def test_an_idempotency_key_creates_once(project, path):
    body, other = creating_requests(project)[path]
    once = {"by": "admin", "headers": {"Idempotency-Key": "k1"}}
    before = project.ids(path, by="admin")
    with ThreadPoolExecutor(6) as threads:
        answers = list(threads.map(lambda _: project.post(path, body, expect=201, **once), range(6)))
    project.post(path, other, expect="idempotency_key_reused", **once)

    assert set(project.ids(path, by="admin")) - set(before) == {each["id"] for each in answers} == {answers[0]["id"]}
    assert sum(bool(each.get("key")) for each in answers) == (path == "/keys")
    assert project.post(path, other, expect=201, **once | {"by": "instance", "headers": {"Idempotency-Key": "k2"}})


def test_an_idempotency_key_belongs_to_one_subject(project):
    headers = {"Idempotency-Key": "k1"}
    ids = {
        project.post("/evidence", {"content": 1}, by=by, headers=headers, expect=201)["id"]
        for by in ("proposer", "admin")
    }
    assert len(ids) == 2


def test_the_evidence_that_each_new_memory_keeps_counts_towards_the_limit(project):
    cited = [project.post("/evidence", {"content": n}, by="proposer", expect=201)["id"] for n in range(50)]
    memories = [memory("create", f"m{n}", content=1) for n in range(10_000)]
    refused = project.propose(*memories, evidence_ids=cited, expect="invalid_request")
    assert pointers(refused) == ["/changes/foundation"]
    project.propose(*memories, evidence_ids=cited[:40])
