import json
import os
import subprocess
from contextlib import suppress

from tests.commands.terminal import command, environment, run, run_json
from tests.support.pages import follow
from tests.support.waiting import eventually

OFFLINE = {"URL": "", "KEY": ""}


def test_the_auditors_how_to(project, tmp_path, program):
    program("jq")
    decision = project.approve(project.proposal())
    follow("settlement.md", tmp_path, environment(project, "viewer") | {"DECISION": decision["id"]})
    saved = "".join(path.read_text() for path in tmp_path.rglob("*.json"))
    assert decision["fingerprint"] in saved
    assert [key for key in project.keys.values() if key in saved] == []


def test_unsettled_exits_0_and_a_bad_file_exits_1(project, tmp_path):
    project.register(active=False)
    id = project.approve(project.proposal(), expect=202)["id"]
    request, snapshot, receipt = (tmp_path / f"{name}.json" for name in ("request", "snapshot", "receipt"))
    run(project, "settlement", "capture", id, "--output", tmp_path, by="viewer")
    assert str(request) in run(project, "settlement", "capture", id, "--output", tmp_path, exit=1).stderr
    run(project, "settlement", "observe", "--request", request, "--output", snapshot, **OFFLINE)
    shown = run(project, "settlement", "reconcile", "--snapshot", snapshot, "--output", receipt, **OFFLINE).stdout
    assert [each for each in ("UNSETTLED", "still_owed", "decisions retry") if each not in shown] == []
    assert run_json(project, "settlement", "verify", "--receipt", receipt, **OFFLINE) == json.loads(receipt.read_text())

    (tmp_path / "evidence/3-graph.json").write_text("{}")
    failed = run(project, "settlement", "verify", "--receipt", receipt, exit=1, **OFFLINE)
    assert (failed.stdout, "evidence/3-graph.json" in failed.stderr) == ("", True)


def test_capturing_what_is_not_there_writes_nothing(project, tmp_path):
    failed = run(project, "settlement", "capture", project.evidence_id, "--output", tmp_path / "new", exit=1)
    assert "not_found" in failed.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_step_that_is_terminated_does_not_exit_0(folder):
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with suppress(BlockingIOError):
        while True:  # a full pipe keeps the command from finishing
            os.write(writing, b" " * 4096)
    os.set_blocking(writing, True)
    arguments = "reconcile", "--snapshot", folder / "snapshot.json", "--output", folder / "again.json"
    with (
        subprocess.Popen(command("settlement", *arguments), stdout=writing) as process,
        os.fdopen(reading, "rb") as out,
    ):
        os.close(writing)
        eventually((folder / "again.json").exists)
        process.terminate()
        out.read()
    assert process.returncode == 143
