"""A store or the ledger loses commits, and nobody tells the service."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest

from tests.commands.terminal import run
from tests.console.visitors import Visitor, panel
from tests.faults.scenes import PATIENT, held_on_the_way, locked
from tests.faults.setbacks import SETBACKS, promoted_standby, restored_files
from tests.support.project import Project, facts, memory, merge, node, record
from tests.support.remote import THREE, HttpStack, add, for_search, found
from tests.support.stack import Stack
from tests.support.standby import query
from tests.support.stranger import NAME, TOKEN, Stranger
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def stack():
    """Its own, since a restore takes every project in the cluster back."""
    with Stack() as stack:
        yield stack


@pytest.fixture
def bereft(stack, http):
    """For tests that end with a loss that cannot be mended, where the invariants cannot hold."""
    return Project(stack, http)


def kinds(findings):
    return Counter(each["kind"] for each in findings)


def forget(project, store, *tables, where="true"):
    """The Graph and the search index share the ledger's cluster, so they go back by hand."""
    with psycopg.connect(project.stack.store_urls[store]) as connection:
        for table in tables:
            connection.execute(f"DELETE FROM {table} WHERE project = %s AND {where}", [project.id])


def gauge(project, line):
    text = project.http.get(
        f"{project.url}/metrics", headers={"Authorization": f"Bearer {project.keys['instance']}"}
    ).text
    return next(float(each.split()[-1]) for each in text.splitlines() if each.startswith(line))


@pytest.mark.parametrize("setback", SETBACKS)
def test_nothing_overtakes_what_foundation_has_lost(stack, new_project, setback):
    project, neighbour = new_project(), new_project()
    with setback(stack, "foundation"):
        first = project.apply(memory("create", "m", content="first"), memory("create", "n", content=1))
        second = project.propose(memory("create", "m", content="second"))
        archiving = project.propose(node("a"), memory("archive", "n"))
    project.heal()

    second, archiving = (project.approve(each, expect=202) for each in (second, archiving))
    assert (second["reason"], facts(second, "foundation")) == ("store_behind", ("pending", "not_committed", 0))
    assert (archiving["status"], archiving["reason"]) == ("applied_with_foundation_pending", "store_behind")
    assert project.get("")["behind"] == ["foundation"]
    assert project.until(first, reason="receipt_lost")["id"] in project.ids("/decisions", needs_attention=True)
    assert project.retry(second, expect="earlier_receipt_lost")
    assert project.post("/memories", {"id": "m", "content": 3}, by="proposer", expect="store_behind")
    assert neighbour.approve(neighbour.proposal())["status"] == "applied"

    assert project.audit(repair=True)["findings"] == []
    assert project.get("")["behind"] == []
    assert facts(project.until(archiving, final=True), "foundation") == ("applied", "committed", 1)
    assert project.until(second, final=True)["status"] == "stale"
    assert (project.memory("m")["content"], project.memory("n")["state"]) == ("first", "archived")
    assert project.ids("/decisions", needs_attention=True) == [second["id"]]


def test_an_idle_project_shows_it_everywhere_until_it_is_repaired(stack, project):
    with restored_files(stack, "foundation"):
        lost = project.approve(project.proposal())
    project.until_behind("foundation")
    assert gauge(project, 'syncledger_behind{store="foundation"}') >= 1
    project.until(lost, reason="receipt_lost")
    project.heal()
    assert kinds(project.audit()["findings"]) == {"receipt_lost": 1}
    assert project.get("")["behind"] == ["foundation"], "nothing is replayed unasked"

    assert f"{project.id} is held: foundation went back" in run(project, "status", exit=3).stdout

    with Visitor(project.url) as operator:
        operator.sign_in(project.keys["operator"])
        assert f"Foundation went back in {project.id}" in operator.get("/console").text
        assert "has lost it" in operator.get(panel(project, lost)).text
        operator.submit("/console/repairs", project=project.id)
        assert "went back" not in operator.get("/console").text
    assert project.decision(lost)["reason"] is None
    told = [(each["type"], each["data"]) for each in project.everything("/events") if each["type"].startswith("store")]
    assert told == [(f"store.{what}", {"store": "foundation"}) for what in ("behind", "repaired")]


