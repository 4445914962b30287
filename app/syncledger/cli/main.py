"""The `syncledger` command. Commands import what they need when they run, which keeps `--help` quick."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from syncledger.cli.errors import CommandFailed

app = typer.Typer(
    help="Carries one reviewed decision into stores that share no transaction, and says what each really did.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # it would print local variables, and with them keys and passwords
)


@app.command()
def serve(
    host: str = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    data_dir: Annotated[Path | None, typer.Option(help="Where the embedded databases keep their data.")] = None,
    workers: Annotated[int, typer.Option(min=1)] = 1,
) -> None:
    """Run the service. With no database URLs set, it runs two PostgreSQL clusters itself."""
    from syncledger.cli.serving import serve

    serve(host, port, data_dir, workers)


@app.command()
def migrate() -> None:
    """Bring the ledger's, the Graph's and Foundation's schemas up to date."""
    from syncledger.cli.serving import migrate

    migrate()


@app.command()
def demo() -> None:
    """Show an approval surviving a Foundation outage, on temporary databases."""
    from syncledger.cli.demo import demo

    demo()


def main() -> None:
    # As an exception, so that the embedded clusters are stopped on the way out.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        app()
    except CommandFailed as failure:
        typer.echo(f"syncledger: {failure}", err=True)
        sys.exit(1)
