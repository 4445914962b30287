"""`keys` and `members`."""

from datetime import datetime
from typing import Annotated

import typer

from syncledger.cli.connecting import AllProjects, Json, Project, connect, moment_option
from syncledger.cli.output import columns, fields, listing, result, say, tell

keys = typer.Typer(help="Mint and revoke API keys.", no_args_is_help=True)
members = typer.Typer(help="Give roles to people who use single sign-on.", no_args_is_help=True)
Roles = Annotated[
    list[str], typer.Option("--role", help="viewer, proposer, reviewer, operator or admin. Repeat it for each.")
]


@keys.command("list")
def list_keys(all_projects: AllProjects = False, project: Project = None, as_json: Json = False) -> None:
    """List keys, without their secrets."""
    found = connect(project, not all_projects).keys(all_projects=all_projects)
    listing(found, columns("id", "roles", "created_at", "expires_at", "revoked_at", "subject"), as_json)


@keys.command("create")
def create_key(
    subject: str,
    roles: Roles,
    expires: Annotated[datetime | None, moment_option("When it stops working.")] = None,
    all_projects: AllProjects = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Mint a key. Its secret is all that goes to standard output."""
    key = connect(project, not all_projects).mint_key(subject, roles, expires_at=expires, all_projects=all_projects)
    tell(f"Minted key {key['id']}. Its secret is shown only this once.")
    result(key, as_json, lambda key: say(key["key"] or ""))


@keys.command("revoke")
def revoke_key(id: str, all_projects: AllProjects = False, project: Project = None, as_json: Json = False) -> None:
    """Revoke a key."""
    result(connect(project, not all_projects).revoke_key(id, all_projects=all_projects), as_json, fields)


@members.command("list")
def list_members(project: Project = None, as_json: Json = False) -> None:
    """List a project's members."""
    listing(connect(project).members(), columns("subject", "roles", "granted_at", "granted_by"), as_json)


@members.command("set")
def set_member(subject: str, roles: Roles, project: Project = None, as_json: Json = False) -> None:
    """Add a member, or replace their roles. The subject starts with 'oidc:'."""
    result(connect(project).put_member(subject, roles), as_json, fields)


@members.command("remove")
def remove_member(subject: str, project: Project = None, as_json: Json = False) -> None:
    """Remove a member."""
    result(connect(project).remove_member(subject), as_json, lambda member: say(f"Removed {member['subject']}."))
