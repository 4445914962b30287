"""A ledger restored with the manual's commands, under replicas that nobody stopped."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.contract import DESCRIPTION_FILE
from tests.support.project import Project
from tests.support.stack import Stack
from tests.support.waiting import eventually

PROJECT = "/v1/projects/{project}"


@pytest.fixture
def stack(program):
    program("pg_lsclusters")
    with Stack(programs=max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent) as stack:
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
    on_ledger(stack, "pg_restore", "--clean", "--if-exists", "--single-transaction", tmp_path / "dump")

    eventually(lambda: lost.request("GET", "/keys", by="instance").status_code == 404)
    requests = [("GET", "", None), ("GET", "/events?cursor=latest", None), *example_requests()]
    assert {lost.request(*each, by="instance").status_code for each in requests} == {404}
    assert [each for each in requests if lost.request(*each, by="instance", url=remembering).status_code >= 500] == []

    lost.put("", {}, by="instance", url=remembering, expect=201)
    findings = lost.post("/audits", by="instance")["findings"]
    # The Graph shares the ledger's database, and went back with it.
    assert [(each["kind"], each["authority"]) for each in findings] == [("receipt_without_decision", "foundation")]
    assert kept.post("/audits", by="operator")["findings"] == kept.violations() == []
