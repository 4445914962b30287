"""A process that ends our servers when we are gone, even after a `kill -9`."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

STOP_SECONDS = 30


@contextmanager
def guarded(*scratch: Path) -> Iterator[int]:
    """Gives a process group. When this block or this process ends, so do its members, and `scratch` is deleted."""
    command = [sys.executable, "-P", __file__, *map(str, scratch)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, process_group=0) as guard:
        yield guard.pid


def _guard(scratch: list[str]) -> None:
    sys.stdin.read()  # the system closes the pipe however its other end dies
    members = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.pid != os.getpid() and os.getpgid(process.pid) == os.getpid():
                process.send_signal(signal.SIGINT)
                members.append(process)
    for process in psutil.wait_procs(members, STOP_SECONDS)[1]:
        with suppress(psutil.Error):
            process.kill()
    for folder in scratch:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _guard(sys.argv[1:])
