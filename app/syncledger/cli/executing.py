"""`executor`."""

import asyncio
import logging.config
import signal

import typer

from syncledger.cli.errors import CommandFailed, Exit
from syncledger.cli.starting import expose_metrics, read, require_schema
from syncledger.db.event_loop import EventLoop
from syncledger.settings import PREFIX, Settings
from syncledger.telemetry import logs, traces
from syncledger.workflow.gauges import health_gauge, ledger_gauge
from syncledger.workflow.service import Service


def execute() -> None:
    settings = read(Settings).model_copy(update={"run_executor": True})
    if not settings.store_urls:
        raise CommandFailed(
            f"set {PREFIX}DATABASE_URL and {PREFIX}FOUNDATION_URL. On embedded databases, `serve` executes.", Exit.USAGE
        )
    logging.config.dictConfig(logs.CONFIG)
    with traces.exporting(settings.traces), asyncio.Runner(loop_factory=EventLoop) as runner:
        runner.run(_until_stopped(settings))


async def _until_stopped(settings: Settings) -> None:
    await require_schema("ledger", settings.store_urls["ledger"], settings.ledger_timeout)
    service, stopped = Service(settings), asyncio.Event()
    expose_metrics(settings, lambda: [health_gauge(service.links), ledger_gauge(service.ledger)])
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    async with service.running():
        typer.echo("Executing")
        await stopped.wait()
