import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from syncledger.cli.demo_project import DemoProject
from syncledger.cli.errors import CommandFailed
from syncledger.cli.operations import RECOVERY_STEP
from syncledger.domain.values import fingerprint_of
from tests.commands.terminal import command, environment, run, run_json
from tests.support.project import delete, memory, merge, node

HOSTILE = "[bold red]x[/] \x1b]0;owned\x07\x1b[2J\x9b2J\r\nstatus applied \u202e"


def on_terminal(project, *arguments):
    ours, theirs = pty.openpty()
    env = environment(project) | {"TERM": "xterm"}
    with subprocess.Popen(command(*arguments), env=env, stdin=theirs, stdout=theirs, stderr=theirs):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 1 << 16):
                shown += chunk
    os.close(ours)
    return shown.decode()


def degraded(project):
    project.register(active=False)
    return project.approve(project.proposal(), expect=202)


def test_help_loads_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", *command("--help")[1:]], capture_output=True, text=True)
    loaded = set(re.findall(r"\| +([\w.]+)$", done.stderr, re.MULTILINE))
    assert "recover" in done.stdout
    assert "typer" in loaded
    assert not loaded & {"httpx", "rich", "networkx", "msgspec", "fastapi", "sqlalchemy", "pydantic"}


def test_approving_shows_the_change_and_then_asks(project):
    project.apply(node("ada", "Person", employer="Initech", age=36), node("old"))
    proposal = project.propose(
        merge("ada", employer="Acme"), delete("node", "old"), memory("create", "m", content="Hi")
    )
    approve = "proposals", "approve", proposal["id"], "--reason", "Checked."
    for answer in ("", "n\n"):
        shown = run(project, *approve, answer=answer, exit=1).stderr
        assert project.ids("/decisions", state="applied")[1:] == []
    for expected in ('"employer": "Initech" -> "Acme"', '- node "old"', "absent -> active", "A contract."):
        assert expected in shown
    assert '"age"' not in shown

    assert "fingerprint_mismatch" in run(project, *approve, "--yes", "--fingerprint", "sha256:0", exit=1).stderr
    run(project, *approve, "--yes", "--fingerprint", "", exit=1)
    decision = run_json(project, *approve, answer="y\n")
    assert fingerprint_of(decision["frozen"]) == decision["fingerprint"]
    assert decision["status"] == "applied"
    assert decision["frozen"]["proposal_fingerprint"] in shown


def test_a_long_change_says_what_it_hides_and_shows_deletions_first(project):
    project.apply(node("old"))
    proposal = project.propose(*(node(f"n{index}", text="x" * 400) for index in range(30)), delete("node", "old"))
    brief = run(project, "proposals", "show", proposal["id"]).stdout
    assert all(each in brief for each in ('- node "old"', "11 more elements", "102 more characters"))
    full = run(project, "proposals", "show", proposal["id"], "--full").stdout
    assert full.count("x" * 400) == 30


def test_deciding_by_evidence_leaves_out_other_authors(project):
    ours, foreign = [project.proposal(), project.proposal()], project.proposal(by="instance")
    done = run(project, "decisions", "reject", "--evidence", project.evidence_id, "--reason", "No.", "--yes", "--json")
    assert [json.loads(line)["frozen"]["proposal_id"] for line in done.stdout.splitlines()] == [p["id"] for p in ours]
    assert [each["id"] for each in run_json(project, "proposals", "list")] == [foreign["id"]]


def test_users_text_stays_text_on_a_terminal(project):
    changes = node("[link=x]\u202e", HOSTILE, **{HOSTILE: HOSTILE}), memory("create", "m", content=HOSTILE)
    proposal = project.propose(*changes, title=HOSTILE)
    shown = [
        on_terminal(project, "proposals", "list"),
        on_terminal(project, "proposals", "list", "--json"),
        on_terminal(project, "proposals", "approve", proposal["id"], "--reason", HOSTILE, "--yes"),
        on_terminal(project, "decisions", "list"),
        on_terminal(project, "decisions", "cancel", project.ids("/decisions")[0], "--reason", HOSTILE),
        on_terminal(project, "events"),
    ]
    for text in shown:
        assert "[bold red]x[/]" in text
        assert "\nstatus applied" not in text
        assert re.sub(r"\x1b\[(0|3[123])m|\r\n", "", text).isprintable()


