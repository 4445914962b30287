"""`syncledger serve` as a child process."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import httpx

from syncledger.embedded import EmbeddedError
from syncledger.embedded.cluster import free_port

START_SECONDS = 60


class Server:
    command: tuple[str, ...] = "syncledger", "serve"

    def __init__(self, settings: Mapping[str, str], log: Path, *options: str, group: int | None = None) -> None:
        """It sees no SYNCLEDGER_… variable but those in `settings`."""
        inherited = {name: value for name, value in os.environ.items() if not name.upper().startswith("SYNCLEDGER_")}
        self.environment = inherited | dict(settings)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = log
        self.process: subprocess.Popen[bytes] | None = None
        self._options = options
        self._group = group

    def start(self) -> None:
        command = [sys.executable, "-m", *self.command, "--port", str(self.port), *self._options]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                command, env=self.environment, stdout=log, stderr=log, process_group=self._group
            )
        give_up = time.monotonic() + START_SECONDS
        with httpx.Client(trust_env=False) as http:
            while self.process.poll() is None and time.monotonic() < give_up:
                with suppress(httpx.TransportError):
                    http.get(f"{self.url}/healthz")
                    return
                time.sleep(0.02)
        self.stop()
        raise EmbeddedError(f"The service did not start: {self.log.read_text()[-2000:]}")

    def stop(self) -> None:
        if self.process:
            self.process.terminate()
            self.process.wait()
            self.process = None
