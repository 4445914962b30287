"""A running service with its databases, and ways to hurt each of them from outside."""

import secrets
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from syncledger.cli.migrating import upgrade_all
from syncledger.embedded import copies
from syncledger.embedded.folder import running_clusters
from syncledger.embedded.server import Server
from tests.support.proxy import Proxy

# Short, so that tests which wait out a deadline or a claim stay quick.
HASTY = {"AUTHORITY_TIMEOUT": "1", "LEDGER_TIMEOUT": "1.5", "CLAIM_SECONDS": "3"}


class Process:
    """A cluster or a service. `restore` undoes any of the other three."""

    def __init__(self, handle):
        self.handle = handle
        self.mended_at = 0
        self._paused = []
        self._killing = threading.Lock()  # a client sees the death before a proxy's thread has finished with it

    def stop(self):
        self.handle.stop()

    def kill(self):
        with self._killing:
            self.pause()  # or the postmaster could fork a child that we miss
            self._signal(signal.SIGKILL)
            self.handle.process.wait()
            self.handle.process = None

    def pause(self):
        parent = psutil.Process(self.handle.process.pid)
        parent.suspend()
        self._paused = [parent, *parent.children(recursive=True)]
        for process in self._paused:
            with suppress(psutil.NoSuchProcess):
                process.suspend()

    def restore(self):
        with self._killing:
            if self._paused:
                self._signal(signal.SIGCONT)
                self.mended_at = time.time()
            if self.handle.process is None:
                self.handle.start()
                self.mended_at = time.time()

    def _signal(self, number):
        for process in self._paused:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        self._paused = []


class Database(Process):
    def back_up(self):
        self.stop()
        copies.back_up(self.handle.folder)
        self.restore()

    def restore_backup(self):
        self.stop()
        copies.restore(self.handle.folder)
        self.restore()


class _Executor(Server):
    def start(self):
        self.url = None
        with self.log.open("ab") as log:
            command = [sys.executable, "-m", "syncledger", "executor"]
            self.process = subprocess.Popen(command, env=self.environment, stdout=subprocess.PIPE, stderr=log)
        with self.process.stdout as announcements:
            assert announcements.readline() == b"Executing\n"


class _FoundationServer(Server):
    command = "syncledger", "foundation", "serve"


class Stack(ExitStack):
    def __init__(self, settings=None, proxied=False, serve=True, programs=None):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="syncledger-test-")))
        clusters = self.enter_context(running_clusters(self.folder, programs))
        self.ledger, self.foundation = Database(clusters.ledger), Database(clusters.foundation)
        self.callback(self._thaw)
        self.store_urls = {"ledger": clusters.ledger.url, "graph": clusters.ledger.url}
        self.store_urls["foundation"] = clusters.foundation.url
        upgrade_all(self.store_urls)

        self.proxies = {name: Proxy(url) for name, url in self.store_urls.items()} if proxied else {}
        for proxy in self.proxies.values():
            self.callback(proxy.close)
        urls = self.store_urls | {name: proxy.url for name, proxy in self.proxies.items()}
        self.admin_key = secrets.token_hex(24)
        self.settings = {
            "DATABASE_URL": urls["ledger"],
            "GRAPH_URL": urls["graph"],
            "FOUNDATION_URL": urls["foundation"],
            "ADMIN_KEY": self.admin_key,
            **(settings or {}),
        }
        self.services = []
        if serve:
            self.service = self.add_replica()
            self.url = self.service.handle.url

    def add_replica(self, environment=None, options=(), **settings):
        return self._start(Server, environment, settings, *options)

    def add_executor(self, environment=None, **settings):
        return self._start(_Executor, environment, settings)

    def serve_foundation(self, token, environment=None, **settings):
        return self._start(_FoundationServer, environment, settings | {"FOUNDATION_TOKEN": token})

    def _start(self, kind, environment, settings, *options):
        variables = {f"SYNCLEDGER_{name}": value for name, value in (self.settings | settings).items()}
        return self.adopt(kind(variables | (environment or {}), self.folder / "service.log", *options))

    def adopt(self, server):
        process = Process(server)
        self.services.append(process)
        self.callback(self.remove_replica, process)
        process.restore()
        return process

    @contextmanager
    def executing(self):
        executor = self.add_executor()
        try:
            yield executor
        finally:
            self.remove_replica(executor)

    def remove_replica(self, replica):
        if replica in self.services:
            self.services.remove(replica)
            if replica.handle.process:
                replica.kill()

    def heal(self):
        for proxy in self.proxies.values():
            proxy.heal()
        for process in (self.ledger, self.foundation, *self.services):
            process.restore()

    @property
    def mended_at(self):
        return max(each.mended_at for each in (*self.proxies.values(), self.ledger, self.foundation, *self.services))

    def logs(self):
        return (self.folder / "service.log").read_text()

    def _thaw(self):
        for database in (self.ledger, self.foundation):
            if database.handle.process:
                database.restore()
