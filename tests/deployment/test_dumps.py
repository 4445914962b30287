"""A ledger restored with the manual's commands, under replicas that nobody stopped."""

import asyncio
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import func, select

from syncledger.db.database import Database
from syncledger.ledger import tables as ledger_tables
from tests.support.contract import DESCRIPTION_FILE
from tests.support.project import Project, memory
from tests.support.stack import Stack
from tests.support.waiting import eventually

PROJECT = "/v1/projects/{project}"


@pytest.fixture
def stack():
    with Stack(proxied=True) as stack:
        yield stack


def on_ledger(stack, program, *arguments):
    ledger = stack.ledger.handle
    subprocess.run([ledger.programs / program, "--dbname", ledger.url, *arguments], check=True)


def example_requests():
    """One for each route that names nothing but the project."""
    document = json.loads(Path(DESCRIPTION_FILE).read_text())
    for path, operations in document["paths"].items():
        if path.startswith(PROJECT + "/") and path.count("{") == 1:
            for method, operation in operations.items():
                name = re.search(r'schemas/(\w+)"', json.dumps(operation.get("requestBody")))
                body = name and document["components"]["schemas"][name[1]]["examples"][0]
                yield method.upper(), path.removeprefix(PROJECT), body


def test_a_project_made_since_the_backup_is_gone_until_it_is_created_again(stack, http, tmp_path):
    # This replica stays for good in the moment for which it remembers a project.
    (tmp_path / "sitecustomize.py").write_text("from syncledger.workflow import recent\nrecent.CACHE_SECONDS = 3600\n")
    remembering = stack.add_replica({"PYTHONPATH": str(tmp_path)}).handle.url
    kept = Project(stack, http)
    kept.approve(kept.proposal())
    on_ledger(stack, "pg_dump", "--format=custom", "--file", tmp_path / "dump")
    lost = Project(stack, http)
    lost.approve(lost.proposal())
    lost.call("GET", "", by="instance", url=remembering)
    for proxy in stack.proxies.values():
        proxy.cut()  # or the replicas' background reads could deadlock with the restore, and PostgreSQL may end either
    on_ledger(stack, "pg_restore", "--clean", "--if-exists", "--single-transaction", tmp_path / "dump")
    stack.heal()
    kept.until_health(graph=True, foundation=True)

    eventually(lambda: lost.request("GET", "/keys", by="instance").status_code == 404)
    requests = [("GET", "", None), ("GET", "/events?cursor=latest", None), *example_requests()]
    assert {lost.request(*each, by="instance").status_code for each in requests} == {404}
    assert [each for each in requests if lost.request(*each, by="instance", url=remembering).status_code >= 500] == []

    lost.put("", {}, by="instance", url=remembering, expect=201)
    findings = lost.post("/audits", by="instance")["findings"]
    # The Graph shares the ledger's database, and went back with it.
    assert [(each["kind"], each["authority"]) for each in findings] == [("receipt_without_decision", "foundation")]
    assert kept.post("/audits", by="operator")["findings"] == kept.violations() == []


def test_a_schema_check_that_waits_for_a_restore_sees_what_was_restored(stack):
    url = stack.store_urls["ledger"]

    async def check_behind(restorer):
        waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND pid = %s"
        database = Database(ledger_tables.metadata, url, timeout=60)
        async with database.read() as tx:
            pid = await tx.scalar(select(func.pg_backend_pid()))
        # Like a restore, this leaves a table that is empty to every older snapshot.
        restorer.execute("TRUNCATE ledger.alembic_version")
        restorer.execute("INSERT INTO ledger.alembic_version VALUES (%s)", [ledger_tables.metadata.info["revision"]])
        checking = asyncio.create_task(database.check())
        try:
            await asyncio.to_thread(eventually, lambda: restorer.execute(waiting, [pid]).fetchone())
            restorer.commit()
            await checking
        finally:
            await database.close()
        return database.up

    with psycopg.connect(url) as restorer:
        assert asyncio.run(check_behind(restorer))


def test_a_read_that_waits_for_a_restore_sees_what_was_restored(stack, http):
    project = Project(stack, http)
    project.apply(memory("create", "m", content=1))
    project.until_health(foundation=True)
    with psycopg.connect(stack.store_urls["foundation"]) as restorer, ThreadPoolExecutor(1) as thread:
        restorer.execute("LOCK foundation.alembic_version")
        restorer.execute(
            "CREATE TEMPORARY TABLE copy AS SELECT * FROM foundation.memories; TRUNCATE foundation.memories"
        )
        restorer.execute("INSERT INTO foundation.memories SELECT * FROM copy")
        read = thread.submit(project.memory, "m")
        with pytest.raises(TimeoutError):
            read.result(0.5)
        restorer.commit()
        assert read.result()["content"] == 1
