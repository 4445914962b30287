"""Backs a data folder up with `pg_dump`, and restores it."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from syncledger.embedded import EmbeddedError
from syncledger.embedded.cluster import Cluster, major_of, one_line, port_of
from syncledger.embedded.folder import (
    ADMIN_KEY_FILE,
    DATABASES,
    PASSWORD_FILE,
    Clusters,
    FolderInUse,
    is_new,
    kept_secret,
    locked,
    require_whole,
    running_clusters,
    staging,
    write_private,
)
from syncledger.embedded.guard import guarded
from syncledger.embedded.programs import find_programs

_SECRETS = PASSWORD_FILE, ADMIN_KEY_FILE


def back_up(folder: Path, backup: Path) -> None:
    """`backup` appears only when it is whole."""
    if is_new(folder):
        raise EmbeddedError(f"There are no databases in {folder}. Pass the --data-dir that `serve` uses.")
    if backup.exists() and (backup.is_file() or any(backup.iterdir())):
        raise EmbeddedError(f"{backup} already exists. Name a new folder for the backup.")
    backup.parent.mkdir(parents=True, exist_ok=True)
    partial = Path(tempfile.mkdtemp(prefix=f"{backup.name}.partial-", dir=backup.parent))
    with guarded(partial) as group, _reached(folder) as clusters:
        # The ledger last: one that is ahead of its stores can repair them.
        for name, cluster in (("foundation", clusters.foundation), ("ledger", clusters.ledger)):
            _run("pg_dump", cluster, group, "--format=custom", f"--file={partial / name}.dump")
        _copy(folder / "ledger/PG_VERSION", partial)
        for name in _SECRETS:
            if (folder / name).exists():
                _copy(folder / name, partial)
        partial.rename(backup)


def restore(backup: Path, folder: Path, replace: bool) -> list[str]:
    """Brings back what the folder lacks, or with `replace` both databases. Returns the names of what it brought."""
    dumped_by = major_of(backup)
    files = PASSWORD_FILE, *(f"{name}.dump" for name in DATABASES)
    if not dumped_by or not all((backup / name).is_file() for name in files):
        raise EmbeddedError(f"{backup} is not a whole backup. Name a folder that `syncledger backup` made.")
    with locked(folder), guarded() as group:
        kept = {name: major for name in DATABASES if not replace and (major := major_of(folder / name))}
        databases = [name for name in DATABASES if name not in kept]
        secrets = [name for name in _SECRETS if (backup / name).exists() and not (folder / name).exists()]
        if not databases and PASSWORD_FILE not in secrets:
            raise EmbeddedError(
                f"{folder} has both its databases. Pass --replace to go back to the backup, or another --data-dir."
            )
        programs = find_programs(max(kept.values(), default=dumped_by), exactly=bool(kept), copy_to=folder)
        password = kept_secret((backup if PASSWORD_FILE in secrets else folder) / PASSWORD_FILE)
        with staging(folder) as new:
            for name in secrets:
                _copy(backup / name, new)
            for name in databases:
                _load(Cluster(new / name, programs, password, group=group), backup / f"{name}.dump")
    return databases + secrets


@contextmanager
def _reached(folder: Path) -> Iterator[Clusters]:
    """The clusters that a `serve` is running, or else our own."""
    with ExitStack() as stack:
        try:
            clusters = stack.enter_context(running_clusters(folder))
        except FolderInUse:
            programs = find_programs(require_whole(folder), exactly=True)
            ports = {name: port_of(folder / name) for name in DATABASES}
            if not all(ports.values()):
                raise EmbeddedError(f"A database in {folder} is starting or stopping. Try again.") from None
            password = kept_secret(folder / PASSWORD_FILE)
            clusters = Clusters(*(Cluster(folder / name, programs, password, port) for name, port in ports.items()))
        yield clusters


def _load(cluster: Cluster, dump: Path) -> None:
    cluster.create()
    try:
        cluster.start()
        _run("pg_restore", cluster, cluster.group, "--single-transaction", "--no-owner", str(dump))
    finally:
        cluster.stop()
    cluster.log.unlink()  # or it would replace the folder's own


def _run(program: str, cluster: Cluster, group: int, *arguments: str) -> None:
    # Any user can read a command's arguments, and the user's own PG… variables are meant for other servers.
    url = cluster.url.replace(f":{cluster.password}@", "@")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    done = subprocess.run(
        [cluster.programs / program, f"--dbname={url}", "--no-password", *arguments],
        env=environment | {"PGPASSWORD": cluster.password},
        capture_output=True,
        text=True,
        process_group=group,
    )
    if done.returncode:
        raise EmbeddedError(f"{program} failed on the {cluster.folder.name} database: {one_line(done.stderr)}")


def _copy(source: Path, folder: Path) -> None:
    write_private(folder / source.name, source.read_text())
