"""One PostgreSQL cluster, on loopback TCP with a password."""

import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from syncledger.embedded import EmbeddedError
from syncledger.embedded.account import hand_over, server_account

START_SECONDS = 120  # recovery after a crash can take a while
RESTART_SECONDS = 10


def free_port() -> int:
    """Leaves it in TIME_WAIT: our server can bind it, and meanwhile the system offers it to nobody else."""
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return int(listener.getsockname()[1])


def major_of(folder: Path) -> int | None:
    """The PostgreSQL version that made the cluster in this folder, if there is one."""
    try:
        return int((folder / "PG_VERSION").read_text())
    except FileNotFoundError, NotADirectoryError, ValueError:
        return None


def port_of(folder: Path) -> int | None:
    """Where the cluster's server listens, if it is ready."""
    lines = _pid_file_lines(folder)
    return int(lines[3]) if lines and lines[-1].strip() == "ready" else None


def stop_orphan(folder: Path) -> None:
    """The server of a syncledger that was killed may still be running."""
    with suppress(psutil.NoSuchProcess, psutil.AccessDenied, ValueError, IndexError):
        orphan = psutil.Process(int(_pid_file_lines(folder)[0]))
        if orphan.status() != psutil.STATUS_ZOMBIE and Path(orphan.cwd()) == folder.resolve():
            orphan.send_signal(signal.SIGINT)
            give_up = time.monotonic() + START_SECONDS
            while _pid_file_lines(folder) and time.monotonic() < give_up:
                time.sleep(0.01)


class Cluster:
    def __init__(self, folder: Path, programs: Path, password: str, port: int | None = None, group: int = 0) -> None:
        """Its processes join the process group `group`, or a new one: Ctrl-C must let the service finish first."""
        self.folder = folder.resolve()
        self.programs = programs
        self.password = password
        self.port = port or free_port()
        self.group = group
        self.process: subprocess.Popen[bytes] | None = None
        self.log = self.folder.with_suffix(".log")

    @property
    def url(self) -> str:
        return f"postgresql://syncledger:{self.password}@127.0.0.1:{self.port}/postgres?sslmode=disable"

    def create(self) -> None:
        self.folder.mkdir(mode=0o700)
        hand_over(self.folder)
        options = ["--username=syncledger", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
        with tempfile.NamedTemporaryFile("w", dir=self.folder.parent) as password_file:
            print(self.password, file=password_file, flush=True)
            hand_over(Path(password_file.name))
            made = subprocess.run(
                [self.programs / "initdb", "--pgdata", self.folder, "--pwfile", password_file.name, *options],
                cwd="/",
                capture_output=True,
                text=True,
                process_group=self.group,
                **server_account(),
            )
        if made.returncode:
            raise EmbeddedError(f"PostgreSQL could not make a cluster in {self.folder}: {one_line(made.stderr)}")

    def start(self) -> None:
        if not major_of(self.folder):
            raise EmbeddedError(f"The database in {self.folder} is gone. Put it back, or run `syncledger restore`.")
        stop_orphan(self.folder)
        give_up = time.monotonic() + RESTART_SECONDS
        # The backends of a server that was killed take a moment to notice, and it cannot start until they have.
        while not self._launch():
            if time.monotonic() > give_up:
                raise EmbeddedError(f"PostgreSQL did not start in {self.folder}. See {self.log}.")
            time.sleep(0.2)

    def stop(self) -> None:
        if self.process:
            self.process.send_signal(signal.SIGINT)
            self.process.wait()
            self.process = None

    def _launch(self) -> bool:
        options = ["-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-c", "max_connections=300"]
        self.log.touch(mode=0o600)
        with self.log.open("ab") as log:
            process = self.process = subprocess.Popen(
                [self.programs / "postgres", "-D", self.folder, *options],
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=self.group,
                **server_account(),
            )
        give_up = time.monotonic() + START_SECONDS
        while process.poll() is None and time.monotonic() < give_up:
            if _pid_file_lines(self.folder)[:1] == [str(process.pid)] and port_of(self.folder):
                return True
            time.sleep(0.01)
        self.stop()
        return False


def one_line(output: str) -> str:
    return " ".join(output.split())


def _pid_file_lines(folder: Path) -> list[str]:
    try:
        return (folder / "postmaster.pid").read_text().splitlines()
    except FileNotFoundError, NotADirectoryError:
        return []
