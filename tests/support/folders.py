"""Data folders for embedded databases."""

import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

from syncledger.embedded.account import hand_over
from syncledger.embedded.cluster import Cluster, port_of


@contextmanager
def open_folder():
    """Not under pytest's own folder, which root's servers could not enter."""
    with tempfile.TemporaryDirectory(prefix="syncledger-test-") as name:
        Path(name).chmod(0o711)
        yield Path(name)


def unpack(archive, folder):
    """A release's snapshot, with the owners that its clusters had."""
    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter="tar")
    folder.chmod(0o711)
    for cluster in folder.glob("data/*/"):
        for path in (cluster, *cluster.rglob("*")):
            hand_over(path)


def store_urls(folder):
    """Of the clusters that are running in it."""
    password = (folder / "database.password").read_text().strip()
    clusters = {"ledger": folder / "ledger", "graph": folder / "ledger", "foundation": folder / "foundation"}
    return {name: Cluster(each, None, password, port_of(each)).url for name, each in clusters.items()}
