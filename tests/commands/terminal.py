"""Runs the real command against one project."""

import json
import os
import subprocess
import sys
from pathlib import Path


def environment(project, by="admin", **settings):
    ours = {"URL": project.url, "KEY": project.keys[by], "PROJECT": project.id} | settings
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | {f"SYNCLEDGER_{name}": value for name, value in ours.items()} | {"PATH": path}


def command(*arguments):
    return [sys.executable, "-m", "syncledger", *map(str, arguments)]


def run(project, *arguments, by="admin", exit=0, answer="", **settings):
    env = environment(project, by, **settings)
    done = subprocess.run(command(*arguments), env=env, input=answer, capture_output=True, text=True)
    assert done.returncode == exit, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def run_json(project, *arguments, **options):
    return json.loads(run(project, *arguments, "--json", **options).stdout)
