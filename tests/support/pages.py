"""Runs the commands on a page of the manual. Their `# =>` comments promise what they print."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def _run(text, environment, folder=None):
    """All its blocks, in one shell. Returns the lines that were printed and those that were promised."""
    blocks = re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL)
    script = "\n".join(code if kind == "sh" else f"python -c {shlex.quote(code)}" for kind, code in blocks)
    shell = ["bash", "-euo", "pipefail", "-c", script]
    done = subprocess.run(shell, env=environment, cwd=folder, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout + done.stderr
    promised = re.findall(r"^# => (.*)$", script, re.MULTILINE)
    assert promised
    return done.stdout.splitlines(), promised


def check_commands(text, stack, **variables):
    """They must print just the JSON that they promise."""
    environment = os.environ | {"SYNCLEDGER_KEY": stack.admin_key} | variables
    printed, promised = _run(text.replace("http://127.0.0.1:8000", stack.url), environment)
    assert list(map(json.loads, printed)) == list(map(json.loads, promised))


def follow(page, folder, env):
    """Each promised line must be printed, in that order."""
    printed, promised = _run((DOCS / page).read_text(), env, folder)
    rest = iter(printed)
    assert [line for line in promised if line not in rest] == [], printed
