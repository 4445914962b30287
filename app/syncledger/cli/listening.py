"""The port that a command serves on."""

import math
import socket
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI

from syncledger.cli.errors import CommandFailed
from syncledger.telemetry import logs

# A load balancer must be the one to close an idle connection, or it may send a request into one that we are closing.
# Most wait a minute, and Google's ten.
IDLE_SECONDS = 620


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
        access_log=False,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=math.ceil(grace),  # a stalled listener would never end
        log_config=logs.CONFIG,
    )
