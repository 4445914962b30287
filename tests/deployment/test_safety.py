"""Every route against generated requests, and past every limit."""

import json
import select
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

import psutil
import psycopg
import pytest

from tests.support.contract import DESCRIPTION_FILE
from tests.support.excess import PAST_A_LIMIT
from tests.support.project import Project, node
from tests.support.stack import Stack
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def stack():
    """Its own, as these tests make projects and keys of all kinds."""
    with Stack() as stack:
        yield stack


def test_generated_requests_get_no_500_and_no_undocumented_answer(stack, http, tmp_path):
    project = Project(stack, http)
    decision = project.apply(node("n"))
    known = {"project": project.id, "decision_id": decision["id"], "proposal_id": project.proposal()["id"]}
    (tmp_path / "schemathesis.toml").write_text(
        "[parameters]\n" + "".join(f'"path.{name}" = "{value}"\n' for name, value in known.items())
    )
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        DESCRIPTION_FILE,
        "--url",
        stack.url,
        "--checks",
        checks,
    ]
    options = [
        "--seed=1",
        "--max-examples=12",
        "--phases=examples,fuzzing",
        "--generation-database=none",
        "--suppress-health-check=all",
    ]
    done = subprocess.run(
        [*command, *options, "--header", f"Authorization: Bearer {stack.admin_key}"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
    assert "Traceback" not in stack.logs()


def codes_of_bodies_at_once(project, port, count, size):
    """Sends all but the last byte of each, and the last bytes only when one has been answered."""
    headers = {"Authorization": f"Bearer {project.keys['admin']}", "Content-Length": str(size)}
    with ExitStack() as stack:
        connections = [
            stack.enter_context(closing(HTTPConnection("127.0.0.1", port, timeout=60))) for _ in range(count)
        ]
        for connection in connections:
            connection.request("POST", f"/v1/projects/{project.id}/evidence", b" " * (size - 1), headers)
        assert select.select([each.sock for each in connections], [], [], 30)[0]
        for connection in connections:
            connection.send(b" ")
        return Counter(json.load(each.getresponse())["code"] for each in connections)


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_DATA"), reason="needs Linux, to cap another process's memory")
def test_each_limit_is_refused_under_a_memory_cap(project):
    replica = project.stack.add_replica()
    worker = psutil.Process(replica.handle.process.pid)
    cap = worker.memory_info().data + 300_000_000
    worker.rlimit(psutil.RLIMIT_DATA, (cap, cap))
    options = {"by": "admin", "url": replica.handle.url, "headers": {"Content-Type": "application/json"}}
    for path, make, pointer, words in PAST_A_LIMIT:
        answer = project.request("POST", path, content=make(), **options)
        (error,) = answer.json()["errors"]
        assert (answer.status_code, error["pointer"], words in error["detail"]) == (422, pointer, True), error
        assert len(answer.content) < 20_000
    project.post("/evidence", content=" " * (2**24 + 1), expect="body_too_large", **options)
    # Four of these fit into 64 MiB, and are read to their end.
    assert codes_of_bodies_at_once(project, replica.handle.port, 5, 15 * 2**20) == {
        "overloaded": 1,
        "invalid_request": 4,
    }
    project.approve(project.proposal(), url=replica.handle.url)
    project.stack.remove_replica(replica)


def test_a_running_service_refuses_a_schema_that_it_does_not_know(project):
    proposal, logged = project.proposal(), len(project.stack.logs())
    with psycopg.connect(project.stack.store_urls["ledger"], autocommit=True) as ledger:
        (known,) = ledger.execute("SELECT version_num FROM ledger.alembic_version").fetchone()
        ledger.execute("UPDATE ledger.alembic_version SET version_num = '9999'")
        try:
            eventually(lambda: project.request("GET", "/decisions", by="instance").status_code == 503)
            project.approve(proposal, by="instance", expect="ledger_unavailable")
            assert [project.http.get(f"{project.url}/readyz").status_code for _ in range(3)] == [503] * 3
        finally:
            ledger.execute("UPDATE ledger.alembic_version SET version_num = %s", [known])
    assert project.http.get(f"{project.url}/readyz").status_code == 200
    project.approve(proposal)
    changed, back = [line for line in project.stack.logs()[logged:].splitlines() if '"ledger: ' in line]
    assert "revision 9999" in changed
    assert "is back" in back
