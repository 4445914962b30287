"""`applied` means durable, whatever the server's defaults and whatever happens to its standby."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from syncledger.db.database import Database
from syncledger.db.failures import Cause, StoreFailure
from syncledger.db.pool import POOL_SIZE
from syncledger.workflow.service import SCHEMAS
from tests.support.project import Project, facts, record
from tests.support.stack import Process, Stack
from tests.support.standby import Standby, configure, query
from tests.support.waiting import eventually

WAITING = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


@pytest.fixture(scope="module")
def stack():
    """Its own, as these tests change the servers' settings."""
    with Stack(serve=False) as stack:
        query(
            stack.store_urls["foundation"],
            "CREATE ROLE plain LOGIN PASSWORD 'plain' IN ROLE pg_read_all_data, pg_write_all_data;"
            "CREATE TABLE public.notes ()",
        )
        yield stack


@pytest.fixture
def url(stack):
    return stack.store_urls["foundation"]


@pytest.fixture
def plain_url(url):
    """For a role that may not read the server's statistics."""
    return url.replace(f"syncledger:{urlsplit(url).password}", "plain:plain")


@pytest.fixture
def default(cleanup):
    """Changes a server's default until the test ends."""

    def change(url, name, value):
        [(before,)] = query(url, f"SHOW {name}")
        cleanup.callback(configure, url, name, before)
        configure(url, name, value)

    return change


@pytest.fixture
def standby_of(cleanup):
    def start(database):
        standby = Process(cleanup.enter_context(Standby(database.handle, synchronous=True)))
        cleanup.callback(configure, database.handle.url, "synchronous_standby_names", "")
        cleanup.callback(standby.restore)
        return standby

    return start


@pytest.fixture
def serve(stack, http, cleanup):
    def start(**settings):
        replica = stack.add_replica(**settings)
        cleanup.callback(stack.remove_replica, replica)
        return Project(stack, http, replica.handle.url)

    return start


@pytest.fixture
def run(cleanup):
    return cleanup.enter_context(asyncio.Runner()).run


@pytest.fixture
def connect(run, cleanup):
    def make(url, timeout=30):
        database = Database(SCHEMAS["foundation"], url, timeout)
        cleanup.callback(lambda: run(database.close()))
        return database

    return make


async def write(database, statement="INSERT INTO public.notes DEFAULT VALUES RETURNING true"):
    """The statement's value, or the failure."""
    try:
        async with database.begin() as tx:
            return (await tx.exec_driver_sql(statement)).scalar()
    except StoreFailure as failure:
        return failure.cause, failure.commit_sent


def readiness(project):
    return project.http.get(f"{project.url}/readyz")


def health(project):
    return next(each for each in project.get("/v1/authorities", by="instance")["items"] if each["name"] == "foundation")


def test_what_is_applied_outlasts_a_crash_of_a_server_that_commits_lazily(stack, url, default, serve):
    default(url, "wal_writer_delay", "10s")
    default(url, "synchronous_commit", "off")
    project = serve()
    assert project.approve(project.proposal())["status"] == "applied"
    stack.foundation.kill()
    stack.foundation.restore()
    assert project.violations() == []


@pytest.mark.parametrize("scope", ["DATABASE postgres", "ROLE plain"])
@pytest.mark.parametrize(
    ("given", "used"), [("off", "on"), ("local", "on"), ("remote_write", "on"), ("remote_apply", "remote_apply")]
)
def test_only_a_stricter_default_is_kept(url, plain_url, reach, connect, run, cleanup, scope, given, used):
    query(url, f"ALTER {scope} SET synchronous_commit = {given}")
    cleanup.callback(query, url, f"ALTER {scope} RESET synchronous_commit")
    reached = reach(plain_url)
    assert run(write(connect(reached), "SHOW synchronous_commit")) == used
    assert query(reached, "SHOW synchronous_commit") == [(given,)]


def test_nothing_is_written_to_a_server_that_does_not_flush(url, reach, default, serve):
    project = serve(FOUNDATION_URL=reach(url))
    proposal, candidate = project.proposal(), project.candidate()
    default(url, "fsync", "off")
    project.until_health(foundation=False)

    decision = project.approve(proposal, expect=202)
    assert (decision["status"], decision["reason"]) == ("applied_with_foundation_degraded", "store_not_durable")
    assert facts(decision, "foundation")[1] == "not_committed"
    assert "fsync = on" in record(decision, "foundation")["detail"]
    down = health(project)
    project.memory(candidate)
    assert (health(project)["healthy"], health(project)["since"]) == (False, down["since"])

    configure(url, "fsync", "on")
    project.until_health(foundation=True)
    assert project.retry(decision)["status"] == "applied"
    assert project.violations() == []


