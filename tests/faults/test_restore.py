"""Audit and repair, after a store's files are replaced by an older copy."""

from collections import Counter

import httpx
import psycopg
import pytest

from tests.faults.scenes import arm, pending
from tests.support.project import Project, delete, edge, facts, memory, merge, node, record
from tests.support.stack import HASTY, Stack


@pytest.fixture(scope="module")
def stack():
    """Its own, since a restore takes every project in the cluster back."""
    with Stack(HASTY | {"AUTHORITY_TIMEOUT": "3", "CLAIM_SECONDS": "9", "LEDGER_TIMEOUT": "5"}, proxied=True) as stack:
        yield stack


@pytest.fixture
def unchecked(stack, http):
    """For tests that end with a loss that cannot be mended, where the invariants cannot hold."""
    yield Project(stack, http)
    stack.heal()


def audit(project, **body):
    return project.post("/audits", body, by="operator")


def kinds(findings):
    return Counter((each["kind"], each["authority"]) for each in findings)


def back_up(project, store):
    getattr(project.stack, store).back_up()
    project.heal()


def restore(project, store):
    getattr(project.stack, store).restore_backup()
    project.heal()


def states(project):
    return {each["id"]: each["state"] for each in project.everything("/memories")}


def test_pending_and_unknown_work_is_not_drift(project):
    project.approve(project.proposal())
    pending(project)
    proposal = project.proposal()
    arm(project, "foundation", "lose_reply")
    project.approve(proposal, expect=202)
    assert audit(project) == {"checked": 3, "findings": [], "repaired": [], "accepted": []}


def test_a_restored_foundation_gets_its_decisions_back_in_order(project):
    project.apply(memory("activate", project.candidate("kept")), memory("create", "revived", content=1))
    back_up(project, "foundation")
    project.apply(node("a"), memory("activate", project.candidate("filed later", content={"x": "\0"})))
    project.apply(memory("create", "gone", content=1))
    project.archive("gone")
    project.archive("revived")
    project.apply(memory("restore", "revived"))
    project.apply(memory("archive", "kept"))
    proposal = project.proposal()
    arm(project, "foundation", "fail_before")
    cancelled = project.act("cancel", project.approve(proposal, expect=202))
    before = states(project)

    restore(project, "foundation")
    lost = {("receipt_lost", "foundation"): 4, ("archival_lost", "foundation"): 2, ("fence_lost", "foundation"): 1}
    assert kinds(audit(project)["findings"]) == lost
    assert states(project) == {"kept": "active", "revived": "active"}

    repaired = audit(project, repair=True)
    assert (repaired["findings"], kinds(repaired["repaired"])) == ([], lost)
    assert states(project) == before
    assert project.memory("filed later")["content"] == {"x": "\0"}
    assert project.stores().fences["foundation", cancelled["frozen"]["replay_id"]] == 1
    assert audit(project, repair=True)["repaired"] == []

    restore(project, "foundation")
    assert (audit(project, repair=True)["findings"], states(project)) == ([], before)


def test_a_replay_does_not_undo_an_archival_that_was_never_confirmed(project):
    back_up(project, "foundation")
    project.apply(memory("create", "m", content=1))
    arm(project, "foundation", "lose_reply")
    project.archive("m", expect="authority_unavailable")
    assert states(project) == {"m": "archived"}

    restore(project, "foundation")
    assert (audit(project, repair=True)["findings"], states(project)) == ([], {"m": "archived"})


def test_a_repair_that_is_interrupted_or_refused_can_be_run_again(project):
    back_up(project, "foundation")
    project.apply(memory("create", "m", content=1))
    project.archive("m")
    restore(project, "foundation")

    project.register(active=False)
    assert len(audit(project, repair=True)["findings"]) == 2
    project.register()
    arm(project, "foundation", "lose_reply")
    project.post("/audits", {"repair": True}, by="operator", expect="authority_unavailable")
    assert (audit(project, repair=True)["findings"], states(project)) == ([], {"m": "archived"})


@pytest.mark.parametrize("hindrance", ["revoked", "killed after the replay"])
def test_no_replay_leaves_an_archived_memory_active(project, hindrance):
    project.apply(memory("create", "m", content=1), memory("archive", "m"))
    back_up(project, "foundation")
    project.apply(memory("restore", "m"))
    project.archive("m")
    restore(project, "foundation")
    project.archive("m", expect="store_behind")

    if hindrance == "revoked":
        project.register(active=False)
        assert len(audit(project, repair=True)["findings"]) == 2
        project.register()
    else:
        arm(project, "foundation", "then", skip=2, action=project.stack.service.kill)
        with pytest.raises(httpx.TransportError):
            audit(project, repair=True)
        project.heal()
        assert states(project) == {"m": "active"}
    assert (audit(project, repair=True)["findings"], states(project)) == ([], {"m": "archived"})


