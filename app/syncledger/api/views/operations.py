"""Health, bulk recovery and audit."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal, TypedDict, cast

from pydantic import Field

from syncledger.api.views.picking import picked
from syncledger.workflow.audit import Audit, Finding, Kind
from syncledger.workflow.link import Link
from syncledger.workflow.recovery import Recovered


class HealthView(TypedDict):
    status: Literal["ok"]


class AuthorityView(TypedDict):
    name: str
    healthy: Annotated[bool | None, Field(description="Null until this replica's first probe ends.")]
    since: datetime | None
    answered_at: Annotated[datetime | None, Field(description="When it was last seen to work.")]
    detail: str | None


class UnfinishedView(TypedDict):
    project: str
    decision_id: str
    status: str
    reason: str | None


class RecoveryView(TypedDict):
    selected: int
    applied: Annotated[int, Field(description="How many got all that they still owed applied.")]
    unfinished: list[UnfinishedView]
    stopped_because: Annotated[str | None, Field(examples=["foundation_unavailable", "registration_inactive"])]
    next_cursor: str | None


class FindingView(TypedDict):
    kind: Kind
    authority: str
    decision_id: str | None
    replay_id: str | None
    resource: str | None


class AuditView(TypedDict):
    checked: Annotated[int, Field(description="How many decisions.")]
    findings: Annotated[list[FindingView], Field(description="What differs now, after any repair.")]
    repaired: list[FindingView]
    accepted: Annotated[list[FindingView], Field(description="What this request gave up.")]


def authority_view(link: Link) -> AuthorityView:
    return {
        "name": link.authority.name,
        "healthy": link.healthy,
        "since": link.since,
        "answered_at": link.answered_at,
        "detail": link.outage.detail if link.outage else None,
    }


def recovery_view(recovered: Recovered) -> RecoveryView:
    return cast(RecoveryView, recovered)


def audit_view(audit: Audit, repaired: Sequence[Finding] = (), accepted: Sequence[Finding] = ()) -> AuditView:
    return {
        "checked": audit.checked,
        "findings": _finding_views(audit.findings),
        "repaired": _finding_views(repaired),
        "accepted": _finding_views(accepted),
    }


def _finding_views(findings: Sequence[Finding]) -> list[FindingView]:
    return [picked(FindingView, each) for each in findings]
