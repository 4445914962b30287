"""A decision for the Graph, Foundation as its own service, and the example's search index."""

import psycopg
import pytest

from tests.faults.scenes import arm, loop_kept_away
from tests.support.project import facts, node, pointers, record
from tests.support.remote import THREE, add, for_search, for_three, found, remove


def assert_applied_once(project, decision):
    assert decision["status"] == "applied"
    assert project.stores().transitions_of(decision) == (1, 1)
    assert found(project) == ["d"]  # a second effect would have been refused: the document exists


@pytest.mark.parametrize("store", THREE)
def test_it_recovers_from_an_outage_of_each_database(project, store):
    proposal = for_three(project)
    project.stack.proxies[store].cut()
    decision = project.approve(proposal, expect=202)
    assert decision["status"] == ("pending" if store == "graph" else f"applied_with_{store}_pending")
    assert facts(decision, store) == ("pending", "not_committed", 1)
    assert found(project) == []

    project.heal()
    assert project.recover(authority=store)["applied"] == 1
    assert_applied_once(project, project.decision(decision))


@pytest.mark.parametrize("how", ["stop", "kill", "pause"])
@pytest.mark.parametrize("store", THREE[1:])
def test_it_recovers_from_an_outage_of_each_service(project, store, how):
    proposal = for_three(project)
    with loop_kept_away(project):
        getattr(getattr(project.stack, f"{store}_service"), how)()
        decision = project.approve(proposal, expect=202)
        assert (decision["status"], decision["reason"]) == (f"applied_with_{store}_pending", f"{store}_sync_failed")
        sent = project.attempts(decision, store)[0]["outcome"] == "unknown"
        assert record(decision, store)["effect"] == ("unknown" if sent else "not_committed")
        assert how == "pause" or not sent

        project.heal()
        assert_applied_once(project, project.retry(decision))


@pytest.mark.parametrize("store", THREE[1:])
def test_a_service_that_dies_between_its_commit_and_its_answer_is_read_back(project, store):
    arm(project, store, "then", action=getattr(project.stack, f"{store}_service").kill)
    decision = project.approve(for_three(project), expect=202)
    assert facts(decision, store) == ("pending", "unknown", 1)

    project.heal()
    applied = project.until(decision, status="applied")
    assert facts(applied, store) == ("applied", "committed", 1)
    assert_applied_once(project, applied)


def test_an_archival_that_foundation_never_confirmed_is_not_denied(project):
    id = project.candidate()
    arm(project, "foundation", "lose_reply")
    assert "may have taken effect" in project.archive(id, expect="authority_unavailable")["detail"]
    project.stack.foundation_service.kill()
    assert "changed nothing" in project.archive(id, expect="authority_unavailable")["detail"]


def test_foundations_own_refusals_come_through(project):
    project.post("/memories", {"id": project.candidate(), "content": 2}, by="proposer", expect="memory_conflict")
    project.archive("absent", expect="not_found")
    assert pointers(project.get("/memories", cursor="?", expect=422)) == ["/query/cursor"]


def test_a_refusal_undoes_what_the_effect_wrote_and_spares_its_neighbours(project):
    changes = [add("a")], [add("b"), add("a")], [add("c")]
    proposals = [for_search(project, *each, ordering_keys={"search": []}) for each in changes]  # so in one batch
    decisions = [each["decision"] for each in project.approve_all(proposals)]
    assert [(each["status"], each["reason"]) for each in decisions] == [
        ("applied", None),
        ("stale", "document_exists"),
        ("applied", None),
    ]
    assert found(project) == ["a", "c"]


def test_changes_that_share_an_ordering_key_keep_their_order(project):
    keys = {"ordering_keys": {"search": ['d "1", {é}\\']}}
    proposals = for_search(project, add("d"), **keys), for_search(project, remove("d"), **keys)
    project.stack.proxies["search"].cut()
    first = project.approve(proposals[0], expect=202)
    project.heal()
    second = project.approve(proposals[1], expect=202)
    assert (record(second, "search")["blocked_by"], record(second, "search")["attempts"]) == (first["id"], 0)
    assert project.approve(for_search(project, add("other")))["status"] == "applied"

    project.retry(first)
    project.until(second, status="applied")
    assert found(project) == ["other"]


