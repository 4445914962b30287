"""The same stack in docker compose, under its own name and with its own secrets and ports."""

import os
import secrets
import subprocess
import time
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path

import httpx
import psycopg

from syncledger.embedded.cluster import free_port
from tests.support.stack import HASTY
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]


class Container:
    def __init__(self, compose, name, answers):
        self._compose, self._name, self._answers = compose, name, answers
        self.mended_at = 0
        self._undo = None

    def stop(self):
        self._hurt("stop", undo="start")

    def kill(self):
        self._hurt("kill", undo="start")

    def pause(self):
        self._hurt("pause", undo="unpause")

    def restore(self):
        if self._undo:
            # Not `compose start`, which would also start what this container depends on.
            container = self._compose("ps", "--all", "--quiet", self._name).strip()
            subprocess.run(["docker", self._undo, container], check=True, capture_output=True)
            self._undo = None
            eventually(self._is_up, within=60)
            self.mended_at = time.time()

    def _hurt(self, command, undo):
        self._compose(command, self._name)
        self._undo = undo

    def _is_up(self):
        with suppress(httpx.TransportError, psycopg.OperationalError):
            self._answers()
            return True


class ComposeStack(ExitStack):
    def __init__(self):
        super().__init__()
        ports = {name: free_port() for name in ("API", "LEDGER", "FOUNDATION")}
        password, self.admin_key = secrets.token_hex(16), secrets.token_hex(24)
        self._environment = {
            **os.environ,
            **{f"{name}_PORT": str(port) for name, port in ports.items()},
            **{f"SYNCLEDGER_{name}": value for name, value in HASTY.items()},
            "LEDGER_PASSWORD": password,
            "FOUNDATION_PASSWORD": password,
            "SYNCLEDGER_ADMIN_KEY": self.admin_key,
        }
        self.proxies = {}
        self.url = f"http://127.0.0.1:{ports['API']}"
        ledger, foundation = (
            f"postgresql://syncledger:{password}@127.0.0.1:{ports[name.upper()]}/{name}"
            for name in ("ledger", "foundation")
        )
        self.store_urls = {"ledger": ledger, "graph": ledger, "foundation": foundation}
        self.service = Container(self._compose, "api", lambda: httpx.get(f"{self.url}/healthz"))
        self.ledger = Container(self._compose, "ledger", lambda: psycopg.connect(ledger).close())
        self.foundation = Container(self._compose, "foundation", lambda: psycopg.connect(foundation).close())
        self._compose("down", "--volumes")
        self.callback(self._compose, "down", "--volumes")
        self._compose("up", "--detach", "--wait", "--no-build")

    def heal(self):
        for container in (self.ledger, self.foundation, self.service):
            container.restore()

    @property
    def mended_at(self):
        return max(each.mended_at for each in (self.ledger, self.foundation, self.service))

    def executing(self):
        return nullcontext()  # the stack has an executor of its own

    def logs(self):
        return self._compose("logs", "api")

    def _compose(self, *arguments):
        command = ["docker", "compose", "--project-name", "syncledger-test", *arguments]
        done = subprocess.run(command, cwd=ROOT, env=self._environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout
