"""`serve`, for the service and for Foundation alone."""

import asyncio
import gc
import multiprocessing
import os
import shlex
import signal
import tempfile
import threading
from contextlib import ExitStack
from multiprocessing.process import BaseProcess
from pathlib import Path

import typer
from fastapi import FastAPI

from syncledger.api.app import create_app
from syncledger.authorities.foundation.app import foundation_app
from syncledger.cli.errors import CommandFailed, Exit
from syncledger.cli.listening import address, listen, require_free
from syncledger.cli.migrating import upgrade_all
from syncledger.cli.starting import expose_metrics, read, require_schema
from syncledger.console.app import with_console
from syncledger.db.database import Database
from syncledger.db.event_loop import EventLoop
from syncledger.domain.projects import FOUNDATION
from syncledger.embedded.folder import ADMIN_KEY_FILE, Clusters, default_folder, kept_secret, running_clusters
from syncledger.embedded.restarting import kept_running
from syncledger.settings import PREFIX, FoundationSettings, Settings
from syncledger.telemetry import metrics
from syncledger.workflow.service import SCHEMAS


def serve(host: str, port: int, data_dir: Path | None, workers: int) -> None:
    settings = read(Settings)
    require_free(host, port)
    with ExitStack() as stack:
        if settings.store_urls:
            if data_dir:
                raise CommandFailed(
                    f"--data-dir is for embedded databases, but {PREFIX}DATABASE_URL is set.", Exit.USAGE
                )
            asyncio.run(
                require_schema("ledger", settings.store_urls["ledger"], settings.ledger_timeout), loop_factory=EventLoop
            )
            if not settings.admin_key:
                typer.echo(f"No {PREFIX}ADMIN_KEY is set, so only keys minted earlier will work.")
        else:
            folder = (data_dir or default_folder()).resolve()
            clusters = stack.enter_context(running_clusters(folder))
            for cluster in (clusters.ledger, clusters.foundation):
                stack.enter_context(kept_running(cluster))
            os.environ.update(environment_of(clusters))
            os.environ.setdefault(PREFIX + "RUN_EXECUTOR", "true")
            upgrade_all(read(Settings).store_urls)
            typer.echo(f"Data: {folder}")
            if not settings.admin_key:
                os.environ[PREFIX + "ADMIN_KEY"] = kept_secret(folder / ADMIN_KEY_FILE)
                read(Settings)  # the file may have been edited
                key_file = shlex.quote(str(folder / ADMIN_KEY_FILE))
                typer.echo(f'Admin key: export {PREFIX}KEY="$(cat {key_file})"')
        if workers > 4 and "pool_size" not in settings.model_fields_set:  # to fit PostgreSQL's default of 100
            os.environ[PREFIX + "POOL_SIZE"] = str(max(2, 4 * settings.pool_size // workers))
        if workers > 1:
            os.environ[metrics.SHARED_FOLDER] = stack.enter_context(tempfile.TemporaryDirectory(prefix="syncledger-"))
        typer.echo(f"Serving on {address(host, port)} (console at /console, API reference at /docs)")
        listen("syncledger.cli.serving:worker", host, port, workers, settings.claim_seconds)


def serve_foundation(host: str, port: int) -> None:
    settings = read(FoundationSettings)
    require_free(host, port)
    url = settings.foundation_url.get_secret_value()
    asyncio.run(require_schema(FOUNDATION, url, settings.authority_timeout), loop_factory=EventLoop)
    database = Database(SCHEMAS[FOUNDATION], url, settings.authority_timeout, settings.pool_size)
    app = foundation_app(database, settings.foundation_token.get_secret_value(), settings.traces)
    expose_metrics(settings)
    typer.echo(f"Serving Foundation on {address(host, port)}")
    gc.freeze()
    listen(lambda: app, host, port, 1, settings.authority_timeout)


def worker() -> FastAPI:
    """After a `kill -9` of the parent, its workers would keep the port, and `serve` could not start again."""

    def follow(parent: BaseProcess) -> None:
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)

    if parent := multiprocessing.parent_process():
        threading.Thread(target=follow, args=[parent], daemon=True).start()
    return with_console(create_app())


def environment_of(clusters: Clusters) -> dict[str, str]:
    return {PREFIX + "DATABASE_URL": clusters.ledger.url, PREFIX + "FOUNDATION_URL": clusters.foundation.url}
