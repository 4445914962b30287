import re

import networkx
import typer.main

from syncledger.cli.errors import Exit
from syncledger.cli.main import app
from tests.commands.terminal import environment
from tests.support.pages import DOCS, follow


def test_the_engineers_how_to(project, tmp_path):
    networkx.write_graphml(networkx.karate_club_graph(), tmp_path / "people.graphml")
    follow("proposing.md", tmp_path, environment(project, "instance"))


def test_the_operators_how_to(project, tmp_path, program):
    program("jq")
    with_own_projects_only = environment(project, "admin")
    project.proposal()
    follow("operating.md", tmp_path, with_own_projects_only)


def test_the_reference_has_every_command_and_exit_code():
    page = (DOCS / "operating.md").read_text()
    rows = re.findall(r"^\| `(?:syncledger )?(\w+)(.*)", page + (DOCS / "running.md").read_text(), re.MULTILINE)
    for name, command in typer.main.get_command(app).commands.items():
        described = " ".join(rest for first, rest in rows if first == name)
        assert described, name
        assert [each for each in getattr(command, "commands", ()) if each not in described] == []
    assert [code for code in Exit if f"\n| {code:d} |" not in page] == []
