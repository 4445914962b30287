"""Situations that several fault tests start from."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg

from tests.support.project import memory, node
from tests.support.waiting import eventually

# In every ledger transaction that saves a record with its attempts, and in no other.
SAVES_A_DECISION = '\\"number\\":'
PATIENT = {"AUTHORITY_TIMEOUT": "60", "LEDGER_TIMEOUT": "60", "CLAIM_SECONDS": "180"}


def arm(project, store, kind, **options):
    markers = (project.id, SAVES_A_DECISION) if store == "ledger" else (project.id,)
    return project.stack.proxies[store].arm(kind, *markers, **options)


def backlog(project, proposals):
    """Approves them while Foundation cannot be reached, and then brings it back."""
    project.stack.proxies["foundation"].cut()
    decisions = [each["decision"] for each in project.approve_all(proposals)]
    project.heal()
    return decisions


def pending(project):
    (decision,) = backlog(project, [project.proposal()])
    return decision


def chain(project, id="m"):
    """Two proposals whose result depends on their order, either of which Foundation would take first."""
    project.apply(memory("create", id, content=1))
    return [project.propose(node(f"{id}{n}"), memory("archive", id), memory("restore", id)) for n in range(2)]


@contextmanager
def held_on_the_way(project, store, request):
    """Runs the block while `request` has claimed its attempt and its call has not reached the store."""
    fault = arm(project, store, "hold")
    with ThreadPoolExecutor(1) as thread:
        answer = thread.submit(request)
        assert fault.fired.wait(30)
        try:
            yield answer
        finally:
            fault.release.set()


@contextmanager
def loop_kept_away(project):
    """The background loop cannot take this project's chores, so whatever happens is the test's own doing."""
    ledger = project.stack.proxies["ledger"]
    ledger.refused = re.compile(rb'\["%s","[0-9a-f-]{36}",\d+,"20' % project.id.encode())  # how it postpones a chore
    try:
        yield
    finally:
        ledger.refused = None


@contextmanager
def locked(project, table):
    """Another client holds the project's rows. Gives a function that counts who waits for it."""
    url = project.stack.store_urls[table.split(".")[0]]
    with psycopg.connect(url) as holder:
        holder.execute(f"SELECT FROM {table} WHERE project = %s FOR UPDATE", [project.id])
        waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
        yield lambda: holder.execute(waiting).fetchone()[0]


def review_beside_a_lock(stuck, free, table):
    """All of `free`'s reviews are answered while the lock is held, though some were sent together with `stuck`'s."""
    free.untroubled = True
    stuck.apply(node("a"), *(memory("create", f"m{n}", content=1) for n in range(4)))
    blocked = [stuck.propose(node(f"n{n}"), memory("archive", f"m{n}")) for n in range(4)]
    proposals = [free.proposal() for _ in range(24)]
    with ThreadPoolExecutor(28) as threads, locked(stuck, table) as waiters:
        reviews = []
        for n, proposal in enumerate(proposals):
            if n % 6 == 3:
                threads.submit(stuck.approve, blocked.pop(), expect=None)
            if n == 18:
                eventually(waiters)
            reviews.append(threads.submit(free.approve, proposal, expect=None))
        for review in reviews:
            review.result(timeout=30)


def replacing(project):
    """Two proposals that each put a memory and a node of their own in the place of one memory."""
    project.apply(memory("create", "old", content=0))
    return [project.propose(node(id), memory("archive", "old"), memory("create", id, content=1)) for id in "ab"]
