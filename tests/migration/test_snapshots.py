"""Data that an earlier schema held opens whole, and its unfinished work can be finished."""

import gzip
import json
from types import SimpleNamespace

import psycopg
import pytest
from alembic import command

from syncledger.cli.migrating import upgrade_all
from syncledger.db.migrations import alembic_config
from syncledger.workflow.service import SCHEMAS
from tests.faults.scenes import loop_kept_away
from tests.migration.snapshot import FOLDER
from tests.support.project import ROLES, Project
from tests.support.stack import Stack
from tests.support.waiting import eventually


def load(url, schema, store):
    with psycopg.connect(url) as connection:
        connection.execute(f"DROP SCHEMA {schema} CASCADE")
    with alembic_config(SCHEMAS[schema], url) as config:
        command.upgrade(config, store["revision"])
    with psycopg.connect(url) as connection:
        for table, rows in store["rows"].items():
            with connection.cursor().copy(f"COPY {schema}.{table} FROM STDIN") as copy:
                copy.write(rows)
        for sequence, value in store["sequences"].items():
            connection.execute("SELECT setval(%s, %s)", [f"{schema}.{sequence}", value])


def holds(now, then):
    """A later release may add fields."""
    if isinstance(then, dict):
        return all(name in now and holds(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then, strict=True))
    return now == then


@pytest.mark.parametrize("name", ["first"])
def test_a_snapshot_opens_whole(http, name):
    snapshot = json.loads(gzip.decompress((FOLDER / f"{name}.json.gz").read_bytes()))
    states = {each["state"] for each in snapshot["answers"]["/decisions"]}
    assert states == {"applied", "rejected", "pending", "degraded", "stale", "conflict", "cancelled"}
    with Stack(proxied=True, serve=False) as stack:
        for schema, store in snapshot["stores"].items():
            load(stack.store_urls[schema], schema, store)
        upgrade_all(stack.store_urls)
        # So that the loop settles nothing before it has been read.
        with loop_kept_away(SimpleNamespace(id=snapshot["project"], stack=stack)):
            project = Project(stack, http, stack.add_replica().handle.url)
            project.id = snapshot["project"]
            for role in ROLES:
                project.keys[role] = project.post(
                    "/keys", {"subject": role, "roles": [role]}, by="instance", expect=201
                )["key"]
            assert [
                path for path, then in snapshot["answers"].items() if not holds(project.everything(path), then)
            ] == []

        project.register(scopes=["default", "other"])
        eventually(lambda: project.recover(by="admin", reopen={"reason": "Upgraded."})["selected"] == 0)
        assert (project.post("/audits", by="operator")["findings"], project.violations()) == ([], [])
