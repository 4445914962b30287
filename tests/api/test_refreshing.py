"""Who may refresh a proposal, and what becomes of the original."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest

from tests.faults.scenes import locked
from tests.support.project import memory, merge, node
from tests.support.waiting import eventually


def refresh(project, proposal, by="reviewer", expect=201, **options):
    return project.post(f"/proposals/{proposal['id']}/refresh", by=by, expect=expect, **options)


def successor_of(project, proposal):
    return project.get(f"/proposals/{proposal['id']}")["superseded_by"]


def stale(project):
    proposal = project.propose(merge("a", x=1))
    project.apply(merge("a", x=2))
    return proposal, {"id": project.approve(proposal, expect=412)["decision_id"]}


def closed(project, how):
    if how == "acknowledged":
        proposal, decision = stale(project)
        project.act("cancel", decision)
        return proposal
    proposal = project.proposal()
    match how:
        case "withdrawn":
            project.post(f"/proposals/{proposal['id']}/withdraw", {"reason": "Wrong."}, by="proposer")
        case "superseded":
            refresh(project, proposal)
        case "rejected":
            project.reject(proposal)
        case "applied":
            project.approve(proposal)
        case "degraded" | "cancelled":
            project.register(active=False)
            decision = project.approve(proposal, expect=202)
            if how == "cancelled":
                project.act("cancel", decision)
    return proposal


@contextmanager
def held(project, statement, id):
    """Locks a row, and gives a function that returns once somebody waits for it."""
    with psycopg.connect(project.stack.store_urls["ledger"]) as holder:
        holder.execute(statement, [project.id, id])
        waits = "SELECT count(*) FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))"
        yield lambda: eventually(lambda: holder.execute(waits).fetchone()[0])


@pytest.mark.parametrize(
    "how", ["withdrawn", "superseded", "rejected", "applied", "degraded", "cancelled", "acknowledged"]
)
def test_only_its_author_brings_a_closed_proposal_back(project, how):
    proposal = closed(project, how)
    filed = project.ids("/proposals")
    for other in ("reviewer", "admin"):
        refresh(project, proposal, by=other, expect="forbidden")
    assert project.ids("/proposals") == filed
    assert not any("refresh" in each["next_actions"] for each in project.everything("/decisions", by="admin"))
    assert refresh(project, proposal, by="proposer")["status"] == "open"


def test_a_stale_decision_closes_when_it_is_refreshed(project):
    proposal, decision = stale(project)
    assert project.ids("/decisions", needs_attention=True) == [decision["id"]]
    successor = refresh(project, proposal)

    after = project.decision(decision)
    assert (after["status"], after["next_actions"], after["refreshed_as"]) == ("stale", [], successor["id"])
    assert after["cancellation"].items() >= {"by": "reviewer", "outcome": "acknowledged"}.items()
    assert (project.ids("/decisions", needs_attention=True), successor_of(project, proposal)) == ([], successor["id"])
    for by in ("reviewer", "proposer"):
        assert successor["id"] in refresh(project, proposal, by=by, expect="proposal_closed")["detail"]
    project.approve(successor)


def test_a_half_applied_decision_links_onward_and_still_needs_attention(new_project):
    project = new_project(authorities=["foundation", "graph"])
    proposal = project.propose(memory("create", "m", content=1), merge("a", x=1))
    with ThreadPoolExecutor(1) as thread, locked(project, "foundation.registrations") as waiters:
        review = thread.submit(project.approve, proposal, expect=202)
        eventually(waiters)
        project.apply(merge("a", x=2))
    decision = review.result()
    assert decision["status"] == "applied_with_graph_stale"

    assert (
        refresh(project, proposal)["id"]
        == successor_of(project, proposal)
        == project.decision(decision)["refreshed_as"]
    )
    assert "refresh" not in project.decision(decision)["next_actions"]
    assert project.ids("/decisions", needs_attention=True) == [decision["id"]]
    refresh(project, proposal, expect="proposal_closed")


@pytest.mark.parametrize("is_stale", [False, True])
def test_racing_refreshes_file_one_successor_and_its_request_can_be_repeated(project, is_stale):
    proposal = stale(project)[0] if is_stale else project.propose(node("a"))

    def attempt(key):
        return refresh(project, proposal, expect=None, headers={"Idempotency-Key": key})

    with ThreadPoolExecutor(6) as threads:
        answers = list(threads.map(attempt, "aabbcc"))
    (successor,) = project.ids("/proposals", status="open")
    loss = "proposal_closed" if is_stale else "forbidden"
    outcomes = [each.get("id") or each["code"] for each in answers]
    assert sorted(outcomes) == [successor] * 2 + [loss] * 4
    assert [each.get("id") or each["code"] for each in map(attempt, "aabbcc")] == outcomes


def test_a_withdrawal_that_gets_the_lock_first_stops_a_reviewers_refresh(project):
    proposal = project.propose(node("a"))
    withdrawing = "UPDATE ledger.proposals SET status = 'withdrawn' WHERE project = %s AND id = %s"
    with ThreadPoolExecutor() as threads, held(project, withdrawing, proposal["id"]) as until_wanted:
        refreshing = threads.submit(refresh, project, proposal, expect="forbidden")
        until_wanted()
    refreshing.result()
    assert project.ids("/proposals") == [proposal["id"]]


def test_a_decision_that_changes_during_its_refresh_is_closed_all_the_same(project):
    proposal, decision = stale(project)
    saving = "UPDATE ledger.standings SET version = version - 1 WHERE project = %s AND decision_id = %s"
    with ThreadPoolExecutor() as threads, held(project, saving, decision["id"]) as until_wanted:
        refreshing = threads.submit(refresh, project, proposal)
        until_wanted()
    assert refreshing.result()["id"] in project.decision(decision)["cancellation"]["reason"]