@pytest.mark.parametrize("lost", ["archival", "revocation", "project"])
def test_what_was_written_outside_review_counts_too(stack, new_project, lost):
    project = new_project()
    project.apply(memory("create", "m", content=1))
    with restored_files(stack, "foundation"):
        if lost == "project":
            project = new_project(scopes=["default", "other"])
            project.apply(memory("create", "m", content=1))
        project.register(active=False) if lost == "revocation" else project.archive("m")
        before = project.get("/registration"), project.memory("m")["state"]
    project.until_behind("foundation")
    project.heal()
    project.put("", {"scopes": ["default", "new"]}, expect="store_behind")

    assert project.audit(repair=True)["findings"] == []
    assert (project.get("/registration"), project.memory("m")["state"], project.get("")["behind"]) == (*before, [])


def test_a_lost_candidate_is_noticed_too(stack, project):
    with restored_files(stack, "foundation"):
        project.candidate()
    project.until_behind("foundation")


def test_a_call_that_ran_beside_a_lost_one_does_not_hide_it(http):
    """The store has as many commits as before, but not the same."""
    with Stack(PATIENT, proxied=True) as stack:
        project, other = Project(stack, http), stack.add_replica().handle.url
        beside, lost = (
            project.propose(node("a"), memory("create", "a", content=1)),
            project.propose(memory("create", "b", content=1)),
        )
        with held_on_the_way(project, "graph", lambda: project.approve(beside, expect=None)) as answer:
            with restored_files(stack, "foundation"):
                lost = project.approve(lost, url=other)
            project.until_health(foundation=True)
        beside = answer.result()

        project.until_behind("foundation")
        assert [each["decision_id"] for each in project.audit(repair=True)["repaired"]] == [lost["id"]]
        assert (project.decision(beside)["status"], project.violations()) == ("applied", [])


@pytest.mark.parametrize("setback", SETBACKS)
def test_a_ledger_that_went_back_takes_no_review(stack, bereft, new_project, setback):
    project, neighbour = bereft, new_project()
    proposal, other = project.proposal(), project.proposal()
    with setback(stack, "ledger"):
        lost = project.approve(proposal)
    project.heal()

    assert project.reject(proposal, expect="store_behind")["behind"] == ["ledger"]
    project.approve(other, expect="store_behind")
    project.post(f"/proposals/{proposal['id']}/refresh", by="reviewer", expect="store_behind")
    project.post("/memories", {"id": "m", "content": 1}, by="proposer", expect="store_behind")
    assert project.get("")["behind"] == ["ledger"]
    assert neighbour.approve(neighbour.proposal())["status"] == "applied"

    (left,) = project.audit(repair=True)["findings"]
    assert (left["kind"], left["replay_id"]) == ("receipt_without_decision", lost["frozen"]["replay_id"])
    assert (project.get("")["behind"], project.get("")["losses"]) == ([], 1)
    project.reject(proposal, expect="proposal_closed")
    project.approve(other)

    accept = {"accept": {"reason": "The backup was the last good one."}}
    project.post("/audits", accept, by="operator", expect="forbidden")
    assert project.audit(by="admin", **accept)["accepted"] == [left]
    assert (project.audit()["findings"], project.get("")["losses"]) == ([], 0)
    stack.ledger.stop()
    project.heal()
    assert project.approve(project.proposal())["status"] == "applied", "what was dealt with is not found again"


def test_a_project_that_the_ledger_lost_is_held_when_it_is_made_again(stack, http):
    with promoted_standby(stack, "ledger"):
        project = Project(stack, http)
        project.approve(project.proposal())
    eventually(lambda: project.request("PUT", "", {}, by="instance").status_code == 201)
    eventually(lambda: project.get("", by="instance")["behind"] == ["ledger"])


def test_an_old_cursor_is_refused_however_far_the_trail_has_grown(stack, bereft):
    def add_evidence(count):
        for n in range(count):
            project.post("/evidence", {"content": n}, by="proposer", expect=201)

    project = bereft
    kept = project.get("/events")["next_cursor"]
    with restored_files(stack, "ledger"):
        add_evidence(3)
        lost = project.get("/events")["next_cursor"]
    project.heal()
    add_evidence(5)

    assert len(project.get("/events", cursor=kept)["items"]) == 5
    assert "Start again" in project.get("/events", cursor=lost, expect=422)["errors"][0]["detail"]
    resumed = project.request("GET", "/events", headers={"Accept": "text/event-stream", "Last-Event-ID": lost})
    assert (resumed.status_code, resumed.json()["errors"][0]["pointer"]) == (422, "/header/Last-Event-ID")


