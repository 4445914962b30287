"""Runs the real command with no settings but the given ones."""

import subprocess
import sys
from pathlib import Path

import psutil

from syncledger.embedded.server import Server


def syncledger(*arguments, **settings):
    environment = Server({f"SYNCLEDGER_{name}": value for name, value in settings.items()}, Path()).environment
    return subprocess.run(
        [sys.executable, "-m", "syncledger", *map(str, arguments)],
        env=environment,
        capture_output=True,
        text=True,
        timeout=120,
    )


def refusal(*arguments, exit=1, **settings):
    done = syncledger(*arguments, **settings)
    assert (done.returncode, done.stderr.count("\n")) == (exit, 1), done.stderr
    return done.stderr


def servers_in(folder):
    found = psutil.process_iter(["cmdline"])
    return [
        each for each in found if str(folder) in " ".join(each.info["cmdline"] or ()) and "-D" in each.info["cmdline"]
    ]
