"""The invariant checker can fail: with a safeguard cut out of a copy of the product, it goes red."""

import shutil
from pathlib import Path

import pytest

from tests.faults.scenes import arm, backlog, chain, held_on_the_way, loop_kept_away, pending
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


MUTANTS = {
    "once": ("authorities/receipts.py", "if receipt := holding.receipt:", "if receipt := None:", retry_a_lost_receipt),
    "true": ("authorities/receipts.py", "if delivery.attempt <= holding.fence:", "if False:", cancel_a_call_on_its_way),
    "in order": ("domain/records.py", "self.spent or self.blocked_by or", "self.spent or", overtake_a_pending_decision),
}


@pytest.fixture(scope="module")
def bare_stack():
    with Stack(proxied=True, serve=False) as stack:
        yield stack


@pytest.mark.parametrize("promise", MUTANTS)
@pytest.mark.parametrize("mutated", [False, True])
def test_it_is_red_only_without_the_safeguard(bare_stack, http, tmp_path, promise, mutated):
    file, safeguard, replacement, scenario = MUTANTS[promise]
    for folder in ("app", "migrations"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    source = tmp_path / "app/syncledger" / file
    assert source.read_text().count(safeguard) == 1
    if mutated:
        source.write_text(source.read_text().replace(safeguard, replacement))

    service = bare_stack.add_replica({"PYTHONPATH": str(tmp_path / "app")})
    try:
        project = Project(bare_stack, http, service.handle.url)
        scenario(project)
    finally:
        bare_stack.remove_replica(service)
    assert {found.split(":")[0] for found in project.violations()} == ({promise} if mutated else set())
