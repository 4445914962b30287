"""The data folder: two clusters, and the secrets that were made for them."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from syncledger.embedded.binaries import EmbeddedError, closed_folder, find_programs, is_root
from syncledger.embedded.cluster import Cluster

_LOCK_FILE = "syncledger.lock"


def default_folder() -> Path:
    # The servers of root run as nobody, who cannot enter root's home.
    return Path("/var/lib/syncledger") if is_root() else platformdirs.user_data_path("syncledger")


@dataclass(frozen=True, slots=True)
class Clusters:
    ledger: Cluster
    foundation: Cluster


def kept_secret(path: Path) -> str:
    """Made on first use, for the owner's eyes only."""
    if not path.exists():
        partial = path.with_suffix(".partial")
        with open(partial, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(secrets.token_hex(24) + "\n")
            file.flush()
            os.fsync(file.fileno())
        partial.rename(path)
    return path.read_text().strip()


@contextmanager
def running_clusters(folder: Path, programs: Path | None = None) -> Iterator[Clusters]:
    with ExitStack() as stack:
        try:
            _prepare(folder)
            fcntl.flock(stack.enter_context((folder / _LOCK_FILE).open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise EmbeddedError(f"Another syncledger is using {folder}. Stop it, or pass another --data-dir.") from None
        except OSError as error:
            raise EmbeddedError(f"Cannot keep data in {folder}: {error.strerror}. Pass another --data-dir.") from None
        programs, password = programs or find_programs(copy_to=folder), kept_secret(folder / "database.password")
        clusters = [Cluster(folder / name, programs, password) for name in ("ledger", "foundation")]
        for cluster in clusters:
            stack.callback(cluster.stop)
        with ThreadPoolExecutor() as threads:
            list(threads.map(Cluster.start, clusters))
        yield Clusters(*clusters)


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