def test_text_that_the_terminal_cannot_show_is_spelled_out(project):
    project.proposal(title="由")
    env = environment(project) | {"PYTHONIOENCODING": "latin-1"}
    assert b"\\u7531" in subprocess.check_output(command("proposals", "list"), env=env)


def test_a_list_says_when_it_is_cut_short(project):
    ids = [project.proposal()["id"] for _ in "123"]
    done = run(project, "proposals", "list", "--limit", 2)
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["ID", ids[2], ids[1]]
    assert "--limit 0" in done.stderr
    assert len(run_json(project, "proposals", "list", "--limit", 0)) == 3


def test_an_exhausted_decision_is_reopened_cancelled_and_compensated(project):
    id = degraded(project)["id"]
    for _ in range(3):
        project.retry({"id": id}, expect=202)
    run(project, "decisions", "retry", id, exit=3)
    assert "retry_limit_reached" in run(project, "decisions", "retry", id, exit=1).stderr
    assert id in run(project, "decisions", "list", "--exhausted").stdout
    run(project, "decisions", "reconcile", id, exit=3)
    run(project, "decisions", "reopen", id, "--reason", "Mended.")
    assert "applied_with_foundation_cancelled" in run(project, "decisions", "cancel", id, "--reason", "No.").stdout
    assert len(run_json(project, "decisions", "show", id)["attempts"]) == 6

    undo = run(project, "decisions", "compensate", id, "--reason", "Undo.").stdout.strip()
    fresh = run(project, "proposals", "refresh", undo).stdout.strip()
    run(project, "proposals", "withdraw", fresh, "--reason", "Keep it.")
    assert run_json(project, "proposals", "show", fresh)["status"] == "withdrawn"


def test_a_cancel_that_came_too_late_is_no_success(project):
    decision = project.approve(project.proposal())
    assert "too_late" in run(project, "decisions", "cancel", decision["id"], "--reason", "No.", exit=3).stdout


def test_recovery_counts_stops_and_drains_a_backlog_of_several_steps(new_project):
    project = new_project(check_contract=False)
    count = RECOVERY_STEP + 1
    project.register(active=False)
    proposals = [project.propose(memory("create", f"m{index}", content="x")) for index in range(count)]
    for start in range(0, count, 500):
        project.approve_all(proposals[start : start + 500])

    assert run_json(project, "status", exit=3)["projects"][0]["backlog"]["degraded"] == count
    assert run_json(project, "recover", "--dry-run")["selected"] == count
    assert run_json(project, "recover", "--dry-run", "--until", "2001-01-01")["selected"] == 0
    assert "Stopped because of registration_inactive" in run(project, "recover", exit=3).stdout
    run(project, "projects", "register")
    shown = on_terminal(project, "recover")
    assert "Recovering" in shown
    assert f"Finished {count:,} of {count:,}." in shown
    run(project, "status")


def test_projects_and_keys(project):
    assert "exists" in run(project, "projects", "create", project.id, exit=1).stderr
    run(project, "projects", "update", project.id + "x", "--recovery", "automatic", by="instance", exit=1)
    policy = run_json(project, "projects", "update", "--baseline", "graph", "--self-review")["policy"]
    assert policy.items() >= {"baseline": "graph", "allow_self_review": True, "recovery": "manual"}.items()
    assert [each["id"] for each in run_json(project, "projects", "list")] == [project.id]

    secret = run(project, "keys", "create", "bot", "--role", "viewer", "--expires", "2999-01-01T00:00Z").stdout.strip()
    me = run_json(project, "whoami", KEY=secret)
    assert me["roles"] == {project.id: ["viewer"]}
    listed = run(project, "keys", "list").stdout
    assert "2999-01-01T00:00:00Z" in listed
    assert secret not in listed
    assert run_json(project, "keys", "revoke", me["credential_id"])["revoked_at"]


def test_members(project):
    run(project, "members", "set", "oidc:org/ada", "--role", "reviewer")
    assert "oidc:org/ada  reviewer" in run(project, "members", "list").stdout
    run(project, "members", "remove", "oidc:org/ada")
    assert run_json(project, "members", "list") == []


