"""The invariant checker can fail: with a safeguard cut out of a copy of the product, it goes red."""

import shutil
from pathlib import Path

import pytest

from tests.faults.scenes import (
    arm,
    backlog,
    chain,
    held_on_the_way,
    loop_kept_away,
    pending,
    replacing,
    review_beside_a_lock,
)
from tests.faults.setbacks import restored_files
from tests.support.project import Project, node
from tests.support.stack import Stack

ROOT = Path(__file__).parents[2]


def retry_a_lost_receipt(project):
    proposal = project.propose(node("a"))
    arm(project, "graph", "lose_reply")
    with loop_kept_away(project):
        project.retry(project.approve(proposal, expect=202))


def cancel_a_call_on_its_way(project):
    decision = pending(project)
    with held_on_the_way(project, "foundation", lambda: project.retry(decision, expect=None)):
        project.act("cancel", decision)


def overtake_a_pending_decision(project):
    first, second = chain(project)
    (earlier,) = backlog(project, [first])
    later = project.approve(second, expect=None)
    project.retry(earlier)
    project.until(later, status="applied")


def replace_a_memory_twice(project):
    for proposal in replacing(project):
        project.approve(proposal, expect=None)


def replace_a_memory_twice_in_one_batch(project):
    project.untroubled = True
    project.approve_all(replacing(project))


def write_after_a_restore_of(store):
    def scenario(project):
        later = project.proposal()
        with restored_files(project.stack, store):
            project.approve(project.proposal())
        project.heal()
        project.approve(later, expect=None)
        project.audit(repair=True)

    return scenario


def review_beside_a_locked_memory(project):
    review_beside_a_lock(Project(project.stack, project.http, project.url), project, "foundation.memories")


# The promise; a file, a safeguard in it and its replacement, once or more; what puts it to the test.
MUTANTS = {
    "deduplication": (
        "once",
        [("authorities/receipts.py", "if receipt := holding.receipt:", "if receipt := None:")],
        retry_a_lost_receipt,
    ),
    "fence": (
        "true",
        [("authorities/receipts.py", "if delivery.attempt <= holding.fence:", "if False:")],
        cancel_a_call_on_its_way,
    ),
    "queue": (
        "in order",
        [("domain/records.py", "self.spent or self.blocked_by or", "self.spent or")],
        overtake_a_pending_decision,
    ),
    "check": ("needless half", [("workflow/delivery.py", "if refused:", "if False:")], replace_a_memory_twice),
    "patience": (
        "needless half",
        [("workflow/freezing.py", "return NotYet()", "pass")],
        replace_a_memory_twice_in_one_batch,
    ),
    "witnesses": (
        "noticed",
        [
            ("authorities/receipts.py", "if unmet(witnesses_of(tickets), self.witnessed):", "if False:"),
            ("workflow/watcher.py", "await self._holds.look(self._name, page)", "pass"),
        ],
        write_after_a_restore_of("foundation"),
    ),
    "comparison": (
        "noticed",
        [("workflow/holds.py", "await holds.place(tx, project, LEDGER)", "pass")],
        write_after_a_restore_of("ledger"),
    ),
    "slow batches": (
        "neighbours",
        [("workflow/batcher.py", "SLOW_BATCH_SECONDS = 0.25", "SLOW_BATCH_SECONDS = 600")],
        review_beside_a_locked_memory,
    ),
}
# No safeguard can bring back a decision that the ledger has lost.
UNAVOIDABLE = {"comparison": {"nothing lost", "no effect without a decision"}}


@pytest.fixture(scope="module")
def bare_stack():
    with Stack({"AUTHORITY_TIMEOUT": "5"}, proxied=True, serve=False) as stack:
        yield stack


@pytest.mark.parametrize("safeguard", MUTANTS)
@pytest.mark.parametrize("mutated", [False, True])
def test_it_is_red_only_without_the_safeguard(bare_stack, http, tmp_path, safeguard, mutated):
    promise, cuts, scenario = MUTANTS[safeguard]
    for folder in ("app", "migrations"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for file, code, replacement in cuts:
        source = tmp_path / "app/syncledger" / file
        assert source.read_text().count(code) == 1
        if mutated:
            source.write_text(source.read_text().replace(code, replacement))

    service = bare_stack.add_replica({"PYTHONPATH": str(tmp_path / "app")})
    try:
        project = Project(bare_stack, http, service.handle.url)
        scenario(project)
    finally:
        bare_stack.remove_replica(service)
    broken = {found.split(":")[0] for found in project.violations()} - UNAVOIDABLE.get(safeguard, set())
    assert broken == ({promise} if mutated else set())
