"""`projects`."""

from typing import Annotated, Literal

import typer

from syncledger.cli.connecting import Json, connect
from syncledger.cli.errors import CommandFailed
from syncledger.cli.output import columns, fields, listing, result
from syncledger.domain.problems import NotFound

commands = typer.Typer(help="Create projects and set their policy.", no_args_is_help=True)
Id = Annotated[str, typer.Argument(envvar="SYNCLEDGER_PROJECT", metavar="PROJECT")]
Scopes = Annotated[list[str] | None, typer.Option("--scope", help="A memory scope. Repeat it for each.")]
Authorities = Annotated[list[str] | None, typer.Option("--authority", help="Repeat it for each, in writing order.")]


@commands.command("list")
def list_projects(as_json: Json = False) -> None:
    """List the projects in which you have a role."""
    shown = columns("id", "roles", "authorities", "scopes", "created_at")
    listing(connect(needs_project=False).projects(), shown, as_json)


@commands.command()
def show(id: Id, as_json: Json = False) -> None:
    """Show a project's policy and backlog."""
    result(connect(id).get_project(), as_json, fields)


@commands.command()
def create(id: Id, scopes: Scopes = None, authorities: Authorities = None, as_json: Json = False) -> None:
    """Create a project and register it with Foundation."""
    client = connect(id)
    try:
        client.get_project()
    except NotFound:
        result(client.put_project(scopes=scopes, authorities=authorities), as_json, fields)
    else:
        raise CommandFailed(f"The project {id} exists. Change it with `projects update` or `projects register`.")


@commands.command()
def update(
    id: Id,
    mode: Annotated[Literal["direct", "executor"] | None, typer.Option(help="Who writes the stores.")] = None,
    recovery: Annotated[Literal["manual", "automatic"] | None, typer.Option(help="Who retries.")] = None,
    baseline: Annotated[Literal["elements", "graph"] | None, typer.Option(help="What makes a proposal stale.")] = None,
    self_review: Annotated[bool | None, typer.Option(help="Whether an author may approve.")] = None,
    authorities: Authorities = None,
    as_json: Json = False,
) -> None:
    """Change a project's policy. What is left out keeps its value."""
    client = connect(id)
    client.get_project()  # or a mistyped id would create one
    named = {"mode": mode, "recovery": recovery, "baseline": baseline, "allow_self_review": self_review}
    policy = {name: value for name, value in named.items() if value is not None}
    result(client.put_project(authorities=authorities, policy=policy), as_json, fields)


@commands.command()
def register(
    id: Id,
    scopes: Scopes = None,
    revoke: Annotated[bool, typer.Option("--revoke", help="Make Foundation refuse the project.")] = False,
    as_json: Json = False,
) -> None:
    """Set a project's registration with Foundation. Without --scope it keeps its scopes."""
    client = connect(id)
    registration = client.put_registration(active=not revoke, scopes=scopes or client.get_project()["scopes"])
    result(registration, as_json, fields)
