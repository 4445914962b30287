"""The commands that run the service. Lazy imports keep `--help` quick."""

from pathlib import Path
from typing import Annotated

import typer

from syncledger.cli.errors import Exit, on_sigterm
lazy from syncledger.cli import backups, executing, migrating, serving
lazy from syncledger.cli.demo import demo as show_demo

commands = typer.Typer()
DataDir = Annotated[Path | None, typer.Option(help="Where the embedded databases keep their data.")]


@commands.command()
def serve(
    host: str = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    data_dir: DataDir = None,
    workers: Annotated[int, typer.Option(min=1)] = 1,
) -> None:
    """Run the service. With no database URLs set, it runs two PostgreSQL clusters itself."""
    on_sigterm(Exit.DONE)
    serving.serve(host, port, data_dir, workers)


@commands.command()
def executor() -> None:
    """Deliver the decisions of projects in executor mode. Run as many as you like."""
    on_sigterm(Exit.DONE)
    executing.execute()


@commands.command()
def migrate() -> None:
    """Bring the ledger's, the Graph's and Foundation's schemas up to date."""
    migrating.migrate()


@commands.command()
def backup(folder: Annotated[Path, typer.Argument(help="A new folder.")], data_dir: DataDir = None) -> None:
    """Back up the embedded databases. The service may keep running."""
    backups.back_up(folder, data_dir)


@commands.command()
def restore(
    folder: Annotated[Path, typer.Argument(help="As `backup` made it.")],
    data_dir: DataDir = None,
    replace: Annotated[bool, typer.Option("--replace", help="Also those that it has, which are set aside.")] = False,
) -> None:
    """Restore the embedded databases that the data folder lacks. Stop the service first."""
    backups.restore(folder, data_dir, replace)


@commands.command()
def demo(
    keep: Annotated[
        bool, typer.Option("--keep", help="Then leave the console up, with a decision in each state.")
    ] = False,
) -> None:
    """Show an approval surviving a Foundation outage, on temporary databases."""
    on_sigterm(Exit.DONE)
    show_demo(keep)
