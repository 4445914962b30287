"""A TCP proxy in front of PostgreSQL that breaks one chosen transaction. The product has no fault switches."""

import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

COMMIT = b"Q\x00\x00\x00\x0bCOMMIT\x00"


@dataclass
class Fault:
    """Strikes a writing transaction whose statements hold all the markers, after letting `skip` of them pass.

    fail_before   the connection breaks, and COMMIT never arrives
    lose_reply    COMMIT lands, and the connection breaks
    land_late     COMMIT arrives after the sender has given up
    then          COMMIT lands, and `action` runs before the reply is passed on
    hold          the transaction's first statement waits for `release`
    """

    kind: str
    markers: tuple
    skip: int = 0
    action: object = None
    fired: threading.Event = field(default_factory=threading.Event)
    over: threading.Event = field(default_factory=threading.Event)
    release: threading.Event = field(default_factory=threading.Event)


class Proxy:
    def __init__(self, url):
        target = urlsplit(url)
        self._target = target.hostname, target.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{target.port}/", f":{self._listener.getsockname()[1]}/")
        self.faults = []
        self.refused = None  # a pattern; no transaction that matches it commits
        self.transactions = 0
        self.delay = 0  # seconds, for each message to the server
        self.mended_at = 0
        self._lock = threading.Lock()
        self._sockets = set()
        self._cut = False
        threading.Thread(target=self._accept, daemon=True).start()

    def arm(self, kind, *markers, **options):
        fault = Fault(kind, tuple(marker.encode() for marker in markers), **options)
        self.faults.append(fault)
        return fault

    def cut(self):
        """Breaks every connection, and each new one, until `heal`."""
        with self._lock:
            self._cut = True
            _sever(*self._sockets)

    def heal(self):
        with self._lock:
            if self._cut:
                self._cut, self.mended_at = False, time.time()
        for fault in self.faults:
            fault.release.set()
        self.faults = []

    def close(self):
        self.cut()
        _sever(self._listener)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError), socket.create_connection(self._target) as server:
            with self._lock:
                if self._cut:
                    return
                self._sockets |= {client, server}
            try:
                _Conversation(client, server, self._due, self._count, lambda: self.delay).run()
            finally:
                with self._lock:
                    self._sockets -= {client, server}

    def _count(self):
        self.transactions += 1

    def _due(self, statements, committing):
        if committing and (refused := self.refused) and refused.search(statements):
            return Fault("fail_before", ())
        with self._lock:
            waiting = [each for each in self.faults if not each.fired.is_set() and (each.kind != "hold") == committing]
            matching = [each for each in waiting if all(marker in statements for marker in each.markers)]
            due = next((fault for fault in matching if fault.skip <= 0), None)
            for fault in matching:
                fault.skip -= 1
            if due:
                due.fired.set()
            return due


class _Conversation:
    def __init__(self, client, server, due, count, delay):
        self._delay = delay
        self._client, self._server, self._due, self._count = client, server, due, count
        self._on_reply = None
        for each in (client, server):
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def run(self):
        replies = threading.Thread(target=self._pass_replies, daemon=True)
        replies.start()
        try:
            self._pass_statements()
        finally:
            _sever(self._client, self._server)
            replies.join()

    def _pass_statements(self):
        statements = b""
        while chunk := self._client.recv(1 << 16):
            if chunk[5:10] == b"BEGIN":
                statements = b""
                self._count()
            statements += chunk
            if self._delay():
                time.sleep(self._delay())
            fault = None if b"READ ONLY" in statements[:80] else self._due(statements, chunk == COMMIT)
            if fault is None:
                self._server.sendall(chunk)
                continue
            try:
                if not self._strike(fault, chunk):
                    return
            finally:
                fault.over.set()

    def _strike(self, fault, chunk):
        """Says whether the connection lives on."""
        if fault.kind == "fail_before":
            return False
        if fault.kind == "hold":
            fault.release.wait()
            self._server.sendall(chunk)
            return True
        if fault.kind == "land_late":
            with suppress(OSError):
                while self._client.recv(1 << 16):
                    pass
            time.sleep(0.1)  # so that the sender has acted on its deadline
        replied = threading.Event()

        def on_reply():
            if fault.kind == "then":
                fault.action()
            else:
                _sever(self._client)
            replied.set()

        self._on_reply = on_reply
        self._server.sendall(chunk)
        replied.wait(10)
        return fault.kind == "then"

    def _pass_replies(self):
        with suppress(OSError):
            while chunk := self._server.recv(1 << 16):
                on_reply, self._on_reply = self._on_reply, None
                if on_reply:
                    on_reply()
                self._client.sendall(chunk)
        _sever(self._client)


def _sever(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