def test_a_deliberate_restore_is_accepted_and_never_replayed(stack, bereft):
    project = bereft
    with restored_files(stack, "foundation"):
        unwanted = project.apply(memory("create", "m", content="wrong"))
    project.heal()

    assert kinds(project.audit(by="admin", accept={"reason": "That is why we restored."})["accepted"]) == {
        "receipt_lost": 1
    }
    assert (project.get("")["behind"], record(project.decision(unwanted), "foundation")["reason"]) == (
        [],
        "loss_accepted",
    )
    assert project.ids("/decisions", needs_attention=True) == []
    assert project.audit(repair=True) == {"checked": 1, "findings": [], "repaired": [], "accepted": []}
    project.apply(memory("create", "m", content="right"))
    project.act("compensate", unwanted, expect="not_compensable")


def test_a_graph_that_went_back_is_neither_written_nor_compensated(project):
    decision, later = project.apply(node("a", x=1)), project.propose(merge("b"))
    forget(project, "graph", *(f"graph.{name}" for name in ("receipts", "graphs", "elements", "timeline", "versions")))
    project.act("compensate", decision, expect="store_behind")
    later = project.approve(later, expect=202)
    assert (later["status"], later["reason"], record(later, "graph")["attempts"]) == ("pending", "store_behind", 0)

    project.audit(repair=True)
    assert record(project.until(later, status="applied"), "graph")["receipt"]["result"] == {"revision": 2}
    assert project.act("compensate", decision, expect=201)["changes"]["graph"] == [{"op": "delete_node", "id": "a"}]


def test_foundation_and_the_kit_notice_over_http(http):
    with HttpStack() as stack:
        project = Project(stack, http, authorities=THREE)
        with restored_files(stack, "foundation"):
            project.apply(memory("create", "m", content=1))
            project.approve(for_search(project, add("first")))
        forget(project, "search", "syncledger_search.receipts", "documents")
        project.heal()

        proposals = project.propose(memory("create", "m", content=2)), for_search(project, add("second"))
        waiting = [project.approve(each, expect=202) for each in proposals]
        assert [each["reason"] for each in waiting] == ["store_behind"] * 2
        assert project.audit(repair=True)["findings"] == []
        assert [project.until(each, final=True)["status"] for each in waiting] == ["stale", "applied"]
        assert (found(project), project.violations()) == (["first", "second"], [])


def test_a_store_that_knows_nothing_of_witnesses_is_inspected_first(stack, http):
    with ExitStack() as cleanup:
        stranger = cleanup.enter_context(Stranger())
        replica = stack.add_replica(**{f"AUTHORITIES__{NAME}__URL": stranger.url, f"AUTHORITIES__{NAME}__TOKEN": TOKEN})
        cleanup.callback(stack.remove_replica, replica)
        project = Project(stack, http, replica.handle.url, authorities=[NAME])
        project.approve(project.propose(changes={NAME: {"n": 1}}))
        second = project.propose(changes={NAME: {"n": 2}})
        stranger.rows.clear(), stranger.applied.clear()

        second = project.approve(second, expect=202)
        assert (second["reason"], stranger.applied) == ("store_behind", [])
        project.audit(repair=True)
        project.until(second, status="applied")
        assert stranger.applied == ['{"n":1}', '{"n":2}']


def test_two_repairs_at_once_replay_in_order_all_the_same(stack, project):
    ids = [f"m{n}" for n in range(12)]
    project.apply(*(memory("create", id, content=1) for id in ids))
    with restored_files(stack, "foundation"):
        for id in ids:
            project.archive(id)
            project.apply(memory("restore", id))
    project.heal()

    def repair():
        return project.post("/audits", {"repair": True}, by="operator", expect=None).get("code")

    with ThreadPoolExecutor(2) as threads:
        with locked(project, "foundation.memories") as waiters:
            first = threads.submit(repair)
            eventually(waiters)
            token = holder_of_the_hold(project)
            second = threads.submit(repair)
            eventually(lambda: holder_of_the_hold(project) != token)
        assert (first.result(), second.result()) == ("repair_taken_over", None)
    assert project.ids("/memories", state="active") == sorted(ids)


def holder_of_the_hold(project):
    return query(project.stack.store_urls["ledger"], f"SELECT token FROM ledger.holds WHERE project = '{project.id}'")
