"""Starts a cluster again when its server dies."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from syncledger.embedded import EmbeddedError
from syncledger.embedded.cluster import Cluster

CHECK_SECONDS = 0.5

logger = logging.getLogger(__name__)


@contextmanager
def kept_running(cluster: Cluster) -> Iterator[None]:
    done = threading.Event()
    watcher = threading.Thread(target=_watch, args=[cluster, done])
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _watch(cluster: Cluster, done: threading.Event) -> None:
    reported = None
    while not done.wait(CHECK_SECONDS):
        if cluster.process and cluster.process.poll() is None:
            continue
        try:
            cluster.start()
        except (EmbeddedError, OSError) as error:
            if str(error) != reported:
                logger.error("The %s database has stopped and cannot start: %s", cluster.folder.name, error)
            reported = str(error)
        else:
            logger.warning("The %s database had stopped, and was started again.", cluster.folder.name)
            reported = None
