"""Ways for a database to go back. Each takes its copy on entering the block, and falls back to it on leaving."""

import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from syncledger.embedded.account import hand_over, server_account
from tests.support.standby import Standby
from tests.support.waiting import eventually


@contextmanager
def _scratch(stack):
    with tempfile.TemporaryDirectory(dir=stack.folder) as folder:
        hand_over(Path(folder))
        yield Path(folder)


def _run(cluster, program, *arguments):
    command = [cluster.programs / program, "--dbname", cluster.url, *arguments]
    return subprocess.run(command, cwd="/", capture_output=True, **server_account()).returncode == 0


def _take_place_of(database, folder):
    """At the same address."""
    if database.handle.process:
        database.kill()
    shutil.rmtree(database.handle.folder)
    folder.rename(database.handle.folder)
    database.restore()


@contextmanager
def restored_files(stack, store):
    database = getattr(stack, store)
    with _scratch(stack) as folder:
        assert _run(database.handle, "pg_basebackup", "--pgdata", folder / "copy", "--checkpoint=fast", "--no-sync")
        yield
        _take_place_of(database, folder / "copy")


@contextmanager
def restored_dump(stack, store):
    """In place, with everything running."""
    database = getattr(stack, store)
    with _scratch(stack) as folder:
        assert _run(database.handle, "pg_dump", "--format=custom", "--compress=0", "--file", folder / "dump")
        yield
        database.restore()
        options = "--clean", "--if-exists", "--single-transaction", folder / "dump"
        eventually(lambda: _run(database.handle, "pg_restore", *options), within=120)  # it can lose a deadlock


@contextmanager
def promoted_standby(stack, store):
    database = getattr(stack, store)
    with Standby(database.handle) as standby:
        standby.fall_behind()
        yield
        database.kill()
        standby.promote()
    _take_place_of(database, standby.folder)


SETBACKS = restored_files, restored_dump, promoted_standby
