"""Another client holds a lock in one project, while a second project goes on."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.faults.scenes import PATIENT, locked, review_beside_a_lock
from tests.support.project import Project, memory, node
from tests.support.remote import HttpStack
from tests.support.stack import Stack
from tests.support.streams import listening
from tests.support.waiting import eventually

# With deadlines of a minute, a test in which the second project waited for the lock would run out of time.


@pytest.fixture(scope="module")
def stack():
    with Stack(PATIENT | {"RUN_EXECUTOR": "true"}) as stack:
        yield stack


@pytest.mark.parametrize("table", ["foundation.memories", "graph.graphs", "ledger.proposals"])
def test_a_locked_row_holds_up_only_its_own_project(new_project, table):
    stuck, free = new_project(), new_project()
    stuck.untroubled = True
    review_beside_a_lock(stuck, free, table)


def test_over_http_too(http):
    with HttpStack(PATIENT) as stack:
        stuck, free = Project(stack, http), Project(stack, http)
        review_beside_a_lock(stuck, free, "foundation.memories")
        assert free.violations() == []


def test_an_executor_goes_on_with_other_projects(new_project):
    stuck, free = new_project(), new_project(policy={"mode": "executor"})
    stuck.apply(*(memory("create", id, content=1) for id in "abc"))
    stuck.put("", {"policy": {"mode": "executor"}})
    with locked(stuck, "foundation.memories") as waiters:
        # One for each of the executor's loops.
        for id in "abc":
            last = stuck.approve(stuck.propose(node(id), memory("archive", id)), expect=202)
            eventually(waiters)
        free.until(free.approve(free.proposal(), expect=202), status="applied", final=True)
    stuck.until(last, status="applied", final=True)


def test_calls_that_wait_for_a_lock_cannot_take_every_connection(new_project):
    stuck, free = new_project(), new_project()
    paths = [f"/proposals/{stuck.proposal()['id']}/withdraw" for _ in range(20)]
    with ThreadPoolExecutor(20) as threads, locked(stuck, "ledger.proposals") as waiters:
        waiting = [threads.submit(stuck.post, path, {"reason": "No."}, by="reviewer") for path in paths]
        eventually(lambda: waiters() >= 4)
        for _ in range(10):
            free.approve(free.proposal())
        assert (waiters(), any(each.done() for each in waiting)) == (4, False)


def test_a_locked_project_stops_no_other_stream(new_project):
    stuck, free = new_project(), new_project()
    with listening(stuck), listening(free) as listener, psycopg.connect(stuck.stack.store_urls["ledger"]) as holder:
        holder.execute("SELECT FROM ledger.projects WHERE id = %s FOR UPDATE", [stuck.id])
        for _ in range(3):
            stuck.proposal()
            filed = free.proposal()
            assert listener.take(1)[0]["data"] == {"proposal_id": filed["id"]}
