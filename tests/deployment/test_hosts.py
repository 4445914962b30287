"""Which server and database a URL leads to."""

import asyncio
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from syncledger.cli.migrating import upgrade_all
from syncledger.db.database import Database
from syncledger.db.failures import Cause, StoreFailure
from syncledger.embedded.cluster import free_port
from syncledger.workflow.service import SCHEMAS
from tests.support.project import Project
from tests.support.stack import Stack
from tests.support.standby import Standby, configure, query, with_host
from tests.support.waiting import eventually

HANGING_RESOLVER = """
import socket, threading
look_up = socket.getaddrinfo
socket.getaddrinfo = lambda host, *rest, **options: (
    threading.Event().wait() if host == "hanging.invalid" else look_up(host, *rest, **options)
)
"""


@pytest.fixture(scope="module")
def stack():
    """Its own, as these tests change the servers' settings."""
    with Stack(serve=False) as stack:
        yield stack


class HangingLookups(asyncio.SelectorEventLoop):
    async def getaddrinfo(self, *_, **__):
        await asyncio.Event().wait()


async def port_written_to(database):
    """Or why there is none."""
    try:
        async with database.begin() as tx:
            return (await tx.exec_driver_sql("SELECT inet_server_port()")).scalar()
    except StoreFailure as failure:
        return failure.cause


def first_write(url):
    database = Database(SCHEMAS["ledger"], url, timeout=10)
    with asyncio.Runner(loop_factory=HangingLookups) as runner:
        try:
            return runner.run(port_written_to(database))
        finally:
            runner.run(database.close())


def test_writes_leave_a_host_that_turns_read_only(stack, reach, cleanup):
    primary = stack.foundation.handle
    standby = cleanup.enter_context(Standby(primary))
    url = with_host(reach(primary.url), urlsplit(reach(standby.url)))
    run, database = cleanup.enter_context(asyncio.Runner()).run, Database(SCHEMAS["foundation"], url, timeout=10)
    cleanup.callback(lambda: run(database.close()))

    async def several():
        return set(await asyncio.gather(*(port_written_to(database) for _ in range(4))))

    eventually(lambda: run(several()) == {primary.port})
    cleanup.callback(configure, primary.url, "default_transaction_read_only", "off")
    configure(primary.url, "default_transaction_read_only", "on")
    assert first_write(url) is Cause.UNABLE
    standby.promote()
    # One write finds out for the whole pool.
    assert run(port_written_to(database)) is Cause.UNABLE
    assert run(several()) == {standby.port}


def test_the_service_and_migrate_find_the_writable_host(stack, http, cleanup):
    primary = stack.foundation.handle
    standby = cleanup.enter_context(Standby(primary))
    url = with_host(standby.url, primary)
    query(primary.url, "DROP SCHEMA foundation CASCADE")
    standby.catch_up()
    upgrade_all({"foundation": url})
    replica = stack.add_replica(FOUNDATION_URL=url)
    cleanup.callback(stack.remove_replica, replica)
    project = Project(stack, http, replica.handle.url)
    assert project.approve(project.proposal())["status"] == "applied"


@pytest.mark.parametrize("hosts", ["{good},hanging.invalid:1", "hanging.invalid:1,{good}", "{silent},{good}"])
def test_a_host_that_hangs_keeps_nobody_from_the_other(stack, hosts):
    ledger = stack.ledger.handle
    with socket.create_server(("127.0.0.1", 0)) as listener:
        good, silent = f"127.0.0.1:{ledger.port}", f"127.0.0.1:{listener.getsockname()[1]}"
        assert first_write(ledger.url.replace(good, hosts.format(good=good, silent=silent))) == ledger.port


def test_the_service_starts_and_works_while_a_lookup_hangs(stack, http, cleanup, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(HANGING_RESOLVER)
    urls = {name: url.replace("@", "@hanging.invalid:1,") for name, url in stack.settings.items() if "URL" in name}
    replica = stack.add_replica({"PYTHONPATH": str(tmp_path)}, **urls)
    cleanup.callback(stack.remove_replica, replica)
    project = Project(stack, http, replica.handle.url)
    assert project.approve(project.proposal())["status"] == "applied"


def test_a_refused_login_is_not_hidden_by_a_host_that_is_down(stack):
    wrong = stack.store_urls["ledger"].replace("@", "x@").replace("/postgres?", ",127.0.0.1:1/postgres?")
    assert first_write(wrong) is Cause.CREDENTIALS


def test_a_database_that_does_not_exist_is_named_as_the_cause(stack, reach):
    assert first_write(reach(stack.store_urls["ledger"]).replace("/postgres?", "/absent?")) is Cause.NO_DATABASE


def test_the_service_says_that_a_database_does_not_exist(stack, http, cleanup):
    server, said = stack.store_urls["ledger"], Cause.NO_DATABASE.value
    ledger, absent = (server.replace("/postgres?", f"/{name}?") for name in ("doomed", "absent"))
    query(server, "CREATE DATABASE doomed")
    upgrade_all({"ledger": ledger})
    replica = stack.add_replica(DATABASE_URL=ledger, FOUNDATION_URL=absent)
    cleanup.callback(stack.remove_replica, replica)

    def answer(path):
        return http.get(replica.handle.url + path, headers={"Authorization": f"Bearer {stack.admin_key}"}).text

    eventually(lambda: said in answer("/v1/authorities"))
    assert f"foundation: {said}" in stack.logs()
    query(server, "DROP DATABASE doomed WITH (FORCE)")
    eventually(lambda: said in answer("/readyz"))
    for command in (["serve", "--port", str(free_port())], ["executor"]):
        started = subprocess.run(
            [sys.executable, "-m", "syncledger", *command],
            env=replica.handle.environment,
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert started.returncode == 1
        assert f"ledger: {said}" in started.stderr
