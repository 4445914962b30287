"""Calls that overlap inside Foundation, as those of two repairs can."""

import asyncio

import psycopg
import pytest
from msgspec import Raw

from syncledger.authorities.foundation import rules, tables
from syncledger.authorities.foundation.authority import FoundationAuthority
from syncledger.authorities.foundation.memories import StoredMemories
from syncledger.authorities.remote.conformance import Samples, delivery_of
from syncledger.db.database import Database, deadline_in
from syncledger.domain.outcomes import Confirmed
from syncledger.domain.values import new_id
from tests.support.project import Project
from tests.support.waiting import eventually


@pytest.fixture
def project(stack, http):
    """Not held to the invariants, since these writes go around the ledger."""
    return Project(stack, http)


def overlap(project, scene):
    url = project.stack.store_urls["foundation"]

    async def run(holder):
        def waiting():
            return holder.execute("SELECT count(*) FROM pg_locks WHERE NOT granted").fetchone()[0]

        async def until_blocked(call):
            before, task = waiting(), asyncio.create_task(call)
            await asyncio.to_thread(eventually, lambda: waiting() > before)
            return task

        database = Database(tables.metadata, url, timeout=60)
        try:
            await scene(database, holder, until_blocked)
        finally:
            await database.close()

    with psycopg.connect(url) as holder:
        asyncio.run(run(holder))


def test_a_call_that_waited_for_a_receipt_sees_the_memory_that_came_with_it(project):
    changes = (bytes(rules.as_change([rules.Operation(op, "m", Raw(b"1"))]).body) for op in ("create", "archive"))
    create, archive = (delivery_of("foundation", Samples(each, project=project.id), each) for each in changes)

    async def scene(database, holder, until_blocked):
        foundation = FoundationAuthority(database)
        holder.execute("LOCK foundation.transitions")
        calls = [await until_blocked(foundation.apply(each, deadline_in(60))) for each in ([create], [create, archive])]
        holder.commit()
        assert [type(outcome) for call in calls for outcome in await call] == [Confirmed] * 3

    overlap(project, scene)
    assert project.memory("m")["state"] == "archived"


def test_a_repair_that_waits_for_a_memory_does_not_hold_its_lease(project):
    project.candidate("m")
    lease = {"project": project.id, "id": new_id()}

    async def scene(database, holder, until_blocked):
        holder.execute("INSERT INTO foundation.leases VALUES (%(project)s, %(id)s, '[]', false)", lease)
        holder.execute("UPDATE foundation.memories SET leased_by = %(id)s WHERE project = %(project)s", lease)
        holder.commit()
        holder.execute("SELECT FROM foundation.memories WHERE project = %(project)s FOR UPDATE", lease)
        release = await until_blocked(StoredMemories(database).release(project.id, lease["id"]))
        holder.execute("SELECT FROM foundation.leases WHERE project = %(project)s FOR UPDATE NOWAIT", lease)
        holder.commit()
        await release

    overlap(project, scene)
    assert project.archive("m")
