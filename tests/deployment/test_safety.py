"""Every route against generated requests, and past every limit."""

import subprocess
import sys
from pathlib import Path

import psutil
import psycopg
import pytest

from tests.support.contract import DESCRIPTION_FILE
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


def proposal_of(operations):
    return '{"evidence_ids": ["00000000-0000-7000-8000-000000000000"], "changes": {"graph": [' + operations + "]}}"


PAST_A_LIMIT = {
    "body": ("/evidence", lambda: " " * (2**24 + 1)),
    "depth": ("/evidence", lambda: '{"content": ' + "[" * 1_000_000),
    "values": ("/evidence", lambda: '{"content": [' + "{}," * 5_000_000 + "0]}"),
    "digits": ("/evidence", lambda: '{"content": ' + "1" * 16_000_000 + "}"),
    "fields": ("/evidence", lambda: "{" + ",".join(f'"{n}":0' for n in range(900_000)) + "}"),
    "operations": ("/proposals", lambda: proposal_of(",".join(['{"op":"delete_node","id":"a"}'] * 300_000))),
    "labels": (
        "/proposals",
        lambda: proposal_of('{"op":"merge_node","id":"a","labels":[' + '"A",' * 1_900_000 + '"A"]}'),
    ),
    "bad labels": (
        "/proposals",
        lambda: proposal_of('{"op":"merge_node","id":"a","labels":[' + "1," * 1_900_000 + "1]}"),
    ),
    "id": ("/proposals", lambda: proposal_of('{"op":"delete_node","id":"' + "a" * 16_000_000 + '"}')),
    "evidence ids": ("/memories", lambda: '{"id": "m", "content": 1, "evidence_ids": [' + "1," * 1_900_000 + "1]}"),
    "items": ("/decisions", lambda: '{"items": [' + "{}," * 900_000 + "{}]}"),
}


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_DATA"), reason="needs Linux, to cap another process's memory")
def test_each_limit_is_refused_under_a_memory_cap(project):
    replica = project.stack.add_replica()
    worker = psutil.Process(replica.handle.process.pid)
    cap = worker.memory_info().data + 300_000_000
    worker.rlimit(psutil.RLIMIT_DATA, (cap, cap))
    options = {"by": "admin", "url": replica.handle.url, "headers": {"Content-Type": "application/json"}}
    answers = {
        name: project.request("POST", path, content=make(), **options) for name, (path, make) in PAST_A_LIMIT.items()
    }
    assert {name: answer.status_code for name, answer in answers.items()} == dict.fromkeys(PAST_A_LIMIT, 422) | {
        "body": 413
    }
    assert max(len(answer.content) for answer in answers.values()) < 20_000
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
