"""The `syncledger` command."""

import signal
import sys

import typer

from syncledger.cli import running
from syncledger.cli.errors import CommandFailed

app = typer.Typer(
    help="Carries one reviewed decision into stores that share no transaction, and says what each really did.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # it would print local variables, and with them keys and passwords
)
app.add_typer(running.commands)


def main() -> None:
    # As an exception, so that the embedded clusters are stopped on the way out.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    if signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:  # not under nohup
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    try:
        app()
    except CommandFailed as failure:
        typer.echo(f"syncledger: {failure}", err=True)
        sys.exit(1)