def test_recovery_waits_for_the_repair_of_what_a_decision_builds_on(new_project):
    project = new_project(policy={"recovery": "automatic"})
    project.apply(memory("create", "m", content=1))
    back_up(project, "foundation")
    project.apply(memory("archive", "m"))
    proposals = project.propose(memory("restore", "m")), project.propose(memory("activate", project.candidate("lost")))
    project.stack.proxies["foundation"].cut()
    dependent, independent = (project.approve(proposal, expect=202) for proposal in proposals)
    restore(project, "foundation")

    assert [each["reason"] for each in project.recover()["unfinished"]] == ["earlier_receipt_lost"] * 2
    assert audit(project, repair=True)["findings"] == []
    project.until(independent, status="applied")
    assert facts(project.until(dependent, final=True), "foundation") == ("applied", "committed", 2)
    assert states(project) == {"m": "active", "lost": "active"}


@pytest.mark.parametrize("mode", ["direct", "executor"])
def test_a_manual_retry_waits_for_that_repair_too(project, mode):
    project.apply(memory("create", "m", content=1))
    back_up(project, "foundation")
    project.apply(memory("archive", "m"))
    project.put("", {"policy": {"mode": mode}})
    proposal = project.propose(node("a"), memory("restore", "m"))
    project.stack.proxies["foundation"].cut()
    decision = project.approve(proposal, expect=202)
    project.retry(decision, expect=202)
    assert (
        project.attempts(decision, "foundation", "change" if mode == "direct" else "lease")[-1]["outcome"] == "not_sent"
    )
    before = project.everything(f"/decisions/{decision['id']}/attempts")
    restore(project, "foundation")

    address = f"{project.url}/v1/projects/{project.id}/decisions/{decision['id']}/retry"
    refused = project.http.post(address, headers={"Authorization": f"Bearer {project.keys['operator']}"})
    assert (refused.status_code, refused.json()["code"]) == (409, "earlier_receipt_lost")
    after = project.decision(decision)
    assert (after["reason"], project.everything(f"/decisions/{decision['id']}/attempts")) == ("store_behind", before)
    assert audit(project, repair=True)["findings"] == []
    assert (project.retry(decision)["status"], states(project)) == ("applied", {"m": "active"})


def test_a_restored_ledger_takes_the_receipts_that_exist(unchecked):
    project = unchecked
    retried, fenced, cancelled_in_error = (pending(project) for _ in range(3))
    back_up(project, "ledger")
    project.retry(retried), project.retry(cancelled_in_error)
    project.register(active=False)
    project.retry(fenced, expect=202), project.retry(fenced, expect=202)
    project.register()
    forgotten = project.apply(memory("create", "forgotten", content=1))

    restore(project, "ledger")
    project.act("cancel", cancelled_in_error, expect="store_behind")
    orphan = {("receipt_without_decision", "foundation"): 1}
    assert kinds(audit(project)["findings"]) == orphan | {("effect_denied", "foundation"): 2}
    left = audit(project, repair=True)["findings"]
    assert (kinds(left), left[0]["replay_id"]) == (orphan, forgotten["frozen"]["replay_id"])
    assert [project.decision(each)["status"] for each in (retried, cancelled_in_error)] == ["applied"] * 2
    assert project.memory("forgotten")["state"] == "active"

    assert facts(project.retry(fenced, expect=202), "foundation") == ("pending", "not_committed", 2)
    assert record(project.retry(fenced), "foundation")["receipt"]["attempt"] == 4


def test_a_restored_foundation_gets_its_releases_back(new_project):
    project = new_project(policy={"mode": "executor"})
    queued = project.approve(project.propose(node("a"), memory("activate", project.candidate("m"))), expect=202)
    arm(project, "graph", "fail_before")
    project.retry(queued, expect=202)
    back_up(project, "foundation")
    project.retry(queued)
    project.archive("m")

    restore(project, "foundation")
    assert (audit(project, repair=True)["findings"], states(project)) == ([], {"m": "archived"})


def test_a_lease_whose_decision_was_lost_is_released(unchecked):
    project = unchecked
    project.put("", {"policy": {"mode": "executor"}})
    proposal = project.propose(node("a"), memory("activate", project.candidate("m")))
    back_up(project, "ledger")
    queued = project.approve(proposal, expect=202)
    arm(project, "graph", "fail_before")
    project.retry(queued, expect=202)

    restore(project, "ledger")
    project.archive("m", expect="memory_leased")
    assert kinds(audit(project, repair=True)["repaired"]) == {("lease_without_decision", "foundation"): 1}
    assert project.archive("m")["state"] == "archived"


