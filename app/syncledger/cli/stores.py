"""Commands that work on a store itself. Lazy imports keep `--help` quick."""

from pathlib import Path
from typing import Annotated

import typer

from syncledger.cli.errors import Exit, on_sigterm
lazy from syncledger.cli import checking, migrating, pairing, serving

foundation = typer.Typer(help="Run the bundled Foundation as its own service.", no_args_is_help=True)
authority = typer.Typer(help="Work with an authority of your own.", no_args_is_help=True)
commands = typer.Typer(help="Work with the stores that the settings name.", no_args_is_help=True)


@commands.command()
def pair(store: str) -> None:
    """Take a store over from the ledger that it is paired with, which can then no longer use it."""
    pairing.pair(store)


@foundation.command()
def serve(host: str = "127.0.0.1", port: Annotated[int, typer.Option(min=1, max=65535)] = 8001) -> None:
    """Serve the database at SYNCLEDGER_FOUNDATION_URL to callers who have SYNCLEDGER_FOUNDATION_TOKEN."""
    on_sigterm(Exit.DONE)
    serving.serve_foundation(host, port)


@foundation.command()
def migrate() -> None:
    """Bring the schema at SYNCLEDGER_FOUNDATION_URL up to date."""
    migrating.migrate_foundation()


@authority.command()
def check(
    url: str,
    sample: Annotated[
        Path, typer.Option(help="A JSON change that it applies. Each use replaces {{unique}} in it with a new word.")
    ],
    token: Annotated[str, typer.Option(envvar="SYNCLEDGER_AUTHORITY_TOKEN")],
    refused: Annotated[Path | None, typer.Option(help="A JSON change that its own rules refuse.")] = None,
    name: Annotated[
        str | None, typer.Option(help="The authority's name, as in the service's settings. By default it is asked.")
    ] = None,
    private_network: Annotated[
        bool, typer.Option(envvar="SYNCLEDGER_PRIVATE_NETWORK", help="Allow an http:// URL beyond loopback.")
    ] = False,
    project: str = "conformance",
    scope: str = "default",
    timeout: Annotated[float, typer.Option(min=0.01, max=3600, help="Seconds for each call.")] = 5,
) -> None:
    """Check that an authority keeps the protocol's promises. It really applies the sample, so use a test database."""
    checking.check(checking.Target(url, token, name, private_network), sample, refused, project, scope, timeout)
