"""`proposals`: reading them, and deciding them."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from syncledger.cli.bulk import in_bulk
from syncledger.cli.changes import Showing, preview_of
from syncledger.cli.connecting import Json, Limit, Project, Reason, connect
from syncledger.cli.decisions import commands as decision_commands
from syncledger.cli.decisions import needs_attention, show_decision
from syncledger.cli.errors import CommandFailed, Exit
from syncledger.cli.output import columns, listing, one_more, print_json, result, say, tell

if TYPE_CHECKING:
    from syncledger.client import Client
    from syncledger.domain.frozen import Verdict

commands = typer.Typer(help="Read, approve and reject proposals.", no_args_is_help=True)
Full = Annotated[bool, typer.Option("--full", help="Show every element, and long values whole.")]


@commands.command("list")
def list_proposals(
    status: Literal["open", "decided", "superseded", "withdrawn", "all"] = "open",
    limit: Limit = 100,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """List proposals, newest first."""
    found = connect(project).proposals(status=None if status == "all" else status, order="desc", limit=one_more(limit))
    listing(found, columns("id", "status", "created_at", "author", "title"), as_json, limit)


@commands.command()
def show(id: str, full: Full = False, project: Project = None, as_json: Json = False) -> None:
    """Show a proposal's evidence, and what approving it would change."""
    client = connect(project)
    proposal = client.get_proposal(id)
    if as_json:
        print_json({**proposal, "preview": preview_of(client, proposal)})
    else:
        Showing(client, full).proposal(proposal)


def _deciding(verdict: Verdict) -> Callable[..., None]:
    def decide(
        reason: Reason,
        ids: Annotated[list[str] | None, typer.Argument(metavar="[PROPOSAL]...")] = None,
        evidence: Annotated[
            str | None, typer.Option(metavar="ID", help="The open proposals that its author filed on it.")
        ] = None,
        fingerprint: Annotated[str | None, typer.Option(help="Go on only if this is the proposal's.")] = None,
        yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
        full: Full = False,
        project: Project = None,
        as_json: Json = False,
    ) -> None:
        client = connect(project)
        unfinished = False
        for id in _chosen(client, ids, evidence):
            proposal = client.get_proposal(id)
            Showing(client, full, err=True).proposal(proposal)
            if not yes:
                _confirm(verdict)
            expected = proposal["fingerprint"] if fingerprint is None else fingerprint
            decision = client.decide(id, verdict, reason, fingerprint=expected)
            unfinished |= needs_attention(decision)
            if as_json:
                print_json(decision, indent=None)
            else:
                tell("")
                show_decision(decision)
        if unfinished:
            raise typer.Exit(Exit.NEEDS_ATTENTION)

    decide.__doc__ = f"Show each proposal's change, ask, and {verdict} what was shown."
    return decide


_VERDICTS: tuple[Verdict, ...] = "approve", "reject"
for _verdict in _VERDICTS:
    for _group in (commands, decision_commands):
        _group.command(_verdict)(_deciding(_verdict))


@commands.command()
def refresh(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...")] = None,
    stale: Annotated[bool, typer.Option("--stale", help="Every stale one that a refresh can help.")] = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """File the same changes on today's baseline, and print each new proposal's id."""
    if bool(ids) == stale:
        raise CommandFailed("Name either proposals or --stale.", Exit.USAGE)
    client = connect(project)
    if ids and len(ids) == 1:
        result(client.refresh_proposal(ids[0]), as_json, lambda proposal: say(proposal["id"]))
        return
    waiting = client.decisions(state="stale", needs_attention=True) if stale else ()
    ids = ids or [each["frozen"]["proposal_id"] for each in waiting if "refresh" in each["next_actions"]]
    in_bulk(ids, client.refresh_all, "proposal", as_json)


@commands.command()
def withdraw(id: str, reason: Reason, project: Project = None, as_json: Json = False) -> None:
    """Close an open proposal without a decision."""
    result(connect(project).withdraw_proposal(id, reason), as_json, lambda proposal: say(f"Withdrew {proposal['id']}."))


def _chosen(client: Client, ids: list[str] | None, evidence: str | None) -> list[str]:
    if bool(ids) == bool(evidence):
        raise CommandFailed("Name either proposals or --evidence.", Exit.USAGE)
    if ids:
        return ids
    cited = client.get_evidence(evidence or "")
    # Anyone may cite it, and so could slip a proposal of their own in among an import's.
    own = (each for each in client.proposals(status="open") if each["author"] == cited["author"])
    found = [each["id"] for each in own if cited["id"] in each["evidence_ids"]]
    if not found:
        raise CommandFailed("Whoever added that evidence has no open proposal that cites it.")
    return found


def _confirm(verdict: str) -> None:
    typer.echo(f"\n{verdict.capitalize()} this? [y/N] ", nl=False, err=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise CommandFailed("This proposal was not decided. Answer y, or pass --yes.")
