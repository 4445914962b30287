"""One PostgreSQL cluster, on loopback TCP with a password."""

import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from syncledger.embedded.binaries import EmbeddedError, hand_over, server_account

START_SECONDS = 120  # recovery after a crash can take a while
RESTART_SECONDS = 10


def free_port() -> int:
    """Leaves it in TIME_WAIT: our server can bind it, and meanwhile the system offers it to nobody else."""
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return int(listener.getsockname()[1])


class Cluster:
    def __init__(self, folder: Path, programs: Path, password: str, port: int | None = None) -> None:
        self.folder = folder.resolve()
        self.programs = programs
        self.port = port or free_port()
        self.process: subprocess.Popen[bytes] | None = None
        self._password = password
        self._log = self.folder.with_suffix(".log")
        self._pid_file = self.folder / "postmaster.pid"

    @property
    def url(self) -> str:
        return f"postgresql://syncledger:{self._password}@127.0.0.1:{self.port}/postgres?sslmode=disable"

    def start(self) -> None:
        if not self.folder.exists():
            self._initialise()
        self._stop_orphan()
        give_up = time.monotonic() + RESTART_SECONDS
        # The backends of a server that was killed take a moment to notice, and it cannot start until they have.
        while not self._launch():
            if time.monotonic() > give_up:
                raise EmbeddedError(f"PostgreSQL did not start in {self.folder}. See {self._log}.")
            time.sleep(0.2)

    def stop(self) -> None:
        if self.process:
            self.process.send_signal(signal.SIGINT)
            self.process.wait()
            self.process = None

    def _initialise(self) -> None:
        # Renamed when whole, so that an interrupted start leaves no half-made cluster.
        partial = self.folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(mode=0o700)
        password_file = partial / "password"
        password_file.write_text(self._password)
        for path in (password_file, partial):
            hand_over(path)
        options = ["--username=syncledger", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
        made = subprocess.run(
            [self.programs / "initdb", "--pgdata", partial / "data", "--pwfile", password_file, *options],
            cwd="/",
            capture_output=True,
            text=True,
            **server_account(),
        )
        if made.returncode:
            raise EmbeddedError(f"PostgreSQL could not make a cluster in {self.folder}: {made.stderr.strip()}")
        (partial / "data").rename(self.folder)
        shutil.rmtree(partial)

    def _launch(self) -> bool:
        options = ["-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-c", "max_connections=300"]
        self._log.touch(mode=0o600)
        with self._log.open("ab") as log:
            process: subprocess.Popen[Any] = subprocess.Popen(
                [self.programs / "postgres", "-D", self.folder, *options],
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C must let the service finish its requests first
                **server_account(),
            )
        self.process = process
        give_up = time.monotonic() + START_SECONDS
        while process.poll() is None and time.monotonic() < give_up:
            lines = self._pid_file_lines()
            if lines[:1] == [str(process.pid)] and lines[-1].strip() == "ready":
                return True
            time.sleep(0.01)
        self.stop()
        return False

    def _stop_orphan(self) -> None:
        """A `kill -9` of the service leaves its servers running."""
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied, ValueError, IndexError):
            orphan = psutil.Process(int(self._pid_file_lines()[0]))
            if orphan.status() != psutil.STATUS_ZOMBIE and Path(orphan.cwd()) == self.folder:
                orphan.send_signal(signal.SIGINT)
                give_up = time.monotonic() + START_SECONDS
                while self._pid_file.exists() and time.monotonic() < give_up:
                    time.sleep(0.01)

    def _pid_file_lines(self) -> list[str]:
        try:
            return self._pid_file.read_text().splitlines()
        except FileNotFoundError:
            return []