def test_a_synchronous_standby_makes_up_for_fsync(stack, url, default, standby_of, connect, run):
    database = connect(url)
    assert run(write(database)) is True
    default(url, "fsync", "off")
    eventually(lambda: run(write(database, "SHOW fsync")) == (Cause.NOT_DURABLE, False))
    standby_of(stack.foundation)
    assert run(write(database)) is True


def test_a_commit_is_unknown_until_the_standby_has_it(stack, url, reach, default, standby_of, serve):
    default(url, "client_min_messages", "error")
    project = serve(FOUNDATION_URL=reach(url), AUTHORITY_TIMEOUT="30", CLAIM_SECONDS="90")
    proposal, standby = project.proposal(), standby_of(stack.foundation)
    standby.pause()

    def with_waits_cancelled(call, *arguments):
        cancel, cancelled = f"SELECT pg_cancel_backend(pid) {WAITING}", []
        with ThreadPoolExecutor(1) as thread:
            answer = thread.submit(call, *arguments, expect=None)
            eventually(lambda: cancelled.extend(query(url, cancel)) or answer.done())
        assert cancelled
        return answer.result()

    decision = with_waits_cancelled(project.approve, proposal)
    assert facts(decision, "foundation") == ("pending", "unknown", 1)
    # The primary shows the receipt to both of these.
    with_waits_cancelled(project.act, "reconcile", decision)
    assert facts(project.decision(decision), "foundation") == ("pending", "unknown", 1)
    with_waits_cancelled(project.retry, decision)
    assert facts(project.decision(decision), "foundation") == ("pending", "unknown", 2)

    standby.restore()
    assert project.act("reconcile", decision)["status"] == "applied"
    assert project.violations() == []


@pytest.mark.parametrize("fault", [Process.stop, Process.pause])
def test_writes_stop_while_the_standby_is_gone(stack, url, plain_url, reach, standby_of, connect, run, fault):
    standby, database = standby_of(stack.foundation), connect(reach(plain_url), timeout=2)
    eventually(lambda: run(write(database)) is True)
    fault(standby)

    async def wave():
        return await asyncio.gather(*(write(database) for _ in range(POOL_SIZE)))

    waves = [run(wave()) for _ in range(6)]
    assert (Cause.DEADLINE, True) in waves[0]
    assert set(waves[-1]) == {(Cause.NO_STANDBY, False)}
    assert query(url, f"SELECT count(*) {WAITING}")[0][0] <= 2 * POOL_SIZE

    standby.restore()
    eventually(lambda: run(write(database)) is True)


def test_a_missing_standby_is_reported_until_it_is_back(stack, plain_url, standby_of, serve):
    project = serve(FOUNDATION_URL=plain_url)
    proposal, candidate = project.proposal(), project.candidate()

    standby = standby_of(stack.foundation)
    standby.stop()
    project.until_health(foundation=False)
    project.memory(candidate)
    assert (health(project)["healthy"], health(project)["detail"]) == (False, Cause.NO_STANDBY.value)
    decision = project.approve(proposal, expect=202)
    assert facts(decision, "foundation")[:2] == ("pending", "not_committed")
    assert readiness(project).status_code == 200
    standby.restore()
    project.until_health(foundation=True)
    assert project.retry(decision)["status"] == "applied"

    standby = standby_of(stack.ledger)
    standby.stop()
    eventually(lambda: Cause.NO_STANDBY.value in readiness(project).text)
    assert project.proposal(expect=503)["code"] == "ledger_unavailable"
    standby.restore()
    eventually(lambda: readiness(project).status_code == 200)
    assert project.approve(project.proposal())["status"] == "applied"
    assert project.violations() == []


def test_a_standby_that_is_not_the_named_one_does_not_count(stack, url, standby_of, connect, run):
    standby_of(stack.foundation)
    configure(url, "synchronous_standby_names", "another")
    eventually(lambda: query(url, "SELECT sync_state FROM pg_stat_replication") == [("async",)])
    assert run(write(connect(url, timeout=5))) == (Cause.NO_STANDBY, False)
