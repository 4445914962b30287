"""The `syncledger` command."""

import io
import signal
import sys

import typer

from syncledger.cli import access, decisions, graphs, operations, projects, proposals, running, settlement, stores
from syncledger.cli.errors import CommandFailed, Exit, on_sigterm
from syncledger.cli.output import tell
from syncledger.domain.problems import Problem
from syncledger.embedded import EmbeddedError

app = typer.Typer(
    help="Carries one reviewed decision into stores that share no transaction, and says what each really did.",
    epilog="Commands that talk to a service read SYNCLEDGER_URL, SYNCLEDGER_KEY and SYNCLEDGER_PROJECT.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # it would print local variables, and with them keys and passwords
)
app.add_typer(running.commands)
app.add_typer(operations.commands)
app.add_typer(graphs.commands)
app.add_typer(projects.commands, name="projects")
app.add_typer(access.keys, name="keys")
app.add_typer(access.members, name="members")
app.add_typer(proposals.commands, name="proposals")
app.add_typer(decisions.commands, name="decisions")
app.add_typer(settlement.commands, name="settlement")
app.add_typer(stores.commands, name="stores")
app.add_typer(stores.foundation, name="foundation")
app.add_typer(stores.authority, name="authority")


def main() -> None:
    on_sigterm(Exit.TERMINATED)  # only for a service is being stopped the normal end
    if signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:  # not under nohup
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' text need not fit the terminal's encoding
    try:
        app()
    except EmbeddedError as error:
        tell(f"syncledger: {error}")
        sys.exit(Exit.FAILED)
    except (CommandFailed, Problem) as error:
        failure = CommandFailed.of(error) if isinstance(error, Problem) else error
        tell(f"syncledger: {failure}")
        sys.exit(failure.exit)
