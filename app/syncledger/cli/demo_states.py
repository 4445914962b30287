"""For `demo --keep`: a decision in each state, each reached by real requests and a real fault."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from syncledger.cli.demo_project import DemoProject
from syncledger.domain import limits
from syncledger.domain.projects import FOUNDATION, GRAPH
from syncledger.embedded.cluster import Cluster
from syncledger.embedded.copies import back_up, restore
from syncledger.embedded.folder import Clusters

Json = dict[str, Any]


def stage(project: DemoProject, clusters: Clusters) -> list[Json]:
    desk = _Desk(project)
    desk.decide(desk.propose("Import the service catalogue", "The catalogue, as exported.", *_CATALOGUE), 201)
    _conflict(desk, clusters)
    _stale(desk)
    _outage(desk, clusters.foundation)
    desk.decide(desk.note("Payroll runs on the last working day", "payroll", scope="finance"), 202)
    desk.decide(desk.note("Search needs no backups", "search"), 201, "reject", "The ticket says the opposite.")
    desk.propose(
        "Checkout sends its receipts through Notifications",
        "Release 42 replaces Checkout's own mail step with a call to Notifications.",
        _node("notifications", "Service", name="Notifications", tier=2),
        _node("checkout", release=42),
        _edge("checkout", "CALLS", "notifications"),
        memory="Checkout's receipts are sent by Notifications.",
    )
    desk.propose(
        "结算服务改由上海团队负责",
        "会议纪要：自下季度起，结算服务的值班与发布由上海团队负责。",
        _node("上海团队", "团队", name="上海团队", 时区="Asia/Shanghai"),
        _node("结算服务", "服务", name="结算服务"),
        _edge("上海团队", "负责", "结算服务"),
        memory="结算服务出现故障时，请联系上海团队。",
    )
    decisions: list[Json] = project.call("admin", "GET", "/decisions", 200)["items"]
    return decisions


class _Desk:
    def __init__(self, project: DemoProject) -> None:
        self.project, self.decide = project, project.decide

    def propose(self, title: str, evidence: str, *graph: Json, memory: str | Json = "", **fields: str) -> Any:
        """`memory` is an operation, or the content of a memory to create."""
        cited = self.project.call("proposer", "POST", "/evidence", 201, {"content": evidence, "source": "Team wiki"})
        if memory and isinstance(memory, str):
            memory = {"op": "create", "memory_id": f"about-{graph[0]['id']}", "content": memory}
        changes = {"graph": graph, "foundation": [memory] if memory else []}
        body = {"title": title, "evidence_ids": [cited["id"]], "changes": changes, **fields}
        return self.project.call("proposer", "POST", "/proposals", 201, body)

    def note(self, fact: str, service: str, **fields: str) -> Any:
        noted = _node(service, "Service", name=service.title(), note=fact)
        return self.propose(fact, f"From the team's runbook: {fact}.", noted, memory=f"{fact}.", **fields)

    def operate(self, path: str, expected: int, **body: str) -> None:
        self.project.call("operator", "POST", path, expected, body or None)


def _conflict(desk: _Desk, clusters: Clusters) -> None:
    """The ledger forgets a decision, and the proposal is reviewed again while Foundation is down and cannot tell."""
    proposal, ledger = desk.note("Invoices are kept for ten years", "invoices"), clusters.ledger
    with _stopped(desk, GRAPH, ledger):
        back_up(ledger.folder)
    desk.decide(proposal, 201)
    with _stopped(desk, FOUNDATION, clusters.foundation):
        with _stopped(desk, GRAPH, ledger):
            restore(ledger.folder)
        again = desk.decide(proposal, 202)
    desk.project.call("admin", "POST", "/audits", 200, {"accept": {"reason": "The ledger was restored."}})
    desk.operate(f"/decisions/{again['id']}/retry", 202)


def _stale(desk: _Desk) -> None:
    """A memory and a node each change between the filing of a proposal and its review."""
    desk.project.call("proposer", "POST", "/memories", 201, {"id": "freeze", "content": "No releases in December."})
    activation = {"op": "activate", "memory_id": "freeze"}
    frozen = _node("checkout", freeze="December")
    proposal = desk.propose("Freeze Checkout in December", "Last year's release plan.", frozen, memory=activation)
    desk.operate("/memory-archivals", 200, id="freeze", reason="The plan has changed.")
    desk.decide(proposal, 202)

    first, second, _ = (
        desk.propose(f"Keep Billing's logs for {days} days", "The retention policy.", _node("billing", log_days=days))
        for days in (90, 60, 30)
    )
    desk.decide(first, 201)
    desk.decide(second, 412)


def _outage(desk: _Desk, foundation: Cluster) -> None:
    handover = desk.propose(
        "Billing moves to the Payments team",
        "From 1 March the Payments team owns Billing and takes over its pager. The nightly export is retired.",
        _node("billing", pager="payments-primary", tier=1),
        _node("payments", "Team", name="Payments"),
        {"op": "delete_node", "id": "export"},
        _edge("payments", "OWNS", "billing"),
        {"op": "delete_edge", "id": "platform-billing"},
        {"op": "delete_edge", "id": "billing-export"},
        _edge("billing", "CALLS", "checkout"),
        memory="For an incident in Billing, page the Payments team.",
    )
    archival = {"op": "archive", "memory_id": "about-refunds"}
    desk.decide(desk.note("Refunds need two approvals", "refunds"), 201)
    retired = desk.propose("Retire the rule on refunds", "The new refund policy.", memory=archival)
    restored = desk.propose("Bring back the rule on refunds", "The audit.", memory=archival | {"op": "restore"})
    with _stopped(desk, FOUNDATION, foundation):
        desk.decide(handover, 202, reason="Both teams signed the handover.")
        exhausted = desk.decide(retired, 202)
        for _ in range(limits.ATTEMPTS - 1):
            desk.operate(f"/decisions/{exhausted['id']}/retry", 202)
        desk.decide(restored, 202)
        cancelled = desk.decide(desk.note("Reports are rebuilt every hour", "reports"), 202)
        desk.operate(f"/decisions/{cancelled['id']}/cancel", 200, reason="The schedule is changing again.")


@contextmanager
def _stopped(desk: _Desk, store: str, cluster: Cluster) -> Iterator[None]:
    cluster.stop()
    yield
    cluster.start()
    desk.project.until_back(store)


def _node(id: str, *labels: str, **properties: object) -> Json:
    return {"op": "merge_node", "id": id, "labels": labels, "properties": properties}


def _edge(source: str, type: str, target: str) -> Json:
    return {"op": "upsert_edge", "id": f"{source}-{target}", "source": source, "target": target, "type": type}


_CATALOGUE = (
    _node("billing", "Service", name="Billing", pager="platform-primary", tier=2, log_days=14),
    _node("checkout", "Service", name="Checkout", release=41),
    _node("export", "Job", name="Nightly export"),
    _node("platform", "Team", name="Platform"),
    _edge("platform", "OWNS", "billing"),
    _edge("platform", "OWNS", "checkout"),
    _edge("billing", "RUNS", "export"),
)
