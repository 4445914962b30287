"""The data folder: two clusters, and the secrets that were made for them."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import platformdirs

from syncledger.embedded import EmbeddedError
from syncledger.embedded.account import closed_folder, is_root
from syncledger.embedded.cluster import Cluster, major_of, stop_orphan
from syncledger.embedded.guard import guarded
from syncledger.embedded.programs import find_programs

DATABASES = "ledger", "foundation"
PASSWORD_FILE, ADMIN_KEY_FILE = "database.password", "admin.key"
_LOCK_FILE, _INCOMING = "syncledger.lock", "syncledger-incoming"


class FolderInUse(EmbeddedError):
    pass


@dataclass(frozen=True, slots=True)
class Clusters:
    ledger: Cluster
    foundation: Cluster


def default_folder() -> Path:
    # The servers of root run as nobody, who cannot enter root's home.
    return Path("/var/lib/syncledger") if is_root() else platformdirs.user_data_path("syncledger")


@contextmanager
def running_clusters(folder: Path, programs: Path | None = None, *, temporary: bool = False) -> Iterator[Clusters]:
    """Makes the clusters if the folder is new. A `temporary` folder is deleted afterwards, even after a `kill -9`."""
    with locked(folder), guarded(*[folder] * temporary) as group, ExitStack() as stack:
        if is_new(folder):
            programs = programs or find_programs(copy_to=folder)
            with staging(folder) as new, ThreadPoolExecutor() as threads:
                password = kept_secret(new / PASSWORD_FILE)
                made = [Cluster(new / name, programs, password, group=group) for name in DATABASES]
                list(threads.map(Cluster.create, made))
        major = require_whole(folder)
        programs = programs or find_programs(major, exactly=True, copy_to=folder)
        password = kept_secret(folder / PASSWORD_FILE)
        clusters = [Cluster(folder / name, programs, password, group=group) for name in DATABASES]
        for cluster in clusters:
            stack.callback(cluster.stop)
        with ThreadPoolExecutor() as threads:
            list(threads.map(Cluster.start, clusters))
        yield Clusters(*clusters)


def is_new(folder: Path) -> bool:
    return not any(os.path.lexists(folder / name) for name in (*DATABASES, PASSWORD_FILE))


def require_whole(folder: Path) -> int:
    """Returns the major version of its PostgreSQL. An empty database in a lost one's place would hide the loss."""
    majors = {name: major_of(folder / name) or 0 for name in DATABASES}
    lost = [f"its {name} database" for name, major in majors.items() if not major]
    if not (folder / PASSWORD_FILE).exists():
        lost.append(f"the file {PASSWORD_FILE}")
    if lost:
        raise EmbeddedError(
            f"{folder} has lost {' and '.join(lost)}. Put back what is missing, or run `syncledger restore` with a "
            "backup. To start with no data, pass another --data-dir."
        )
    return majors["ledger"]


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            _prepare(folder)
            fcntl.flock(stack.enter_context((folder / _LOCK_FILE).open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            _move_in(folder)
        except BlockingIOError:
            raise FolderInUse(f"Another syncledger is using {folder}. Stop it, or pass another --data-dir.") from None
        except OSError as error:
            raise EmbeddedError(f"Cannot keep data in {folder}: {error.strerror}. Pass another --data-dir.") from None
        yield


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Gives an empty folder, whose content then moves into `folder`: all of it or none, whenever we are killed."""
    partial = folder / f"{_INCOMING}.partial"
    for name in DATABASES:
        stop_orphan(partial / name)
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    partial.chmod(0o711)
    try:
        yield partial
        partial.rename(folder / _INCOMING)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    _move_in(folder)


def kept_secret(path: Path) -> str:
    """Made on first use."""
    if not path.exists():
        write_private(path, secrets.token_hex(24) + "\n")
    return path.read_text().strip()


def write_private(path: Path, text: str) -> None:
    """For the owner's eyes only, and whole or not at all."""
    partial = path.with_suffix(".partial")
    with open(partial, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    partial.rename(path)


def _move_in(folder: Path) -> None:
    """Whatever is in the way is kept in `replaced-TIME`."""
    incoming, replaced = folder / _INCOMING, folder / f"replaced-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"
    if not incoming.exists():
        return
    for new in list(incoming.iterdir()):
        old = folder / new.name
        if os.path.lexists(old):
            stop_orphan(old)
            replaced.mkdir(mode=0o700, exist_ok=True)
            old.rename(replaced / old.name)
        new.rename(old)
    incoming.rmdir()


def _prepare(folder: Path) -> None:
    """Only folders that we make, or that we are given empty, get their permissions from us."""
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    owned = not missing and folder.stat().st_uid == os.geteuid()
    ours = owned and (not any(folder.iterdir()) or (folder / _LOCK_FILE).exists())
    outside = missing[-1].parent if missing else folder.parent if ours else folder
    if closed := closed_folder(outside):
        raise EmbeddedError(
            f"PostgreSQL does not run as root, and the user nobody cannot enter {closed}. "
            f"Pass a --data-dir outside it, such as {default_folder()}."
        )
    for each in reversed(missing):
        each.mkdir(mode=0o700, exist_ok=True)
    if is_root():
        for each in missing or [folder] * ours:
            each.chmod(each.stat().st_mode | 0o011)