def test_a_lease_that_the_restored_ledger_forgot_is_not_stranded(unchecked):
    project = unchecked
    project.put("", {"policy": {"mode": "executor"}})
    queued = project.approve(project.propose(node("a"), memory("activate", project.candidate("m"))), expect=202)
    back_up(project, "ledger")
    arm(project, "graph", "fail_before")
    project.retry(queued, expect=202)

    restore(project, "ledger")
    project.act("cancel", queued, expect="store_behind")
    assert audit(project, repair=True)["findings"] == []
    assert project.act("cancel", queued)["final"]
    assert project.archive("m")["state"] == "archived"


def test_a_restored_graph_is_replayed_in_the_order_of_its_revisions(project):
    creating, changing = (
        project.propose(merge("a", x=1), node("b"), edge("ab", "a", "b")),
        project.propose(merge("a", "A")),
    )
    project.stack.proxies["graph"].cut()
    overtaken = project.approve(creating, expect=202)
    project.heal()
    project.approve(changing)
    project.retry(overtaken)
    project.approve_all([project.propose(merge("a", x=2)), project.propose(delete("edge", "ab"))])
    before = project.everything("/graphs/default/nodes"), project.stores().timeline

    # By default the graph shares the ledger's cluster, so its empty backup is put back by hand.
    with psycopg.connect(project.stack.store_urls["graph"]) as graph:
        for table in ("receipts", "graphs", "elements", "terms", "timeline", "versions"):
            graph.execute(f"DELETE FROM graph.{table} WHERE project = %s", [project.id])
    assert kinds(audit(project, repair=True)["repaired"]) == {("receipt_lost", "graph"): 4}
    assert project.everything("/graphs/default/nodes") == before[0]
    assert {row[:4] for row in project.stores().timeline} == {row[:4] for row in before[1]}


def test_changes_behind_our_back_are_named_and_left(unchecked):
    project = unchecked
    project.apply(node("edited"), node("deleted"), node("fine"), *(memory("create", id, content=1) for id in "abcd"))
    tampering = {
        "graph": [
            """UPDATE graph.elements SET value = '{"labels":[],"properties":{"x":1}}' WHERE id = 'edited' AND""",
            "UPDATE graph.elements SET id = 'planted' WHERE id = 'deleted' AND",
        ],
        "foundation": [
            "UPDATE foundation.memories SET state = 'archived' WHERE id = 'a' AND",
            "UPDATE foundation.memories SET content = '2' WHERE id = 'b' AND",
            "DELETE FROM foundation.memories WHERE id = 'c' AND",
        ],
    }
    for store, statements in tampering.items():
        with psycopg.connect(project.stack.store_urls[store]) as connection:
            for statement in statements:
                connection.execute(f"{statement} project = %s", [project.id])

    findings = audit(project, repair=True)["findings"]
    nodes = [f"graphs/default/nodes/{id}" for id in ("deleted", "edited", "planted")]
    assert [each["resource"] for each in findings] == ["memories/a", "memories/b", "memories/c", *nodes]
    assert {each["kind"] for each in findings} == {"resource_changed"}


def test_an_audit_reads_past_its_first_page(unchecked):
    project = unchecked
    project.apply(
        *(node(f"n{n:04}") for n in range(2100)), *(memory("create", f"m{n:04}", content=n) for n in range(2100))
    )
    with psycopg.connect(project.stack.store_urls["graph"]) as graph:
        graph.execute(
            "DELETE FROM graph.elements WHERE id IN ('n0999', 'n1000', 'n2099') AND project = %s", [project.id]
        )
    *changed, miscounted = audit(project)["findings"]
    assert [each["resource"][-5:] for each in changed] == ["n0999", "n1000", "n2099"]
    assert (miscounted["kind"], miscounted["resource"]) == ("index_lost", "graphs/default")


def test_a_lost_index_is_found_and_rebuilt(project):
    project.apply(node("a"), node("b"), edge("ab", "a", "b"))
    with psycopg.connect(project.stack.store_urls["graph"]) as graph:
        graph.execute("DELETE FROM graph.terms WHERE project = %s", [project.id])
    assert kinds(audit(project)["findings"]) == {("index_lost", "graph"): 1}

    assert audit(project, repair=True)["findings"] == []
    project.approve(project.propose(delete("node", "a")), expect="graph_baseline_changed")
