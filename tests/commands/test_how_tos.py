import re
import shlex
import subprocess
from pathlib import Path

import networkx
import typer.main

from syncledger.cli.errors import Exit
from syncledger.cli.main import app
from tests.commands.terminal import environment

DOCS = Path(__file__).parents[2] / "docs"


def follow(page, folder, env):
    """Runs the page's blocks in one shell. Each `# =>` line must be printed, in that order."""
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    script = "\n".join(code if kind == "sh" else f"python -c {shlex.quote(code)}" for kind, code in blocks)
    shell = ["bash", "-euo", "pipefail", "-c", script]
    done = subprocess.run(shell, env=env, cwd=folder, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout + done.stderr

    promised = re.findall(r"^# => (.*)$", script, re.MULTILINE)
    assert promised
    printed = iter(done.stdout.splitlines())
    assert [line for line in promised if line not in printed] == [], done.stdout


def test_the_engineers_how_to(project, tmp_path):
    networkx.write_graphml(networkx.karate_club_graph(), tmp_path / "people.graphml")
    follow("proposing.md", tmp_path, environment(project, "instance"))


def test_the_operators_how_to(project, tmp_path, program):
    program("jq")
    with_own_projects_only = environment(project, "admin")
    project.proposal()
    follow("operating.md", tmp_path, with_own_projects_only)


def test_the_reference_has_every_operator_command_and_exit_code():
    page = (DOCS / "operating.md").read_text()
    rows = re.findall(r"^\| `(\w+)(.*)", page, re.MULTILINE)
    for name, command in typer.main.get_command(app).commands.items():
        if getattr(command.callback, "__module__", "").endswith("running"):
            continue
        described = " ".join(rest for first, rest in rows if first == name)
        assert described, name
        assert [each for each in getattr(command, "commands", ()) if each not in described] == []
    assert [code for code in Exit if f"\n| {code:d} |" not in page] == []
