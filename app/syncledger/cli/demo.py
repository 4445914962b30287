"""`demo`: the outage story, on real databases and over real HTTP."""

import secrets
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import httpx
import typer

from syncledger.cli.demo_project import DemoProject
from syncledger.cli.demo_states import stage
from syncledger.cli.migrating import upgrade_all
from syncledger.cli.serving import environment_of
from syncledger.embedded.cluster import Cluster
from syncledger.embedded.folder import Clusters, running_clusters
from syncledger.embedded.server import Server
from syncledger.settings import PREFIX

_CHANGES = {
    "graph": [
        {"op": "upsert_node", "id": "ada", "labels": ["Person"], "properties": {"name": "Ada"}},
        {"op": "upsert_node", "id": "acme", "labels": ["Company"], "properties": {"name": "Acme"}},
        {"op": "upsert_edge", "id": "ada-acme", "source": "ada", "target": "acme", "type": "WORKS_AT"},
    ],
    "foundation": [{"op": "activate", "memory_id": "m1"}],
}


def demo(keep: bool) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="syncledger-demo-")))
        _step("Start two PostgreSQL clusters and the service.")
        clusters = stack.enter_context(running_clusters(folder, temporary=True))
        upgrade_all(
            {"ledger": clusters.ledger.url, "graph": clusters.ledger.url, "foundation": clusters.foundation.url}
        )
        admin_key = secrets.token_hex(24)
        settings = environment_of(clusters) | {PREFIX + "ADMIN_KEY": admin_key}
        server = Server(settings, folder / "service.log", group=clusters.ledger.group)
        stack.callback(server.stop)
        server.start()
        # The service restarts and drops idle connections, so none is kept.
        unpooled = httpx.Limits(max_keepalive_connections=0)
        http = stack.enter_context(httpx.Client(timeout=30, trust_env=False, limits=unpooled))
        project = DemoProject(http, server.url, admin_key)
        _tell(project, server, clusters.foundation)
        if keep:
            _keep(project, server, clusters)


def _keep(project: DemoProject, server: Server, clusters: Clusters) -> None:
    _step("More real faults leave a decision in each state.")
    for decision in stage(project, clusters):
        _fact(f"{decision['status']:<34}{decision['title']}")
    _step(f"The console is at {server.url}/console. Sign in with one of these keys.")
    for role in ("admin", "reviewer", "operator"):
        _fact(f"{role:<10}{project.keys[role]}")
    _step("Enter stops or starts Foundation. Ctrl-C ends the demo and deletes its data.")
    foundation = clusters.foundation
    with suppress(KeyboardInterrupt):
        for _ in sys.stdin:
            (foundation.stop if foundation.process else foundation.start)()
            _fact(f"Foundation is {'running' if foundation.process else 'stopped'}")
        threading.Event().wait()


def _tell(project: DemoProject, server: Server, foundation: Cluster) -> None:
    _step("An agent files evidence, a candidate memory and a proposal.")
    cited = [project.call("proposer", "POST", "/evidence", 201, {"content": "Ada signed with Acme."})["id"]]
    project.call(
        "proposer", "POST", "/memories", 201, {"id": "m1", "content": "Ada works at Acme.", "evidence_ids": cited}
    )
    filed = {"title": "Ada works at Acme", "evidence_ids": cited, "changes": _CHANGES}
    proposal = project.call("proposer", "POST", "/proposals", 201, filed)
    _fact(f"{proposal['title']!r} is {proposal['status']}")

    _step("Foundation's PostgreSQL is stopped. A reviewer approves.")
    foundation.stop()
    decision = project.decide(proposal, 202, reason="Matches the contract.")
    _show(202, decision)
    node = project.call("reviewer", "GET", "/graphs/default/nodes/ada", 200)
    _fact(f"the graph has the node {node['id']!r}; nothing was rolled back")

    _step("The service is restarted and Foundation comes back. An operator retries.")
    server.stop()
    foundation.start()
    server.start()
    retry = f"/decisions/{decision['id']}/retry"
    _show(200, project.call("operator", "POST", retry, 200))

    _step("The operator retries once more.")
    _show(200, project.call("operator", "POST", retry, 200))

    _step("What the stores hold for this decision.")
    histories = {
        "graph": project.call("operator", "GET", "/graphs/default/timeline", 200)["items"],
        "foundation": project.call("operator", "GET", "/memories/m1", 200)["transitions"],
    }
    for store, history in histories.items():
        count = sum(each["replay_id"] == decision["frozen"]["replay_id"] for each in history)
        _fact(f"{store:<11}{count} transition")


def _show(answered: int, decision: dict[str, Any]) -> None:
    status = typer.style(decision["status"], fg="green" if decision["final"] else "yellow", bold=True)
    _fact(f"{answered} {status}" + (f" ({decision['reason']})" if decision["reason"] else ""))
    _fact(f"decision {decision['fingerprint'][:19]}")
    for record in decision["sync_records"]:
        receipt = record["receipt"]
        proof = f"receipt {receipt['id'][-8:]}{', deduplicated' * receipt['deduplicated']}" if receipt else "no receipt"
        attempts = f"attempts {record['attempts']}/{record['max_attempts']}"
        _fact(f"{record['authority']:<11}{record['state']:<9}{record['effect']:<15}{attempts}  {proof}")


def _step(text: str) -> None:
    typer.secho(f"\n{text}", bold=True)


def _fact(text: str) -> None:
    typer.echo(f"  {text}")
