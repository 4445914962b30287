"""The options that commands share, and the client that they talk through."""

import os
from datetime import datetime
from typing import Annotated, Any

import typer

from syncledger.cli.errors import CommandFailed, Exit
lazy from syncledger.client import Client, NotConfigured

Project = Annotated[str | None, typer.Option("--project", "-p", envvar="SYNCLEDGER_PROJECT", help="The project's id.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for a script.")]
Reason = Annotated[str, typer.Option(help="Kept in the audit trail.")]
Limit = Annotated[int, typer.Option(min=0, help="How many of the newest to list; 0 for all.")]
AllProjects = Annotated[bool, typer.Option("--all-projects", help="For all projects, instead of one.")]

# Fewer than the client's default, as somebody is waiting.
RESENDS = 2
# An audit or a recovery of a large project is one long request.
TIMEOUT_SECONDS = 600


def moment_option(help: str) -> Any:
    def moment(text: str) -> datetime:
        given = datetime.fromisoformat(text)
        return given if given.tzinfo else given.astimezone()

    return typer.Option(parser=moment, metavar="TIME", help=f"{help} ISO 8601; local time unless it has a zone.")


def connect(project: str | None = None, needs_project: bool = True) -> Client:
    if not os.environ.get("SYNCLEDGER_KEY", "").strip():
        raise CommandFailed("Set SYNCLEDGER_KEY to your key.", Exit.USAGE)
    if needs_project and not project:
        raise CommandFailed("Name a project with --project or SYNCLEDGER_PROJECT.", Exit.USAGE)
    try:
        return Client(project=project, resends=RESENDS, timeout=TIMEOUT_SECONDS)
    except NotConfigured as error:
        raise CommandFailed(str(error), Exit.USAGE) from None
