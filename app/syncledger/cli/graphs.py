"""`import` and `export`."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from syncledger.cli.connecting import Json, Project, connect
from syncledger.cli.errors import CommandFailed, Exit
from syncledger.cli.output import columns, result, say, table, tell
from syncledger.cli.progress import bar, track
lazy from syncledger.graphfiles import files, importing, stored
lazy from syncledger.graphfiles.model import Choices, GraphFileError

commands = typer.Typer()
GraphName = Annotated[str, typer.Option("--graph", help="Which of the project's graphs.")]
Format = Annotated[Literal["graphml", "json"] | None, typer.Option(help="By default, as the file's name ends.")]


def _attribute(help: str) -> Any:
    return typer.Option(metavar="ATTRIBUTE", help=help)


@commands.command("import")
def import_graph(
    file: Path,
    prune: Annotated[bool, typer.Option("--prune", help="Also propose to delete what the file lacks.")] = False,
    source: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who the file is from. --prune then spares what others wrote.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count.")] = False,
    dangling: Annotated[
        Literal["refuse", "create", "skip"], typer.Option(help="For edges whose endpoint exists nowhere.")
    ] = "refuse",
    edge_ids: Annotated[
        Literal["check", "trust", "ignore"],
        typer.Option(
            help="If an id is another stored edge's: stop, replace that edge, or match all edges by their ends."
        ),
    ] = "check",
    node_ids: Annotated[
        Literal["check", "trust"],
        typer.Option(help="If nodes are only numbered, and stored ones differ: stop, or take them to be the same."),
    ] = "check",
    endpoints: Annotated[
        Literal["ids", "positions"] | None, typer.Option(help="What numbers mean as the endpoints of JSON edges.")
    ] = None,
    id_from: Annotated[str | None, _attribute("Take each node's id from this.")] = None,
    labels_from: Annotated[str | None, _attribute("Take each node's labels from this.")] = None,
    type_from: Annotated[str | None, _attribute("Take each edge's type from this.")] = None,
    format: Format = None,
    graph: GraphName = "default",
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Propose the difference between a GraphML or JSON file and the graph."""
    if source is not None and not source.strip():  # an unset variable must not prune what others wrote
        raise CommandFailed("--source needs a name.", Exit.USAGE)
    choices = Choices(id_from, labels_from, type_from, endpoints, node_ids, edge_ids, dangling)
    client = connect(project)
    with _working_on(file):
        with bar("Reading the file"):
            data = file.read_bytes()
            wanted = files.read(data, files.format_of(file, format), choices)
        origin = importing.Origin.of(file.name, data, source)
        plan = importing.draw_up(client, origin, wanted, graph, prune, choices, track)
    for note in plan.notes:
        tell(f"Note: {note}")
    filed = [] if dry_run else importing.file(client, plan, track)
    outcome = {"parts": len(plan.chunks), "filed": filed, "waiting": plan.waiting, "approved": plan.approved}
    result(plan.counts | outcome | {"evidence_id": plan.evidence_id, "notes": plan.notes}, as_json, _show_import)


@commands.command("export")
def export_graph(
    file: Path,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    format: Format = None,
    graph: GraphName = "default",
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Write one revision of the graph to a GraphML or node-link JSON file."""
    client = connect(project)
    with _working_on(file):
        if file.exists() and not (force and file.is_file()):
            raise CommandFailed(f"{file} exists. Name another file, or replace a regular one with --force.")
        writer = files.format_of(file, format)
        found, revision = stored.snapshot(client, graph, track)
        if revision == 0 and graph != "default":
            raise CommandFailed(f"Nothing has been written to a graph named {graph!r}. Check the name.")
        with bar("Writing the file"):
            files.write(found, file, writer)
    counts = {"revision": revision, "nodes": len(found.nodes), "edges": len(found.edges)}
    summary = f"Wrote revision {revision} to {file}. Nodes: {len(found.nodes):,}. Edges: {len(found.edges):,}."
    result(counts, as_json, lambda _: say(summary))


@contextmanager
def _working_on(file: Path) -> Iterator[None]:
    # A graph is millions of objects that all live to the end, and the collector would keep searching them.
    gc.disable()
    try:
        yield
    except GraphFileError as error:
        raise CommandFailed(f"{file}: {error}") from None
    except OSError as error:
        raise CommandFailed(f"{file}: {error.strerror}.") from None


def _show_import(outcome: dict[str, Any]) -> None:
    rows = [{"kind": kind, **outcome[kind]} for kind in ("nodes", "edges")]
    table(rows, columns(*rows[0]))
    say()
    if outcome["waiting"]:
        say(f"Proposals from this file that already wait for review: {len(outcome['waiting']):,}.")
    if outcome["approved"]:
        say(f"Proposals from this file that are approved but not applied yet: {len(outcome['approved']):,}.")
    if outcome["filed"]:
        say(f"Proposals filed: {len(outcome['filed']):,}.")
    else:
        say(f"Proposals that would be filed: {outcome['parts']:,}." if outcome["parts"] else "Nothing to file.")
    if outcome["filed"] or outcome["waiting"]:
        say(f"To review: syncledger proposals approve --evidence {outcome['evidence_id']} --reason REASON")
