"""Several replicas, a pooler, standbys and shutdowns, under load, on the system's own PostgreSQL and PgBouncer."""

import asyncio
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from syncledger.db import database as stores
from syncledger.db.failures import Cause, StoreFailure
from syncledger.workflow.service import SCHEMAS
from tests.faults.chaos import set_mode, under_load
from tests.faults.scenes import PATIENT, arm
from tests.support.pooler import pooler
from tests.support.project import Project
from tests.support.stack import Database, Stack
from tests.support.standby import Standby, query, with_host
from tests.support.waiting import eventually

SETTINGS = {"AUTHORITY_TIMEOUT": "3", "CLAIM_SECONDS": "9"}
URL_SETTINGS = {"DATABASE_URL": "ledger", "GRAPH_URL": "ledger", "FOUNDATION_URL": "foundation"}


@pytest.fixture
def stack(program):
    program("pg_lsclusters")  # the mark of Debian's packages, which keep their programs off PATH
    with Stack(SETTINGS, serve=False, programs=max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent) as stack:
        yield stack


def work_on(project, report, count=60):
    """Waits until this many more reviews were sent in each mode."""
    for mode in ("executor", "direct"):
        set_mode(project, mode)
        goal = len(report.reviewed) + count
        eventually(lambda goal=goal: len(report.reviewed) >= goal or report.halted.is_set(), within=120)


@pytest.fixture
def pooled(stack, program):
    """Points the stack's settings at PgBouncer."""
    urls = {
        store: stack.enter_context(pooler(program("pgbouncer"), stack.store_urls[store]))
        for store in ("ledger", "foundation")
    }
    stack.settings |= {name: urls[store] for name, store in URL_SETTINGS.items()}


def test_three_replicas_and_two_executors_behind_pgbouncer(stack, pooled):
    for start in [stack.add_replica] * 3 + [stack.add_executor] * 2:
        start()

    with under_load(stack) as (project, report):
        work_on(project, report, 150)
    assert report.violations == [], report
    assert "refused a statement" not in stack.logs()
    # Five processes that went around the pooler would hold more. The checker's own sessions may still be ending.
    sessions = "SELECT count(*) FROM pg_stat_activity WHERE datname = 'postgres' AND backend_type = 'client backend'"
    eventually(lambda: query(stack.store_urls["ledger"], sessions)[0][0] <= 7)


def test_pgbouncer_passes_on_what_a_failure_means(stack, pooled):
    url = stack.settings["FOUNDATION_URL"]

    async def failure_of(url, statement):
        database = stores.Database(SCHEMAS["foundation"], url, timeout=1)
        with pytest.raises(StoreFailure) as raised:
            async with database.begin() as tx:
                await tx.exec_driver_sql("SELECT pg_advisory_xact_lock(1)")
                await statement(tx)
        await database.close()
        return raised.value.cause, raised.value.commit_sent

    def stall(_):
        return asyncio.Event().wait()

    for wrong in (url.replace("@", "x@"), url.replace("//syncledger", "//nobody")):
        assert asyncio.run(failure_of(wrong, stall)) == (Cause.CREDENTIALS, False)
    assert asyncio.run(failure_of(url, stall)) == (Cause.DEADLINE, False)
    eventually(lambda: query(url, "SELECT pg_try_advisory_xact_lock(1)") == [(True,)])
    assert query(url, "SHOW statement_timeout") == [("0",)]
    stack.foundation.stop()
    assert asyncio.run(failure_of(url, stall)) in [(Cause.UNREACHABLE, False), (Cause.DEADLINE, False)]


def test_both_databases_fail_over_to_their_standbys(stack):
    standbys = {
        store: stack.enter_context(Standby(getattr(stack, store).handle, synchronous=True))
        for store in ("foundation", "ledger")
    }
    for name, store in URL_SETTINGS.items():
        stack.settings[name] = with_host(stack.settings[name], standbys[store])
    stack.add_replica(), stack.add_replica(), stack.add_executor()

    with under_load(stack) as (project, report):
        for store, standby in standbys.items():
            work_on(project, report)
            getattr(stack, store).kill()
            if store == "ledger":  # or a quick promotion could pass between two requests
                eventually(lambda: report.answers["ledger_unavailable"])
            setattr(stack, store, Database(standby))
            stack.store_urls |= dict.fromkeys([store, "graph"] if store == "ledger" else [store], standby.url)
            standby.promote()
        work_on(project, report)
    assert report.violations == [], report
    assert report.answers["ledger_unavailable"], "the failover struck no request"


def test_sigterm_under_load_interrupts_no_attempt(stack):
    processes = [stack.add_replica(), stack.add_replica(), stack.add_executor(), stack.add_executor()]
    with under_load(stack, meddling=False) as (project, report):
        for leaving, mode in [(processes[1], "direct"), (processes[2], "executor")] * 2:
            work_on(project, report, 25)
            set_mode(project, mode)
            process = leaving.handle.process
            leaving.stop()
            assert process.returncode == 0
            leaving.restore()
    assert report.violations == [], report
    attempts = [attempt for record in project.stores().steps for attempt in record.history]
    assert {attempt["invocation_state"] for attempt in attempts} == {"answered"}


@pytest.mark.parametrize("mode", ["direct", "executor"])
def test_sigterm_waits_for_the_attempt_in_flight(hasty_stack, http, mode):
    project, release = Project(hasty_stack, http, policy={"mode": mode}), threading.Event()
    leaving = (hasty_stack.add_replica if mode == "direct" else hasty_stack.add_executor)(**PATIENT)
    process, proposal = leaving.handle.process, project.proposal()
    commit = arm(project, "graph", "then", action=release.wait)
    with ThreadPoolExecutor(1) as thread:
        review = thread.submit(project.approve, proposal, 201 if mode == "direct" else 202, url=leaving.handle.url)
        try:
            assert commit.fired.wait(30)
            process.terminate()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(2)  # a process that does not drain gets the time to give up
            release.set()
            assert process.wait(30) == 0
        finally:
            release.set()
            if process.poll() is not None:
                leaving.handle.process = None
            hasty_stack.remove_replica(leaving)

    decision = project.decision(review.result())
    assert (decision["status"], decision["final"]) == ("applied", True)
    (attempt,) = project.attempts(decision, "graph")
    assert (attempt["invocation_state"], attempt["outcome"]) == ("answered", "applied")
    assert project.violations() == []