@pytest.mark.parametrize(
    ("arguments", "settings", "exit", "cause"),
    [
        (["status"], {"KEY": ""}, 2, "SYNCLEDGER_KEY"),
        (["status"], {"KEY": "wrong"}, 1, "unauthenticated"),
        (["status"], {"URL": "nonsense"}, 2, "SYNCLEDGER_URL"),
        (["audit"], {"PROJECT": ""}, 2, "--project"),
        (["audit", "-p", "absent"], {}, 1, "no such project"),
        (["decisions", "show", "7"], {}, 1, "/path/decision_id"),
        (["keys", "create", "x", "--role", "king"], {}, 1, "/roles/0"),
        (["recover", "--until", "9999-12-31T23:00-12:00"], {}, 1, "out of range"),
        (["proposals", "approve", "--reason", "x"], {}, 2, "--evidence"),
    ],
)
def test_an_error_is_one_line(project, arguments, settings, exit, cause):
    done = run(project, *arguments, exit=exit, **settings)
    [line] = done.stderr.splitlines()
    assert cause in line
    assert done.stdout == ""


def test_being_terminated_is_no_success(project):
    following = command("events", "--follow", "--json")
    with subprocess.Popen(following, env=environment(project), stdout=subprocess.PIPE) as process:
        first = process.stdout.readline()
        process.terminate()
    assert (json.loads(first)["type"], process.returncode) == ("project.created", 143)


class TestInAnOutage:
    @pytest.fixture
    def stack(self, hasty_stack):
        return hasty_stack

    @pytest.mark.parametrize(
        ("store", "status"), [("graph", "pending"), ("foundation", "applied_with_foundation_pending")]
    )
    def test_reviews_go_on(self, project, stack, store, status):
        proposal = project.proposal()
        stack.proxies[store].cut()
        project.until_health(**{store: False})
        done = run(project, "proposals", "approve", proposal["id"], "--reason", "Checked.", "--yes", "--json", exit=3)
        assert json.loads(done.stdout)["status"] == status
        assert f"{store} is down" in done.stderr
        assert "authority_unavailable" in run(project, "audit", exit=4).stderr
        project.heal()
        assert run_json(project, "recover", "--all-projects")["applied"] == 1

    def test_a_cancelled_decision_needs_attention_until_its_lease_is_released(self, project, stack):
        project.put("", {"policy": {"mode": "executor"}})
        queued = run(project, "proposals", "approve", project.proposal()["id"], "--reason", "Fine.", "-y", exit=3)
        assert re.search("reason +queued", queued.stdout)
        [id] = project.ids("/decisions")
        stack.proxies["graph"].cut()
        project.retry({"id": id}, expect=202)
        stack.proxies["foundation"].cut()
        project.until_health(foundation=False)
        project.act("cancel", {"id": id}, expect=202)
        project.until({"id": id}, status="cancelled")

        run(project, "decisions", "reconcile", id, exit=3)
        shown = run(project, "decisions", "show", id).stdout
        for line in ("waiting_on +foundation", "lease +applied", "release +pending", "foundation +lease +1"):
            assert re.search(line, shown), shown
        project.heal()
        run(project, "status", exit=3)
        run(project, "decisions", "retry", id)
        run(project, "status")

    def test_the_demo_gives_up_on_a_store_that_stays_down(self, project, stack):
        demo = DemoProject(project.http, stack.url, stack.admin_key)
        stack.proxies["foundation"].cut()
        project.until_health(foundation=False)
        with pytest.raises(CommandFailed, match="foundation did not come back"):
            demo.until_back("foundation", seconds=0)

    def test_an_unknown_outcome_has_its_own_exit_code(self, project, stack):
        stack.proxies["ledger"].arm("lose_reply", "key.created")
        assert "outcome_unknown" in run(project, "keys", "create", "bot", "--role", "viewer", exit=5).stderr

    def test_an_audit_finds_and_repairs_a_restore(self, project, stack):
        stack.foundation.back_up()
        project.heal()
        project.approve(project.proposal(), expect=None)
        project.recover()
        stack.foundation.restore_backup()
        project.heal()
        assert "receipt_lost" in run(project, "audit", exit=3).stdout
        assert "Repaired: 1. Findings: 0." in run(project, "audit", "--repair").stdout