def test_changes_with_no_ordering_keys_keep_their_order_unless_they_opt_out(project):
    proposals = for_search(project, add("d")), for_search(project, remove("d"))
    assert proposals[0]["ordering_keys"] == {"search": ["*"]}
    project.stack.proxies["search"].cut()
    first = project.approve(proposals[0], expect=202)
    project.heal()
    second = project.approve(proposals[1], expect=202)
    assert (record(second, "search")["blocked_by"], record(second, "search")["attempts"]) == (first["id"], 0)
    assert project.approve(for_search(project, add("other"), ordering_keys={"search": []}))["status"] == "applied"

    project.retry(first)
    project.until(second, status="applied")
    assert found(project) == ["other"]


def test_a_change_is_shown_and_refreshed_as_it_was_filed(project):
    change, keys = {"z": ["\0", 2**63 - 1], "operations": None}, {"search": ["a:b"]}
    filed = project.propose(changes={"search": change}, ordering_keys=keys)
    refreshed = project.post(f"/proposals/{filed['id']}/refresh", by="proposer", expect=201)
    for proposal in (filed, project.get(f"/proposals/{refreshed['id']}")):
        assert (proposal["changes"], proposal["ordering_keys"]) == ({"search": change}, keys)
    assert refreshed["change_fingerprints"] == filed["change_fingerprints"]
    assert project.get(f"/proposals/{refreshed['id']}/preview")["further"] == {"search": change}


@pytest.mark.parametrize(
    ("fields", "pointer"),
    [
        ({"changes": {"other": [1]}}, "/changes/other"),
        ({"changes": {"a/b": [1]}}, "/changes/a~1b"),
        ({"changes": {"search": "text"}}, "/changes/search"),
        ({"changes": {"search": []}}, "/changes"),
        ({"changes": {"search": [1]}, "ordering_keys": {"search": ["\0"]}}, "/ordering_keys/search/0"),
        ({"changes": {"graph": [node("n")]}, "ordering_keys": {"graph": ["n"]}}, "/ordering_keys"),
    ],
)
def test_a_bad_change_is_refused_by_name(project, fields, pointer):
    assert pointers(project.propose(expect=422, **fields)) == [pointer]


def test_a_project_can_do_without_the_bundled_stores(new_project):
    project = new_project(authorities=["search"])
    project.heal()
    for store in THREE[:2]:
        project.stack.proxies[store].cut()
    decision = project.approve(for_search(project, add("d")))
    assert ([each["authority"] for each in decision["sync_records"]], decision["status"]) == (["search"], "applied")
    assert project.post("/audits", by="operator")["findings"] == []


def test_compensation_says_what_it_leaves(project):
    draft = project.act("compensate", project.approve(for_three(project)), expect=201)
    assert (draft["title"], list(draft["changes"])) == ("Compensate, except in search: A change", THREE[:2])

    alone = project.decision(project.approve(for_search(project, add("e"))))
    assert alone["next_actions"] == []
    assert "search cannot be inverted" in project.act("compensate", alone, expect="not_compensable")["detail"]


def test_repair_replays_what_a_restored_index_has_lost(project):
    for change in ([add("d", "Gone.")], [remove("d")], [add("d")]):
        project.approve(for_search(project, *change))
    with psycopg.connect(project.stack.store_urls["search"]) as connection:
        for table in ("documents", "syncledger_search.receipts"):
            connection.execute(f"DELETE FROM {table} WHERE project = %s", [project.id])

    repair = project.post("/audits", {"repair": True}, by="operator")
    assert [(each["kind"], each["authority"]) for each in repair["repaired"]] == [("receipt_lost", "search")] * 3
    assert (repair["findings"], found(project)) == ([], ["d"])


def test_an_executor_touches_nothing_until_every_store_is_up(new_project):
    project = new_project(authorities=THREE, policy={"mode": "executor"})
    project.stack.proxies["search"].cut()
    waiting, later = (project.approve(each, expect=202) for each in (for_three(project), project.proposal()))
    with project.stack.executing():
        project.until(later, status="applied")
        assert [each["attempts"] for each in project.decision(waiting)["sync_records"]] == [0, 0, 0]
        project.heal()
        assert_applied_once(project, project.until(waiting, final=True))


def test_attempts_go_on_above_the_highest_fence(project, stack, http):
    stack.proxies["search"].cut()
    decision = project.approve(for_search(project, add("d")), expect=202)
    project.heal()
    fence = {"project": project.id, "replay_id": decision["frozen"]["replay_id"], "attempt": 10**9}
    url, ours = stack.search_service.handle.url, {"Authorization": f"Bearer {stack.token}"}
    http.post(f"{url}/v1/settle", json={"items": [fence], "timeout": 1}, headers=ours).raise_for_status()
    assert facts(project.retry(decision, expect=202), "search") == ("pending", "not_committed", 2)
    assert record(project.retry(decision), "search")["receipt"]["attempt"] == 10**9 + 1
