"""Each row of the answer table."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.support.project import facts, memory, merge, node, record, review_of


def test_an_approval_reaches_both_stores(project):
    proposal = project.propose(node("ada"), memory("activate", project.candidate("m1")))
    decision = project.approve(proposal, reason="Matches the contract.")

    assert (decision["status"], decision["effect"], decision["final"]) == ("applied", "committed", True)
    frozen = decision["frozen"]
    assert (frozen["reviewer"], frozen["reason"], frozen["policy_revision"]) == ("reviewer", "Matches the contract.", 1)
    assert (frozen["proposal_fingerprint"], frozen["baseline"]) == (proposal["fingerprint"], proposal["baseline"])
    assert record(decision, "graph")["receipt"]["result"] == {"revision": 1}
    steps = [(each["from"], each["to"], each["replay_id"]) for each in project.memory("m1")["transitions"]]
    assert steps == [(None, "candidate", None), ("candidate", "active", frozen["replay_id"])]
    decided = project.get(f"/proposals/{proposal['id']}")
    assert (decided["status"], decided["decision_id"]) == ("decided", decision["id"])


def test_a_client_can_recompute_the_fingerprint(project):
    decision = project.approve(project.proposal(title="由…组成"), reason='nul \0, "quote", \x7f, \u2028, 😀')
    text = json.dumps(project.decision(decision)["frozen"], sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    assert decision["fingerprint"] == "sha256:" + hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE ledger.decisions SET verdict = 'reject'",
        "DELETE FROM ledger.decisions",
        "TRUNCATE ledger.decisions CASCADE",
        "UPDATE ledger.changes SET body = '{}'",
        "UPDATE ledger.proposals SET title = '1'",
        "UPDATE ledger.evidence SET content = '1'",
        "DELETE FROM ledger.events",
    ],
)
def test_the_database_refuses_to_change_what_is_frozen(project, statement):
    project.approve(project.proposal())
    with psycopg.connect(project.stack.store_urls["ledger"]) as ledger, pytest.raises(psycopg.errors.RestrictViolation):
        ledger.execute(statement)


def test_an_authority_with_no_change_is_skipped(project):
    assert facts(project.apply(node("a")), "foundation") == ("skipped", "not_committed", 0)
    only_memory = project.apply(memory("create", "m", content=None))
    assert (facts(only_memory, "graph"), only_memory["effect"]) == (("skipped", "not_committed", 0), "committed")
    assert project.get("/graphs/default")["revision"] == 1


def test_a_rejection_rejects_only_candidates_that_nobody_else_proposes(project):
    alone, shared, archived = (project.candidate() for _ in range(3))
    proposal = project.propose(node("never"), *(memory("activate", id) for id in (alone, shared, archived)))
    other = project.propose(memory("activate", shared))
    project.archive(archived)

    decision = project.reject(proposal)
    assert (decision["status"], facts(decision, "graph")) == ("rejected", ("skipped", "not_committed", 0))
    assert [project.memory(id)["state"] for id in (alone, shared, archived)] == ["rejected", "candidate", "archived"]
    assert project.get("/graphs/default")["revision"] == 0
    project.reject(other)
    assert project.memory(shared)["state"] == "rejected"


def test_the_last_rejection_in_a_batch_rejects_a_shared_candidate(project):
    shared = project.candidate()
    results = project.approve_all([project.propose(memory("activate", shared)) for _ in range(3)], verdict="reject")
    assert [record(each["decision"], "foundation")["state"] for each in results] == ["skipped", "skipped", "applied"]


def test_a_rejection_with_nothing_to_reject_skips_every_record(project):
    decision = project.reject(project.proposal())
    assert [each["state"] for each in decision["sync_records"]] == ["skipped", "skipped"]
    assert project.retry(decision)["status"] == "rejected"


def test_the_same_review_again_returns_the_same_decision(project):
    proposal = project.proposal()
    assert project.approve(proposal) == project.approve(proposal, expect=200)


@pytest.mark.parametrize("other", [{"verdict": "reject"}, {"reason": "Other."}, {"by": "admin"}])
def test_another_review_is_a_conflict(project, other):
    proposal = project.proposal()
    decision = project.approve(proposal)
    assert project.approve(proposal, expect="decision_conflict", **other)["decision_id"] == decision["id"]


def test_when_approve_races_reject_one_wins(project):
    with ThreadPoolExecutor(2) as threads:
        for proposal in [project.proposal() for _ in range(10)]:
            racing = [threads.submit(project.approve, proposal, None, verdict=each) for each in ("approve", "reject")]
            answers = {str(each.result()["status"]) for each in racing}
            assert answers in ({"applied", "409"}, {"rejected", "409"})


def test_a_wrong_fingerprint_records_nothing(project):
    proposal = project.proposal()
    project.approve(proposal | {"fingerprint": "sha256:" + "0" * 64}, expect="proposal_fingerprint_mismatch")
    assert project.ids("/decisions") == []
    assert project.approve(proposal)["status"] == "applied"


def test_a_moved_baseline_is_kept_as_a_stale_decision(project):
    first, second = (project.propose(merge("ada", age=age), memory("create", f"m{age}", content=1)) for age in (1, 2))
    project.approve(first)

    problem = project.approve(second, expect="graph_baseline_changed")
    assert "'age'" in problem["detail"]
    stale = project.decision({"id": problem["decision_id"]})
    assert (stale["status"], stale["effect"], stale["next_actions"]) == (
        "stale",
        "not_committed",
        ["cancel", "refresh"],
    )
    assert facts(stale, "foundation") == ("skipped", "not_committed", 0)
    project.memory("m2", expect=404)
    assert project.approve(second, expect=412) == problem
    project.retry(stale, expect="not_retryable")

    project.approve(project.post(f"/proposals/{second['id']}/refresh", by="reviewer", expect=201))
    assert project.node("ada")["properties"] == {"age": 2}


def test_withdrawn_evidence_makes_an_approval_stale(project):
    proposal, other = project.proposal(), project.proposal()
    project.post(f"/evidence/{project.evidence_id}/withdraw", {"reason": "Forged."}, by="reviewer")

    assert [each["reason"] for each in project.get(f"/proposals/{proposal['id']}/preview")["stale"]] == [
        "evidence_withdrawn"
    ]
    stale = project.decision({"id": project.approve(proposal, expect="evidence_withdrawn")["decision_id"]})
    assert (stale["status"], facts(stale, "graph")) == ("stale", ("stale", "not_committed", 0))
    assert project.reject(other)["status"] == "rejected"
    project.proposal(expect="invalid_request")


@pytest.mark.parametrize(
    ("registration", "reason"),
    [({"active": False}, "registration_inactive"), ({"scopes": ["x"]}, "scope_not_registered")],
)
def test_a_refused_standing_is_degraded_until_it_is_fixed(project, registration, reason):
    proposal = project.proposal()
    project.register(**registration)
    decision = project.approve(proposal, expect=202)
    assert (decision["status"], decision["reason"]) == ("applied_with_foundation_degraded", reason)

    project.register()
    assert facts(project.retry(decision), "foundation") == ("applied", "committed", 2)


def test_a_memory_archived_since_is_stale_and_takes_its_neighbours_with_it(project):
    ids = [project.candidate() for _ in range(3)]
    proposal = project.propose(node("a"), *(memory("activate", id) for id in ids))
    project.archive(ids[1])

    decision = project.approve(proposal, expect=202)
    assert (decision["status"], decision["reason"]) == (
        "stale",
        "resource_compare_and_set_failed",
    )
    refused = record(decision, "foundation")
    assert (refused["receipt"]["persisted"], refused["effect"]) == (False, "not_committed")
    assert f"operation 2 (activate '{ids[1]}')" in refused["detail"]
    assert [project.memory(id)["state"] for id in ids] == ["candidate", "archived", "candidate"]
    project.retry(decision, expect="not_retryable")


def test_a_taken_replay_id_is_a_conflict(project):
    proposal = project.proposal()
    project.register(active=False)
    decision = project.approve(proposal, expect=202)
    project.register()
    receipt = record(decision, "graph")["receipt"] | {"decision_fingerprint": "sha256:other"}
    with psycopg.connect(project.stack.store_urls["foundation"], autocommit=True) as foundation:
        plant = "UPDATE foundation.receipts SET receipt = %s WHERE project = %s"
        foundation.execute(plant, [json.dumps(receipt), project.id])
        conflict = project.retry(decision, expect=202)
        findings = project.post("/audits", by="operator")["findings"]
        foundation.execute(plant, [None, project.id])

    assert (conflict["status"], conflict["reason"]) == ("applied_with_foundation_conflict", "replay_id_taken")
    assert [each["kind"] for each in findings] == ["receipt_mismatch"]
    project.retry(decision, expect="not_retryable")


def test_nobody_applies_a_proposal_directly(project):
    project.post(f"/proposals/{project.proposal()['id']}/apply", by="instance", expect="direct_apply_forbidden")
    assert project.get("/graphs/default")["revision"] == 0


def test_an_author_may_not_approve_unless_the_policy_allows_it(project):
    proposal = project.proposal(by="admin")
    project.approve(proposal, by="admin", expect="self_review_forbidden")
    refreshed = project.post(f"/proposals/{proposal['id']}/refresh", by="reviewer", expect=201)
    project.approve(refreshed, by="admin", expect="self_review_forbidden")

    project.put("", {"policy": {"allow_self_review": True}})
    assert project.approve(refreshed, by="admin")["frozen"]["policy_revision"] == 2


def test_a_batch_answers_item_by_item(project):
    good, clashing, mistaken = project.propose(node("a", v=1)), project.propose(node("a", v=2)), project.proposal()
    unknown = good | {"id": "00000000-0000-7000-8000-000000000000"}
    results = project.approve_all([good, clashing, mistaken | {"fingerprint": "x"}, unknown, good, project.proposal()])
    assert [each["http_status"] for each in results] == [201, 412, 412, 404, 200, 201]
    assert results[4]["decision"] == results[0]["decision"]


def test_a_batch_is_applied_in_order_across_its_parts(project):
    proposals = [project.propose(node(f"n{n}", text="x" * 500_000 * (n == 70))) for n in range(160)]
    revisions = [
        record(each["decision"], "graph")["receipt"]["result"]["revision"] for each in project.approve_all(proposals)
    ]
    assert revisions == list(range(1, 161))


def test_a_batch_of_large_proposals_is_worked_through(project):
    results = project.approve_all([project.propose(node(f"n{n}", text=f"{n}" * 3_000_000)) for n in range(5)])
    assert [each["decision"]["status"] for each in results] == ["applied"] * 5


def test_concurrent_reviews_of_one_proposal_make_one_decision(project):
    proposal = project.proposal()
    path = f"/proposals/{proposal['id']}/decision"
    with ThreadPoolExecutor(12) as threads:
        answers = list(
            threads.map(lambda _: project.request("POST", path, review_of(proposal), by="reviewer"), range(12))
        )
    assert [each.status_code for each in answers].count(201) == 1
    assert len({each.json()["id"] for each in answers}) == 1
    assert project.stores().transitions_of(answers[0].json()) == (1, 1)


def test_a_project_chooses_its_authorities_and_their_order(new_project):
    graph_only = new_project(authorities=["graph"])
    graph_only.proposal(expect="invalid_request")
    assert [each["authority"] for each in graph_only.apply(node("a"))["sync_records"]] == ["graph"]
    graph_only.put("", {"authorities": ["graph", "foundation"]})
    graph_only.approve(graph_only.proposal())

    turned = new_project(authorities=["foundation", "graph"])
    proposal = turned.proposal()
    turned.register(active=False)
    decision = turned.approve(proposal, expect=202)
    assert (decision["status"], facts(decision, "graph")) == ("degraded", ("pending", "not_committed", 0))
    turned.register()
    assert turned.retry(decision)["status"] == "applied"


def test_decisions_are_listed_by_each_filter(project):
    other = project.post("/evidence", {"content": 2}, by="proposer", expect=201)["id"]
    applied = project.apply(memory("activate", project.candidate("m1")))["id"]
    rejected = project.reject(project.proposal(evidence_ids=[other]))["id"]
    project.register(active=False)
    degraded = project.approve(project.proposal(), expect=202)["id"]

    assert project.ids("/decisions", limit=2) == [applied, rejected, degraded]
    assert project.ids("/decisions", limit=1, order="desc") == [degraded, rejected, applied]
    assert project.ids("/decisions", status="applied") == project.ids("/decisions", memory_id="m1") == [applied]
    assert project.ids("/decisions", state="rejected") == project.ids("/decisions", evidence_id=other) == [rejected]
    assert project.ids("/decisions", status="applied_with_foundation_degraded") == [degraded]
    assert project.ids("/decisions", needs_attention=True, exhausted=False) == [degraded]
    assert project.ids("/decisions", state="applied", evidence_id=other) == []
    summary = project.get("")
    assert summary["backlog"] == {"pending": 0, "degraded": 1, "stale": 0, "conflict": 0}
    assert summary["oldest_age_seconds"] is not None


def test_a_page_of_large_decisions_is_cut_by_size_and_misses_none(project):
    proposals = [project.proposal() for _ in range(220)]
    items = [review_of(each, "reject", "\U0001f914" * 10_000) | {"proposal_id": each["id"]} for each in proposals]
    answers = project.post("/decisions", {"items": items}, by="reviewer")["items"]
    page = project.get("/decisions", limit=1000)
    assert 200 < len(page["items"]) < 220
    rest = project.get("/decisions", limit=1000, cursor=page["next_cursor"])
    assert [each["id"] for each in page["items"] + rest["items"]] == [each["decision"]["id"] for each in answers]


def test_a_page_of_decisions_counts_what_it_shows_and_nothing_else(project):
    for n in range(4):
        project.apply(node(f"big{n}", text="x" * 3_000_000))
    assert len(project.get("/decisions")["items"]) == 4
    for answer in project.approve_all([project.proposal(scope="unregistered") for _ in range(210)]):
        project.post(f"/decisions/{answer['decision']['id']}/cancel", {"reason": "\U0001f914" * 10_000}, by="operator")
    assert 150 < len(project.get("/decisions", limit=1000)["items"]) < 214


def test_a_page_of_decisions_counts_ordering_keys_as_they_are_loaded(project):
    """These compress to a fiftieth in the ledger."""
    for batch in range(5):
        project.apply(*(memory("create", f"{batch}-{n}".rjust(500, "m"), content=n) for n in range(4500)))
    assert len(project.get("/decisions")["items"]) == 4
