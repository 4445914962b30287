import json

from tests.commands.terminal import environment, run, run_json
from tests.commands.test_how_tos import follow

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
