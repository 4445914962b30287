"""Commands about a whole service or project: its state, its backlog and its history."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from syncledger.cli.connecting import AllProjects, Json, Project, connect, moment_option
from syncledger.cli.output import columns, fields, print_json, result, say, table, text_of
from syncledger.cli.progress import bar

if TYPE_CHECKING:
    from syncledger.api.views.operations import AuditView, RecoveryView

commands = typer.Typer()
# Each request moves the bar, and may spend an attempt on finding out that a project is still refused.
RECOVERY_STEP = 2_000


@commands.command()
def status(as_json: Json = False) -> None:
    """Show the stores' health and every project's backlog."""
    client = connect(needs_project=False)
    authorities, projects = list(client.authorities()), list(client.projects())
    troubled = any(each["healthy"] is False for each in authorities) or any(
        any(each["backlog"].values()) or each["oldest_age_seconds"] is not None or each["behind"] or each["losses"]
        for each in projects
    )
    result({"authorities": authorities, "projects": projects}, as_json, _show_status, troubled)


@commands.command()
def whoami(as_json: Json = False) -> None:
    """Show your key's subject and roles."""
    result(connect(needs_project=False).me(), as_json, fields)


@commands.command()
def recover(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count the backlog.")] = False,
    authority: Annotated[str | None, typer.Option(help="Only what waits on this store.")] = None,
    since: Annotated[datetime | None, moment_option("Only decisions made from then on.")] = None,
    until: Annotated[datetime | None, moment_option("Only decisions made before then.")] = None,
    reopen: Annotated[str | None, typer.Option(metavar="REASON", help="Also reopen what is exhausted.")] = None,
    all_projects: AllProjects = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Retry the backlog, oldest first. It stops at the first outage."""
    client = connect(project, not all_projects)
    selected = partial(
        client.recover, all_projects=all_projects, authority=authority, since=since, until=until, reopen_reason=reopen
    )
    recovered = backlog = _summed(_steps(partial(selected, dry_run=True), lambda _: None))
    if not dry_run:
        with bar("Recovering", backlog["selected"]) as advance:
            recovered = _summed(_steps(partial(selected, limit=RECOVERY_STEP), advance))
    show = partial(_show_recovery, backlog=backlog["selected"], dry_run=dry_run)
    result(recovered, as_json, show, not dry_run and bool(recovered["unfinished"] or recovered["stopped_because"]))


@commands.command()
def audit(
    repair: Annotated[bool, typer.Option("--repair", help="Mend what a restore or a failover has lost.")] = False,
    accept: Annotated[str | None, typer.Option(metavar="REASON", help="Give up what is still lost.")] = None,
    all_projects: AllProjects = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Compare the ledger with what each store holds."""
    client = connect(project, not all_projects)
    if not all_projects:
        with bar("Auditing"):
            found = client.audit(repair=repair, accept_reason=accept)
        result(found, as_json, _show_audit, bool(found["findings"]))
        return
    ids = [each["id"] for each in client.projects() if {"operator", "admin"}.intersection(each["roles"])]
    audits = {}
    with bar("Auditing", len(ids)) as advance:
        for id in ids:
            audits[id] = client.with_project(id).audit(repair=repair, accept_reason=accept)
            advance(1)
    result(audits, as_json, _show_audits, any(each["findings"] for each in audits.values()))


@commands.command()
def events(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for more.")] = False,
    after: Annotated[str | None, typer.Option(metavar="ID", help="Start after this event.")] = None,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Print the audit trail, oldest first and one event a line."""
    for event in connect(project).events(after=after, follow=follow):
        if as_json:
            print_json(event, indent=None)
        else:
            say("  ".join(map(text_of, (event["id"], event["at"], event["type"], event["by"], event["data"]))))


def _steps(recover: Callable[..., RecoveryView], advance: Callable[[int], None]) -> Iterator[RecoveryView]:
    cursor = None
    while True:
        step = recover(cursor=cursor)
        advance(step["selected"])
        yield step
        if not (cursor := step["next_cursor"]):
            return


def _summed(steps: Iterator[RecoveryView]) -> RecoveryView:
    total = next(steps)
    for step in steps:
        total["selected"] += step["selected"]
        total["applied"] += step["applied"]
        total["unfinished"] += step["unfinished"]
        total["stopped_because"], total["next_cursor"] = step["stopped_because"], step["next_cursor"]
    return total


def _show_status(found: dict[str, Any]) -> None:
    table(found["authorities"], columns("name", "healthy", "since", "detail"))
    say()
    rows = [each | each["backlog"] for each in found["projects"]]
    counts = "open_proposals", "pending", "degraded", "stale", "conflict", "exhausted"
    table(rows, columns("id", *counts, oldest=lambda each: _duration(each["oldest_age_seconds"])))
    for each in found["projects"]:
        audit = f"syncledger audit -p {each['id']}"
        if each["behind"]:
            say(f"{each['id']} is held: {', '.join(each['behind'])} went back. Run: {audit} --repair", "red")
        if each["losses"]:
            say(f"{each['id']} has losses that repair cannot mend ({each['losses']:,}). See: {audit}", "red")


def _duration(seconds: float | None) -> timedelta | None:
    return None if seconds is None else timedelta(seconds=round(seconds))


def _show_recovery(recovered: RecoveryView, backlog: int, dry_run: bool) -> None:
    say(
        f"In the backlog: {backlog:,}. Nothing was sent."
        if dry_run
        else f"Finished {recovered['applied']:,} of {backlog:,}."
    )
    if groups := Counter((each["project"], each["status"], each["reason"]) for each in recovered["unfinished"]):
        names = "project", "status", "reason", "decisions"
        table((dict(zip(names, (*group, count), strict=True)) for group, count in groups.items()), columns(*names))
    if recovered["stopped_because"]:
        say(f"Stopped because of {recovered['stopped_because']}. Mend that and run this again.", "red")


def _show_audits(audits: dict[str, AuditView]) -> None:
    for project, audit in audits.items():
        say(f"{project}:")
        _show_audit(audit)


def _show_audit(audit: AuditView) -> None:
    say(f"Checked: {audit['checked']:,}. Repaired: {len(audit['repaired']):,}. Findings: {len(audit['findings']):,}.")
    rows = [{**each, "repaired": True} for each in audit["repaired"]]
    rows += [{**each, "repaired": False} for each in (*audit["findings"], *audit["accepted"])]
    if rows:
        table(rows, columns("kind", "repaired", "authority", "decision_id", "replay_id", "resource"))
    if audit["accepted"]:
        say(f"Accepted as lost: {len(audit['accepted']):,}.")
