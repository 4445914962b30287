"""`decisions`: reading them, and recovering one."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from syncledger.cli.bulk import in_bulk
from syncledger.cli.connecting import Json, Limit, Project, Reason, connect
from syncledger.cli.errors import CommandFailed, Exit
from syncledger.cli.output import columns, fields, listing, one_more, print_json, result, say, table

if TYPE_CHECKING:
    from syncledger.api.views.decisions import DecisionView

commands = typer.Typer(help="See what each store did with a decision, and finish or stop it.", no_args_is_help=True)
State = Literal["pending", "degraded", "stale", "conflict", "cancelled", "applied", "rejected"]


@commands.command("list")
def list_decisions(
    attention: Annotated[bool, typer.Option("--needs-attention", help="Only those that wait for someone.")] = False,
    exhausted: Annotated[bool, typer.Option("--exhausted", help="Only those with no attempt left.")] = False,
    state: State | None = None,
    status: Annotated[str | None, typer.Option(help="Such as applied_with_foundation_pending.")] = None,
    evidence: Annotated[str | None, typer.Option(metavar="ID", help="Only those that cite this.")] = None,
    memory: Annotated[str | None, typer.Option(metavar="ID", help="Only those that name this.")] = None,
    limit: Limit = 100,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """List decisions, newest first."""
    found = connect(project).decisions(
        needs_attention=attention or None,
        exhausted=exhausted or None,
        state=state,
        status=status,
        evidence_id=evidence,
        memory_id=memory,
        order="desc",
        limit=one_more(limit),
    )
    shown = columns(
        "id", "status", "reason", decided_at=lambda each: each["frozen"]["decided_at"], title=lambda each: each["title"]
    )
    listing(found, shown, as_json, limit)


@commands.command()
def show(id: str, project: Project = None, as_json: Json = False) -> None:
    """Show a decision, what each store did, and every attempt."""
    client = connect(project)
    decision, attempts = client.get_decision(id), list(client.attempts(id))
    if as_json:
        print_json({**decision, "attempts": attempts})
        return
    show_decision(decision)
    if attempts:
        say()
        names = "number", "started_at", "invocation_state", "outcome", "readback", "by", "detail"
        table(attempts, columns(*_which(decision), *names))


@commands.command()
def retry(id: str, project: Project = None, as_json: Json = False) -> None:
    """Send the same frozen decision again. This spends an attempt."""
    _report(connect(project).retry(id), as_json)


@commands.command()
def reconcile(id: str, project: Project = None, as_json: Json = False) -> None:
    """Find out an unknown effect. This spends no attempt and applies nothing."""
    _report(connect(project).reconcile(id), as_json)


@commands.command()
def cancel(id: str, reason: Reason, project: Project = None, as_json: Json = False) -> None:
    """Start no further attempt. What was applied stays applied."""
    decision = connect(project).cancel(id, reason)
    stopped = decision["cancellation"] and decision["cancellation"]["outcome"] in ("cancelled", "acknowledged")
    result(decision, as_json, show_decision, not stopped)


@commands.command()
def acknowledge(
    reason: Reason,
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...")] = None,
    stale: Annotated[bool, typer.Option("--stale", help="Every stale one that wrote nothing.")] = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Close stale or conflicting decisions, so that they no longer need attention."""
    if bool(ids) == stale:
        raise CommandFailed("Name either decisions or --stale.", Exit.USAGE)
    client = connect(project)
    ids = ids or [each["id"] for each in client.decisions(status="stale", needs_attention=True)]
    in_bulk(ids, lambda batch: client.acknowledge_all(batch, reason), "decision", as_json)


@commands.command()
def reopen(id: str, reason: Reason, project: Project = None, as_json: Json = False) -> None:
    """Grant an exhausted decision five more attempts."""
    result(connect(project).reopen(id, reason), as_json, show_decision)


@commands.command()
def compensate(id: str, reason: Reason, project: Project = None, as_json: Json = False) -> None:
    """Draft the inverse of what committed, and print that proposal's id. It needs its own review."""
    result(connect(project).compensate(id, reason), as_json, lambda proposal: say(proposal["id"]))


def needs_attention(decision: DecisionView) -> bool:
    return (
        not decision["final"]
        or decision["state"] not in ("applied", "rejected", "cancelled")
        or decision["reason"] == "receipt_lost"
    )


def show_decision(decision: DecisionView) -> None:
    frozen = decision["frozen"]
    facts = {
        "decision": decision["id"],
        "title": decision["title"],
        "status": decision["status"],
        "reason": decision["reason"],
        "waiting_on": decision["waiting_on"],
        "effect": decision["effect"],
        "proposal": frozen["proposal_id"],
        "review": f"{frozen['verdict']} by {frozen['reviewer']}: {frozen['reason']}",
        "decided_at": frozen["decided_at"],
        "cancellation": decision["cancellation"],
        "next_actions": decision["next_actions"],
    }
    fields({name: value for name, value in facts.items() if value})
    say()
    steps = [{**record, "step": "change"} for record in decision["sync_records"]]
    if lease := decision["lease"]:
        steps = [{**lease["request"], "step": "lease"}, *steps, {**lease["release"], "step": "release"}]
    table(steps, columns(*_which(decision), "state", "effect", "attempts", "max_attempts", "blocked_by", "detail"))


def _which(decision: DecisionView) -> tuple[str, ...]:
    """With a lease, Foundation has three records."""
    return ("authority", "step") if decision["lease"] else ("authority",)


def _report(decision: DecisionView, as_json: bool) -> None:
    result(decision, as_json, show_decision, needs_attention(decision))
