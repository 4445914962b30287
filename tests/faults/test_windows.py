"""Every commit of a delivery, a retry and a cancel, broken in every way. Each singly, and pairs by sampling."""

import random
from contextlib import suppress
from itertools import combinations

import httpx
import pytest

from tests.faults.scenes import arm, loop_kept_away, pending
from tests.support.project import record
from tests.support.waiting import eventually

# Each commit as its store, and how many of that store's commits come before it.
COMMITS = {
    "delivery": {
        "freeze": ("ledger", 0),
        "graph": ("graph", 0),
        "foundation": ("foundation", 0),
        "record": ("ledger", 1),
    },
    "retry": {"claim": ("ledger", 0), "foundation": ("foundation", 0), "record": ("ledger", 1)},
    "graph_retry": {"claim": ("ledger", 0), "graph": ("graph", 0), "record": ("ledger", 1)},
    "cancel": {"intent": ("ledger", 0), "fence": ("foundation", 0), "record": ("ledger", 1)},
}
KINDS = "fail_before", "lose_reply", "land_late", "kill_after"
WINDOWS = [(operation, commit, kind) for operation, commits in COMMITS.items() for commit in commits for kind in KINDS]


@pytest.fixture
def stack(either_stack):
    return either_stack


def sampled_pairs(count):
    """The second fault strikes later in the same operation, or in what is done to recover from the first."""
    pairs = [
        (first[0], [first[1:], second[1:]])
        for first, second in combinations(WINDOWS, 2)
        if first[0] == second[0] and first[1] != second[1]
    ]
    return random.Random(2027).sample(pairs, count)


class Run:
    def __init__(self, project, operation):
        self.project, self.operation = project, operation
        self.proposal = self.decision = None
        if operation == "retry":
            self.decision = pending(project)
        else:
            self.proposal = project.proposal()
        if operation in ("graph_retry", "cancel"):
            # For the cancel, an attempt whose fate is unknown, so that it has to ask the store.
            arm(project, "graph" if operation == "graph_retry" else "foundation", "fail_before")
            self.decision = project.approve(self.proposal, expect=202)

    def arm(self, commit, kind):
        store, skip = COMMITS[self.operation][commit]
        if kind == "kill_after":
            return arm(self.project, store, "then", skip=skip, action=self.project.stack.service.kill)
        return arm(self.project, store, kind, skip=skip)

    def request(self):
        """What the client does at first, and again for as long as it has no answer."""
        project = self.project
        project.stack.service.restore()
        with suppress(httpx.TransportError):
            if self.operation == "delivery":
                answer = project.approve(self.proposal, expect=None)
            elif self.operation == "cancel":
                answer = project.act("cancel", self.decision, expect=None)
            else:
                answer = project.retry(self.decision, expect=None)
            assert answer.get("code") in (None, "outcome_unknown", "ledger_unavailable"), answer
            if "code" not in answer:
                self.decision = answer
                return True
        return False

    def finished(self):
        """Leaves what is unknown to the background loop, and retries only what is known not to have applied."""
        project = self.project
        project.stack.service.restore()
        with suppress(httpx.TransportError):
            decision = project.decision(self.decision)
            if decision["effect"] != "unknown" and "retry" in decision["next_actions"]:
                project.retry(decision, expect=None)
            return decision["final"] and decision
        return False


def check(project, operation, windows):
    with loop_kept_away(project):
        run = Run(project, operation)
        faults = [run.arm(*window) for window in windows]
        eventually(run.request)
    assert faults[0].fired.is_set()
    assert project.violations() == []
    decision = eventually(run.finished)
    assert all(fault.fired.is_set() and fault.over.wait(30) for fault in faults)

    cancelled = operation == "cancel"
    assert decision["status"] == ("applied_with_foundation_cancelled" if cancelled else "applied")
    assert project.stores().transitions_of(decision) == (1, 0 if cancelled else 1)
    assert record(decision, "foundation")["attempts"] <= 2 + len(windows)


@pytest.mark.parametrize(("operation", "commit", "kind"), WINDOWS)
def test_one_fault(project, operation, commit, kind):
    check(project, operation, [(commit, kind)])


@pytest.mark.parametrize(("operation", "windows"), sampled_pairs(16), ids=str)
def test_two_faults(project, operation, windows):
    check(project, operation, windows)
