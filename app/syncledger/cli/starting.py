"""The steps by which a process starts. Each fails in one line that says what to mend."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import ValidationError

from syncledger.cli.errors import CommandFailed, Exit
from syncledger.db.database import Database
from syncledger.db.failures import Cause, StoreFailure
from syncledger.settings import PREFIX, ProcessSettings
from syncledger.telemetry import metrics
from syncledger.workflow.service import SCHEMAS


def read[T](settings: Callable[..., T]) -> T:
    try:
        return settings()
    except ValidationError as invalid:
        raise CommandFailed("; ".join(map(_fault, invalid.errors())), Exit.USAGE) from None


async def require_schema(store: str, url: str, timeout: float) -> None:
    """Any other failure is no reason not to start: it may pass, and the running process logs it."""
    database = Database(SCHEMAS[store], url, timeout)
    logging.disable()  # the refusal below says it in one line
    try:
        await database.check()
    except StoreFailure as failure:
        if failure.cause in (Cause.SCHEMA, Cause.NO_DATABASE):
            raise CommandFailed(failure) from None
    finally:
        logging.disable(logging.NOTSET)
        await database.close()


def expose_metrics(settings: ProcessSettings, measure: metrics.Measure = list) -> None:
    host, port = settings.metrics_host, settings.metrics_port
    try:
        if port:
            metrics.expose(host, port, measure)
    except OSError as error:
        advice = f"Set another {PREFIX}METRICS_PORT or {PREFIX}METRICS_HOST."
        raise CommandFailed(f"cannot listen on {host}:{port}: {error.strerror}. {advice}") from None


def _fault(error: Mapping[str, Any]) -> str:
    variable = "__".join(str(name).upper() for name in error["loc"] if name != "[key]")
    message: str = "must be set" if error["type"] == "missing" else error["msg"].removeprefix("Value error, ")
    return f"{PREFIX}{variable} {message}" if variable else message
