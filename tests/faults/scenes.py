"""Situations that several fault tests start from."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.support.project import memory, node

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
