"""`demo`: the outage story, on real databases and over real HTTP."""

import secrets
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import httpx
import typer

from syncledger.cli.errors import CommandFailed
from syncledger.cli.serving import embedded, environment_of, upgrade_all
from syncledger.embedded.cluster import Cluster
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


def demo() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="syncledger-demo-")))
        _step("Start two PostgreSQL clusters and the service.")
        clusters = stack.enter_context(embedded(folder))
        upgrade_all(
            {"ledger": clusters.ledger.url, "graph": clusters.ledger.url, "foundation": clusters.foundation.url}
        )
        admin_key = secrets.token_hex(24)
        server = Server(environment_of(clusters) | {PREFIX + "ADMIN_KEY": admin_key}, folder / "service.log")
        stack.callback(server.stop)
        server.start()
        http = stack.enter_context(httpx.Client(timeout=30, trust_env=False))
        _tell(_Project(http, f"{server.url}/v1/projects/demo", admin_key), server, clusters.foundation)


class _Project:
    def __init__(self, http: httpx.Client, url: str, admin_key: str) -> None:
        self._http, self._url, self._keys = http, url, {"admin": admin_key}
        self.call("admin", "PUT", "", 201, {})
        for role in ("proposer", "reviewer", "operator"):
            self._keys[role] = self.call("admin", "POST", "/keys", 201, {"subject": role, "roles": [role]})["key"]

    def call(self, role: str, method: str, path: str, expected: int, body: object = None) -> Any:
        headers = {"Authorization": f"Bearer {self._keys[role]}"}
        answer = self._http.request(method, self._url + path, json=body, headers=headers)
        if answer.status_code != expected:
            raise CommandFailed(f"{method} {path} answered {answer.status_code}, not {expected}: {answer.text}")
        return answer.json()


def _tell(project: _Project, server: Server, foundation: Cluster) -> None:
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
    review = {"verdict": "approve", "reason": "Matches the contract.", "proposal_fingerprint": proposal["fingerprint"]}
    decision = _shown(project, "reviewer", f"/proposals/{proposal['id']}/decision", 202, review)
    node = project.call("reviewer", "GET", "/graphs/default/nodes/ada", 200)
    _fact(f"the graph has the node {node['id']!r}; nothing was rolled back")

    _step("The service is restarted and Foundation comes back. An operator retries.")
    server.stop()
    foundation.start()
    server.start()
    _shown(project, "operator", f"/decisions/{decision['id']}/retry", 200)

    _step("The operator retries once more.")
    _shown(project, "operator", f"/decisions/{decision['id']}/retry", 200)

    _step("What the stores hold for this decision.")
    histories = {
        "graph": project.call("operator", "GET", "/graphs/default/timeline", 200)["items"],
        "foundation": project.call("operator", "GET", "/memories/m1", 200)["transitions"],
    }
    for store, history in histories.items():
        count = sum(each["replay_id"] == decision["frozen"]["replay_id"] for each in history)
        _fact(f"{store:<11}{count} transition")


def _shown(project: _Project, role: str, path: str, expected: int, body: object = None) -> Any:
    decision = project.call(role, "POST", path, expected, body)
    status = typer.style(decision["status"], fg="green" if decision["final"] else "yellow", bold=True)
    _fact(f"{expected} {status}" + (f" ({decision['reason']})" if decision["reason"] else ""))
    _fact(f"decision {decision['fingerprint'][:19]}")
    for record in decision["sync_records"]:
        receipt = record["receipt"]
        proof = f"receipt {receipt['id'][-8:]}{', deduplicated' * receipt['deduplicated']}" if receipt else "no receipt"
        attempts = f"attempts {record['attempts']}/{record['max_attempts']}"
        _fact(f"{record['authority']:<11}{record['state']:<9}{record['effect']:<15}{attempts}  {proof}")
    return decision


def _step(text: str) -> None:
    typer.secho(f"\n{text}", bold=True)


def _fact(text: str) -> None:
    typer.echo(f"  {text}")
