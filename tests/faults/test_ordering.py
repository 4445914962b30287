"""Decisions on one memory reach Foundation in the order in which they were made."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.faults.scenes import PATIENT, backlog, chain, loop_kept_away
from tests.support.project import facts, memory, node, record, review_of
from tests.support.waiting import eventually


@pytest.mark.parametrize("way_out", ["retry", "cancel"])
def test_a_later_decision_waits_and_names_its_blocker(project, way_out):
    first, second = chain(project)
    third = project.propose(memory("archive", "m"))
    (earlier,) = backlog(project, [first])

    later, last = project.approve(second, expect=202), project.approve(third, expect=202)
    assert (later["status"], later["reason"]) == ("applied_with_foundation_pending", "blocked_by_earlier_decision")
    assert [record(each, "foundation")["blocked_by"] for each in (later, last)] == [earlier["id"]] * 2
    assert facts(project.retry(later, expect=202), "foundation") == ("pending", "not_committed", 0)
    assert project.approve(project.proposal())["status"] == "applied"

    project.retry(earlier) if way_out == "retry" else project.act("cancel", earlier)
    for decision in (later, last):
        assert facts(project.until(decision, status="applied"), "foundation") == ("applied", "committed", 1)
    assert project.memory("m")["state"] == "archived"


def test_two_replicas_keep_the_order_of_overlapping_memories(project):
    ids = ["a", "b", "c"]
    project.apply(*(memory("create", id, content=1) for id in ids))
    pairs = [(ids[n % 3], ids[(n + 1 + n % 2) % 3]) for n in range(24)]
    proposals = [project.propose(*(memory(op, id) for id in pair for op in ("archive", "restore"))) for pair in pairs]
    replica = project.stack.add_replica()
    urls = [project.url, replica.handle.url] * 12
    with ThreadPoolExecutor(8) as threads:
        decisions = list(threads.map(lambda proposal, url: project.approve(proposal, None, url=url), proposals, urls))
    for decision in decisions:
        assert facts(project.until(decision, status="applied"), "foundation")[2] == 1
    project.stack.remove_replica(replica)


def test_a_replica_that_waited_for_a_graph_sees_what_the_other_wrote(project):
    project.apply(node("a", version=0))
    rivals = [project.propose(node("a", version=version)) for version in (1, 2)]
    replicas = [project.stack.add_replica(**PATIENT) for _ in rivals]

    def approve(proposal, replica):
        path, url = f"/proposals/{proposal['id']}/decision", replica.handle.url
        return project.request("POST", path, review_of(proposal), by="reviewer", url=url).json()

    with ThreadPoolExecutor(2) as threads, psycopg.connect(project.stack.store_urls["graph"]) as holder:
        holder.execute("SELECT FROM graph.graphs WHERE project = %s FOR UPDATE", [project.id])
        answers = threads.map(approve, rivals, replicas)
        eventually(lambda: holder.execute("SELECT count(*) FROM pg_locks WHERE NOT granted").fetchone() == (2,))
    outcomes = [answer.get("code", answer["status"]) for answer in answers]
    assert sorted(outcomes) == ["applied", "graph_baseline_changed"]
    assert project.node("a")["properties"] == {"version": 1 + outcomes.index("applied")}
    for replica in replicas:
        project.stack.remove_replica(replica)


def test_a_batch_delivers_decisions_on_one_memory_in_order(project):
    id = project.candidate()
    with loop_kept_away(project):
        results = project.approve_all([project.propose(memory(op, id)) for op in ("activate", "archive", "restore")])
    assert [each["decision"]["status"] for each in results] == ["applied"] * 3
    assert [each["to"] for each in project.memory(id)["transitions"]] == ["candidate", "active", "archived", "active"]
