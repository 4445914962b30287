"""The port that a command serves on."""

import asyncio
import math
import socket
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from syncledger.cli.errors import CommandFailed
from syncledger.domain import limits
from syncledger.telemetry import logs

# A load balancer must be the one to close an idle connection, or it may send a request into one that we are closing.
# Most wait a minute, and Google's ten.
IDLE_SECONDS = 620


class _Connection(HttpToolsProtocol):
    """Uvicorn's own takes a head of any size, and times a connection only until the first byte after an answer."""

    _head_bytes: int | None = None  # while a head is arriving

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._close_after(IDLE_SECONDS)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        if len(self.url) + sum(len(name) + len(value) for name, value in self.headers) > limits.HEAD_BYTES:
            raise ValueError  # the parser turns it into a 400
        super().on_headers_complete()

    def data_received(self, data: bytes | memoryview) -> None:
        # Only what surely belongs to a head counts: its first packet may begin with the end of an earlier body.
        continues_head = self._head_bytes is not None
        super().data_received(data)
        if continues_head and self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > limits.HEAD_BYTES:
                self.send_400_response("The request's address and headers are too large.")
        if self.cycle is None or self.cycle.response_complete:
            self._close_after(IDLE_SECONDS if self._head_bytes is None else limits.STALL_SECONDS)

    def connection_lost(self, exc: Exception | None) -> None:
        self._unset_keepalive_if_required()
        super().connection_lost(exc)

    def _close_after(self, seconds: float) -> None:
        self.timeout_keep_alive_task = self.loop.call_later(seconds, self.timeout_keep_alive_handler)


def require_free(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise CommandFailed(
            f"cannot listen on {host}:{port}: {error.strerror}. Pass another --port or --host."
        ) from None


def address(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def listen(factory: str | Callable[[], FastAPI], host: str, port: int, workers: int, grace: float) -> None:
    uvicorn.run(
        factory,
        factory=True,
        loop="syncledger.db.event_loop:EventLoop",
        host=host,
        port=port,
        workers=workers,
        http=_Connection,
        access_log=False,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=math.ceil(grace),  # a stalled listener would never end
        log_config=logs.CONFIG,
    )
