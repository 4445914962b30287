"""`settlement`: evidence that a decision is over, which can be checked without the service."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
lazy from msgspec import to_builtins

from syncledger.cli.connecting import Json, Project, connect
from syncledger.cli.errors import CommandFailed
from syncledger.cli.output import columns, fields, print_json, result, say, table, tell
from syncledger.domain.problems import AuthorityUnavailable
lazy from syncledger.domain.values import now
lazy from syncledger.settlement import steps
lazy from syncledger.settlement.folder import BadFile
lazy from syncledger.settlement.steps import Answer

if TYPE_CHECKING:
    from syncledger.client import Client
    from syncledger.settlement.documents import Document, Settlement

commands = typer.Typer(help="Prove from the stores' own answers that a decision is settled.", no_args_is_help=True)
Output = Annotated[Path, typer.Option(metavar="FILE", help="In the input's folder. Other content is never replaced.")]


@commands.command()
def capture(
    decision_id: str,
    output: Annotated[Path, typer.Option(metavar="DIR", help="Gets request.json and evidence/.")],
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Save the raw answers of the ledger and of each authority. Only this step uses the network."""
    client = connect(project)
    with _naming_files():
        request = steps.capture(lambda authority: ask(client, decision_id, authority), output)
    for name in sorted({each.authority for each in request.exchanges if each.authority and each.status != 200}):
        tell(f"{name} did not answer, so this capture cannot settle the decision.")
    _written(output / steps.REQUEST, request, as_json)


@commands.command()
def observe(
    request: Annotated[Path, typer.Option(metavar="FILE", help="As `capture` wrote it.")],
    output: Output,
    as_json: Json = False,
) -> None:
    """Check the captured answers, and write down what they say."""
    with _naming_files():
        _written(output, steps.observe(request, output), as_json)


@commands.command()
def reconcile(
    snapshot: Annotated[Path, typer.Option(metavar="FILE", help="As `observe` wrote it.")],
    output: Output,
    as_json: Json = False,
) -> None:
    """Judge a snapshot, and write the receipt. UNSETTLED is a result, and exits 0."""
    with _naming_files():
        _report(steps.reconcile(snapshot, output), as_json)


@commands.command()
def verify(
    receipt: Annotated[Path, typer.Option(metavar="FILE", help="As `reconcile` wrote it.")], as_json: Json = False
) -> None:
    """Derive the receipt again from the raw evidence, and print the digest of the whole."""
    with _naming_files():
        _report(steps.verify(receipt), as_json)


def ask(client: Client, decision_id: str, authority: str | None) -> Answer:
    with client.recording() as responses:
        if authority is None:
            client.get_ledger_entry(decision_id)
        else:
            with suppress(AuthorityUnavailable):  # which is evidence too
                client.get_testimony(decision_id, authority)
    last = responses[-1]
    return Answer(f"{last.request.method} {last.request.url}", last.status_code, now(), last.content)


@contextmanager
def _naming_files() -> Iterator[None]:
    try:
        yield
    except BadFile as error:
        raise CommandFailed(error) from None


def _written(path: Path, document: Document, as_json: bool) -> None:
    result({"path": str(path), "digest": document.digest}, as_json, lambda _: say(str(path)))


def _report(settlement: Settlement, as_json: bool) -> None:
    shown = to_builtins(settlement)
    if as_json:
        print_json(shown)
        return
    head = {"decision": settlement.binding.decision_id, "verdict": settlement.verdict}
    fields(head | shown["dimensions"] | {"digest": settlement.digest})
    if settlement.steps:
        say()
        table(shown["steps"], columns("authority", "step", "effect", "proof"))
    if settlement.missing_evidence:
        say()
        table(shown["missing_evidence"], columns("dimension", "store", "code", "detail"))
        say()
        for action in settlement.next_actions:
            say(f"Next: {action}")
