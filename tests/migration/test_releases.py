"""What a release stored opens whole, and its unfinished work can be finished."""

import json
import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import psycopg
import pytest

from syncledger.cli.migrating import upgrade_all
from syncledger.embedded.server import Server
from syncledger.settlement import steps
from tests.migration.snapshot import RELEASES
from tests.settlement.captures import capture, conclude, proofs
from tests.support.folders import open_folder, store_urls, unpack
from tests.support.project import Project
from tests.support.stack import Stack
from tests.support.waiting import eventually

pytestmark = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda release: release.name)


def test_its_dump_is_migrated_and_finished(release, http):
    with open_folder() as saved, Stack(serve=False) as stack:
        unpack(release / "dump.tar.xz", saved)
        for schema, url in stack.store_urls.items():
            with psycopg.connect(url) as connection:
                connection.execute(f"DROP SCHEMA {schema} CASCADE")
        for name in ("foundation", "ledger"):
            cluster, dump = getattr(stack, name).handle, saved / f"data/{name}.dump"
            subprocess.run([cluster.programs / "pg_restore", "-1", "--dbname", cluster.url, dump], check=True)
        upgrade_all(stack.store_urls)
        stack.url = stack.add_replica().handle.url
        read_and_finish(stack, http, saved)


def test_its_data_folder_is_served_and_finished(release, http):
    with open_folder() as saved, ExitStack() as cleanup:
        unpack(release / "folder.tar.xz", saved)
        data = saved / "data"
        # An executor would move decisions on before they are read.
        server = Server({"SYNCLEDGER_RUN_EXECUTOR": "false"}, saved / "log", "--data-dir", str(data))
        cleanup.callback(server.stop)
        server.start()
        admin_key = (data / "admin.key").read_text().strip()
        read_and_finish(SimpleNamespace(url=server.url, admin_key=admin_key, store_urls=store_urls(data)), http, saved)


def read_and_finish(stack, http, saved):
    told = json.loads((saved / "told.json").read_text())
    project = Project(stack, http)
    project.id, project.evidence_id = told["project"], told["evidence_id"]
    project.keys = told["keys"] | {"instance": stack.admin_key}
    decisions = told["answers"]["/decisions"]
    states = {each["state"] for each in decisions}
    assert states == {"applied", "rejected", "pending", "degraded", "stale", "conflict", "cancelled"}

    # The service settles these as soon as it starts.
    in_doubt = [each for each in decisions if each["effect"] == "unknown"]
    for decision in in_doubt:
        decisions[decisions.index(decision)] = {name: decision[name] for name in ("id", "frozen", "fingerprint")}
    assert in_doubt
    assert [
        found for path, then in told["answers"].items() for found in lost(project.everything(path), then, path)
    ] == []

    then = steps.verify(saved / "settlement/receipt.json")
    assert proofs(conclude(capture(project, {"id": then.binding.decision_id}, saved))) == proofs(then)

    project.register(scopes=["default", "other"])

    def finished():
        project.recover(by="admin", reopen={"reason": "Upgraded."})
        return all(each["final"] for each in project.everything("/decisions"))

    eventually(finished)
    owed = [each for each in told["answers"]["/decisions"] if not each.get("final")]
    assert {project.decision(each)["status"] for each in owed} == {"applied"}
    project.put("", {"policy": {"mode": "direct"}})
    assert project.approve(project.proposal())["status"] == "applied"
    # That release did not ask before writing.
    halves = [f"needless half: {each['id']}" for each in told["answers"]["/decisions"] if each.get("state") == "stale"]
    assert (project.audit()["findings"], set(project.violations()).difference(halves)) == ([], set())


def lost(now, then, place):
    """Where an answer no longer says what it said. A later release may add fields."""
    if isinstance(then, dict) and isinstance(now, dict):
        for name, value in then.items():
            yield from lost(now.get(name, "absent"), value, f"{place}/{name}")
    elif isinstance(then, list) and isinstance(now, list) and len(now) == len(then):
        for index, pair in enumerate(zip(now, then, strict=True)):
            yield from lost(*pair, f"{place}/{index}")
    elif now != then:
        yield place, then, now
